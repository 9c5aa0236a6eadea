package local

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/scheduler"
	"relay/wal"
)

// CatchUp implements store.Upkeep. A job can be found as soon as it is acknowledged.
func (s *Store) CatchUp(context.Context) error { return nil }

// ScanCallbacks implements store.Upkeep.
func (s *Store) ScanCallbacks(ctx context.Context, since time.Time, pick func(*job.Job) bool, yield func(store.Entry)) error {
	q := s.newScan(job.Selection{Filter: job.Filter{Since: since}})
	q.pick = func(j *job.Job) bool { return j.IsCallback && pick(j) }
	return unavailable(q.search(ctx, yield))
}

// Erase implements store.Upkeep. A job whose outcome or move is being written is
// erased where that leaves it.
func (s *Store) Erase(ctx context.Context, entries []store.Entry) (int, error) {
	release := s.holdBack(&scheduler.HoldBack{IDs: store.IDs(entries), Erasing: true})
	defer release()
	var left []item
	for _, e := range entries {
		j := &job.Job{ID: e.ID}
		if it, _, err := s.get(e.ID); err == nil { // else its key counts as free once the job is gone
			j.Dedup = it.Dedup
		}
		left = append(left, item{Job: j})
	}
	var gone atomic.Int64 // a write may outlast the wait for it
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		var busy []item
		err := s.bounded(ctx, func() (err error) {
			busy, err = s.eraseIdle(left, &gone)
			return err
		})
		if err != nil || len(busy) == 0 {
			return int(gone.Load()), err
		}
		if time.Since(start) > diskTimeout {
			return int(gone.Load()), unavailable(cmp.Or(s.diskError(), wal.ErrStalled))
		}
		left = busy
	}
}

// eraseIdle erases the jobs that no write is under way for, adds them to gone, and returns the others.
func (s *Store) eraseIdle(items []item, gone *atomic.Int64) (busy []item, err error) {
	var changing [scheduler.Areas][]item
	s.mu.Lock()
	for _, it := range items {
		switch slot, e := s.sched.Lookup(it.ID); {
		case e == nil:
		case e.IsResting() || e.IsLeased():
			s.sched.BeginChange(slot)
			changing[e.Area()] = append(changing[e.Area()], it)
		default:
			busy = append(busy, it)
		}
	}
	s.unlock()
	for area := range scheduler.Areas {
		if len(changing[area]) > 0 && err == nil {
			err = s.endChanging(area, changing[area], nil)
		}
		if err != nil {
			s.abortChange(area, changing[area])
		} else {
			gone.Add(int64(len(changing[area])))
		}
	}
	return busy, err
}

func (s *Store) isBeingErased(id job.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sched.IsBeingErased(id)
}
