package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"relay/internal/job"
	"relay/internal/store"
)

const (
	modelRoute  = "orders"
	modelTable  = "endpoints"
	pausedRoute = "idle"
	gone        = job.Status("gone") // never accepted, cancelled, discarded or erased
)

// state is one thing that may be true of a job.
type state struct {
	status    job.Status // Queued for any waiting job, Dead, Delivered or gone
	count     int        // attempts since the last replay
	attempts  int        // attempts in all, but for those that a crash cut short
	body      string
	rank      int       // its number in the order of acceptance
	due       time.Time // no attempt before
	response  string    // the body of the one that is kept with it
	keptUntil time.Time // it is whole until then at least, if delivered
	isRecent  bool
	isMadeDue bool   // by an operator, since its last attempt
	callback  job.ID // a job that is accepted if and only if this comes true: its callback, or the one that replaces it
}

// modelJob is what a caller knows of a job.
type modelJob struct {
	orderKey string
	dedup    job.Dedup
	accepted bool
	// responses are those that it may have while it waits, besides its state's.
	responses []string
	now       state
	// earlier are states that a crash may bring back, since the change after
	// them waits for a sync of the queue.
	earlier []state
	// unsure are the results of calls that failed or have not returned.
	unsure []state
}

func (j modelJob) isInWindow() bool { return j.dedup.Until.After(time.Now()) }

// holdsKey reports whether the job has a dedup key, and must hold it in this status.
func (j modelJob) holdsKey(status job.Status) bool {
	return !j.dedup.IsZero() && (status == job.Queued || status != gone && j.isInWindow())
}

type model struct {
	jobs   map[job.ID]modelJob
	paused []bool              // each value that it may have
	rows   map[string][]string // likewise; "" is no row
	keys   []byte              // the encryption keys that must be enough
}

func (m model) clone() model { return model{maps.Clone(m.jobs), m.paused, maps.Clone(m.rows), m.keys} }

func (m model) ids() []job.ID { return slices.SortedFunc(maps.Keys(m.jobs), job.ID.Compare) }

func (m model) edit(id job.ID, change func(*modelJob)) {
	j := m.jobs[id]
	change(&j)
	m.jobs[id] = j
}

// begin notes that a call which would bring about next has begun. A callback that such
// a call has found was accepted, even if the call then ends it.
func (m model) begin(id job.ID, next state) {
	m.edit(id, func(j *modelJob) {
		j.unsure, j.accepted = append(slices.Clip(j.unsure), next), j.accepted || j.now.status != gone
	})
}

func (m model) mayHave(id job.ID, responses ...string) {
	m.edit(id, func(j *modelJob) { j.responses = slices.Concat(j.responses, responses) })
}

// confirm notes that a call has promised next.
func (m model) confirm(id job.ID, next state) {
	m.edit(id, func(j *modelJob) { j.now, j.earlier, j.unsure, j.responses, j.accepted = next, nil, nil, nil, true })
}

// expect notes a change that is not promised until the queue's next sync.
func (m model) expect(id job.ID, next state) {
	m.edit(id, func(j *modelJob) {
		j.earlier, j.now = append(slices.Clip(j.earlier), j.now), next
		j.unsure = j.unsure[:len(j.unsure)-1]
	})
}

func (m model) queueSynced() {
	for id := range m.jobs {
		m.edit(id, func(j *modelJob) { j.earlier, j.responses = nil, nil })
	}
}

// observe holds a freshly recovered store against the model, and returns the
// model that leaves no doubt.
func (m model) observe(s *Store) (model, error) {
	seen, present := model{jobs: map[job.ID]modelJob{}, rows: map[string][]string{}, keys: m.keys}, 0
	for id, j := range m.jobs {
		got, err := j.observe(s, id)
		if err != nil {
			return seen, fmt.Errorf("job %s: %w", id, err)
		}
		seen.jobs[id] = modelJob{orderKey: j.orderKey, dedup: j.dedup, now: got, accepted: j.accepted || got.status != gone}
		if got.status == job.Queued || got.status == job.Dead {
			present++
		}
	}
	for id, j := range seen.jobs {
		if !j.now.callback.IsZero() && !seen.jobs[j.now.callback].accepted {
			return seen, fmt.Errorf("job %s is %s, and its callback or its replacement is lost", id, j.now.status)
		}
	}
	for id, j := range m.jobs {
		got := seen.jobs[id].now
		for _, lost := range append(slices.Clip(j.unsure), j.now) {
			if !lost.callback.IsZero() && got.status == job.Queued && got.rank == lost.rank && seen.jobs[lost.callback].accepted {
				return seen, fmt.Errorf("job %s waits again, and its callback or its replacement says that it is %s", id, lost.status)
			}
		}
	}
	stats := must(s.Stats(context.Background()))
	if n := stats[modelRoute].Pending() + stats[modelRoute].Dead; n != present {
		return seen, fmt.Errorf("the store counts %d jobs, and the model %d", n, present)
	}
	if seen.paused = []bool{stats[pausedRoute].Paused}; !slices.Contains(m.paused, seen.paused[0]) {
		return seen, fmt.Errorf("paused is %v", seen.paused[0])
	}
	rows := map[string]string{}
	check(s.Watch(context.Background(), modelTable, func(r store.Row) { rows[r.Key] = string(r.Value) }))
	for key, values := range m.rows {
		if seen.rows[key] = []string{rows[key]}; !slices.Contains(values, rows[key]) {
			return seen, fmt.Errorf("row %s is %q, and should be one of %q", key, rows[key], values)
		}
	}
	if err := m.checkTicks(seen); err != nil {
		return seen, err
	}
	if want, got := chargedBytes(s); got != want {
		return seen, fmt.Errorf("the quotas count %d bytes, and the jobs take %d", got, want)
	}
	if n := s.Metrics.GetOrCreateCounter("relay_wal_damaged_records_total").Get(); n > 0 {
		return seen, fmt.Errorf("%d torn records were taken for damage", n)
	}
	return seen, nil
}

func (j modelJob) observe(s *Store, id job.ID) (state, error) {
	got := state{status: gone}
	r, err := s.Get(context.Background(), id)
	if err == nil {
		made := slices.DeleteFunc(r.Attempts, func(a job.Attempt) bool { return a.Error == crashCause })
		got = state{status: r.Status, count: r.AttemptCount, attempts: len(made), body: string(r.Body)}
		if r.Status.IsWaiting() {
			got.status = job.Queued
		}
		if e, _ := s.visibleEntry(id); r.HasResponse || got.status == job.Queued {
			got.response = string(cmp.Or(must(s.wholeResponse(e.ID)), &job.Response{}).Body)
		}
	} else if !errors.Is(err, job.ErrNotFound) {
		return got, err
	}
	if !j.dedup.IsZero() {
		receipt := holderOf(s, j.dedup)
		held := !receipt.ID.IsZero()
		if held && receipt.ID != id || !held && j.holdsKey(got.status) || held && !j.isInWindow() && got.status != job.Queued {
			return got, fmt.Errorf("it is %s, and its dedup key gives %+v", got.status, receipt)
		}
		if held && got.status == gone {
			got.status = job.Delivered
		}
	}
	allowed := slices.Concat([]state{j.now}, j.earlier, j.unsure)
	for _, want := range allowed {
		if want.isMadeDue && got.status == job.Queued && time.Until(r.Due) > time.Millisecond { // it is stored rounded up
			continue
		}
		if got.status == job.Queued && slices.Contains(j.responses, got.response) {
			want.response = got.response
		}
		ended := got.body == "" && (want.status == gone || want.status == job.Delivered && !time.Now().Before(want.keptUntil))
		if ended && (got.status == want.status || got.status == gone && !j.isInWindow()) ||
			got.status == want.status && got.count == want.count && got.attempts == want.attempts && got.body == want.body && got.response == want.response &&
				(got.status != job.Delivered || !want.keptUntil.IsZero()) {
			return want, nil
		}
	}
	return got, fmt.Errorf("it is %+v, and should be one of %+v", got, allowed)
}

// chargedBytes returns what the jobs' records take, and what the quotas count.
func chargedBytes(s *Store) (taken, counted int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := range s.sched.Pages() {
		for _, e := range s.sched.Page(n) {
			if e.Area() != inRecent {
				taken += e.Bytes() + s.lastResponseBytes(e)
			}
		}
	}
	counted, _, _ = s.sched.Bytes("", "")
	return taken, counted
}

// holderOf returns what a duplicate would be told.
func holderOf(s *Store, d job.Dedup) job.Receipt {
	for a := (admission{batch: &batch{Store: s}}); ; check(a.readDelivered()) {
		s.mu.Lock()
		a.unread = nil
		receipt, _ := a.holderOf(d)
		s.mu.Unlock()
		if a.unread == nil {
			return receipt
		}
	}
}

// checkClaim says why the model would not have handed out j.
func (m model) checkClaim(j *job.Job) error {
	mine := m.jobs[j.ID]
	if mine.now.status != job.Queued || mine.now.body != string(j.Body) || mine.now.count != j.AttemptCount {
		return fmt.Errorf("claimed %s with body %q after %d attempts; the model has %+v", j.ID, j.Body, j.AttemptCount, mine.now)
	}
	if time.Now().Before(mine.now.due) {
		return fmt.Errorf("claimed %s %v early", j.ID, time.Until(mine.now.due))
	}
	for id, other := range m.jobs {
		if mine.orderKey != "" && other.orderKey == mine.orderKey && other.now.status == job.Queued && other.now.rank < mine.now.rank {
			return fmt.Errorf("claimed %s ahead of %s, which has the same order key", j.ID, id)
		}
	}
	return nil
}

// drain delivers every waiting job, and checks their order and delays.
func (m model) drain(s *Store) error {
	waiting := 0
	for _, j := range m.jobs {
		if j.now.status == job.Queued {
			waiting++
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for waiting > 0 {
		jobs := claimSome(ctx, s, modelRoute, waiting)
		if jobs == nil {
			return fmt.Errorf("%d jobs never came due", waiting)
		}
		for _, j := range jobs {
			if err := m.checkClaim(j); err != nil {
				return err
			}
		}
		for _, j := range jobs {
			check(s.Settle(ctx, j, job.Settlement{Outcome: job.Succeed}))
			m.confirm(j.ID, state{status: job.Delivered})
			waiting--
		}
	}
	return nil
}
