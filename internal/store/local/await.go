package local

import (
	"context"
	"time"

	"relay/internal/job"
	"relay/wal"
)

// waiter is shared by all who wait for one job to appear, move or end.
type waiter struct {
	changed chan struct{}
	count   int
}

// notify wakes those who wait for the job. It requires mu.
func (s *Store) notify(id job.ID) {
	if w := s.waiters[id]; w != nil {
		close(w.changed)
		delete(s.waiters, id)
	}
}

// awaitChange waits for the job's next notify. It requires mu, and releases it.
func (s *Store) awaitChange(ctx context.Context, id job.ID, timeout <-chan time.Time) (err error) {
	w := s.waiters[id]
	if w == nil {
		w = &waiter{changed: make(chan struct{})}
		s.waiters[id] = w
	}
	w.count++
	s.unlock()
	select {
	case <-w.changed:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-s.ctx.Done():
		err = wal.ErrClosed
	case <-timeout:
		err = wal.ErrStalled
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w.count--
	if w.count == 0 && s.waiters[id] == w {
		delete(s.waiters, id)
	}
	return unavailable(err)
}

// Await implements store.Catalog.
func (s *Store) Await(ctx context.Context, id job.ID) error {
	for {
		s.mu.Lock()
		if _, e := s.sched.Lookup(id); e == nil || e.Area() != inQueue || e.IsDelivered() {
			s.mu.Unlock()
			return nil
		}
		if err := s.awaitChange(ctx, id, nil); err != nil {
			return err
		}
	}
}
