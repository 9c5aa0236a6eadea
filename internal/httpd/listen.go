package httpd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// writeTimeout bounds one write, not one response, so that a stream may
	// last for hours while a client that stops reading is still let go.
	writeTimeout = time.Minute
	// lingerTimeout is how long a refused client may go on sending.
	lingerTimeout = 2 * time.Second
	// firstByteGrace is how long a connection that has sent nothing outlives its
	// listener. Browsers and pools open spare ones, for which fasthttp's Shutdown
	// would wait five seconds.
	firstByteGrace = 250 * time.Millisecond
)

// Listen listens on host:port, or on unix:PATH.
func Listen(addr string) (net.Listener, error) {
	network := "tcp"
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, addr = "unix", path
		if err := removeDeadSocket(path); err != nil {
			return nil, fmt.Errorf("remove the socket of an earlier run: %w", err)
		}
	}
	ln, err := net.Listen(network, addr)
	if err != nil {
		return nil, err
	}
	l := &listener{Listener: ln}
	l.admitting, l.dropUnused = context.WithCancel(context.Background())
	return l, nil
}

// removeDeadSocket removes the socket that a killed process left behind. A
// live socket, or a file of another kind, stays and fails the Listen.
func removeDeadSocket(path string) error {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		c, err := net.DialTimeout("unix", path, time.Second)
		if err == nil {
			return c.Close()
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return os.Remove(path)
		}
	}
	return nil
}

type listener struct {
	net.Listener
	admitting  context.Context // until firstByteGrace after Close
	dropUnused context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{socket: c.(socket), keep: context.AfterFunc(l.admitting, func() { _ = c.Close() })}, nil
}

func (l *listener) Close() error {
	time.AfterFunc(firstByteGrace, l.dropUnused)
	return l.Listener.Close()
}

// socket is what TCP and unix connections have in common.
type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// conn is a client's connection.
type conn struct {
	socket
	keep          func() bool // spares it from dropUnused, unless that is too late
	used          bool        // only the serving goroutine reads
	writeDeadline time.Time   // only the serving goroutine writes
	unread        atomic.Bool // the client may still be sending a refused request
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.socket.Read(p)
	if !c.used {
		if c.used = true; !c.keep() {
			return 0, net.ErrClosed // a request that can get no reply must not be served
		}
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	// Moving the deadline once a second keeps the timer off the hot path.
	if time.Until(c.writeDeadline) < writeTimeout-time.Second {
		c.writeDeadline = time.Now().Add(writeTimeout)
		if err := c.SetWriteDeadline(c.writeDeadline); err != nil {
			return 0, err
		}
	}
	return c.socket.Write(p)
}

// Close lets a refused client finish sending first. Closing over unread bytes
// resets the connection, and the client would see that instead of the reply.
func (c *conn) Close() error {
	c.keep()
	if c.unread.Swap(false) && c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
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
