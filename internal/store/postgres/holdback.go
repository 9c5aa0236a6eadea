package postgres

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"relay/internal/store"
)

const heldBackPerRow = 1024

// HoldBack implements store.Catalog. Like a lease, it lapses unless this relay renews it.
func (s *Store) HoldBack(ctx context.Context, entries []store.Entry) (release func(), _ error) {
	action, released, ended := rand.Int64(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		s.renewHoldBack(action, released)
	}()
	release = func() {
		close(released)
		<-ended
	}
	for row := range slices.Chunk(entries, heldBackPerRow) {
		ids, _ := keysOf(row)
		slices.Sort(ids)
		if err := s.exec(ctx, "hold jobs back", `SELECT hold_back($1, $2, $3)`, action, ids, s.opts.Lease); err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

// renewHoldBack needs to handle no error: the next renewal makes up for one that
// fails, and rows that are not deleted lapse.
func (s *Store) renewHoldBack(action int64, released <-chan struct{}) {
	for {
		select {
		case <-time.After(s.opts.Lease / 4):
			_ = s.exec(s.life, "hold jobs back", `UPDATE held_back SET until = clock_timestamp() + $2 WHERE action = $1`, action, s.opts.Lease)
		case <-released:
			_ = s.exec(s.life, "stop holding jobs back", `DELETE FROM held_back WHERE action = $1`, action)
			return
		case <-s.life.Done():
			return
		}
	}
}
