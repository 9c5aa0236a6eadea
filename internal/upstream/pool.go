package upstream

import (
	"slices"
	"sync"
	"time"
)

// maxIdleTime is below the minute after which many load balancers drop a
// connection without a word, which no check before reuse could see.
const maxIdleTime = 30 * time.Second

// pool holds a route's idle connections. The route's limits on calls and
// attempts in flight bound their number.
type pool struct {
	mu     sync.Mutex
	conns  []*conn     // longest idle first
	reaper *time.Timer // non-nil while it is pending
	closed bool
}

// get returns the connection that was used last, or nil.
func (p *pool) get() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.conns) - 1
	if last < 0 {
		return nil
	}
	c := p.conns[last]
	p.conns[last], p.conns = nil, p.conns[:last]
	return c
}

func (p *pool) put(c *conn) {
	c.user, c.idleSince = nil, time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.close()
		return
	}
	p.conns = append(p.conns, c)
	if p.reaper == nil {
		p.reaper = time.AfterFunc(maxIdleTime, p.reap)
	}
}

func (p *pool) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *conn) bool {
		expired := time.Since(c.idleSince) >= maxIdleTime
		if expired {
			c.close()
		}
		return expired
	})
	p.reaper = nil
	if len(p.conns) > 0 {
		p.reaper = time.AfterFunc(max(time.Second, maxIdleTime-time.Since(p.conns[0].idleSince)), p.reap)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		c.close()
	}
	p.conns, p.closed = nil, true
	if p.reaper != nil {
		p.reaper.Stop()
	}
}
