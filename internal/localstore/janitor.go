package localstore

import (
	"cmp"
	"context"
	"fmt"
	"syscall"
	"time"

	"relay/internal/datadir"
	"relay/internal/ledger"
)

const (
	tendInterval   = 200 * time.Millisecond
	expiryInterval = 2 * time.Second
)

// startJanitors starts the work that no caller waits for. Close stops it.
func (s *Store) startJanitors(ctx context.Context) {
	every := func(interval time.Duration, work func()) {
		s.janitors.Go(func() {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for {
				select {
				case <-ticker.C:
					work()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	disk, compaction := s.reporter("storage"), s.reporter("compaction")
	every(tendInterval, func() { disk(s.tend()) })
	every(tendInterval, func() { compaction(s.compact(ctx)) })
	every(expiryInterval, s.expireKeys)
}

// reporter returns a function that logs when something starts and stops failing.
func (s *Store) reporter(what string) func(error) {
	failing := false
	return func(err error) {
		if err != nil && !failing {
			s.Logger.Error(what+" is failing", "error", err)
		} else if err == nil && failing {
			s.Logger.Info(what + " works again")
		}
		failing = err != nil
	}
}

// tend finds out whether a failing disk works again, even if no job asks. It
// returns the trouble as it found it.
func (s *Store) tend() error {
	err := s.trouble()
	for _, l := range s.ledgers() {
		_ = l.Heal() // the ledger remembers the error
	}
	s.holdBackSpace()
	return err
}

// trouble says why jobs cannot be accepted, or returns nil.
func (s *Store) trouble() error { return cmp.Or(s.folder.Shortage(), s.queue.Err(), s.dead.Err()) }

func (s *Store) onWriteFailure(err error) {
	if datadir.IsFull(err) {
		s.folder.Release(err)
	}
}

// compactionRoom is the most that vacating one segment writes.
func (s *Store) compactionRoom() int64 {
	return s.segmentSize + max(s.queue.LargestRecord(), s.dead.LargestRecord())
}

// holdBackSpace reserves room for compaction, and a segment for marks and
// deaths. Rounding to whole steps keeps the file from changing with every job.
func (s *Store) holdBackSpace() {
	step := s.segmentSize / 4
	s.folder.Reserve((s.compactionRoom() + s.segmentSize + step/2) / step * step)
}

// fit says why bytes more would leave no room for marks, or returns nil.
func (s *Store) fit(bytes int64) error {
	free, err := s.folder.Free()
	if err == nil && free < bytes+s.segmentSize/16 {
		err = fmt.Errorf("%d bytes are free and %d are needed: %w", free, bytes, syscall.ENOSPC)
	}
	return err
}

// fitCopy guards the room that compaction needs from deaths, replays and
// callbacks. They may use the rest of a released reserve.
func (s *Store) fitCopy(bytes int64) error {
	if s.folder.HasRoom() {
		return nil
	}
	return s.fit(bytes + s.compactionRoom())
}

// compact takes the ledgers in turn, so that one reserve serves both.
func (s *Store) compact(ctx context.Context) error {
	space := ledger.Space{Fit: func(bytes int64) error {
		err := s.fit(bytes)
		s.onWriteFailure(err)
		return err
	}}
	for {
		var failure error
		worked := false
		for _, l := range s.ledgers() {
			space.Short = !s.folder.HasRoom()
			did, err := l.Compact(space)
			worked, failure = worked || did && err == nil, cmp.Or(failure, err)
		}
		if !worked || ctx.Err() != nil {
			return failure
		}
	}
}
