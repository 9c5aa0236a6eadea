package flow

import (
	"math"
	"time"

	"relay/internal/job"
)

// maxLag is how late a waiter may come for its token and lose nothing. Timers
// fire about a millisecond late, so without it a burst of 1 could never reach
// 1,000 a second. A longer gap is an idle spell or a stall, and earns nothing
// past the burst.
const maxLag = 20 * time.Millisecond

// bucket is a token bucket. In any span of time it gives at most
// burst + rate × (span + maxLag) tokens. With no rate it never runs out.
//
// x/time/rate would not do: it drops the lag, and it promises tokens in the
// order asked, where a sync call must overtake a job that asked before it.
type bucket struct {
	rate, burst float64
	tokens      float64
	filledAt    time.Time
	awaited     bool   // somebody waited for a token, and demand has not let up since
	taken       uint64 // tokens ever given
}

func (b *bucket) configure(now time.Time, rate float64, burst int) {
	b.fill(now)
	if b.rate == 0 {
		b.tokens = math.Inf(1)
	}
	b.rate, b.burst = rate, float64(max(1, burst))
	b.tokens = min(b.tokens, b.burst)
}

func (b *bucket) fill(now time.Time) {
	b.tokens += b.rate * now.Sub(b.filledAt).Seconds()
	b.filledAt = now
	if !b.awaited || b.tokens > b.burst+b.rate*maxLag.Seconds() {
		b.tokens, b.awaited = min(b.tokens, b.burst), false
	}
}

// wait returns how long until there is a token for someone with others ahead,
// if nobody may take one during pause.
func (b *bucket) wait(now time.Time, pause time.Duration, ahead int) time.Duration {
	if b.rate == 0 {
		return pause
	}
	b.fill(now)
	tokens := b.tokens
	if pause > 0 {
		tokens = min(b.burst, tokens+b.rate*pause.Seconds())
	}
	seconds := max(0, float64(ahead)+1-tokens) / b.rate
	return pause + time.Duration(math.Ceil(min(seconds, job.MaxDelay.Seconds())*float64(time.Second)))
}

// take removes up to n whole tokens and counts them.
func (b *bucket) take(now time.Time, n int) int {
	if b.rate == 0 {
		return n
	}
	b.fill(now)
	n = min(n, int(b.tokens))
	b.tokens -= float64(n)
	b.taken += uint64(n)
	return n
}

// refund puts back n tokens that left when the count stood at takenThen. Any
// given out since then were earned in the room these left, so they are deducted.
func (b *bucket) refund(now time.Time, n int, takenThen uint64) {
	b.tokens += max(0, float64(n)-float64(b.taken-takenThen))
	b.awaited = false
	b.fill(now)
}
