package config

import (
	"math"
	"time"

	"relay/scheduler"
)

// Outlasts returns the time from a job's first attempt to its last if each
// fails at once: on average, and at most. It leaves out the breaker, and stops
// counting at the longest Duration, about 292 years.
func (r *Route) Outlasts() (typical, longest time.Duration) {
	for attempt := 1; attempt < r.MaxAttempts; attempt++ {
		wait, times := scheduler.Ceiling(r.JobBackoff.Base, r.JobBackoff.Max, attempt), 1
		if wait == r.JobBackoff.Max {
			times = r.MaxAttempts - attempt
			attempt = r.MaxAttempts - 1
		}
		if wait > (math.MaxInt64-longest)/time.Duration(times) {
			return math.MaxInt64 / 2, math.MaxInt64
		}
		longest += wait * time.Duration(times)
	}
	return longest / 2, longest
}
