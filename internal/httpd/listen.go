package httpd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"relay/internal/httpd/rawio"
)

// firstByteGrace is how long a connection that has sent nothing outlives its
// listener. Browsers and pools open spare ones, for which fasthttp's Shutdown
// would wait five seconds.
const firstByteGrace = 250 * time.Millisecond

// Listen listens on host:port, or on unix:PATH.
func Listen(addr string) (*Listener, error) {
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
	return Adopt(ln), nil
}

// Adopt makes a Listener of a TCP or unix socket that is open already.
func Adopt(ln net.Listener) *Listener {
	l := &Listener{Listener: ln}
	l.admitting, l.dropUnused = context.WithCancel(context.Background())
	return l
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

// Listener yields the connections that a server from NewServer needs.
type Listener struct {
	net.Listener
	// TLS, if it is set before the first Accept, makes the port speak only HTTPS.
	TLS *tls.Config

	admitting  context.Context // until firstByteGrace after Close
	dropUnused context.CancelFunc
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	raw, err := c.(socket).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	client := &conn{socket: c.(socket), markUsed: context.AfterFunc(l.admitting, func() { _ = c.Close() })}
	if l.TLS != nil {
		client.stream = tls.Server(c, l.TLS) // its first Read makes the handshake
	} else {
		client.stream = rawio.New(c, raw)
	}
	return client, nil
}

// Close implements net.Listener.
func (l *Listener) Close() error {
	time.AfterFunc(firstByteGrace, l.dropUnused)
	return l.Listener.Close()
}
