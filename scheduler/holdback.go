package scheduler

import (
	"slices"

	"relay/internal/job"
)

// HoldBack is a set of jobs that must not be sent. It leaves their entries alone
// until their turn comes, so it begins and ends at once, whatever its size.
type HoldBack struct {
	IDs     []job.ID // sorted
	Erasing bool     // their outcomes are not wanted either
}

func (h *HoldBack) has(id job.ID) bool {
	_, found := slices.BinarySearchFunc(h.IDs, id, job.ID.Compare)
	return found
}

// BeginHoldBack has IsWithheld apply to h's jobs until end is called.
func (s *Scheduler) BeginHoldBack(h *HoldBack) (end func()) {
	s.holdBacks = append(s.holdBacks, h)
	return func() { s.holdBacks = slices.DeleteFunc(s.holdBacks, func(other *HoldBack) bool { return other == h }) }
}

// IsWithheld reports whether a job that has been leased must not be sent: it is held back, or its route is paused.
func (s *Scheduler) IsWithheld(e *Entry) bool {
	return s.partitions.at(e.partition).route.paused || slices.ContainsFunc(s.holdBacks, func(h *HoldBack) bool { return h.has(e.ID) })
}

// IsBeingErased reports whether a HoldBack that is Erasing has the job.
func (s *Scheduler) IsBeingErased(id job.ID) bool {
	return slices.ContainsFunc(s.holdBacks, func(h *HoldBack) bool { return h.Erasing && h.has(id) })
}
