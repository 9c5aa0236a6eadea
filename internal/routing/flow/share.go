package flow

import "time"

// Usage is what a relay tells its fleet of a route with rate_scope = "fleet".
type Usage struct {
	Attempts  int     // since the last call of Usage
	Limited   bool    // the rate delays an attempt now, or has refused a call since then
	Fraction  float64 // as Share last set it, or 0
	CoolUntil time.Time
}

// Usage reports on the route's own limiter.
func (g *Gate) Usage() Usage {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := &g.route
	isLimited := !l.breaker.open && (l.refused || l.calls.Len() > 0 || l.wakeJobs != nil)
	u := Usage{Attempts: l.attempts, Limited: isLimited, Fraction: l.share, CoolUntil: l.coolUntil}
	l.attempts, l.refused = 0, false
	return u
}

// Share limits this relay to a fraction of the route's rate and burst, and makes a
// cooldown that another relay began its own.
func (g *Gate) Share(fraction float64, coolUntil time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, l := time.Now(), &g.route
	if coolUntil.After(l.coolUntil) {
		l.coolUntil = coolUntil
	} else if fraction == l.share {
		return
	}
	l.share = fraction
	l.configure(now, l.cfg)
}
