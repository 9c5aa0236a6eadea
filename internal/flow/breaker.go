package flow

import (
	"time"

	"relay/internal/job"
)

// breaker opens after a run of failures, and then lets one probe through after
// each cooldown. With no threshold it stays closed.
type breaker struct {
	threshold int
	cooldown  time.Duration

	failures int // in a row
	open     bool
	openedAt time.Time
	probing  bool
	refused  bool // a sync call was turned away since openedAt

	// epoch rises whenever the breaker opens or closes. A result from an earlier
	// epoch is ignored, so a straggler can neither close it nor pass for the probe.
	epoch uint64
}

func (b *breaker) configure(threshold int, cooldown time.Duration) {
	b.threshold, b.cooldown = threshold, cooldown
	if threshold == 0 {
		b.set(false, time.Time{})
	}
}

func (b *breaker) set(open bool, now time.Time) {
	*b = breaker{threshold: b.threshold, cooldown: b.cooldown, open: open, openedAt: now, epoch: b.epoch + 1}
}

// record notes an attempt's result, and reports whether it opened or closed the breaker.
func (b *breaker) record(now time.Time, epoch uint64, failed bool) bool {
	switch {
	case b.threshold == 0 || epoch != b.epoch:
		return false
	case b.open:
		b.set(failed, now)
		return true
	case !failed:
		b.failures = 0
		return false
	}
	if b.failures++; b.failures >= b.threshold {
		b.set(true, now)
	}
	return b.open
}

func (b *breaker) forgetProbe(epoch uint64) {
	if epoch == b.epoch {
		b.probing = false
	}
}

// wait returns how long until it is worth asking again, or 0 if an attempt may go.
func (b *breaker) wait(now time.Time) time.Duration {
	switch {
	case !b.open:
		return 0
	case b.probing:
		return time.Second
	}
	return max(0, b.cooldown-now.Sub(b.openedAt))
}

// jobWait is wait for a job. Where sync calls are being refused, they have half
// a cooldown to take the probe first. Otherwise jobs that fail by their own
// fault would take every probe, and keep the calls out for good.
func (b *breaker) jobWait(now time.Time) time.Duration {
	if b.refused {
		now = now.Add(-b.cooldown / 2)
	}
	return b.wait(now)
}

func (b *breaker) refuse(now time.Time) *Refusal {
	b.refused = true
	return &Refusal{Reason: job.ForBreaker, RetryAfter: b.wait(now)}
}

func (b *breaker) state(now time.Time) string {
	switch {
	case !b.open:
		return "closed"
	case b.probing || b.wait(now) == 0:
		return "half_open"
	}
	return "open"
}
