package flow

import "time"

const (
	budgetSeconds = 10
	freeRetries   = 10 // so that a quiet route can still retry
)

// retryBudget counts the sync calls and retries of the last ten seconds.
type retryBudget struct {
	start   time.Time // seconds count from here, on the monotonic clock
	seconds [budgetSeconds]tally
}

type tally struct{ second, calls, retries int64 }

// spend counts a call, or a retry if the share of calls allows one more.
func (b *retryBudget) spend(now time.Time, share float64, retry bool) bool {
	if share == 0 {
		return true
	}
	if retry && !b.allowsRetry(now, share) {
		return false
	}
	second := b.second(now)
	current := &b.seconds[second%budgetSeconds]
	if current.second != second {
		*current = tally{second: second}
	}
	if retry {
		current.retries++
	} else {
		current.calls++
	}
	return true
}

func (b *retryBudget) allowsRetry(now time.Time, share float64) bool {
	if share == 0 {
		return true
	}
	var calls, retries int64
	oldest := b.second(now) - budgetSeconds + 1
	for _, t := range b.seconds {
		if t.second >= oldest {
			calls, retries = calls+t.calls, retries+t.retries
		}
	}
	return float64(retries+1) <= share*float64(calls)+freeRetries
}

func (b *retryBudget) second(now time.Time) int64 { return int64(now.Sub(b.start) / time.Second) }
