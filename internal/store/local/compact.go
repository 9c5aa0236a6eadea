package local

import (
	"cmp"
	"context"
	"slices"

	"relay/internal/store"
)

// isBehind reports whether, in any log, garbage is on its way to outweigh the live data. It requires mu.
func (s *Store) isBehind() bool {
	return slices.ContainsFunc(s.logs[:], func(l *journal) bool { return l.Bytes()-l.liveBytes > l.liveBytes*3/4+3*s.segmentSize })
}

// compactOnce takes one step toward freeing the log's oldest segment, if that is worth
// what must be copied from it or force is set, and reports whether it did anything.
// It requires Store.compacting.
func (s *Store) compactOnce(l *journal, force bool) (bool, error) {
	oldest, sealed := l.Oldest()
	s.mu.Lock()
	live, garbage := l.liveBytes, l.Bytes()-l.liveBytes
	toCopy := l.live[oldest].bytes
	s.mu.Unlock()

	// All garbage may lie behind all live data. Starting at half leaves time to
	// copy the latter before garbage outweighs it.
	tolerated := live/2 + 2*s.segmentSize
	if !s.folder.HasRoom() {
		tolerated = s.segmentSize / 16
	}
	switch {
	case sealed && toCopy == 0:
		return true, l.DropOldest()
	case garbage <= tolerated && !force:
		return false, nil
	case !sealed:
		return true, l.Rotate()
	}
	c := compaction{Store: s, log: l, copies: copyBuffers.Get().(*[]byte)}
	defer func() {
		*c.copies = (*c.copies)[:0] // a failure leaves a batch behind
		copyBuffers.Put(c.copies)
	}()
	c.setPace()
	return true, s.folder.WithRoom(toCopy, s.margin(), func() error { return c.vacate(oldest) })
}

// compact takes the logs in turn, so that one reserve serves them all.
func (s *Store) compact() error {
	s.compactions.Reset(janitorInterval)
	defer s.setThrottle(false)
	for {
		s.setThrottle(true)
		var failure error
		worked := false
		s.compacting <- struct{}{}
		for _, l := range s.logs {
			did, err := s.compactOnce(l, false)
			worked, failure = worked || did && err == nil, cmp.Or(failure, err)
		}
		<-s.compacting
		if !worked || s.ctx.Err() != nil {
			return failure
		}
	}
}

// Scrub implements store.Upkeep. It has compaction free every segment that exists now.
func (s *Store) Scrub(ctx context.Context, report store.Report) error {
	var until [len(s.logs)]uint32
	segmentsLeft := func(logs ...*journal) (n int64) {
		for _, l := range logs {
			oldest, _ := l.Oldest()
			n += max(0, int64(until[l.area])-int64(oldest))
		}
		return n
	}
	for i, l := range s.logs {
		// The flush takes the marks of the jobs that have finished.
		if err := s.bounded(ctx, func() error { return cmp.Or(l.Flush(), l.Rotate()) }); err != nil {
			return err
		}
		until[i] = l.Newest()
	}
	total := segmentsLeft(s.logs[:]...)
	for _, l := range s.logs {
		for segmentsLeft(l) > 0 {
			report(total-segmentsLeft(s.logs[:]...), total)
			if err := s.bounded(ctx, func() (err error) {
				s.compacting <- struct{}{}
				defer func() { <-s.compacting }()
				_, err = s.compactOnce(l, segmentsLeft(l) > 0) // the janitor may have finished meanwhile
				return err
			}); err != nil {
				return err
			}
		}
	}
	report(total, total)
	return nil
}

// Rekey implements store.Upkeep. Compaction encrypts all that it copies with the first key.
func (s *Store) Rekey(ctx context.Context, report store.Report) error { return s.Scrub(ctx, report) }
