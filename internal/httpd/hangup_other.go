//go:build !linux

package httpd

import "syscall"

// hungUp reports whether the peer has closed its end. Without POLLRDHUP, the
// bytes of a pipelined request hide a close until the reply is written.
func hungUp(fd uintptr) bool {
	n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
	if err != nil {
		return err != syscall.EAGAIN && err != syscall.EINTR
	}
	return n == 0
}
