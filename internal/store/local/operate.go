package local

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/governor"
	"relay/scheduler"
	"relay/wal"
)

// change is changeAtOnce, but while jobs arrive it goes a step at a time, to keep the
// syncs that they share short. With an error, the count says how far it got.
func (s *Store) change(ctx context.Context, area scheduler.Area, items []item, write func(changing []item) error) (changed int, _ error) {
	for {
		step := items
		if s.Governor.IsBusy() {
			step = firstStep(items)
		}
		n, err := s.changeAtOnce(ctx, area, step, write)
		changed += n
		items = items[len(step):]
		if err != nil || len(items) == 0 {
			return changed, err
		}
		s.Governor.Rest()
	}
}

func firstStep(items []item) []item {
	n := 0
	for bytes := 0; n < len(items) && bytes < governor.WriteBytes; n++ {
		bytes += items[n].size()
	}
	return items[:n]
}

// changeAtOnce has write remove from the area those of the items that still rest there, with
// the same version, and counts them. If write fails they rest again.
func (s *Store) changeAtOnce(ctx context.Context, area scheduler.Area, items []item, write func(changing []item) error) (int, error) {
	var changing []item
	err := s.bounded(ctx, func() error {
		s.mu.Lock()
		for _, it := range items {
			if slot, e := s.sched.Find(area, it.ID); e != nil && e.Version == it.version && e.IsResting() {
				s.sched.BeginChange(slot)
				changing = append(changing, it)
			}
		}
		s.unlock()
		if len(changing) == 0 {
			return nil
		}
		err := write(changing)
		if err != nil {
			s.abortChange(area, changing)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(changing), nil
}

func (s *Store) abortChange(area scheduler.Area, changing []item) {
	s.mu.Lock()
	defer s.unlock()
	for _, it := range changing {
		if slot, e := s.sched.Find(area, it.ID); e != nil {
			s.sched.Expose(slot)
		}
	}
}

// Revive implements store.Catalog.
func (s *Store) Revive(ctx context.Context, jobs []*store.Stored, _ bool) (int, error) {
	items := make([]item, len(jobs))
	for i, j := range jobs {
		items[i] = (item{Job: new(j.Job), version: uint32(j.Version)})
		if !j.Due.IsZero() {
			items[i].maxWait = max(time.Until(j.Due), time.Millisecond)
		}
		items[i].DeadAt = time.Time{}
	}
	return s.change(ctx, inDLQ, items, func(changing []item) error {
		return s.withRoomForJobs(sizeOf(changing), func() error { return s.move(changing, inDLQ, nil) })
	})
}

// Kill implements store.Catalog.
func (s *Store) Kill(ctx context.Context, deaths []store.Death) (int, error) {
	items, callbackOf := make([]item, len(deaths)), map[job.ID]*job.Job{}
	for i, d := range deaths {
		items[i] = (item{Job: new(d.Job.Job), version: uint32(d.Job.Version)})
		if items[i].DeadAt.IsZero() {
			items[i].DeadAt = time.Now()
		}
		callbackOf[d.Job.ID] = d.Callback
	}
	return s.change(ctx, inQueue, items, func(changing []item) error {
		var callbacks []item
		for _, it := range changing {
			if callback := callbackOf[it.ID]; callback != nil {
				callbacks = append(callbacks, newItem(callback))
			}
		}
		return s.withRoomForJobs(sizeOf(changing)+sizeOf(callbacks)+s.sizeOfLastResponses(changing...), func() error {
			if err := s.writeHidden(callbacks, wal.Once); err != nil {
				return err
			}
			err := s.move(changing, inQueue, callbacks)
			if err != nil {
				s.takeBack(callbacks)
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
	if !area.IsDelivered() { // kept jobs must end as fast as they arrive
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
	// No steps here: ends are small, and the end of one job would let the next of its order key go.
	n, err := s.changeAtOnce(ctx, area, items, func(changing []item) error {
		return s.endChanging(area, changing, func() {
			for _, it := range changing {
				s.Finished(it.Job, as)
			}
		})
	})
	return n, cmp.Or(err, unavailable(unread))
}

// HoldBack implements store.Catalog. It is only in memory, and so ends with the process.
func (s *Store) HoldBack(_ context.Context, entries []store.Entry) (release func(), _ error) {
	return s.holdBack(&scheduler.HoldBack{IDs: store.IDs(entries)}), nil
}

func (s *Store) holdBack(h *scheduler.HoldBack) (release func()) {
	slices.SortFunc(h.IDs, job.ID.Compare)
	s.mu.Lock()
	defer s.mu.Unlock()
	end := s.sched.BeginHoldBack(h)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		end()
	}
}
