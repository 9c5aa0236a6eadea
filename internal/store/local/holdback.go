package local

import (
	"context"
	"slices"

	"relay/internal/job"
	"relay/internal/store"
	"relay/scheduler"
)

// HoldBack implements store.Catalog. It is only in memory, and so ends with the process.
func (s *Store) HoldBack(_ context.Context, entries []store.Entry) (release func(), _ error) {
	return s.holdBack(&scheduler.HoldBack{IDs: store.IDs(entries)}), nil
}

func (s *Store) holdBack(h *scheduler.HoldBack) (release func()) {
	slices.SortFunc(h.IDs, job.ID.Compare)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sched.BeginHoldBack(h)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sched.EndHoldBack(h)
	}
}

func (s *Store) isBeingErased(id job.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sched.IsBeingErased(id)
}
