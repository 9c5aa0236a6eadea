package local

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/governor"
	"relay/scheduler"
	"relay/wal"
)

const (
	idsPerPage = 1024
	// pageCost is how many bytes of jobs take about as long to search as a page of entries.
	pageCost = 16 << 10
	// maxFromHeap bounds how long a scan holds mu to find jobs by when they expire or died. For more, the pages are quicker too.
	maxFromHeap = 16 * idsPerPage
)

// scan finds jobs a page of entries at a time, and holds mu for no longer than one
// page takes. It may miss jobs that come while it runs, but none that moves to
// another area, since that keeps its slot.
type scan struct {
	*Store
	filter job.Filter
	ids    []job.ID // unless nil, the only jobs to look at
	pages  int

	areas              [scheduler.Areas]bool // in which the filter can pick any
	keyHash, traceHash uint16
	pick               func(*job.Job) bool // unless nil, the test of a whole job, for a filter that has none
	readsJobs          bool                // entries cannot answer the whole filter
}

// candidate is a job whose entry passes the filter.
type candidate struct {
	store.Entry
	entry scheduler.Entry
}

// Scan implements store.Catalog.
func (s *Store) Scan(ctx context.Context, sel job.Selection, yield func(store.Entry)) error {
	q := s.newScan(sel)
	if q.readsJobs && q.pages > 0 {
		return unavailable(q.search(ctx, yield))
	}
	var found []candidate
	steps := s.Governor.Steps()
	for n := q.pages - 1; n >= 0 && ctx.Err() == nil; n-- { // newest first, which suits a job.Pager
		found = q.candidates(n, found)
		for i := len(found) - 1; i >= 0; i-- {
			yield(found[i].Entry)
		}
		steps.Did(pageCost)
	}
	return ctx.Err()
}

func (s *Store) newScan(sel job.Selection) *scan {
	f := &sel.Filter
	q := &scan{Store: s, filter: *f, ids: sel.IDs, keyHash: scheduler.Hash(f.Key), traceHash: scheduler.Hash(f.TraceID)}
	q.areas[inQueue] = slices.ContainsFunc([]job.Status{job.Queued, job.Delivering, job.Retrying}, f.AllowsStatus)
	q.areas[inDLQ], q.areas[inKept] = f.AllowsStatus(job.Dead), f.AllowsStatus(job.Delivered)
	q.areas[inRecent] = q.areas[inKept]
	f.Tenant, f.NoTenant, f.Endpoint = "", false, ""
	q.readsJobs = f.NeedsJob()

	s.mu.Lock()
	defer s.mu.Unlock()
	// The dispatcher asks these two questions every few seconds, and a heap has each answer.
	switch {
	case sel.OrderDigests != nil:
		q.ids = s.idsWithOrderKeys(sel.OrderDigests, sel.IDs)
	case q.ids != nil:
	case !f.ExpiredBy.IsZero() && !q.areas[inDLQ] && !q.areas[inKept]:
		q.ids = s.idsOf(s.sched.ExpiredBy(f.Route, f.ExpiredBy.UnixMilli()))
	case !f.DeadUntil.IsZero():
		q.ids = s.idsOf(s.sched.DeadBy(f.Route, f.DeadUntil.UnixMilli()))
	}
	q.pages = s.sched.Pages()
	if q.ids != nil {
		q.pages = (len(q.ids) + idsPerPage - 1) / idsPerPage
	}
	return q
}

// idsWithOrderKeys keeps to those among ids, unless that is nil. It requires mu.
func (s *Store) idsWithOrderKeys(orders []job.Digest, ids []job.ID) []job.ID {
	found := []job.ID{}
	for _, order := range orders {
		for slot := range s.sched.WithOrderKey(order) {
			if id := s.sched.At(slot).ID; ids == nil || slices.Contains(ids, id) {
				found = append(found, id)
			}
		}
	}
	return found
}

// idsOf requires mu. It returns nil only if there are more than maxFromHeap.
func (s *Store) idsOf(slots iter.Seq[scheduler.Slot]) []job.ID {
	ids := []job.ID{}
	for slot := range slots {
		ids = append(ids, s.sched.At(slot).ID)
		if len(ids) > maxFromHeap {
			return nil
		}
	}
	return ids
}

// candidates returns those of page n, in found's memory.
func (q *scan) candidates(n int, found []candidate) []candidate {
	found = found[:0]
	consider := func(slot scheduler.Slot, e *scheduler.Entry) {
		if e != nil && q.allows(slot, e) {
			found = append(found, candidate{q.entryOf(e), *e})
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ids == nil {
		for slot, e := range q.sched.Page(n) {
			consider(slot, e)
		}
		return found
	}
	for _, id := range q.ids[n*idsPerPage : min(len(q.ids), (n+1)*idsPerPage)] {
		consider(q.sched.Lookup(id))
	}
	return found
}

// allows requires mu.
func (q *scan) allows(slot scheduler.Slot, e *scheduler.Entry) bool {
	f := &q.filter
	if !q.areas[e.Area()] || !e.IsVisible() || f.Key != "" && e.KeyHash != q.keyHash || f.TraceID != "" && e.TraceHash != q.traceHash {
		return false
	}
	if !f.ExpiredBy.IsZero() && e.Area() == inQueue && !q.sched.HasExpired(slot, f.ExpiredBy.UnixMilli()) {
		return false
	}
	if f.OrderKey != "" && !e.MayHaveOrderKey() {
		return false
	}
	p := q.sched.Partition(e)
	return (f.Tenant == "" || f.Tenant == p.Tenant) && (!f.NoTenant || p.Tenant == "") && (f.Endpoint == "" || f.Endpoint == p.Endpoint) &&
		f.Allows(job.Facts{ID: e.ID, Route: p.Route, Status: e.Status(), StatusCode: int(e.StatusCode), DeadAtMs: e.AtMs, DiedOfExpiry: e.DiedOfExpiry()})
}

// search reads each candidate, on all processors, and yields those that match.
func (q *scan) search(ctx context.Context, yield func(store.Entry)) error {
	var next atomic.Int64
	var yielding sync.Mutex
	workers, ctx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), q.pages, 8) {
		workers.Go(func() error {
			w := searcher{scan: q, sieve: job.NewSieve(&q.filter), steps: q.Governor.Steps()}
			for n := int(next.Add(1)) - 1; n < q.pages; n = int(next.Add(1)) - 1 { // oldest first, which suits the disk
				if err := w.searchPage(ctx, n); err != nil {
					return err
				}
				yielding.Lock()
				for _, e := range w.matches {
					yield(e)
				}
				yielding.Unlock()
			}
			return nil
		})
	}
	return workers.Wait()
}

// searcher is one goroutine of a search, and its buffers.
type searcher struct {
	*scan
	sieve   *job.Sieve
	steps   governor.Steps
	matches []store.Entry // of the latest page

	found       []candidate
	single      []*candidate // those that are one record
	positions   []wal.Pos
	read, plain []byte
}

func (w *searcher) searchPage(ctx context.Context, n int) error {
	w.found, w.matches = w.candidates(n, w.found), w.matches[:0]
	w.steps.Did(pageCost)
	for area := range scheduler.Areas {
		if err := ctx.Err(); err != nil {
			return err
		}
		w.searchInBulk(area)
	}
	for i := range w.found {
		c := &w.found[i]
		if c.ID.IsZero() {
			continue
		}
		w.steps.Did(int(c.Size))
		matches, err := w.picksWhole(ctx, c)
		if matches {
			w.matches = append(w.matches, c.Entry)
		} else if errors.Is(err, job.ErrNotFound) {
			err = nil
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (w *searcher) picksWhole(ctx context.Context, c *candidate) (bool, error) {
	if w.pick == nil {
		return w.matchesWhole(ctx, c)
	}
	it, err := w.follow(c)
	return err == nil && w.pick(it.Job), err
}

// follow reads a candidate, even if it has moved to another area since it was found.
func (w *searcher) follow(c *candidate) (item, error) {
	it, err := w.load(&c.entry)
	if errors.Is(err, job.ErrNotFound) {
		it, _, err = w.get(c.ID)
	}
	return it, err
}

// searchInBulk reads the area's candidates that are one record, in the log's order.
// It clears the id of each that it has dealt with, and leaves the others to load.
func (w *searcher) searchInBulk(area scheduler.Area) {
	w.single, w.positions = w.single[:0], w.positions[:0]
	for i := range w.found {
		c := &w.found[i]
		needsResponse := w.filter.Text != "" && c.entry.Addition.Size > 0
		// A large job is left to load too, between two of which a search can be stopped.
		if c.entry.Area() == area && !needsResponse && c.Size == c.entry.Record.Size && c.Size < maxPooledBytes {
			w.single = append(w.single, c)
		}
	}
	slices.SortFunc(w.single, func(a, b *candidate) int { return a.entry.Record.Compare(b.entry.Record) })
	for _, c := range w.single {
		w.positions = append(w.positions, c.entry.Record)
	}
	w.read = w.logs[area].ReadEach(w.positions, w.read, func(i int, payload []byte) {
		w.steps.Did(len(payload))
		var rec record
		if rec.decode(payload) != nil || rec.open(w.Keys, &w.plain) != nil {
			return
		}
		if w.sieve.Passes(rec.id, rec.orderKey, rec.header, rec.content) {
			it, err := rec.item()
			if err != nil {
				return
			}
			if w.filter.Matches(it.Job) && (w.pick == nil || w.pick(it.Job)) {
				w.matches = append(w.matches, w.single[i].Entry)
			}
		}
		w.single[i].ID = job.ID{}
	})
}
