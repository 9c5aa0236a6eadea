//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A poller tells one goroutine which of its sockets can be read. They are
// blocking sockets that Go's own poller never sees, so an exchange costs one
// write, one read and a share of one epoll_wait.
type poller struct {
	fd      int
	sockets map[int32]*socket
	events  [256]unix.EpollEvent
	ready   []*socket
}

type socket struct {
	fd    int
	in    []byte        // read and not yet consumed
	began time.Duration // the load generator's: when the open request was due
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &poller{fd: fd, sockets: map[int32]*socket{}}, err
}

// add takes ownership of fd.
func (p *poller) add(fd int) (*socket, error) {
	s := &socket{fd: fd}
	p.sockets[int32(fd)] = s
	return s, unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

func (p *poller) remove(s *socket) {
	delete(p.sockets, int32(s.fd))
	// A child between fork and exec shares the socket, so closing it is not enough.
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, s.fd, nil)
	unix.Close(s.fd)
}

func (p *poller) close() {
	for _, s := range p.sockets {
		p.remove(s)
	}
	unix.Close(p.fd)
}

// wait returns the readable sockets, or none after a tenth of a second.
func (p *poller) wait() ([]*socket, error) {
	n, err := unix.EpollWait(p.fd, p.events[:], 100)
	if errors.Is(err, unix.EINTR) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("epoll_wait: %w", err)
	}
	p.ready = p.ready[:0]
	for _, event := range p.events[:n] {
		p.ready = append(p.ready, p.sockets[event.Fd])
	}
	return p.ready, nil
}

func (p *poller) newTCP() (*socket, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	s, err := p.add(fd)
	return s, errors.Join(err,
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, new(unix.NsecToTimeval(stallLimit.Nanoseconds()))))
}

func (p *poller) dial(addr netip.AddrPort) (*socket, error) {
	s, err := p.newTCP()
	if err != nil {
		return nil, err
	}
	for {
		err := unix.Connect(s.fd, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())})
		if err == nil || errors.Is(err, unix.EISCONN) {
			return s, nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, fmt.Errorf("connect to %v: %w", addr, err)
		}
	}
}

// listen's options pass to the sockets that it accepts.
func (p *poller) listen(addr netip.AddrPort) (*socket, error) {
	s, err := p.newTCP()
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(s.fd, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}); err != nil {
		return nil, fmt.Errorf("bind %v: %w", addr, err)
	}
	return s, unix.Listen(s.fd, 4096)
}

// tick returns a timer that becomes readable at each interval. The kernel fires
// it within microseconds, where a Go timer may be a millisecond late.
func (p *poller) tick(interval time.Duration) (*socket, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	s, err := p.add(fd)
	every := unix.NsecToTimespec(interval.Nanoseconds())
	return s, errors.Join(err, unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil))
}

// fill reads once, after what is in s.in.
func (s *socket) fill() error {
	s.in = slices.Grow(s.in, 4096)
	n, err := unix.Read(s.fd, s.in[len(s.in):cap(s.in)])
	switch {
	case errors.Is(err, unix.EINTR):
		return nil
	case err != nil:
		return err
	case n == 0:
		return io.EOF
	}
	s.in = s.in[:len(s.in)+n]
	return nil
}

func (s *socket) write(data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(s.fd, data)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		data = data[max(n, 0):]
	}
	return nil
}
