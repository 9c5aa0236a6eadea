// Package room is the waiting line of a memory budget. What fits, and for whom, is the budget's own rule.
package room

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

// Line holds those who wait for room. Its lock is held while it calls a function, and so
// guards the budget's counts too. The zero Line is empty.
type Line struct {
	mu      sync.Mutex
	waiting []*waiter // longest waiting first
}

type waiter struct {
	since  time.Time
	take   func() bool
	served chan struct{}
}

// Await returns once take has reported that it got its room, or with an error once ctx has ended
// and it has not. Those who wait are tried in the order of since, and one that does not fit is passed over.
func (l *Line) Await(ctx context.Context, since time.Time, take func() bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if take() {
		return nil
	}
	w := &waiter{since, take, make(chan struct{})}
	ahead := sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].since.After(since) })
	l.waiting = slices.Insert(l.waiting, ahead, w)

	l.mu.Unlock()
	select {
	case <-w.served:
	case <-ctx.Done():
	}
	l.mu.Lock()

	if i := slices.Index(l.waiting, w); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
		return ctx.Err()
	}
	return nil
}

// Free calls giveBack, and if that reports that it made room, serves those who then fit.
func (l *Line) Free(giveBack func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if giveBack() {
		l.waiting = slices.DeleteFunc(l.waiting, (*waiter).serve)
	}
}

func (w *waiter) serve() bool {
	fits := w.take()
	if fits {
		close(w.served)
	}
	return fits
}

// Len returns how many wait.
func (l *Line) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}
