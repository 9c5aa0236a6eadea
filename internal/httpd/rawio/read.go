package rawio

import (
	"io"
	"os"
	"syscall"
)

// TryRead reads what has arrived into p, which may not be empty. If nothing has, the
// error is os.ErrDeadlineExceeded, as for a read that was given no time.
func TryRead(fd uintptr, p []byte) (int, error) { return readResult(readOnce(fd, p)) }

// IsSilent reports whether the peer has neither closed nor sent anything. It
// consumes a byte if there is one.
func IsSilent(fd uintptr) bool {
	var one [1]byte
	_, errno := readOnce(fd, one[:])
	return errno == syscall.EAGAIN
}

// readResult gives the result of a system call as an io.Reader would.
func readResult(n int, errno syscall.Errno) (int, error) {
	switch {
	case errno == syscall.EAGAIN:
		return 0, os.ErrDeadlineExceeded
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}
