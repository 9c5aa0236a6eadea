package local

import (
	"context"
	"errors"
	"time"

	"relay/internal/job"
	"relay/scheduler"
	"relay/wal"
)

const (
	// diskRetryDelay spaces the tries of a settlement that a failing disk has put off.
	diskRetryDelay = 100 * time.Millisecond
	// deathTimeout is how long a job that is to die waits for room on a full disk.
	deathTimeout = 5 * time.Second
)

// Settle implements store.Queue. It does not wait for the mark of a plain delivery, a
// recent event's or a plain retry, since losing that costs only one more attempt.
func (s *Store) Settle(ctx context.Context, j *job.Job, how job.Settlement) error {
	// A backlog's failed attempts would use up the released reserve, and leave no room
	// to mark a delivery. So on a full disk they are not recorded.
	if how.Outcome == job.Retry && !s.folder.HasRoom() {
		how = job.Settlement{Outcome: job.Release, Wait: max(how.Wait, diskErrorWait)}
		s.Doubts.addUnrecorded(j)
	} else if how.Outcome == job.Release && ctx.Err() != nil { // relay exits without the outcome
		s.Doubts.addUnrecorded(j)
	}
	version, err := s.endLease(j.ID, j.Lease, how)
	switch {
	case errors.Is(err, job.ErrReplaced):
		return s.settleReplaced(ctx, j, how.Outcome)
	case err != nil || how.Outcome == job.Release:
		return err
	case how.Outcome == job.Retry && how.Response == nil && j.Endpoint == "":
		return unavailable(s.markRetry(j, how, nil))
	case how.Outcome == job.Succeed && how.Callback == nil && how.Keep <= 0:
		return unavailable(s.markDelivered(j, nil))
	case how.IsRecent && how.Callback == nil:
		return unavailable(s.markRecent(ctx, item{Job: new(*j), version: version}, how.Keep, nil))
	}
	var settled chan error
	if how.Outcome == job.Retry {
		settled = make(chan error, 1)
		if err := s.markRetry(j, how, settled); err != nil {
			return unavailable(err)
		}
	} else {
		it := item{Job: new(*j), version: version, response: how.Response}
		settled = s.detach(func() error { return s.settleDurably(ctx, it, how) })
	}
	select {
	case err := <-settled:
		return unavailable(err)
	case <-ctx.Done():
		return unavailable(wal.ErrStalled)
	}
}

// endLease lets only one settlement of a lease go on, and returns the job's version. With
// job.ErrReplaced the lease has ended too, and the job is to be cancelled.
func (s *Store) endLease(id job.ID, token uint64, how job.Settlement) (uint32, error) {
	s.mu.Lock()
	defer s.unlock()
	slot := s.sched.Leased(id, token)
	switch {
	case slot == 0:
		return 0, job.ErrLeaseLost
	case how.Outcome == job.Release:
		s.sched.Release(slot, how.Wait)
	default:
		s.sched.Settle(slot)
	}
	e := s.sched.At(slot)
	if _, isReplaced := s.sched.ReplacedUnder(e); isReplaced && how.Outcome != job.Succeed {
		return 0, job.ErrReplaced
	}
	return e.Version, nil
}

// markMode lets a mark wait for a sync that is needed anyway, unless that could hold
// up claims. It requires mu.
func (s *Store) markMode() wal.Mode {
	if s.sched.Unmarked() > scheduler.MaxUnmarked/2 {
		return wal.Persistent
	}
	return wal.Lazy
}

// markDelivered hides the job at once. When its end is durable it removes the job, and exposes the callbacks.
func (s *Store) markDelivered(j *job.Job, callbacks []item) error {
	s.Finished(j, job.Delivered)
	s.mu.Lock()
	defer s.unlock()
	slot, e := s.sched.Find(inQueue, j.ID)
	if e == nil { // it was found damaged meanwhile
		s.exposeAll(callbacks)
		return nil
	}
	s.sched.Deliver(slot)
	s.notify(j.ID)
	mode := s.markMode()
	if j.OrderKey != "" { // the next of its key waits for the mark
		mode = wal.Persistent
	}
	return s.submitEnds(&removal{area: inQueue, callbacks: callbacks, endings: []ending{{id: j.ID, key: j.Dedup, delivered: true}}}, mode)
}

// markRetry lets the job wait again once its progress is durable. It then tells marked,
// unless that is nil.
func (s *Store) markRetry(j *job.Job, how job.Settlement, marked chan<- error) error {
	j.Due = time.Now().Add(how.Wait)
	it, id := item{Job: j, maxWait: max(how.Wait, time.Millisecond)}, j.ID
	w := &wal.Write{Records: []wal.Record{encodeProgress(&it, s.Keys)}, Done: func(at []wal.Pos, err error) {
		s.mu.Lock()
		defer s.unlock()
		if slot, e := s.sched.Find(inQueue, id); e != nil && err == nil {
			s.setRecords(slot, e.Record, at[0])
			if len(at) > 1 {
				s.setNote(noteResponse, job.Digest(id), noteRef{foreverMs, at[1]})
			}
			s.sched.Expose(slot)
		}
		if marked != nil {
			marked <- err
		}
	}}
	if how.Response != nil {
		w.Records = append(w.Records, s.lastResponseNote(id, how.Response))
	}
	s.mu.Lock()
	defer s.unlock()
	slot, e := s.sched.Find(inQueue, id)
	if e == nil { // it was found damaged meanwhile
		return job.ErrLeaseLost
	}
	s.sched.SetProgress(slot, it.progress().inArea(inQueue, 0))
	w.Mode = s.markMode()
	if how.Response != nil { // its memory is not freed until it is written
		w.Mode = wal.Persistent
	}
	return s.logs[inQueue].Submit(w)
}

// settleDurably records an outcome that needs a job record: a callback's, or the job's
// own in the DLQ or among the kept. If it gives up, the job is attempted again.
func (s *Store) settleDurably(ctx context.Context, it item, how job.Settlement) error {
	moves, size := how.Outcome == job.Die || how.Keep > 0 && !how.IsRecent, 0
	if moves && how.Response != nil {
		size = it.size() + len(how.Response.Header) + len(how.Response.Body)
	} else if moves {
		size = it.size() + s.sizeOfLastResponses(it)
	}
	var callbacks []item
	if how.Callback != nil { // it is synced first: see callback.go
		callbacks = []item{newItem(how.Callback)}
		err := s.keepTrying(ctx, it.ID, how.Outcome, size+sizeOf(callbacks), func() error { return s.writeHidden(callbacks, wal.Once) })
		if err != nil {
			s.releaseUnsettled(it.ID)
			return err
		}
	}
	switch {
	case how.IsRecent:
		return s.markRecent(ctx, it, how.Keep, callbacks)
	case !moves:
		return s.markDelivered(it.Job, callbacks)
	}
	err := s.keepTrying(ctx, it.ID, how.Outcome, size, func() error {
		it.Due = time.Time{}
		if how.Outcome == job.Succeed {
			it.keptUntil = time.Now().Add(how.Keep)
		} else if it.DeadAt.IsZero() {
			it.DeadAt = time.Now()
		}
		return s.move([]item{it}, inQueue, callbacks)
	})
	if err != nil {
		s.takeBack(callbacks)
		s.releaseUnsettled(it.ID)
	}
	return err
}

// releaseUnsettled has a job whose outcome could not be recorded attempted again.
func (s *Store) releaseUnsettled(id job.ID) {
	s.Doubts.add(id)
	s.mu.Lock()
	defer s.unlock()
	if slot, e := s.sched.Find(inQueue, id); e != nil {
		s.sched.Release(slot, diskErrorWait)
	}
}

// keepTrying makes a write of about size bytes until it works or ctx ends. Giving up
// would mean attempting the job again; waiting instead slows the route to the pace at
// which its outcomes can be recorded. Only a job that is to die on a full disk gives
// up, since its place is needed for the deliveries that make room.
func (s *Store) keepTrying(ctx context.Context, id job.ID, outcome job.Outcome, size int, write func() error) error {
	for start := time.Now(); ; {
		err := s.withRoomForJobs(size, write)
		if err == nil || errors.Is(err, wal.ErrClosed) {
			return err
		}
		if s.isBeingErased(id) { // the erasure waits for this job, and may be what makes room
			return job.ErrLeaseLost
		}
		if outcome == job.Die && !s.folder.HasRoom() && time.Since(start) > deathTimeout {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-s.ctx.Done():
			return err
		case <-time.After(diskRetryDelay):
		}
	}
}
