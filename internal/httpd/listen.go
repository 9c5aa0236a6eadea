package httpd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"relay/internal/rawio"
)

const (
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
	raw, err := c.(socket).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return &conn{socket: c.(socket), direct: rawio.New(c, raw), keep: context.AfterFunc(l.admitting, func() { _ = c.Close() })}, nil
}

func (l *listener) Close() error {
	time.AfterFunc(firstByteGrace, l.dropUnused)
	return l.Listener.Close()
}
