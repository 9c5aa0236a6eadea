// Package typo measures how far a mistyped name is from a known one.
package typo

// Distance counts the edits that turn a into b: inserting, deleting or replacing
// a byte, or swapping two neighbours.
func Distance(a, b string) int {
	// The distances from each prefix of b to a[:i], and to the two shorter prefixes of a.
	row, last, beforeLast := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row, last, beforeLast = beforeLast, row, last
		row[0] = i
		for j := 1; j <= len(b); j++ {
			if a[i-1] == b[j-1] {
				row[j] = last[j-1]
				continue
			}
			row[j] = 1 + min(last[j-1], last[j], row[j-1])
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], 1+beforeLast[j-2])
			}
		}
	}
	return row[len(b)]
}
