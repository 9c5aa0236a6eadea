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
		it, _, err := s.get(e.ID)
		if err != nil { // only its dedup key is wanted, and one whose job is gone counts as free
			it = item{Job: &job.Job{ID: e.ID}}
		}
		left = append(left, item{Job: &job.Job{ID: e.ID, Dedup: it.Dedup}})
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
		if time.Since(start) > patience {
			return int(gone.Load()), unavailable(cmp.Or(s.trouble(), wal.ErrStalled))
		}
		left = busy
	}
}

// eraseIdle erases the jobs that no write is under way for, adds them to gone, and returns the others.
func (s *Store) eraseIdle(items []item, gone *atomic.Int64) (busy []item, err error) {
	var held [scheduler.Areas][]item
	s.mu.Lock()
	for _, it := range items {
		switch slot, e := s.sched.Lookup(it.ID); {
		case e == nil:
		case e.IsResting() || e.IsLeased():
			s.sched.Hold(slot)
			held[e.Area()] = append(held[e.Area()], it)
		default:
			busy = append(busy, it)
		}
	}
	s.unlock()
	for area := range scheduler.Areas {
		if len(held[area]) > 0 && err == nil {
			err = s.endHeld(area, held[area], nil)
		}
		if err != nil {
			s.unhold(area, held[area])
		} else {
			gone.Add(int64(len(held[area])))
		}
	}
	return busy, err
}

// Scrub implements store.Upkeep. It has compaction free every segment that exists now.
func (s *Store) Scrub(ctx context.Context, report store.Report) error {
	var until [len(s.logs)]uint32
	var done, total int64
	for i, l := range s.logs {
		// The flush takes the marks of the jobs that have finished.
		if err := s.bounded(ctx, func() error { return cmp.Or(l.Flush(), l.Rotate()) }); err != nil {
			return err
		}
		oldest, _ := l.Oldest()
		until[i] = l.Newest()
		total += int64(until[i] - oldest)
	}
	for i, l := range s.logs {
		for oldest, _ := l.Oldest(); oldest < until[i]; {
			if err := s.bounded(ctx, func() error {
				s.compacting <- struct{}{}
				defer func() { <-s.compacting }()
				if oldest, _ := l.Oldest(); oldest >= until[i] {
					return nil
				}
				_, err := s.compactOnce(l, true)
				return err
			}); err != nil {
				return err
			}
			before := oldest
			oldest, _ = l.Oldest()
			if done += int64(min(oldest, until[i]) - before); report != nil {
				report(done, total)
			}
		}
	}
	if report != nil {
		report(total, total)
	}
	return nil
}

// Rekey implements store.Upkeep. Compaction encrypts all that it copies with the first key.
func (s *Store) Rekey(ctx context.Context, report store.Report) error { return s.Scrub(ctx, report) }
