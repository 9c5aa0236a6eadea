package proxy

import "strings"

// isBelowRoute reports whether "/rest?query" stays under the route's url, which
// it might not with a "." or ".." segment. It decodes only the escapes that
// could make one, so that a stray % elsewhere passes unchanged. Many servers
// take a backslash for a slash, and end the path at a #.
func isBelowRoute(rest string) bool {
	if rest != "" && rest[0] != '/' && rest[0] != '?' {
		return false // as in "OPTIONS *"
	}
	path, _, _ := strings.Cut(rest, "?")
	dots, other := 0, false // in the segment so far
	for i := 0; i <= len(path); i++ {
		b := byte('/')
		if i < len(path) {
			b = path[i]
		}
		if b == '%' && i+2 < len(path) {
			switch path[i+1 : i+3] {
			case "2e", "2E":
				b, i = '.', i+2
			case "2f", "2F", "5c", "5C":
				b, i = '/', i+2
			}
		}
		switch b {
		case '/', '\\', '#':
			if !other && (dots == 1 || dots == 2) {
				return false
			}
			dots, other = 0, false
		case '.':
			dots++
		default:
			other = true
		}
	}
	return true
}
