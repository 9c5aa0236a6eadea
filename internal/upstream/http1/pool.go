package http1

import (
	"slices"
	"sync"
	"time"
)

const (
	// maxIdleTime is below the minute after which many load balancers drop a
	// connection without a word, which no check before reuse could see.
	maxIdleTime = 30 * time.Second
	// maxConnAge makes even a busy connection give way, so that its host is resolved again.
	maxConnAge   = 2 * time.Minute
	reapInterval = time.Second
)

// renew sets how long the connection may be reused, after a response that began at now.
// A request sent just as the server closes is lost with no sign of whether it
// was read, so relay lets go well before the time that the server named.
func (c *conn) renew(now time.Time, keepAlive time.Duration) {
	if keepAlive >= 0 {
		c.idleLimit = min(maxIdleTime, keepAlive-min(time.Second, keepAlive/2))
	}
	c.expires = earlier(now.Add(c.idleLimit), c.retires)
}

// pool holds a Transport's idle connections, by origin.
type pool struct {
	limit int // over all origins; 0 for none

	mu      sync.Mutex // guards all below
	origins map[string]*idleConns
	count   int
	reaper  *time.Timer // non-nil while it is pending
	closed  bool
}

// idleConns are those to one origin, longest idle first.
type idleConns struct{ conns []*conn }

// get returns the connection to origin that was used last, or nil.
func (p *pool) get(origin string, now time.Time) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for idle := p.origins[origin]; idle != nil && len(idle.conns) > 0; {
		last := len(idle.conns) - 1
		c := idle.conns[last]
		idle.conns[last], idle.conns = nil, idle.conns[:last]
		p.count--
		if now.Before(c.expires) {
			return c
		}
		c.close()
	}
	return nil
}

func (p *pool) put(c *conn) {
	c.watch = nil
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.close()
		return
	}
	if p.limit > 0 && p.count == p.limit {
		p.evict()
	}
	idle := p.origins[c.origin]
	if idle == nil {
		idle = new(idleConns)
		p.origins[c.origin] = idle
	}
	idle.conns = append(idle.conns, c)
	p.count++
	if p.reaper == nil {
		p.reaper = time.AfterFunc(reapInterval, func() { p.reap(time.Now()) })
	}
}

// evict closes the connection that has waited longest at the origin where that
// one expires first. The caller holds mu, and the pool is not empty.
func (p *pool) evict() {
	var first *idleConns
	for origin, idle := range p.origins {
		if len(idle.conns) == 0 {
			delete(p.origins, origin)
		} else if first == nil || idle.conns[0].expires.Before(first.conns[0].expires) {
			first = idle
		}
	}
	first.conns[0].close()
	first.conns = slices.Delete(first.conns, 0, 1)
	p.count--
}

// reap closes the connections that have expired by now.
func (p *pool) reap(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for origin, idle := range p.origins {
		idle.conns = slices.DeleteFunc(idle.conns, func(c *conn) bool {
			expired := !now.Before(c.expires)
			if expired {
				c.close()
				p.count--
			}
			return expired
		})
		if len(idle.conns) == 0 {
			delete(p.origins, origin)
		}
	}
	if p.count == 0 {
		p.reaper = nil
	} else {
		p.reaper.Reset(reapInterval)
	}
}
