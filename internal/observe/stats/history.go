package stats

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"relay/internal/job"
	"relay/internal/store/codec"
)

const (
	// Step is the stretch of time that one point of the history covers.
	Step = time.Minute
	// Span is how far back the history goes.
	Span = 24 * time.Hour

	sampleInterval = 2 * time.Second
	closeTimeout   = time.Second

	// allRoutes is the set of every route, and the name under which the totals are stored.
	allRoutes = ""
)

// HistoryOptions configures a History.
type HistoryOptions struct {
	HasRoom func() bool // nothing is written while it is false; nil is always true
	Logger  *slog.Logger
}

// History keeps the counts of each Step of the last Span. It is a convenience, as
// the request log is: its files are not synced, and no fault of theirs is an error.
//
// One goroutine reads the counters and another writes the files, so a stalled disk
// holds up only the second.
type History struct {
	counters *Counters
	opts     HistoryOptions
	// The totals are a series of their own, so they go back the whole Span even
	// when thousands of busy routes fill the other.
	totals, byRoute *series

	mu      sync.Mutex        // guards the next four
	start   time.Time         // of the step under way
	total   Counts            // of all routes, at the last sample
	sampled map[string]Counts // each route's, at the last sample
	current map[string]Counts // what the step under way has counted

	isFailing bool // the last save did; only save uses it
	stop      context.CancelFunc
	saved     chan struct{} // closed after the last write
}

// Point is the counts of the step that begins at Time.
type Point struct {
	Time time.Time `json:"time"`
	Counts
}

// OpenHistory reads what it can of the history in dir, and adds to it from counters.
func OpenHistory(dir string, counters *Counters, o HistoryOptions) *History {
	h := &History{
		counters: counters, opts: o, totals: loadSeries(dir, "totals"), byRoute: loadSeries(dir, "routes"),
		sampled: map[string]Counts{}, saved: make(chan struct{}),
	}
	var running context.Context
	running, h.stop = context.WithCancel(context.Background())
	h.sample()
	go repeat(running, h.sample)
	go func() {
		defer close(h.saved)
		repeat(running, h.save)
		h.sample()
		h.save()
	}()
	return h
}

func repeat(ctx context.Context, do func()) {
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case <-ticks:
			do()
		case <-ctx.Done():
			return
		}
	}
}

// sample adds what has been counted since the last sample to the step under way.
func (h *History) sample() {
	h.mu.Lock()
	defer h.mu.Unlock()
	start := time.Now().UTC().Truncate(Step)
	isNew := !start.Equal(h.start)
	if isNew {
		h.start, h.current = start, map[string]Counts{}
	} else if h.counters.Total(allRoutes) == h.total {
		return
	}
	for name, route := range h.counters.allRoutes() {
		now := route.read()
		if added := now.minus(h.sampled[name]); added != (Counts{}) {
			h.sampled[name], h.current[name], h.total = now, h.current[name].plus(added), h.total.plus(added)
		}
	}
	var rows []byte
	var sum Counts
	for name, counts := range h.current {
		rows, sum = appendRow(rows, name, counts), sum.plus(counts)
	}
	h.byRoute.put(start, slices.Clone(rows), isNew) // the clone has no spare capacity to speak of
	h.totals.put(start, appendRow(nil, allRoutes, sum), isNew)
}

// save writes what has changed. It logs only the first failure in a row.
func (h *History) save() {
	if h.opts.HasRoom != nil && !h.opts.HasRoom() {
		return
	}
	err := cmp.Or(h.totals.save(), h.byRoute.save())
	if err != nil && !h.isFailing {
		h.opts.Logger.Warn("cannot write the history of counts; a restart may leave a gap in the charts, and no job is affected", "err", err)
	}
	h.isFailing = err != nil
}

// Points returns, oldest first, each step that ends after since and in which relay
// was running. Its counts are summed over a set of routes.
func (h *History) Points(routes job.RouteSet, since time.Time) []Point {
	h.sample()
	from := h.byRoute
	if routes == allRoutes {
		from = h.totals
	}
	wanted := map[string]bool{allRoutes: routes == allRoutes}
	for _, name := range routes.Names() {
		wanted[name] = true
	}
	now := time.Now()
	sums := map[int64]Counts{} // a restart leaves two steps with one start
	for _, s := range from.snapshot() {
		if s.start.Add(Step).After(since) && now.Sub(s.start) <= Span && !s.start.After(now) {
			sums[s.start.Unix()] = sums[s.start.Unix()].plus(sumRows(s.rows, wanted))
		}
	}
	points := make([]Point, 0, len(sums))
	for _, start := range slices.Sorted(maps.Keys(sums)) {
		points = append(points, Point{time.Unix(start, 0).UTC(), sums[start]})
	}
	return points
}

// Close writes the latest counts, but does not wait long for a disk that has stalled.
func (h *History) Close() error {
	h.stop()
	select {
	case <-h.saved:
	case <-time.After(closeTimeout):
	}
	return nil
}

// appendRow appends a route's name and its counts, in package codec's terms.
func appendRow(dst []byte, route string, c Counts) []byte {
	dst = codec.AppendField(dst, route)
	for _, n := range [...]uint64{c.Accepted, c.Delivered, c.Dead, c.AttemptsSucceeded, c.AttemptsFailed} {
		dst = codec.AppendNumber(dst, int64(n))
	}
	return dst
}

// sumRows adds up the wanted routes' counts. A route that did nothing has no row.
func sumRows(rows []byte, wanted map[string]bool) (sum Counts) {
	for r := (codec.Reader{Rest: rows}); len(r.Rest) > 0; {
		name := r.Field()
		c := Counts{uint64(r.Number()), uint64(r.Number()), uint64(r.Number()), uint64(r.Number()), uint64(r.Number())}
		if wanted[string(name)] {
			sum = sum.plus(c)
		}
	}
	return sum
}
