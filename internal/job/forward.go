package job

import "slices"

// IsHopByHop reports whether a field of this name speaks of one connection
// only, whatever the Connection field lists besides.
func IsHopByHop(name []byte) bool {
	return isAnyOf(name, "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Proxy-Connection", "TE", "Trailer", "Transfer-Encoding", "Upgrade")
}

// IsForwarded reports whether a caller's field of this name may go in a Request.
func IsForwarded(name []byte) bool {
	return !HasControlPrefix(name) && !IsHopByHop(name) && !isAnyOf(name, "Host", "Content-Length", "Expect")
}

// HasControlPrefix reports whether a field of this name is for relay.
func HasControlPrefix(name []byte) bool {
	return len(name) >= len(ControlPrefix) && isNamed(name[:len(ControlPrefix)], ControlPrefix)
}

func isAnyOf(field []byte, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return isNamed(field, name) })
}
