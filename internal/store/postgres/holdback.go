package postgres

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"relay/internal/store"
)

const heldBackPerRow = 1024

// HoldBack implements store.Catalog. Like a lease, it lapses unless this relay renews it.
func (s *Store) HoldBack(ctx context.Context, entries []store.Entry) (release func(), _ error) {
	action := rand.Int64()
	held, cancel := context.WithCancel(s.life)
	var renewing sync.WaitGroup
	// Neither of these needs to handle an error: the next renewal makes up for one
	// that fails, and rows that are not deleted lapse.
	renewing.Go(func() {
		for s.wait(held.Done(), time.After(s.opts.Lease/4)) && held.Err() == nil {
			_ = s.exec(s.life, "hold jobs back", `UPDATE held_back SET until = clock_timestamp() + $2 WHERE action = $1`, action, s.opts.Lease)
		}
	})
	release = func() {
		cancel()
		renewing.Wait()
		_ = s.exec(s.life, "stop holding jobs back", `DELETE FROM held_back WHERE action = $1`, action)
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
