package upstream

import (
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"
)

// shortages are how the system says that relay has run out of something.
var shortages = []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.EADDRINUSE}

// isShortage reports whether err comes from relay's own want of descriptors,
// memory or local ports, and so says nothing of the upstream.
func isShortage(err error) bool {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok { // it keeps only the text of its cause
		return slices.ContainsFunc(shortages, func(errno syscall.Errno) bool { return strings.HasSuffix(lookup.Err, errno.Error()) })
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && errors.Is(err, syscall.EADDRNOTAVAIL) {
		return hasLocalAddressFor(dial.Addr)
	}
	return slices.ContainsFunc(shortages, func(errno syscall.Errno) bool { return errors.Is(err, errno) })
}

// hasLocalAddressFor tells a want of ports from a peer that no address of this machine
// can reach, such as an IPv6 one in a container: both are EADDRNOTAVAIL. Connecting
// a UDP socket needs the same address but no TCP port, and sends nothing.
func hasLocalAddressFor(peer net.Addr) bool {
	tcp, ok := peer.(*net.TCPAddr)
	if !ok {
		return false
	}
	udp, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(tcp.AddrPort()))
	if err != nil {
		return !errors.Is(err, syscall.EADDRNOTAVAIL)
	}
	_ = udp.Close()
	return true
}
