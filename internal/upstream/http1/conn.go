package http1

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"relay/internal/httpd/rawio"
)

// readBufferBytes is small because every open stream holds one.
const readBufferBytes = 8 << 10

var errStale = errors.New("the idle connection was closed")

// conn is a connection to an upstream. One Exchange uses it at a time.
type conn struct {
	*socket
	stream net.Conn // the socket, or TLS over it
	reader *bufio.Reader

	origin    string        // under which a pool holds it
	retires   time.Time     // no request is sent on it later, however busy it is
	idleLimit time.Duration // how long it may rest between two requests
	expires   time.Time     // by both of those; set when a response begins

	// What sendIfAlive shares with step, here so that a send allocates nothing.
	step    func(fd uintptr) bool
	unsent  []byte
	sendErr error
}

// socket is the TCP connection under a conn. It applies an exchange's deadlines
// below TLS, which cannot resume a handshake that a deadline has interrupted.
type socket struct {
	net.Conn
	raw    syscall.RawConn
	direct io.ReadWriter // through rawio

	watch   *watch // nil while it is being dialled or is idle
	readErr error  // sticky, because the system reports a reset only once; never a timeout
	mode    readMode

	readBy, writeBy time.Time // the deadlines that are set
}

// readMode says how far a read of a socket goes for its bytes. One that stops short
// times out, which TLS survives.
type readMode uint8

const (
	untilDeadline readMode = iota
	arrivedOnly            // it takes what the system holds, and does not wait
	bufferedOnly           // it does not even ask the system
)

// close skips TLS's farewell, which could block. It is safe from any goroutine.
func (s *socket) close() { _ = s.Close() }

func (s *socket) SetReadDeadline(t time.Time) error {
	s.readBy = t
	return s.Conn.SetReadDeadline(t)
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	s.writeBy = t
	return s.Conn.SetWriteDeadline(t)
}

func (s *socket) Write(p []byte) (int, error) { return s.direct.Write(p) }

func (s *socket) Read(p []byte) (n int, err error) {
	switch {
	case s.readErr != nil:
		return 0, s.readErr
	case s.mode == bufferedOnly:
		return 0, os.ErrDeadlineExceeded
	case s.mode == arrivedOnly:
		n, err = s.readArrived(p)
	case s.watch == nil:
		n, err = s.direct.Read(p)
	default:
		n, err = s.await(p)
	}
	if err != nil && !IsTimeout(err) {
		s.readErr = err
	}
	return n, err
}

func (s *socket) readArrived(p []byte) (n int, err error) {
	if closed := s.raw.Control(func(fd uintptr) { n, err = rawio.TryRead(fd, p) }); closed != nil {
		return 0, closed
	}
	return n, err
}

// await reads under the watch's deadlines.
func (s *socket) await(p []byte) (int, error) {
	w := s.watch
	if w.idleTimeout > 0 {
		_ = s.SetReadDeadline(earlier(time.Now().Add(w.idleTimeout), w.Deadline))
	}
	n, err := s.direct.Read(p)
	// The first deadline is watchDelay, which is not yet the timeout.
	if err != nil && IsTimeout(err) && (w.disarm == nil || w.allowForWaits()) {
		w.arm(s)
		return s.await(p)
	}
	return n, err
}

// earlier returns the first of a time and a limit, which may be zero for none.
func earlier(t, limit time.Time) time.Time {
	if !limit.IsZero() && limit.Before(t) {
		return limit
	}
	return t
}

func (c *conn) isTLS() bool { return c.stream != net.Conn(c.socket) }

// isDrained reports whether all that was read from the socket has been used.
// TLS may hold records of its own, which no look at the socket would find.
func (c *conn) isDrained() bool {
	if c.isTLS() {
		c.mode = bufferedOnly
		_, err := c.reader.Peek(1)
		c.mode = untilDeadline
		if !IsTimeout(err) {
			return false
		}
	}
	return c.reader.Buffered() == 0 && c.readErr == nil
}

// isAlive tells whether an idle connection is still good. A byte that this
// consumes dooms the connection anyway.
func (c *conn) isAlive() (alive bool) {
	_ = c.raw.Control(func(fd uintptr) { alive = rawio.IsSilent(fd) })
	return alive
}

// sendIfAlive writes request on a connection that was idle, and waits until
// the response begins or the read deadline passes. With errStale, nothing was written.
//
// A plain Read after the Write would first try the socket, in vain. Writing
// from within the wait lets the liveness check stand in for that system call.
func (c *conn) sendIfAlive(request []byte) error {
	c.unsent, c.sendErr = request, nil
	_ = c.raw.Read(c.step) // the next Read meets the same error
	if c.unsent != nil {
		_ = c.raw.Control(func(fd uintptr) { c.step(fd) }) // the deadline passed before the first step
	}
	if c.unsent != nil {
		return errStale
	}
	return c.sendErr
}

func (c *conn) sendStep(fd uintptr) (done bool) {
	request := c.unsent
	if request == nil {
		return true
	}
	c.unsent, c.sendErr = nil, errStale
	if rawio.IsSilent(fd) {
		_, c.sendErr = c.stream.Write(request)
	}
	return c.sendErr != nil
}
