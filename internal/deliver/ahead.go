package deliver

import "time"

// On PostgreSQL a claim and an outcome are each a commit, which takes longer than a quick
// attempt. A place that waited for both would mostly be idle. So it is free as soon as its
// attempt ends, and while attempts are quick, a route claims the jobs for its next ones ahead.
//
// A job that is claimed ahead counts as in flight for the turns and for its tenant's limit.
// Only the dispatcher's goroutine runs what is in this file.

const (
	quickAttempt = 25 * time.Millisecond
	// maxAheadWait is how long a claimed job waits for a place. Until it is released, no other
	// relay can send it, no operator can cancel it, and no job of a higher level can pass it.
	maxAheadWait = 4 * quickAttempt
)

// mayClaim reports whether the route has room for one more job. It holds at most three times its
// concurrency: those claimed ahead, those in flight, and those that the store has yet to settle.
func (r *route) mayClaim() bool {
	places := r.inForce.Concurrency
	if r.claimsAhead() {
		places *= 2
	}
	return r.inFlight < places && r.inFlight+r.settling < places+r.inForce.Concurrency
}

// claimsAhead reports whether many places come free in the time of one claim. A permit
// is for the moment when it is given, so a route under flow control never claims ahead.
func (r *route) claimsAhead() bool {
	c := r.inForce
	return r.quickEnds >= max(2, c.Concurrency/4) && c.Endpoints == nil && !c.Flow.IsOn() && !c.PerTenant.Flow.IsOn()
}

func (r *route) hasFreePlace() bool { return r.inFlight-len(r.ahead) < r.inForce.Concurrency }

// followClaim starts those of a claim's jobs that have a place, and bounds the wait of the others.
func (r *route) followClaim() {
	r.quickEnds = 0
	r.startAhead()
	if len(r.ahead) > 0 {
		time.AfterFunc(maxAheadWait, func() { r.d.inbox.post(func() { r.releaseAhead(maxAheadWait) }) })
	}
}

// startAhead gives the places that are free to the jobs that wait for them.
func (r *route) startAhead() {
	for len(r.ahead) > 0 && r.hasFreePlace() {
		r.d.hand(r.takeAhead())
	}
}

// releaseAhead gives back to the store the jobs that have waited for so long.
func (r *route) releaseAhead(wait time.Duration) {
	for len(r.ahead) > 0 && time.Since(r.ahead[0].claimedAt) >= wait {
		t := r.takeAhead()
		t.isWithheld = true
		r.d.hand(t)
	}
}

func (r *route) takeAhead() *task {
	t := r.ahead[0]
	r.ahead[0], r.ahead = nil, r.ahead[1:]
	return t
}
