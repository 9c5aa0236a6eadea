package config

import "strings"

// suggest returns a clause that offers the known name closest to a mistyped
// one, or nothing if none is close.
func suggest(typed string, known []string) string {
	if len(typed) > 128 {
		return ""
	}
	typed = strings.ToLower(strings.TrimSpace(typed))
	best, least := "", min(3, len(typed)/2+1)
	for _, name := range known {
		edits := distance(typed, strings.ToLower(name))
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

// distance counts the insertions, deletions and replacements that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
