// Package flow protects one route's upstream. Sync calls and jobs pass the same
// Gate, which applies the rate limit, the shared cooldown, the breaker and the
// retry budget.
package flow

import (
	"container/list"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"relay/internal/config"
	"relay/internal/job"
)

// Gate decides when a route's attempts may start. It outlives reloads, and it
// owns no goroutine: one timer runs while somebody waits.
type Gate struct {
	// guarded is false while no control is on, and then no call takes mu.
	guarded atomic.Bool

	mu        sync.Mutex // guards all below
	cfg       config.Flow
	bucket    bucket
	breaker   breaker
	budget    budget
	coolUntil time.Time
	calls     list.List // of *waiter: sync calls, in the order they came
	jobs      *waiter   // the route's dispatcher, served only when no call waits
	timer     *time.Timer
}

// NewGate returns a gate with a full burst and a closed breaker.
func NewGate(cfg config.Flow) *Gate {
	g := &Gate{budget: budget{start: time.Now()}}
	g.Configure(cfg)
	return g
}

// Configure puts new settings in force, for those already waiting too. It
// neither refills the burst nor closes a breaker that stays on.
func (g *Gate) Configure(cfg config.Flow) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.cfg = cfg
	g.bucket.configure(now, cfg.RatePerSecond, cfg.Burst)
	g.breaker.configure(cfg.BreakerFailures, cfg.BreakerCooldown)
	if !cfg.SharedCooldown {
		g.coolUntil = time.Time{}
	}
	g.guarded.Store(cfg.RatePerSecond > 0 || cfg.SharedCooldown || cfg.BreakerFailures > 0 || cfg.RetryBudget > 0)
	g.refuseOverdue(now)
	g.serve(now)
}

// Permit allows one attempt. Its holder calls Done or Abandon, once.
type Permit struct {
	gate  *Gate  // nil if the route had no control on
	epoch uint64 // of the breaker, when the permit was given
	probe bool
}

// IsProbe reports whether the attempt tests an upstream whose breaker is open.
func (p Permit) IsProbe() bool { return p.probe }

// Done reports the attempt's status, 0 if no response came, and its Retry-After.
func (p Permit) Done(statusCode int, retryAfter time.Duration) {
	g := p.gate
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	changed := g.breaker.record(now, p.epoch, IsOutage(statusCode))
	if g.cfg.SharedCooldown && statusCode == http.StatusTooManyRequests && retryAfter > 0 {
		changed = g.coolDown(now, retryAfter) || changed
	}
	if changed {
		g.serve(now)
	}
}

// Abandon reports that the attempt was cancelled, which says nothing of the upstream.
func (p Permit) Abandon() {
	if !p.probe {
		return
	}
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.gate.breaker.forgetProbe(p.epoch)
	p.gate.serve(time.Now())
}

// IsOutage reports whether an attempt with this status counts against the breaker.
func IsOutage(statusCode int) bool { return statusCode == 0 || statusCode >= 500 }

// coolDown holds all traffic back, and reports whether that is news.
func (g *Gate) coolDown(now time.Time, d time.Duration) bool {
	if g.cfg.MaxCooldown > 0 {
		d = min(d, g.cfg.MaxCooldown)
	}
	if !now.Add(d).After(g.coolUntil) {
		return false
	}
	g.coolUntil = now.Add(d)
	g.refuseOverdue(now)
	return true
}

// State is what an operator sees of a gate.
type State struct {
	Breaker string     // closed, open or half_open
	Holding job.Reason // why due jobs wait: ForBreaker, ForLimit or nothing
}

// State describes the gate at this moment.
func (g *Gate) State() State {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	s := State{Breaker: g.breaker.state(now)}
	switch {
	case g.breaker.open:
		s.Holding = job.ForBreaker
	case g.jobs != nil || g.limitWait(now, 0) > 0:
		s.Holding = job.ForLimit
	}
	return s
}
