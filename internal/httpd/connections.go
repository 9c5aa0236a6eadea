package httpd

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

// evictionGrace is how long a connection stays open after it last began or served a
// request, though it is evicted. A request on its way then gets a 503, not a reset.
const evictionGrace = 100 * time.Millisecond

// bytesPerWeight is how much of a request may come before its handler, for each unit of
// its connection's weight. Headers are copied several times, into buffers that stay with
// the connection, so one with large headers takes the memory of several.
const bytesPerWeight = 4<<10 + prefetchBytes

// The states of a connection.
const (
	receiving int32 = iota // relay waits for the client: for its first request, or for the rest of one
	idle                   // between requests
	serving                // the client waits for relay
	evicted                // no request of it is served any more
)

// connections bounds the connections of one port.
//
// Refusing new ones at the limit would let whoever holds idle ones lock all others
// out. So a new connection evicts the one that has gone longest without
// a request, and only one that is being served is safe.
type connections struct {
	mu      sync.Mutex
	limit   int                // on weight; 0 is none
	weight  int                // of the open
	open    map[*conn]struct{} // but for the evicted
	closing map[*conn]struct{} // the evicted, during their grace
	closed  sync.Cond          // signals that closing has shrunk
}

// SetMaxConnections bounds the open connections from now on. An eighth as many
// again may be closing.
func (s *Server) SetMaxConnections(limit int) {
	s.connections.mu.Lock()
	defer s.connections.mu.Unlock()
	s.connections.limit = limit
}

// track follows each connection. fasthttp calls it with StateNew where it accepts,
// and with the other states on the connection's own goroutine.
func (s *Server) track(client net.Conn, state fasthttp.ConnState) {
	c := client.(*conn)
	switch state {
	case fasthttp.StateNew:
		c.server, c.unanswered = s, true
		s.connections.add(c)
	case fasthttp.StateActive:
		c.unanswered = true
		c.setState(receiving)
	case fasthttp.StateIdle:
		c.setState(idle)
	case fasthttp.StateClosed, fasthttp.StateHijacked:
		s.connections.remove(c)
		if c.unanswered && c.state.Load() == evicted {
			s.Refused(c.RemoteAddr(), nil, s.connections.full())
		}
	}
}

// add makes room for c, if need be by evicting c itself. It may wait for up to evictionGrace.
func (cs *connections) add(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for cs.weight >= cs.limit && len(cs.closing) > cs.limit/8 {
		cs.closed.Wait()
	}
	cs.open[c] = struct{}{}
	cs.grow(c)
}

// addWeight makes c count as one connection more, and reports false if c is evicted instead.
func (cs *connections) addWeight(c *conn) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.state.Load() != evicted {
		cs.grow(c)
	}
	return c.state.Load() != evicted
}

// grow adds to c's weight, and makes it the newest connection. It requires mu, and that c is not being served.
func (cs *connections) grow(c *conn) {
	c.usedAt.Store(time.Now().UnixNano())
	c.weight++
	cs.weight++
	if cs.limit == 0 || cs.weight <= cs.limit || len(cs.open) == 1 {
		return
	}
	old := cs.evictOldest()
	delete(cs.open, old)
	cs.weight -= old.weight
	cs.closing[old] = struct{}{}
	time.AfterFunc(time.Until(time.Unix(0, old.usedAt.Load()).Add(evictionGrace)), func() {
		_ = old.socket.Close()
		cs.remove(old)
	})
}

// evictOldest marks the connection that must go. One is always found, since the newest is not served yet.
func (cs *connections) evictOldest() *conn {
	for {
		var oldest *conn
		for c := range cs.open {
			if c.state.Load() != serving && (oldest == nil || c.usedAt.Load() < oldest.usedAt.Load()) {
				oldest = c
			}
		}
		if oldest.state.CompareAndSwap(idle, evicted) || oldest.state.CompareAndSwap(receiving, evicted) {
			return oldest
		}
	}
}

func (cs *connections) remove(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if _, isOpen := cs.open[c]; isOpen {
		cs.weight -= c.weight
	}
	delete(cs.open, c)
	delete(cs.closing, c)
	cs.closed.Broadcast()
}

func (cs *connections) full() *Error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return NewError(fasthttp.StatusServiceUnavailable, "too_many_connections",
		fmt.Sprintf("this port has its limit of %d connections; retry shortly on a new one", cs.limit))
}

// setState changes the connection's state, and reports false if it has been evicted.
func (c *conn) setState(state int32) bool {
	was := c.state.Load()
	return was != evicted && c.state.CompareAndSwap(was, state) // only an eviction can come between
}

// Admit keeps the request's connection from being evicted while it is served. Only
// a public server leaves that to its handler. If it returns false, it has replied.
func Admit(ctx *fasthttp.RequestCtx) bool {
	c := ctx.Conn().(*conn)
	if !c.setState(serving) {
		ctx.SetConnectionClose()
		c.server.connections.full().Send(ctx)
		return false
	}
	c.usedAt.Store(ctx.Time().UnixNano())
	return true
}
