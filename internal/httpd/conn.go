package httpd

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// writeTimeout bounds one write, not one response, so that a stream may
	// last for hours while a client that stops reading is still let go.
	writeTimeout = time.Minute
	// lingerTimeout is how long a refused client may go on sending.
	lingerTimeout = 2 * time.Second
	// deadlineSlack is how far a read deadline may be off, so that a busy
	// connection moves its timer ten times a second and not twice a request.
	deadlineSlack = 100 * time.Millisecond
)

var (
	longAgo      = time.Unix(1, 0) // as a deadline, it ends a wait at once
	errHandshake = errors.New("the TLS handshake failed")
)

// socket is what TCP and unix connections have in common.
type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// conn is a client's connection. TLS lies inside it, so that deadlines, Watch and
// Cut act on the socket itself.
type conn struct {
	socket
	stream   io.ReadWriter // the socket, through rawio or TLS
	markUsed func() bool   // spares it from dropUnused, unless that is too late
	unread   atomic.Bool   // the client may still be sending a refused request
	server   *Server       // nil until it is served

	state     atomic.Int32
	usedAt    atomic.Int64 // in Unix nanoseconds: when it last gained weight, or had a request admitted
	stalledAt atomic.Int64 // likewise: when the body that is arriving counts as stalled

	// Only the serving goroutine uses the rest.
	used          bool
	weight        int       // how many of the port's connections it counts as; others read it under their lock
	handling      bool      // the handler has the request
	headBytes     int       // of this request, read before the handler had it
	unanswered    bool      // a request has begun, or the first is awaited
	sent          *Error    // as the reply to this request
	portRoom      int64     // what this request holds of the port's budget
	readBy        time.Time // as asked for
	readDeadline  time.Time // as set on the socket
	writeDeadline time.Time
}

// SetReadDeadline takes effect at the next Read, so it interrupts no wait.
func (c *conn) SetReadDeadline(t time.Time) error {
	c.readBy = t
	return nil
}

func (c *conn) setReadDeadlineNow(t time.Time) error {
	c.readDeadline = t
	return c.socket.SetReadDeadline(t)
}

// Read adds one to the connection's weight for each bytesPerWeight that come before the handler.
func (c *conn) Read(p []byte) (int, error) {
	if c.handling || c.server == nil {
		return c.read(p)
	}
	if c.headBytes == c.weight*bytesPerWeight && !c.server.connections.addWeight(c) {
		return 0, c.server.connections.full()
	}
	n, err := c.read(p[:min(len(p), c.weight*bytesPerWeight-c.headBytes)])
	c.headBytes += n
	return n, err
}

func (c *conn) read(p []byte) (int, error) {
	if !c.used {
		return c.readFirst(p)
	}
	if c.readBy.Sub(c.readDeadline).Abs() > deadlineSlack {
		if err := c.setReadDeadlineNow(c.readBy); err != nil {
			return 0, err
		}
	}
	return c.stream.Read(p)
}

// readFirst treats a connection that has sent nothing as idle. fasthttp would
// count the time against its first request, and answer a pool's spare
// connection with a 408 that its next request could take for its own reply.
func (c *conn) readFirst(p []byte) (int, error) {
	opened, timeout := time.Now(), idleTimeout
	if c.server != nil && c.server.public {
		timeout = publicReadTimeout
	}
	if err := c.setReadDeadlineNow(opened.Add(timeout)); err != nil {
		return 0, err
	}
	n, err := c.stream.Read(p)
	c.used = true
	if !c.markUsed() || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, syscall.ECONNRESET) {
		return 0, net.ErrClosed // a request that can get no reply must not be served
	}
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		c.refusePlainHTTP()
		return 0, net.ErrClosed
	}
	if _, secure := c.stream.(*tls.Conn); secure && err != nil && !errors.Is(err, io.EOF) {
		return 0, fmt.Errorf("%w: %w", errHandshake, err)
	}
	if !c.readBy.IsZero() {
		c.readBy = c.readBy.Add(time.Since(opened))
	}
	return n, err
}

// refusePlainHTTP answers, in clear, a client that does not speak TLS to a port that does.
func (c *conn) refusePlainHTTP() {
	var ctx fasthttp.RequestCtx
	refusal := NewError(fasthttp.StatusBadRequest, "malformed_request", "this port speaks TLS; use https://, not http://")
	refusal.Send(&ctx)
	c.server.Refused(c.RemoteAddr(), nil, refusal)
	c.unanswered = false
	ctx.SetConnectionClose()
	c.unread.Store(true)
	_, _ = ctx.Response.WriteTo(c.socket) // so short a reply cannot block
}

// IsTLS reports whether the request came over TLS.
func IsTLS(ctx *fasthttp.RequestCtx) bool {
	c, ok := ctx.Conn().(*conn)
	if ok {
		_, ok = c.stream.(*tls.Conn)
	}
	return ok
}

func (c *conn) Write(p []byte) (int, error) {
	// Moving the deadline once a second keeps the timer off the hot path.
	if time.Until(c.writeDeadline) < writeTimeout-time.Second {
		c.writeDeadline = time.Now().Add(writeTimeout)
		if err := c.SetWriteDeadline(c.writeDeadline); err != nil {
			return 0, err
		}
	}
	return c.stream.Write(p)
}

// Close lets a refused client finish sending first. Closing over unread bytes
// resets the connection, and the client would see that instead of the reply.
func (c *conn) Close() error {
	c.markUsed()
	c.setState(idle) // so that one that lingers can be evicted
	if secure, ok := c.stream.(*tls.Conn); ok {
		_ = secure.CloseWrite() // tells a clean end from a cut
	}
	if c.unread.Swap(false) && c.CloseWrite() == nil && c.socket.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, c.socket)
	}
	return c.socket.Close()
}

// Cut breaks a client's connection so that it cannot pass for a clean end. It
// may be called from any goroutine.
func Cut(client net.Conn) {
	if c, ok := client.(*conn); ok {
		client = c.socket
	}
	if tcp, ok := client.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = client.Close()
}
