package upstream

import (
	"context"
	"net"
	"os"
	"syscall"
	"testing"
)

func TestAShortageIsToldFromAnUpstreamsFault(t *testing.T) {
	t.Parallel()
	failure := func(errno syscall.Errno) error {
		return &net.OpError{Op: "dial", Net: "tcp", Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}, Err: os.NewSyscallError("connect", errno)}
	}
	for errno, want := range map[syscall.Errno]bool{
		syscall.EMFILE: true, syscall.ENFILE: true, syscall.ENOBUFS: true, syscall.ENOMEM: true,
		syscall.ECONNREFUSED: false, syscall.ENETUNREACH: false,
	} {
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, failure(errno) }}
		_, lookup := resolver.LookupHost(t.Context(), "upstream.invalid.")
		if isShortage(failure(errno)) != want || isShortage(lookup) != want {
			t.Errorf("%q and %q should be a shortage: %v", failure(errno), lookup, want)
		}
	}
	if !isShortage(failure(syscall.EADDRNOTAVAIL)) {
		t.Error("a want of ports is no shortage")
	}
}
