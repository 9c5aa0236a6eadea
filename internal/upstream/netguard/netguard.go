// Package netguard decides which addresses relay may connect to for a URL that
// a customer chose, so that such a URL cannot reach into the network around relay.
package netguard

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// ErrForbidden is wrapped by every refusal. Its text is the API's error code.
var ErrForbidden = errors.New("forbidden_address")

// globalIPv6 is the only part of IPv6 that is handed out for public use. It
// leaves out loopback, link-local, unique local and multicast.
var globalIPv6 = netip.MustParsePrefix("2000::/3")

// nat64 is where DNS64 puts IPv4 addresses, in the last four bytes, on a network that has only IPv6.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// special lists the ranges of IPv4 and of globalIPv6 that are not public unicast.
var special = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),        // "this network"; Linux takes 0.0.0.0 for loopback
	netip.MustParsePrefix("10.0.0.0/8"),       // private
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT, and some clouds' metadata services
	netip.MustParsePrefix("127.0.0.0/8"),      // loopback
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
	netip.MustParsePrefix("169.254.0.0/16"),   // link-local, and most clouds' metadata services
	netip.MustParsePrefix("172.16.0.0/12"),    // private
	netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
	netip.MustParsePrefix("192.0.2.0/24"),     // documentation
	netip.MustParsePrefix("192.88.99.0/24"),   // 6to4 relays
	netip.MustParsePrefix("192.168.0.0/16"),   // private
	netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
	netip.MustParsePrefix("198.51.100.0/24"),  // documentation
	netip.MustParsePrefix("203.0.113.0/24"),   // documentation
	netip.MustParsePrefix("224.0.0.0/3"),      // multicast, reserved and broadcast
	netip.MustParsePrefix("2001::/23"),        // protocol assignments, among them Teredo, which embeds an IPv4 address
	netip.MustParsePrefix("2001:db8::/32"),    // documentation
	netip.MustParsePrefix("2002::/16"),        // 6to4, which embeds an IPv4 address
	netip.MustParsePrefix("3ffe::/16"),        // the former test network
	netip.MustParsePrefix("3fff::/20"),        // documentation
}

// Check returns nil if addr is a public unicast address or lies within allow.
// An IPv4-mapped or NAT64 address counts as the IPv4 address that it reaches.
func Check(addr netip.Addr, allow []netip.Prefix) error {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		raw := addr.As16()
		addr = netip.AddrFrom4([4]byte(raw[12:]))
	}
	contains := func(p netip.Prefix) bool { return p.Contains(addr) }
	isPublic := (addr.Is4() || globalIPv6.Contains(addr)) && !slices.ContainsFunc(special, contains)
	if isPublic || slices.ContainsFunc(allow, contains) {
		return nil
	}
	return fmt.Errorf("%w: %v is neither a public address nor within the route's allow_networks", ErrForbidden, addr)
}
