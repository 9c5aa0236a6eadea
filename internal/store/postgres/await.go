package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
)

// awaitEvery is how soon a waiter hears of a job that ended on another relay.
const awaitEvery = 100 * time.Millisecond

// waiters are the calls of Await. One query asks after all their jobs.
type waiters struct {
	changed chan struct{}

	mu sync.Mutex
	of map[job.ID][]chan struct{} // a signal for each call
}

// Await implements store.Catalog. It sits out an outage.
func (s *Store) Await(ctx context.Context, id job.ID) error {
	ended := newSignal()
	s.waiters.join(id, ended)
	defer s.waiters.leave(id, ended)
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return errClosed
	}
}

func (w *waiters) join(id job.ID, ended chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.of[id] = append(w.of[id], ended)
	signal(w.changed)
}

func (w *waiters) leave(id job.ID, ended chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.of[id] = slices.DeleteFunc(w.of[id], func(c chan struct{}) bool { return c == ended })
	if len(w.of[id]) == 0 {
		delete(w.of, id)
	}
}

// check has the jobs asked after at once, if this one is among them.
func (w *waiters) check(id job.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.of[id] != nil {
		signal(w.changed)
	}
}

// list returns a copy, so that an answer ends no wait that began after its question.
func (w *waiters) list() map[string][]chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	of := make(map[string][]chan struct{}, len(w.of))
	for id, signals := range w.of {
		of[id.String()] = slices.Clone(signals)
	}
	return of
}

// watchJobs asks only while someone waits, and takes at most a fifth of one connection's time.
func (s *Store) watchJobs() {
	var next <-chan time.Time
	for s.wait(s.waiters.changed, next) {
		of, began := s.waiters.list(), time.Now()
		if len(of) == 0 {
			next = nil
			continue
		}
		ended, _ := collect(s.life, s, s.work, "await jobs", pgx.RowTo[string], `SELECT id FROM unnest($1::text[]) w (id)
			WHERE ((SELECT status FROM jobs WHERE id = w.id) IN ('queued', 'retrying', 'delivering')) IS NOT TRUE`, slices.Collect(maps.Keys(of)))
		for _, id := range ended {
			for _, c := range of[id] {
				signal(c)
			}
		}
		s.sleep(min(4*time.Since(began), time.Second))
		next = time.After(awaitEvery)
	}
}
