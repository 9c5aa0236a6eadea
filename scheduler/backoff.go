package scheduler

import (
	"math/rand/v2"
	"time"
)

// Ceiling returns min(limit, base × 2^attempt), the longest wait after that
// failed attempt, for any attempt without overflow.
func Ceiling(base, limit time.Duration, attempt int) time.Duration {
	if base > limit>>attempt {
		return limit
	}
	return base << attempt
}

// Backoff returns the wait after a failed attempt, counted from 1. The jitter
// is full, so that requests that failed together do not return together.
func Backoff(base, limit time.Duration, attempt int) time.Duration {
	return Jitter(Ceiling(base, limit, attempt))
}

// Jitter returns a uniform random time in [0, limit].
func Jitter(limit time.Duration) time.Duration {
	return time.Duration(rand.Uint64N(uint64(limit) + 1))
}
