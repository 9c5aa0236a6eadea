package localstore

import (
	"cmp"
	"context"
	"time"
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

// compact takes the ledgers in turn, so that one reserve serves both.
func (s *Store) compact(ctx context.Context) error {
	for {
		var failure error
		worked := false
		for _, l := range s.ledgers() {
			did, err := l.Compact(!s.folder.HasRoom(), s.claimForCompaction)
			worked, failure = worked || did && err == nil, cmp.Or(failure, err)
		}
		if !worked || ctx.Err() != nil {
			return failure
		}
	}
}
