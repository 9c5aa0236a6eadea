package deliver

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"relay/internal/job"
)

// maxOverdrafts lets one loan of a tenant, and two of a route, grow past a budget.
const maxOverdrafts = 3

// budget bounds the bytes that attempts hold in memory. Those who must wait are
// served in the order that they came, as far as their shares allow.
//
// Loans that grow could fill the budget and then all wait for each other. So a few
// at a time may have an overdraft, under which they grow to their end.
type budget struct {
	mu         sync.Mutex // guards all below, and the budget's loans
	bytes      shares
	overdrafts shares
	waiting    []*waiter
}

func newBudget(bytes int) *budget {
	return &budget{bytes: shares{left: bytes, held: map[holder]int{}}, overdrafts: shares{left: maxOverdrafts, held: map[holder]int{}}}
}

// isWanted reports whether anyone waits for room.
func (b *budget) isWanted() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) > 0
}

// loan is what one attempt holds of a budget.
type loan struct {
	budget      *budget
	partition   job.Partition
	bytes       int
	isOverdrawn bool
}

type waiter struct {
	loan    *loan
	bytes   int
	since   time.Time
	granted chan struct{}
}

// grow waits until the loan is n bytes larger, or ctx ends. Call repay in either case.
func (l *loan) grow(ctx context.Context, n int) error { return l.growAsOf(ctx, n, time.Now()) }

// growAsOf is grow for one who counts as having come at another time.
func (l *loan) growAsOf(ctx context.Context, n int, since time.Time) error {
	b, w := l.budget, &waiter{loan: l, bytes: n, since: since, granted: make(chan struct{})}
	b.mu.Lock()
	if !w.grant() {
		ahead := sort.Search(len(b.waiting), func(i int) bool { return b.waiting[i].since.After(since) })
		b.waiting = slices.Insert(b.waiting, ahead, w)
	}
	b.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = slices.DeleteFunc(b.waiting, func(other *waiter) bool { return other == w })
	return ctx.Err()
}

// grant ends the wait if there is room, and reports whether there was.
func (w *waiter) grant() bool {
	l, b := w.loan, w.loan.budget
	switch {
	case l.isOverdrawn:
	case b.bytes.admits(l.partition):
		b.bytes.add(l.partition, w.bytes)
		l.bytes += w.bytes
	case l.bytes > 0 && b.overdrafts.admits(l.partition):
		b.overdrafts.add(l.partition, 1)
		l.isOverdrawn = true
	default:
		return false
	}
	close(w.granted)
	return true
}

// repay gives back all of the loan.
func (l *loan) repay() {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if l.bytes == 0 {
		return
	}
	b.bytes.add(l.partition, -l.bytes)
	if l.isOverdrawn {
		b.overdrafts.add(l.partition, -1)
	}
	l.bytes, l.isOverdrawn = 0, false
	b.waiting = slices.DeleteFunc(b.waiting, (*waiter).grant)
}

// shares divides something so that nobody can use it up. A partition may take more
// only while its route, its tenant and its endpoint hold less, added together, than
// is left. So a route gets about a half, a tenant a third and an endpoint a quarter.
type shares struct {
	left int
	held map[holder]int
}

// holder is a route, a tenant of it, or an endpoint of that.
type holder struct {
	job.Partition
	isRoute bool
}

func holdersOf(p job.Partition) []holder {
	holders := []holder{{job.Partition{Route: p.Route}, true}, {job.Partition{Route: p.Route, Tenant: p.Tenant}, false}, {p, false}}
	if p.Endpoint == "" {
		return holders[:2]
	}
	return holders
}

func (s *shares) admits(p job.Partition) bool {
	held := 0
	for _, h := range holdersOf(p) {
		held += s.held[h]
	}
	return held < s.left
}

func (s *shares) add(p job.Partition, n int) {
	s.left -= n
	for _, h := range holdersOf(p) {
		s.held[h] += n
		if s.held[h] == 0 {
			delete(s.held, h)
		}
	}
}
