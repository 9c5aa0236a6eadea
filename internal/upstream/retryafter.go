package upstream

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// parseRetryAfter returns the wait that a response's Retry-After and
// retry-after-ms fields ask for, or 0 if neither holds a positive one.
func parseRetryAfter(value, milliseconds string, now time.Time) time.Duration {
	if wait := parseDecimal(milliseconds, time.Millisecond); wait > 0 {
		return wait
	}
	if wait := parseDecimal(value, time.Second); wait > 0 || value == "" {
		return wait
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(0, date.Sub(now))
	}
	return 0
}

// parseDecimal reads digits with an optional fraction, and saturates. Signs,
// exponents and "Inf", which ParseFloat would take, give 0.
func parseDecimal(text string, unit time.Duration) time.Duration {
	if text == "" || strings.Trim(text, "0123456789.") != "" || strings.ContainsAny(text, "eExX_") {
		return 0
	}
	number, _ := strconv.ParseFloat(text, 64) // 0 if it is malformed, infinite if it is too large
	if nanoseconds := math.Ceil(number * float64(unit)); nanoseconds < math.MaxInt64 {
		return time.Duration(nanoseconds)
	}
	return math.MaxInt64
}
