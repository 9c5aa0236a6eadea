package config

import (
	"strings"

	"relay/internal/config/typo"
)

// suggest returns a clause that offers the known name closest to a mistyped
// one, or nothing if none is close.
func suggest(typed string, known []string) string {
	if len(typed) > 128 {
		return ""
	}
	typed = strings.ToLower(strings.TrimSpace(typed))
	best, least := "", min(3, len(typed)/2+1)
	for _, name := range known {
		edits := typo.Distance(typed, strings.ToLower(name))
		if strings.HasPrefix(name, typed+"_") { // a missing unit, as in timeout for timeout_ms
			edits = 1
		}
		if edits < least {
			best, least = name, edits
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
