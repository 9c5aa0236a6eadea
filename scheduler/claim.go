package scheduler

import (
	"maps"
	"slices"
	"time"

	"relay/internal/job"
)

// MaxUnmarked bounds how far delivery runs ahead of the disk. No job is leased while
// so many attempts have ended whose outcome is not durable. A crash can thus repeat
// only those, and the attempts that were in flight.
const MaxUnmarked = 500

// Unmarked returns how many attempts have ended whose outcome is not durable.
func (s *Scheduler) Unmarked() int { return s.unmarked }

// queueOf returns the ready queue that the job belongs in. Retries and replays have
// their own, so that a backlog of either kind cannot starve the other.
func (p *partition) queueOf(e *Entry) *list {
	if e.has(flagReturning) {
		return &p.returning
	}
	return &p.fresh
}

// makeReady notes since when, on the steady clock, the job has been due.
func (s *Scheduler) makeReady(slot Slot, since int64) {
	s.move(slot, ready)
	e := s.entries.at(slot)
	e.AtMs = since
	e.set(flagSteady, true)
	s.partitions.at(e.partition).queueOf(e).push(&s.entries, slot)
	s.announce(e.partition)
}

// announce has Due name the partition.
func (s *Scheduler) announce(partition Slot) {
	if p := s.partitions.at(partition); !p.announced && !p.route.paused {
		p.announced, s.due = true, append(s.due, partition)
	}
}

// HasDue reports whether Due has anything to tell.
func (s *Scheduler) HasDue() bool { return len(s.due) > 0 && s.unmarked < MaxUnmarked }

// Due returns the partitions in which a job has become claimable since the last call.
func (s *Scheduler) Due() []job.Partition {
	if !s.HasDue() {
		return nil
	}
	names := make([]job.Partition, len(s.due))
	for i, slot := range s.due {
		p := s.partitions.at(slot)
		names[i], p.announced = p.name(), false
		s.closePartitionIfIdle(slot)
	}
	s.due = s.due[:0]
	if cap(s.due) > chunkSize {
		s.due = nil
	}
	return names
}

// SetPaused stops or resumes the leasing of a route's jobs.
func (s *Scheduler) SetPaused(name string, paused bool) {
	r := s.route(name)
	r.paused = paused
	if paused {
		return
	}
	// Slots are about in the order of arrival, so the partitions' turns read the log from old to new, not at random.
	for _, slot := range slices.Sorted(maps.Values(r.partitions.m)) {
		if s.partitions.at(slot).hasReady() {
			s.announce(slot)
		}
	}
}

// Claimable reports whether the partition has a job that Lease may take. If only
// MaxUnmarked stands in the way, Due will name the partition again.
func (s *Scheduler) Claimable(name job.Partition) bool {
	slot := s.findPartition(name)
	if slot == 0 {
		return false
	}
	p := s.partitions.at(slot)
	if p.hasReady() && s.unmarked >= MaxUnmarked {
		s.announce(slot)
		return false
	}
	return p.hasReady() && !p.route.paused
}

// Lease takes the next job of a Claimable partition, and returns it with the token
// that a settlement must show. newest prefers the fresh job that came due last.
func (s *Scheduler) Lease(name job.Partition, newest bool) (e *Entry, token uint64) {
	p := s.partitions.at(s.findPartition(name))
	slot := p.fresh.head
	switch {
	case newest && slot != 0:
		slot = p.fresh.tail
	case slot == 0 || p.returningNext && p.returning.head != 0:
		slot = p.returning.head
	}
	p.returningNext = slot != p.returning.head
	s.move(slot, leased)
	s.lastLease++
	e = s.entries.at(slot)
	e.setSeq(s.lastLease)
	return e, s.lastLease
}

// Leased returns the job's slot if token is that of its present lease, or else 0.
func (s *Scheduler) Leased(id job.ID, token uint64) Slot {
	if slot, e := s.Find(InQueue, id); e != nil && e.phase == leased && e.Seq() == token {
		return slot
	}
	return 0
}

// Settle ends a lease whose outcome has yet to be written. Expose, Release, Deliver or
// Remove follows.
func (s *Scheduler) Settle(slot Slot) { s.move(slot, settling) }

// Deliver hides a settling job and takes it off the quotas. It keeps its
// order key until Remove, so that no crash can repeat it after its successor.
func (s *Scheduler) Deliver(slot Slot) { s.move(slot, delivered) }

// Release lets a leased or settling job wait again, as if there had been no attempt.
func (s *Scheduler) Release(slot Slot, wait time.Duration) {
	e := s.entries.at(slot)
	if wait > 0 {
		e.AtMs = s.now().Steady + wait.Milliseconds() + 1 // the clock's reading is rounded down
	}
	s.schedule(slot)
}
