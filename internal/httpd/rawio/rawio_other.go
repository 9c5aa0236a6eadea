//go:build !linux

package rawio

import (
	"errors"
	"io"
	"net"
	"syscall"
)

// New returns a reader and writer of conn.
func New(conn net.Conn, _ syscall.RawConn) io.ReadWriter { return conn }

// Unacknowledged cannot tell here, so it takes what was written for received.
func Unacknowledged(uintptr) (pending, reset bool) { return false, false }

// TryWrite writes nothing here, which leaves it all to the ordinary way.
func TryWrite(_ uintptr, _, _ []byte) (written int) { return 0 }

func readOnce(fd uintptr, p []byte) (int, syscall.Errno) {
	n, err := syscall.Read(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}
