package httpd

import "golang.org/x/sys/unix"

// hungUp reports whether the peer has closed its end, even behind unread bytes.
func hungUp(fd uintptr) bool {
	poll := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	for {
		if n, err := unix.Poll(poll, 0); err != unix.EINTR {
			return n > 0
		}
	}
}
