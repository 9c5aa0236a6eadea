package flow

import "time"

const (
	budgetSeconds = 10
	freeRetries   = 10 // so that a quiet route can still retry
)

// budget counts the sync calls and retries of the last ten seconds.
type budget struct {
	start   time.Time // seconds count from here, on the monotonic clock
	seconds [budgetSeconds]tally
}

type tally struct{ second, calls, retries int64 }

// spend counts a call, or a retry if the share of calls allows one more.
func (b *budget) spend(now time.Time, share float64, retry bool) bool {
	if share == 0 {
		return true
	}
	if b.start.IsZero() {
		b.start = now
	}
	second := int64(now.Sub(b.start) / time.Second)
	current := &b.seconds[second%budgetSeconds]
	if current.second != second {
		*current = tally{second: second}
	}
	if !retry {
		current.calls++
		return true
	}
	var calls, retries int64
	for _, t := range b.seconds {
		if second-t.second < budgetSeconds {
			calls, retries = calls+t.calls, retries+t.retries
		}
	}
	if float64(retries+1) > share*float64(calls)+freeRetries {
		return false
	}
	current.retries++
	return true
}
