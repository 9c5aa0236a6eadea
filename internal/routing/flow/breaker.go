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

	workedAt, failedAt time.Time // of the latest attempt that did each

	// epoch rises whenever the breaker opens or closes. A result from an earlier
	// epoch is ignored, so a straggler can neither close it nor pass for the probe.
	epoch uint32
}

func (b *breaker) configure(threshold int, cooldown time.Duration) {
	b.threshold, b.cooldown = threshold, cooldown
	if threshold == 0 {
		b.set(false, time.Time{})
	}
}

func (b *breaker) set(open bool, now time.Time) {
	b.open, b.openedAt, b.failures, b.probing, b.refused = open, now, 0, false, false
	b.epoch++
}

// record notes an attempt's result, and reports whether it opened or closed the breaker.
func (b *breaker) record(now time.Time, p pass, failed bool) bool {
	if failed {
		b.failedAt = now
	} else {
		b.workedAt = now
	}
	switch {
	case b.threshold == 0 || p.epoch != b.epoch:
		return false
	case b.open:
		b.set(failed, now)
		return true
	case failed && p.suspect:
		return false
	case !failed:
		b.failures = 0
		return false
	}
	b.failures++
	if b.failures >= b.threshold {
		b.set(true, now)
	}
	return b.open
}

// workedSince reports whether an attempt went well after t, and within the last cooldown.
func (b *breaker) workedSince(now, t time.Time) bool {
	return b.workedAt.After(t) && now.Sub(b.workedAt) < b.cooldown
}

// untilForgotten returns how long what the breaker knows still matters. The failures
// of a tenant that has been silent for many cooldowns are forgotten.
func (b *breaker) untilForgotten(now time.Time) time.Duration {
	const silentCooldowns = 10
	if b.threshold == 0 {
		return 0
	}
	return b.failedAt.Add(max(time.Minute, silentCooldowns*b.cooldown)).Sub(now)
}

// isStale reports whether the breaker is open only because nobody has wanted its probe.
func (b *breaker) isStale(now time.Time) bool {
	const unwanted = 15 * time.Second
	return b.open && !b.probing && now.Sub(b.openedAt) > b.cooldown+unwanted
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
