package flow

import (
	"sync"
	"time"

	"relay/internal/config"
)

// sweepInterval is how often the limiters of idle tenants are freed.
const sweepInterval = 5 * time.Second

// Scope names whom a route's per_tenant limits apply to: a tenant, or an endpoint.
type Scope struct {
	Name          string
	RatePerSecond float64 // an endpoint's own limit; the lower of the two holds
}

// tenants holds a limiter for each tenant that is active, held back or failing.
// Its methods require mu, which is its Gate's.
type tenants struct {
	mu       *sync.Mutex
	cfg      config.Flow
	limiters map[string]*tenantLimiter // nil if there are none, and then no sweep is due
}

type tenantLimiter struct {
	limiter
	scope Scope
}

func (t *tenants) configure(now time.Time, cfg config.Flow) {
	t.cfg = cfg
	for _, l := range t.limiters {
		l.configure(now, t.limitsOf(l.scope))
	}
}

func (t *tenants) limitsOf(s Scope) config.Flow {
	cfg := t.cfg
	if s.RatePerSecond > 0 && (cfg.RatePerSecond == 0 || s.RatePerSecond < cfg.RatePerSecond) {
		cfg.RatePerSecond = s.RatePerSecond
	}
	return cfg
}

// of returns the scope's limiter, made if need be, or nil if it has no limits.
func (t *tenants) of(s Scope) *limiter {
	l, cfg := t.limiters[s.Name], t.limitsOf(s)
	if l == nil {
		if !cfg.IsOn() {
			return nil
		}
		if t.limiters == nil {
			t.limiters = map[string]*tenantLimiter{}
			time.AfterFunc(sweepInterval, t.sweep)
		}
		l = &tenantLimiter{limiter: limiter{mu: t.mu}}
		t.limiters[s.Name] = l
	}
	if l.scope = s; l.cfg != cfg {
		l.configure(time.Now(), cfg)
	}
	return &l.limiter
}

// sweep keeps the limiters that are in use. It moves them to a new map, since a
// map never gives memory back.
func (t *tenants) sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, kept := time.Now(), map[string]*tenantLimiter{}
	for name, l := range t.limiters {
		if !l.isIdle(now) {
			kept[name] = l
		}
	}
	if t.limiters = nil; len(kept) > 0 {
		t.limiters = kept
		time.AfterFunc(sweepInterval, t.sweep)
	}
}
