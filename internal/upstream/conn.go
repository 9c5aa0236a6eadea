package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/rawio"
)

const (
	// readBufferBytes is small because every open stream holds one.
	readBufferBytes        = 8 << 10
	maxResponseHeaderBytes = 64 << 10
)

var (
	errStale        = errors.New("the idle connection was closed")
	errNotHTTP      = errors.New("the upstream's answer is not valid HTTP/1.1; check the scheme and port of the route's url")
	errLargeHeaders = errors.New("the upstream's response headers are larger than 64 KiB")
)

// conn is a connection to an upstream. One Exchange uses it at a time.
type conn struct {
	socket *net.TCPConn
	raw    syscall.RawConn
	stream net.Conn      // the socket, or TLS over it
	direct io.ReadWriter // the stream, through rawio if it is the socket
	reader *bufio.Reader

	user      *Exchange
	readErr   error // kept because the header parser hides it
	idleSince time.Time

	// What sendIfAlive shares with step, here so that a send allocates nothing.
	step    func(fd uintptr) bool
	unsent  []byte
	sendErr error
}

func newConn(socket *net.TCPConn, stream net.Conn) (*conn, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	c := &conn{socket: socket, raw: raw, stream: stream, direct: stream}
	if stream == net.Conn(socket) {
		c.direct = rawio.New(socket, raw)
	}
	c.reader = bufio.NewReaderSize(c, readBufferBytes)
	c.step = c.sendStep
	return c, nil
}

// close skips TLS's farewell, which could block. It is safe from any goroutine.
func (c *conn) close() { _ = c.socket.Close() }

// Read feeds c.reader.
func (c *conn) Read(p []byte) (int, error) {
	x := c.user
	if x.idleTimeout > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(x.idleTimeout))
	}
	n, err := c.direct.Read(p)
	if n == 0 && x.unwatch == nil && errors.Is(err, os.ErrDeadlineExceeded) {
		x.watch() // the patience ran out, which is not yet the timeout
		n, err = c.direct.Read(p)
	}
	c.readErr = err
	return n, err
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
		_, c.sendErr = c.direct.Write(request)
	}
	return c.sendErr != nil
}

// readHeader reads the final response's header, past any 1xx.
func (c *conn) readHeader(h *fasthttp.ResponseHeader) error {
	for {
		err := h.Read(c.reader)
		if err == nil {
			switch status := h.StatusCode(); {
			case status >= fasthttp.StatusOK:
				return nil
			case status < fasthttp.StatusContinue, status == fasthttp.StatusSwitchingProtocols:
				return errNotHTTP
			}
			continue
		}
		_, overflow := errors.AsType[*fasthttp.ErrSmallBuffer](err)
		switch {
		case overflow && c.reader.Size() < maxResponseHeaderBytes:
			seen, _ := c.reader.Peek(c.reader.Buffered())
			c.reader = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(seen), c), maxResponseHeaderBytes)
		case overflow:
			return errLargeHeaders
		case c.readErr != nil:
			return c.readErr
		default:
			return errNotHTTP // err would quote the response
		}
	}
}
