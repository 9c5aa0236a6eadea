package local

import (
	"context"
	"slices"

	"relay/internal/job"
	"relay/internal/store/codec"
	"relay/scheduler"
)

// Most calls of Enqueue are one write, which is made whole or not at all. A fan-out may
// need several: its copies of the body may not fit in memory together, and a disabled
// endpoint's job goes to another log. So does a job that is dead and has a callback, and one that replaces. Such jobs
// are admitted at once all the same, and stay hidden until the last is durable. If a write
// fails, those already written are ended.

func needsSeveralWrites(jobs []*job.Job) bool {
	goesApart := func(j *job.Job) bool {
		return j.Callback != nil || j.Replaces() || j.DeadAt.IsZero() != jobs[0].DeadAt.IsZero()
	}
	return job.IsLargeFanOut(jobs) || slices.ContainsFunc(jobs, goesApart)
}

func (s *Store) enqueueInParts(ctx context.Context, jobs []*job.Job, quota job.Quota) ([]job.Receipt, error) {
	a, err := s.writeInParts(ctx, jobs, quota)
	if err != nil {
		return nil, err
	}
	return a.exposeWritten(), nil
}

// writeInParts admits the jobs and makes them durable, and leaves them hidden.
func (s *Store) writeInParts(ctx context.Context, jobs []*job.Job, quota job.Quota) (*admission, error) {
	a := s.newAdmission(jobs, quota, 0)
	for _, j := range jobs {
		a.plan(j)
	}
	if err := a.admit(ctx); err != nil {
		return nil, err
	}
	a.keepDue()
	// The callbacks go first, so that no crash keeps a death and loses its report.
	if err := a.writeParts(a.admitCallbacks(jobs), len(jobs)); err != nil {
		return nil, err
	}
	if err := a.writeParts(jobs, 0); err != nil {
		return nil, err
	}
	return &a, nil
}

// exposeWritten cannot fail, since the jobs are durable. If they replace others and the disk
// fails or stalls, it returns before they show.
func (a *admission) exposeWritten() []job.Receipt {
	expose := func() {
		for i := range a.jobs {
			if j := &a.jobs[i]; j.slot != 0 {
				a.expose(j.Area, j.ID)
			}
		}
	}
	a.mu.Lock()
	notes := a.replaceAhead()
	if len(notes) == 0 {
		expose()
		a.unlock()
		return a.receipts
	}
	a.submitReplaced(notes, expose)
	a.unlock()
	select {
	case <-a.detach(a.finishReplacing):
	case <-a.logs[inQueue].Stalled():
	}
	return a.receipts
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
	if j.Replaces() {
		planned.replace = j.Replace
	}
}

// fill encodes the next of the admitted jobs into part, and returns the index after them.
func (a *admission) fill(part *batch, jobs []*job.Job, next int) int {
	part.reset()
	part.hidden = true
	for ; next < len(jobs); next++ {
		if a.jobs[next].slot == 0 {
			continue
		}
		j := jobs[next]
		if a.jobs[next].replace == job.ReplaceKeepDue {
			j = new(*j)
			j.Due = codec.FromMillis(a.jobs[next].AtMs)
		}
		it := newItem(j)
		if len(part.jobs) == 0 {
			// At most a segment, which keeps the syncs that other jobs share short.
			size := min(job.MaxCopyBytes, int(a.segmentSize), (len(jobs)-next)*it.size())
			part.buf = slices.Grow(part.buf, max(it.size(), size))
		} else if len(part.buf)+it.size() > cap(part.buf) {
			break
		}
		part.encode(&it)
		encoded := &part.jobs[len(part.jobs)-1]
		encoded.slot, encoded.seq = a.jobs[next].slot, a.jobs[next].seq
	}
	return next
}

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
		_ = last.awaitThroughStalls() // what was written shows in the entries
		ends := a.forgetUnwritten()
		a.forceEnds(&removal{area: inDLQ, endings: ends[inDLQ]}) // before their callbacks
		a.forceEnds(&removal{area: inQueue, endings: ends[inQueue]})
		return nil
	})
	select {
	case <-withdrawn:
	case <-a.logs[inQueue].Stalled():
	case <-a.logs[inDLQ].Stalled():
	}
}

// forgetUnwritten removes the jobs that are not on the disk, and returns the endings of the others.
func (a *admission) forgetUnwritten() (ends [scheduler.Areas][]ending) {
	a.mu.Lock()
	defer a.unlock()
	for i := range a.jobs {
		j := &a.jobs[i]
		switch slot, e := a.sched.Find(j.Area, j.ID); {
		case j.slot == 0:
		case e == nil:
			a.freeKey(j.ID, j.dedup)
		case e.IsWritten():
			ends[j.Area] = append(ends[j.Area], ending{id: j.ID, key: j.dedup})
		default:
			a.remove(slot)
			a.freeKey(j.ID, j.dedup)
		}
	}
	return ends
}
