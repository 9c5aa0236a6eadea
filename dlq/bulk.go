package dlq

import (
	"context"
	"errors"
	"time"

	"relay/internal/job"
	"relay/internal/ledger"
)

// A bulk action works in batches of about this size. That bounds its memory,
// and the time for which it lengthens the syncs that new jobs share.
const (
	batchBytes = 256 << 10
	batchJobs  = 1024
)

// Replay moves the selected letters to queue, and counts them.
func (q Queue) Replay(ctx context.Context, s job.Selection, r job.Replay, queue *ledger.Ledger, claim ledger.Claim) (int, error) {
	var start time.Time
	return q.inBatches(ctx, s, func(items []ledger.Item, done int) error {
		if done == 0 {
			start = time.Now()
		}
		var bytes int64
		for i := range items {
			it := &items[i]
			var due time.Time
			if it.MaxWait = r.Delay(done + i); it.MaxWait > 0 {
				due = start.Add(it.MaxWait)
			}
			it.Revive(r.Edit, due)
			bytes += it.Size()
		}
		return claim(bytes, func() error { return q.Move(items, queue) })
	})
}

// Discard deletes the selected letters, and counts them. It tells gone of each
// once that is durable.
func (q Queue) Discard(ctx context.Context, s job.Selection, queue *ledger.Ledger, gone func(*job.Job)) (int, error) {
	return q.inBatches(ctx, s, func(items []ledger.Item, _ int) error {
		return q.End(items, queue, gone)
	})
}

// inBatches holds and loads the selected letters, and has act remove them from
// the ledger. It passes over those that another call got to first.
func (q Queue) inBatches(ctx context.Context, s job.Selection, act func(items []ledger.Item, done int) error) (done int, err error) {
	letters, err := q.pick(ctx, s)
	for len(letters) > 0 && err == nil {
		var items []ledger.Item
		if items, letters, err = q.holdBatch(letters); err == nil && len(items) > 0 {
			err = act(items, done)
		}
		if err != nil {
			for _, it := range items {
				q.release(it.ID)
			}
			break
		}
		if done += len(items); len(letters) > 0 {
			err = ctx.Err()
		}
	}
	return done, err
}

func (q Queue) holdBatch(letters []letter) (items []ledger.Item, rest []letter, err error) {
	for bytes := int64(0); len(letters) > 0 && bytes < batchBytes && len(items) < batchJobs; letters = letters[1:] {
		if !q.hold(letters[0]) {
			continue
		}
		it, _, err := q.Load(letters[0].id)
		if errors.Is(err, job.ErrNotFound) {
			continue
		} else if err != nil {
			q.release(letters[0].id)
			return items, nil, err
		}
		items = append(items, it)
		bytes += it.Size()
	}
	return items, letters, nil
}

func (q Queue) hold(l letter) bool {
	q.Mu.Lock()
	defer q.Mu.Unlock()
	_, e := q.Find(l.id)
	if e == nil || e.Version != l.version || e.Phase != ledger.Idle {
		return false
	}
	e.Phase = ledger.Held
	return true
}

func (q Queue) release(id job.ID) {
	q.Mu.Lock()
	defer q.Mu.Unlock()
	if _, e := q.Find(id); e != nil && e.Phase == ledger.Held {
		e.Phase = ledger.Idle
	}
}
