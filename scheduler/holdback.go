package scheduler

import (
	"slices"
	"time"

	"relay/internal/job"
)

// putOff is how long a job waits again if its turn comes while it is held back.
const putOff = time.Second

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

// BeginHoldBack has PutOff apply to h's jobs until EndHoldBack.
func (s *Scheduler) BeginHoldBack(h *HoldBack) { s.holdBacks = append(s.holdBacks, h) }

// EndHoldBack undoes BeginHoldBack.
func (s *Scheduler) EndHoldBack(h *HoldBack) {
	s.holdBacks = slices.DeleteFunc(s.holdBacks, func(other *HoldBack) bool { return other == h })
}

// IsWithheld reports whether a job that has been leased must not be sent: it is held back, or its route is paused.
func (s *Scheduler) IsWithheld(e *Entry) bool {
	return s.partitions.at(e.partition).route.paused || s.isHeldBack(e.ID)
}

func (s *Scheduler) isHeldBack(id job.ID) bool {
	return slices.ContainsFunc(s.holdBacks, func(h *HoldBack) bool { return h.has(id) })
}

// PutOff releases a job that has just been leased if it is held back, and reports whether it is.
func (s *Scheduler) PutOff(e *Entry) bool {
	isHeldBack := s.isHeldBack(e.ID)
	if isHeldBack {
		s.Release(s.ids[InQueue].find(e.ID), putOff)
	}
	return isHeldBack
}

// IsBeingErased reports whether a HoldBack that is Erasing has the job.
func (s *Scheduler) IsBeingErased(id job.ID) bool {
	return slices.ContainsFunc(s.holdBacks, func(h *HoldBack) bool { return h.Erasing && h.has(id) })
}
