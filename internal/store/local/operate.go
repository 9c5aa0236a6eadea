package local

import (
	"context"
	"errors"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/governor"
	"relay/scheduler"
)

// change is changeAtOnce, but while jobs arrive it goes a step at a time, to keep the
// syncs that they share short. With an error, the count says how far it got.
func (s *Store) change(ctx context.Context, area scheduler.Area, items []item, write func(held []item) error) (changed int, _ error) {
	for {
		step := items
		if s.Governor.IsBusy() {
			step = firstStep(items)
		}
		n, err := s.changeAtOnce(ctx, area, step, write)
		if changed, items = changed+n, items[len(step):]; err != nil || len(items) == 0 {
			return changed, err
		}
		s.Governor.Rest()
	}
}

func firstStep(items []item) []item {
	n := 0
	for bytes := 0; n < len(items) && bytes < governor.StepBytes; n++ {
		bytes += items[n].size()
	}
	return items[:n]
}

// changeAtOnce holds those of the items that still rest in the area, with the same version,
// has write remove them from it, and counts them. If write fails they rest again.
func (s *Store) changeAtOnce(ctx context.Context, area scheduler.Area, items []item, write func(held []item) error) (int, error) {
	var held []item
	err := s.bounded(ctx, func() error {
		s.mu.Lock()
		for _, it := range items {
			if slot, e := s.sched.Find(area, it.ID); e != nil && e.Version == it.version && e.IsResting() {
				s.sched.Hold(slot)
				held = append(held, it)
			}
		}
		s.unlock()
		if len(held) == 0 {
			return nil
		}
		err := write(held)
		if err != nil {
			s.unhold(area, held)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(held), nil
}

func (s *Store) unhold(area scheduler.Area, held []item) {
	s.mu.Lock()
	defer s.unlock()
	for _, it := range held {
		if slot, e := s.sched.Find(area, it.ID); e != nil {
			s.sched.Expose(slot)
		}
	}
}

// Revive implements store.Catalog.
func (s *Store) Revive(ctx context.Context, jobs []*store.Stored, _ bool) (int, error) {
	items := make([]item, len(jobs))
	for i, j := range jobs {
		if items[i] = (item{Job: new(j.Job), version: uint32(j.Version)}); !j.Due.IsZero() {
			items[i].maxWait = max(time.Until(j.Due), time.Millisecond)
		}
		items[i].DeadAt = time.Time{}
	}
	return s.change(ctx, inDLQ, items, func(held []item) error {
		return s.withRoomForJobs(sizeOf(held), func() error { return s.move(held, inDLQ, nil) })
	})
}

// Kill implements store.Catalog.
func (s *Store) Kill(ctx context.Context, deaths []store.Death) (int, error) {
	items, callbackOf := make([]item, len(deaths)), map[job.ID]*job.Job{}
	for i, d := range deaths {
		if items[i] = (item{Job: new(d.Job.Job), version: uint32(d.Job.Version)}); items[i].DeadAt.IsZero() {
			items[i].DeadAt = time.Now()
		}
		callbackOf[d.Job.ID] = d.Callback
	}
	return s.change(ctx, inQueue, items, func(held []item) error {
		var callbacks []item
		for _, it := range held {
			if callback := callbackOf[it.ID]; callback != nil {
				callbacks = append(callbacks, newItem(callback))
			}
		}
		return s.withRoomForJobs(sizeOf(held)+sizeOf(callbacks)+s.sizeOfLastResponses(held...), func() error {
			if err := s.writeHidden(callbacks); err != nil {
				return err
			}
			err := s.move(held, inQueue, callbacks)
			if err != nil {
				s.mu.Lock()
				defer s.unlock()
				s.exposeAll(callbacks)
			}
			return err
		})
	})
}

// Drop implements store.Catalog.
func (s *Store) Drop(ctx context.Context, entries []store.Entry, as job.Status) (int, error) {
	area := inQueue
	if as == job.Discarded {
		area = inDLQ
	}
	return s.drop(ctx, area, entries, as)
}

// drop ends jobs of the area, and tells Finished of each once that is durable. It ends
// those that it can read even if it must then report another.
func (s *Store) drop(ctx context.Context, area scheduler.Area, entries []store.Entry, as job.Status) (int, error) {
	items := make([]item, 0, len(entries))
	var unread error
	var steps governor.Steps
	if area != inKept { // kept jobs must end as fast as they arrive
		steps = s.Governor.Steps()
	}
	for _, entry := range entries {
		steps.Did(int(entry.Size))
		it, _, err := s.get(entry.ID)
		if err == nil && uint64(it.version) == entry.Version {
			items = append(items, it)
		} else if err != nil && !errors.Is(err, job.ErrNotFound) {
			unread = err
		}
	}
	n, err := s.endItems(ctx, area, items, func(j *job.Job) { s.Finished(j, as) })
	if err == nil {
		err = unavailable(unread)
	}
	return n, err
}

// endItems durably ends resting jobs, and counts them. It takes no steps: ends are small,
// and the end of one job would let the next of its order key go before that is held.
func (s *Store) endItems(ctx context.Context, area scheduler.Area, items []item, gone func(*job.Job)) (int, error) {
	return s.changeAtOnce(ctx, area, items, func(held []item) error { return s.endHeld(area, held, gone) })
}

// endKept passes the kept jobs whose time is over to the request log.
func (s *Store) endKept() error {
	const batchJobs, batchBytes = 1024, 4 << 20
	for {
		var entries []store.Entry
		bytes := 0
		s.mu.Lock()
		for slot := range s.sched.KeptUntil(s.now().Wall) {
			entries = append(entries, s.entryOf(s.sched.At(slot)))
			if bytes += int(entries[len(entries)-1].Size); len(entries) == batchJobs || bytes > batchBytes {
				break
			}
		}
		s.mu.Unlock()
		if len(entries) == 0 {
			return nil
		}
		if n, err := s.drop(s.ctx, inKept, entries, job.Delivered); n == 0 {
			return err
		}
	}
}
