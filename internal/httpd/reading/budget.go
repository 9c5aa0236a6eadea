package reading

import (
	"slices"
	"sync"
	"time"
)

// budget shares bytes among readers. A claim is granted if what is free would cover it four
// times over, and all that its reader holds besides. So a reader gets about half of what the
// others leave, and claims of any size stop while there is still room for smaller ones.
type budget struct {
	limit int

	mu      sync.Mutex
	total   int
	held    map[string]int // by reader
	waiting []*claim       // oldest first
}

type claim struct {
	reader  string
	bytes   int
	granted chan struct{}
}

func newBudget(limit int) *budget { return &budget{limit: limit, held: map[string]int{}} }

// take waits for room, for at most wait.
func (b *budget) take(reader string, bytes int, wait time.Duration) (release func(), ok bool) {
	c := &claim{reader, bytes, make(chan struct{})}
	b.mu.Lock()
	if b.fits(c) {
		b.grant(c)
	} else {
		b.waiting = append(b.waiting, c)
	}
	b.mu.Unlock()

	select {
	case <-c.granted:
	case <-time.After(wait):
	}
	if b.withdraw(c) {
		return nil, false
	}
	return sync.OnceFunc(func() { b.release(c) }), true
}

// fits and grant require mu. The cap lets a claim of any size be granted in the end.
func (b *budget) fits(c *claim) bool {
	return b.held[c.reader]+min(4*c.bytes, b.limit*3/4) <= b.limit-b.total
}

func (b *budget) grant(c *claim) {
	b.total += c.bytes
	b.held[c.reader] += c.bytes
	close(c.granted)
}

// withdraw reports whether the claim was still waiting.
func (b *budget) withdraw(c *claim) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.waiting, c)
	if i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
	}
	return i >= 0
}

func (b *budget) release(c *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total -= c.bytes
	b.held[c.reader] -= c.bytes
	if b.held[c.reader] == 0 {
		delete(b.held, c.reader)
	}
	waiting := b.waiting
	b.waiting = nil
	for _, next := range waiting {
		if b.fits(next) {
			b.grant(next)
		} else {
			b.waiting = append(b.waiting, next)
		}
	}
}
