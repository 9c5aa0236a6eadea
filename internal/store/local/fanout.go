package local

import (
	"context"
	"slices"

	"relay/internal/job"
	"relay/scheduler"
	"relay/wal"
)

// Most calls of Enqueue are one write, which is made whole or not at all. A fan-out may
// need several: its copies of the body may not fit in memory together, and a disabled
// endpoint's job goes to another log. So does a job that is dead and has a callback. Such jobs
// are admitted at once all the same, and stay hidden until the last is durable. If a write
// fails, those already written are ended.

func needsSeveralWrites(jobs []*job.Job) bool {
	goesApart := func(j *job.Job) bool { return j.Callback != nil || j.DeadAt.IsZero() != jobs[0].DeadAt.IsZero() }
	return job.IsLargeFanOut(jobs) || slices.ContainsFunc(jobs, goesApart)
}

func (s *Store) enqueueInParts(ctx context.Context, jobs []*job.Job, quota job.Quota) ([]job.Receipt, error) {
	a := s.newAdmission(jobs, quota, 0)
	for _, j := range jobs {
		a.plan(j)
	}
	if err := a.admit(ctx); err != nil {
		return nil, err
	}
	// The callbacks go first, so that no crash keeps a death and loses its report.
	if err := a.writeParts(a.admitCallbacks(jobs), len(jobs)); err != nil {
		return nil, err
	}
	if err := a.writeParts(jobs, 0); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.unlock()
	for i := range a.jobs {
		if j := &a.jobs[i]; j.slot != 0 {
			s.expose(j.Area, j.ID)
		}
	}
	return a.receipts, nil
}

// admitCallbacks enters those of the admitted jobs, whatever the quotas, and returns jobs with them at its end.
func (a *admission) admitCallbacks(jobs []*job.Job) []*job.Job {
	all := slices.Clip(jobs)
	for i, j := range jobs {
		if j.Callback != nil && a.jobs[i].slot != 0 {
			a.plan(j.Callback)
			a.mu.Lock()
			a.enter(&a.jobs[len(all)])
			a.unlock()
			all = append(all, j.Callback)
		}
	}
	return all
}

// writeParts writes the admitted jobs from next on, or else withdraws the whole admission.
func (a *admission) writeParts(jobs []*job.Job, next int) error {
	part := a.newBatch()
	for next < len(jobs) {
		next = a.fill(part, jobs, next)
		if err := part.commit(); err != nil {
			a.withdraw(part)
			return err
		}
	}
	return nil
}

// plan adds a job to the batch with the size that its record will have, but no record.
func (b *batch) plan(j *job.Job) {
	head := *j
	head.Body = nil
	it := newItem(&head)
	b.buf = slices.Grow(b.buf[:0], it.size())
	b.encode(&it)
	planned := &b.jobs[len(b.jobs)-1]
	planned.record, planned.Size = nil, planned.Size+int64(len(j.Body))
}

// fill encodes the next of the admitted jobs into part, and returns the index after them.
func (a *admission) fill(part *batch, jobs []*job.Job, next int) int {
	part.reset()
	part.hidden = true
	for ; next < len(jobs); next++ {
		if a.jobs[next].slot == 0 {
			continue
		}
		it := newItem(jobs[next])
		if len(part.jobs) == 0 {
			part.buf = slices.Grow(part.buf, max(it.size(), min(a.partBytes(), (len(jobs)-next)*it.size())))
		} else if len(part.buf)+it.size() > cap(part.buf) {
			break
		}
		part.encode(&it)
		encoded := &part.jobs[len(part.jobs)-1]
		encoded.slot, encoded.seq = a.jobs[next].slot, a.jobs[next].seq
	}
	return next
}

// partBytes is at most a segment, which keeps the syncs that other jobs share short.
func (s *Store) partBytes() int { return min(job.MaxCopyBytes, int(s.segmentSize)) }

// commit writes jobs that are entered already.
func (b *batch) commit() error {
	b.awaitThrottle(len(b.buf))
	if err := b.folder.Shortage(); err != nil {
		return unavailable(err)
	}
	b.mu.Lock()
	b.submit()
	b.unlock()
	return b.await()
}

// withdraw takes back the admitted jobs, once the writes of the last part are over.
// While the disk is stalled that goes on alone.
func (a *admission) withdraw(last *batch) {
	withdrawn := a.detach(func() error {
		for range last.pending {
			<-last.result
		}
		for _, area := range a.endWritten() {
			_ = a.logs[area].Flush() // while the disk fails, the ends are tried again and again
		}
		return nil
	})
	select {
	case <-withdrawn:
	case <-a.logs[inQueue].Stalled():
	case <-a.logs[inDLQ].Stalled():
	}
}

// endWritten forgets the jobs that are not on the disk, submits the ends of those that
// are, and returns the areas of these.
func (a *admission) endWritten() (areas []scheduler.Area) {
	var ends [scheduler.Areas][]ending
	a.mu.Lock()
	defer a.unlock()
	for i := range a.jobs {
		j := &a.jobs[i]
		if j.slot == 0 {
			continue
		}
		switch slot, e := a.sched.Find(j.Area, j.ID); {
		case e == nil:
			a.freeKey(j.ID, j.dedup)
		case e.IsWritten():
			ends[j.Area] = append(ends[j.Area], ending{id: j.ID, key: j.dedup})
		default:
			a.remove(slot)
			a.freeKey(j.ID, j.dedup)
		}
	}
	for area := range scheduler.Areas {
		if len(ends[area]) > 0 && a.submitEnds(&removal{area: area, endings: ends[area]}, wal.Persistent) == nil {
			areas = append(areas, area)
		}
	}
	return areas
}
