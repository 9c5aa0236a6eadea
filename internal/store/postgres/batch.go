package postgres

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Bounds on one round trip. A batch may pass maxBatchBytes by its last item.
const (
	maxBatch      = 256
	maxBatchBytes = 4 << 20
)

// firstBatch returns the first of items, as many as fit one round trip.
func firstBatch[T any](items []T, sizeOf func(T) int) []T {
	n := 0
	for size := 0; n < min(len(items), maxBatch) && size < maxBatchBytes; n++ {
		size += sizeOf(items[n])
	}
	return items[:n]
}

// batcher turns concurrent calls into one commit. A batch is whatever arrived
// while the one before was being written, and while it was delayed. Its calls share
// one deadline and one result, so a call makes no timer or channel of its own.
type batcher[T comparable] struct {
	life    context.Context
	maxWait time.Duration // from a batch's first call until its write begins
	write   func([]T) error
	delay   func([]T) time.Duration // how much longer these may wait for more; nil for not at all
	joined  chan struct{}           // a signal

	mu      sync.Mutex
	waiting []*batch[T] // oldest first; calls join only the last
}

type batch[T any] struct {
	items  []T
	bytes  int
	expiry *time.Timer
	done   chan struct{} // closed once err is set
	err    error
}

func (b *batch[T]) isFull() bool { return len(b.items) == maxBatch || b.bytes >= maxBatchBytes }

func (b *batch[T]) end(err error) {
	b.expiry.Stop()
	b.err = err
	close(b.done)
}

func startBatcher[T comparable](s *Store, write func([]T) error, delay func([]T) time.Duration) *batcher[T] {
	b := &batcher[T]{life: s.life, maxWait: s.opts.Timeout * 3 / 4, write: write, delay: delay, joined: newSignal()}
	s.running.Go(b.run)
	return b
}

// do returns the error of the batch that item joins. Once its write has begun, do
// waits for it even if ctx ends, since the write reads the caller's bytes.
func (b *batcher[T]) do(ctx context.Context, item T, bytes int) error {
	joined := b.join(item, bytes)
	if joined == nil {
		return errClosed
	}
	select {
	case <-joined.done:
	case <-ctx.Done():
		if b.leave(joined, item, bytes) {
			return abandoned(ctx)
		}
		<-joined.done
	}
	return joined.err
}

// join returns nil once the Store is closed.
func (b *batcher[T]) join(item T, bytes int) *batch[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return nil
	}
	if len(b.waiting) == 0 || b.waiting[len(b.waiting)-1].isFull() {
		fresh := &batch[T]{done: make(chan struct{})}
		fresh.expiry = time.AfterFunc(b.maxWait, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.drop(fresh, unavailable(context.DeadlineExceeded))
		})
		b.waiting = append(b.waiting, fresh)
	}
	last := b.waiting[len(b.waiting)-1]
	last.items, last.bytes = append(last.items, item), last.bytes+bytes
	signal(b.joined)
	return last
}

// leave takes item out of its batch, and reports whether that was still waiting.
func (b *batcher[T]) leave(joined *batch[T], item T, bytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.waiting, joined) {
		return false
	}
	i := slices.Index(joined.items, item)
	joined.items, joined.bytes = slices.Delete(joined.items, i, i+1), joined.bytes-bytes
	if len(joined.items) == 0 {
		b.drop(joined, nil)
	}
	return true
}

// drop ends a batch unwritten, if it is still waiting. It requires mu.
func (b *batcher[T]) drop(unwanted *batch[T], err error) {
	if i := slices.Index(b.waiting, unwanted); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
		unwanted.end(err)
	}
}

func (b *batcher[T]) run() {
	for b.life.Err() == nil {
		next, delayed := b.take()
		if next != nil {
			next.end(b.write(next.items))
			continue
		}
		select {
		case <-b.joined:
		case <-delayed:
		case <-b.life.Done():
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.waiting) > 0 {
		b.drop(b.waiting[0], errClosed)
	}
}

// take returns the batch to write now. If the first is to be delayed, it returns when that ends.
func (b *batcher[T]) take() (next *batch[T], delayed <-chan time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		return nil, nil
	}
	next = b.waiting[0]
	if b.delay != nil && len(b.waiting) == 1 && !next.isFull() {
		if wait := b.delay(next.items); wait > 0 {
			return nil, time.After(wait)
		}
	}
	b.waiting = slices.Delete(b.waiting, 0, 1)
	return next, nil
}
