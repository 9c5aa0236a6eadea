package rawio

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxDirect bounds how long a call keeps its processor from the scheduler, to some
// tens of microseconds. A longer one takes the ordinary way.
const maxDirect = 256 << 10

// With no flags and no address these do what read and write do, without the
// detour through the kernel's file layer.
const (
	sysRead  = unix.SYS_RECVFROM
	sysWrite = unix.SYS_SENDTO
)

// socket reads and writes one socket. One Read and one Write may run at a time.
type socket struct {
	conn        net.Conn
	raw         syscall.RawConn
	read, write call
}

// call holds the arguments and results of a system call, so that none allocates.
type call struct {
	trap  uintptr
	step  func(fd uintptr) (done bool)
	buf   []byte
	n     int
	errno syscall.Errno
}

// New returns a reader and writer of conn, whose deadlines and Close still apply.
func New(conn net.Conn, raw syscall.RawConn) io.ReadWriter {
	s := &socket{conn: conn, raw: raw, read: call{trap: sysRead}, write: call{trap: sysWrite}}
	s.read.step, s.write.step = s.read.try, s.write.try
	return s
}

func (c *call) try(fd uintptr) (done bool) {
	for {
		n, _, errno := syscall.RawSyscall6(c.trap, fd, uintptr(unsafe.Pointer(&c.buf[0])), uintptr(len(c.buf)), 0, 0, 0)
		c.n, c.errno = int(n), errno
		if errno != syscall.EINTR {
			return errno != syscall.EAGAIN
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 || len(p) > maxDirect {
		return s.conn.Read(p)
	}
	s.read.buf = p
	err := s.raw.Read(s.read.step)
	s.read.buf = nil
	if err != nil {
		return 0, err
	}
	return readResult(s.read.n, s.read.errno)
}

func (s *socket) Write(p []byte) (written int, _ error) {
	if len(p) > maxDirect {
		return s.conn.Write(p)
	}
	for written < len(p) {
		s.write.buf = p[written:]
		err := s.raw.Write(s.write.step)
		s.write.buf = nil
		if err != nil {
			return written, err
		} else if s.write.errno != 0 {
			return written, os.NewSyscallError("write", s.write.errno)
		}
		written += s.write.n
	}
	return written, nil
}

func readOnce(fd uintptr, p []byte) (int, syscall.Errno) {
	c := call{trap: sysRead, buf: p}
	c.try(fd)
	return c.n, c.errno
}

// TryWrite writes as much of head and then body as the socket takes without a wait,
// in one system call. Neither may be empty. It reports no error, since the write
// of the rest will fail too.
func TryWrite(fd uintptr, head, body []byte) (written int) {
	parts := [2]syscall.Iovec{{Base: &head[0]}, {Base: &body[0]}}
	parts[0].SetLen(len(head))
	parts[1].SetLen(min(len(body), maxDirect))
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITEV, fd, uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)))
	if errno != 0 {
		return 0
	}
	return int(n)
}

// Unacknowledged reports whether a TCP socket holds written bytes that the peer
// has not confirmed, and whether the peer has reset the connection.
func Unacknowledged(fd uintptr) (pending, reset bool) {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return false, false
	}
	return info.Unacked > 0 || info.Notsent_bytes > 0, info.State == unix.BPF_TCP_CLOSE
}
