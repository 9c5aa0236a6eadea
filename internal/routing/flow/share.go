package flow

import "time"

// Usage is what a relay tells its fleet of a route with rate_scope = "fleet".
type Usage struct {
	Attempts  int  // since the last call of Usage
	Limited   bool // the rate holds an attempt back now, or has refused a call since then
	CoolUntil time.Time
}

// Usage reports on the route's own limiter.
func (g *Gate) Usage() Usage {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := &g.route
	u := Usage{Attempts: l.attempts, Limited: l.refused || l.calls.Len() > 0 || l.wakeJobs != nil, CoolUntil: l.coolUntil}
	u.Limited = u.Limited && !l.breaker.open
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

// Fraction returns what Share last set, or 0 if it has not been called.
func (g *Gate) Fraction() float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.route.share
}
