package httpd

import (
	"fmt"
	"math"
	"time"

	"github.com/valyala/fasthttp"
)

// Loan is what one request holds of a Budget. One of more than SmallBodyBytes is large.
//
// A large Loan grows only while the others of its route hold less than is left, and those
// of its tenant count twice. So a route gets about half of the free room and a tenant a
// third, and a lone request may have it all.
type Loan struct {
	Budget        *Budget
	Route, Tenant string
	size          int64
}

// borrower is a tenant of a route or, with no tenant, the whole route.
type borrower struct{ route, tenant string }

// Size returns the bytes that the Loan holds.
func (l *Loan) Size() int64 { return l.size }

// IsLarge reports whether it holds more than SmallBodyBytes.
func (l *Loan) IsLarge() bool { return l.size > SmallBodyBytes }

// Grow makes the Loan this size, or returns an *Error if the limit has no room for that. If bodies
// that are still arriving hold the room, it waits to see whether their senders have stalled.
func (l *Loan) Grow(size, limit int64) error {
	if l.trySet(size, limit) {
		return nil
	}
	for end := time.Now().Add(2 * stallTime); size <= limit && time.Now().Before(end); {
		arriving := l.Budget.cutStalled()
		if arriving {
			time.Sleep(roomInterval)
		}
		if l.trySet(size, limit) {
			return nil
		}
		if !arriving {
			break
		}
	}
	return NewError(fasthttp.StatusServiceUnavailable, "buffers_full", fmt.Sprintf(
		"request bodies in memory have reached %d bytes, or this route's or tenant's share of that; retry shortly, or raise server.max_buffered_bytes", limit))
}

// Set makes the Loan this size, whatever the limit.
func (l *Loan) Set(size int64) { l.trySet(size, math.MaxInt64) }

// Release gives back all of it.
func (l *Loan) Release() { l.Set(0) }

func (l *Loan) trySet(size, limit int64) bool {
	switch more := size - l.size; {
	case more == 0:
	case size > SmallBodyBytes || l.IsLarge():
		return l.trySetLarge(size, limit)
	case more < 0:
		l.Budget.held.Add(more)
	case !l.Budget.tryTake(more, limit):
		return false
	}
	l.size = size
	return true
}

func (l *Loan) trySetLarge(size, limit int64) bool {
	b := l.Budget
	b.mu.Lock()
	defer b.mu.Unlock()
	borrowers := []borrower{{l.Route, ""}, {l.Route, l.Tenant}}
	if l.Tenant == "" {
		borrowers = borrowers[:1]
	}
	var others int64
	for _, h := range borrowers {
		others += b.shares[h] - largePart(l.size)
	}
	if left, _ := b.room(limit); size > l.size && (size-l.size > left || others >= left) {
		return false
	}

	change := largePart(size) - largePart(l.size)
	b.large.Add(change)
	b.held.Add(size - l.size)
	l.size = size
	if b.shares == nil {
		b.shares = map[borrower]int64{}
	}
	for _, h := range borrowers {
		b.shares[h] += change
		if b.shares[h] == 0 {
			delete(b.shares, h)
		}
	}
	return true
}

func largePart(size int64) int64 {
	if size > SmallBodyBytes {
		return size
	}
	return 0
}
