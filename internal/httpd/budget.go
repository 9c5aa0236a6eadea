package httpd

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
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

	mu      sync.Mutex
	senders map[*conn]bool // those that hold room and whose next bytes relay awaits; true once cut
	sweptAt time.Time
}

func (b *Budget) room(limit int64) int64 {
	if b.YieldsTo != nil {
		limit -= b.YieldsTo.held.Load()
	}
	return limit - b.held.Load()
}

// Take counts n more bytes until they are Released, or returns an *Error if that would
// pass the limit. If bodies that are still arriving hold the room, it waits to see
// whether their senders have stalled.
func (b *Budget) Take(n int, limit int64) error {
	if b.tryTake(int64(n), limit) {
		return nil
	}
	for end := time.Now().Add(2 * stallTime); int64(n) <= limit && time.Now().Before(end); {
		arriving := b.cutStalled()
		if arriving {
			time.Sleep(roomInterval)
		}
		if b.tryTake(int64(n), limit) {
			return nil
		}
		if !arriving {
			break
		}
	}
	return NewError(fasthttp.StatusServiceUnavailable, "buffers_full",
		fmt.Sprintf("request bodies in memory have reached %d bytes; retry shortly, or raise server.max_buffered_bytes", limit))
}

func (b *Budget) tryTake(n, limit int64) bool {
	b.held.Add(n)
	if b.room(limit) < 0 {
		b.held.Add(-n)
		return false
	}
	return true
}

// Force is Take for bytes that are in memory already, whatever the limit.
func (b *Budget) Force(n int) { b.held.Add(int64(n)) }

// Release gives back what Take took, or what Read took for a body of this many bytes.
func (b *Budget) Release(size int) { b.held.Add(-int64(size)) }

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
