package httpd

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A sender has stalled once it is stallTime behind a pace of minBytesPerSecond.
	// That costs it nothing until another request needs its room.
	stallTime         = time.Second
	minBytesPerSecond = 1 << 20
	// roomInterval is how often a request that waits for room looks again.
	roomInterval = 20 * time.Millisecond
)

// Budget counts the bytes of the request bodies that are held in memory.
type Budget struct {
	// YieldsTo is another budget, whose bytes count against this one's limit too.
	// That one is not affected by this.
	YieldsTo *Budget
	held     atomic.Int64
	large    atomic.Int64 // the part of held that is in large Loans

	mu      sync.Mutex
	shares  map[borrower]int64 // the same, by route and by tenant
	senders map[*conn]bool     // those that hold room and whose next bytes relay awaits; true once cut
	sweptAt time.Time
}

// room returns what is left of limit, and how much of the rest is in large Loans.
func (b *Budget) room(limit int64) (left, large int64) {
	if b.YieldsTo != nil {
		limit, large = b.YieldsTo.room(limit)
	}
	return limit - b.held.Load(), large + b.large.Load()
}

// tryTake counts n more bytes if they fit. Large Loans count for at most three
// quarters of the limit, so that they cannot crowd out the usual bodies.
func (b *Budget) tryTake(n, limit int64) bool {
	b.held.Add(n)
	left, large := b.room(limit)
	if left+max(0, large-limit/4*3) < 0 {
		b.held.Add(-n)
		return false
	}
	return true
}

// cutStalled ends the reads of stalled senders, which frees their room. It
// reports whether any body is still arriving.
func (b *Budget) cutStalled() (arriving bool) {
	if b.YieldsTo != nil {
		arriving = b.YieldsTo.cutStalled()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); now.Sub(b.sweptAt) >= roomInterval {
		b.sweptAt = now
		for c := range b.senders {
			if c.stalledAt.Load() < now.UnixNano() {
				b.senders[c] = true
				_ = c.socket.SetReadDeadline(longAgo)
			}
		}
	}
	return arriving || len(b.senders) > 0
}

// addSender notes that relay waits for more of a body that holds room.
func (b *Budget) addSender(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.senders == nil {
		b.senders = map[*conn]bool{}
	}
	b.senders[c] = false
}

func (b *Budget) removeSender(c *conn) (wasCut bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasCut = b.senders[c]
	delete(b.senders, c)
	return wasCut
}

// credit puts off the time at which the sender counts as stalled. A burst buys no more than stallTime.
func (c *conn) credit(earned time.Duration) {
	latest := time.Now().Add(stallTime).UnixNano()
	c.stalledAt.Store(min(c.stalledAt.Load()+int64(earned), latest))
}
