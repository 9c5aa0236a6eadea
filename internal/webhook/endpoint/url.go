package endpoint

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/upstream/netguard"
)

var (
	hostName = regexp.MustCompile(`^[\w-]{1,63}(\.[\w-]{1,63})*\.?$`)
	// No top-level domain is a number, so such a host can only be meant as an address.
	endsInNumber = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[\da-f]*)\.?$`)
	maskedPart   = regexp.MustCompile(`://\*\*\*@|://[^/?]*/\*\*\*(\?|$)|\?(.*[=&])?\*\*\*(&|$)`)
)

// checkURL says why text cannot be an endpoint's URL. It may hold a token, so no message repeats it.
func checkURL(text string, route *config.Endpoints) error {
	u, err := config.ParseURL(text)
	switch {
	case text == "":
		return invalid("url is required")
	case len(text) > maxURLBytes:
		return invalid("url is longer than %d bytes", maxURLBytes)
	case err != nil:
		return invalid("url %v", err)
	case maskedPart.MatchString(text):
		return invalid("url holds %s, which is how relay shows a secret; give the real URL", job.Masked)
	case u.Port() != "" && strings.Trim(u.Port(), "0") == "":
		return invalid("url has port 0, on which nothing can listen")
	}
	return checkHost(u.Hostname(), route)
}

// checkHost refuses a literal address that could never be dialled. A name is not
// resolved here: what it stands for can change, so it is checked at each connection.
func checkHost(host string, route *config.Endpoints) error {
	addr, err := netip.ParseAddr(host)
	isPlain := err == nil && addr.Zone() == ""
	if err != nil {
		addr = parseLooseIPv4(host)
	}
	if addr.IsValid() && !route.UseProxy {
		if err := netguard.Check(addr, route.AllowNetworks); err != nil {
			return fmt.Errorf("url: %w", err)
		}
	}
	switch {
	case isPlain:
		return nil
	case addr.IsValid() || endsInNumber.MatchString(host):
		return invalid("url has an address in an unusual form; write four decimal numbers, or IPv6 with no zone")
	case len(host) > 254 || !hostName.MatchString(host):
		return invalid("url has a host that is not a valid name")
	}
	return nil
}

// parseLooseIPv4 reads the forms that C's resolver takes for an address, such as
// 127.1, 0x7f.0.0.1, 0177.0.0.1 and 2130706433: up to four numbers, of which the
// last fills the bytes that remain. It returns the zero Addr for anything else.
func parseLooseIPv4(host string) netip.Addr {
	parts := strings.Split(strings.TrimSuffix(host, "."), ".")
	if len(parts) > 4 {
		return netip.Addr{}
	}
	var value uint64
	for i, part := range parts {
		bits := 8
		if i == len(parts)-1 {
			bits = 32 - 8*i
		}
		n, err := strconv.ParseUint(part, 0, bits)
		if err != nil {
			return netip.Addr{}
		}
		value = value<<bits | n
	}
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(value))))
}

// Masking says how much of a URL is hidden. Some receivers have their secret in the path.
type Masking bool

const (
	MaskPath Masking = false // the user, the path and the query
	ShowPath Masking = true  // only the user and the query's values, for one who may read the endpoint's secret
)

// apply masks a URL that checkURL has passed.
func (m Masking) apply(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	end := strings.IndexAny(rest+"/", "/?")
	authority, target := rest[:end], rest[end:]
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		authority = job.Masked + authority[at:]
	}
	if m == ShowPath {
		target = job.MaskPath(target)
	} else if target != "" && target != "/" {
		target = "/" + job.Masked
	}
	return scheme + "://" + authority + target
}
