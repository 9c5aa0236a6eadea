package upstream

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"relay/internal/config"
	"relay/internal/observe/stats"
	"relay/internal/routing/flow"
)

// Route is a configured route with its connections, credentials and counters.
type Route struct {
	*config.Route
	Gate     *flow.Gate
	Counters *stats.Route

	// Like Gate, these two outlive reloads.
	syncCalls *atomic.Int64 // in flight
	health    *health

	// These outlive a reload that leaves alone the settings behind them.
	dialer *dialer
	idle   *pool
	tokens *tokens // nil without oauth2

	destination *destination // nil if the route has endpoints
	deliveries  sync.Pool    // of *jobExchange

	table        *Table
	logsAttempts string // [log] attempts
	duration     *metrics.PrometheusHistogram
}

// newRoute takes over what it can from old, the route of the same name before a reload, if there was one.
func (t *Table) newRoute(cfg *config.Route, log config.Log, old *Route) *Route {
	r := &Route{
		table: t, logsAttempts: log.Attempts,
		Route:    cfg,
		Counters: t.Counters.Route(cfg.Name),
		duration: t.metrics.GetOrCreatePrometheusHistogramExt(fmt.Sprintf("relay_upstream_duration_seconds{route=%q}", cfg.Name),
			[]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}),
	}
	if old == nil {
		r.Gate, r.syncCalls = flow.NewGate(cfg.Flow, cfg.PerTenant.Flow), new(atomic.Int64)
		r.health = &health{start: time.Now()}
	} else {
		r.Gate, r.syncCalls, r.health = old.Gate, old.syncCalls, old.health
		r.Gate.Configure(cfg.Flow, cfg.PerTenant.Flow)
	}

	switch {
	case old != nil && connectAlike(old.Route, cfg):
		r.dialer, r.idle = old.dialer, old.idle
	case cfg.Endpoints != nil:
		r.dialer, r.idle = newDialer(cfg, t.proxies, t.userAgent), newPool(maxIdleToEndpoints)
	default:
		r.dialer, r.idle = newDialer(cfg, t.proxies, t.userAgent), newPool(0)
	}
	if old != nil && reflect.DeepEqual(old.OAuth2, cfg.OAuth2) && sameTLS(old.TLS, cfg.TLS) {
		r.tokens = old.tokens
	} else if cfg.OAuth2 != nil {
		r.tokens = newTokens(cfg.OAuth2, r.dialer)
	}
	if cfg.Endpoints == nil {
		r.destination = r.destinationOf(&Target{URL: cfg.URL, Headers: cfg.Headers})
	}
	return r
}

// connectAlike reports whether a connection opened under a is one that b would open.
func connectAlike(a, b *config.Route) bool {
	if a.Origin() != b.Origin() || !sameTLS(a.TLS, b.TLS) {
		return false
	}
	if a.Endpoints == nil || b.Endpoints == nil {
		return a.Endpoints == b.Endpoints
	}
	return a.Endpoints.UseProxy == b.Endpoints.UseProxy && slices.Equal(a.Endpoints.AllowNetworks, b.Endpoints.AllowNetworks)
}

// sameTLS compares what a route's tls table can set.
func sameTLS(a, b *tls.Config) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.RootCAs.Equal(b.RootCAs) && slices.EqualFunc(a.Certificates, b.Certificates, func(a, b tls.Certificate) bool {
		return slices.EqualFunc(a.Certificate, b.Certificate, bytes.Equal)
	})
}

// BeginSyncCall takes one of the route's max_sync_calls places, if one is free.
func (r *Route) BeginSyncCall() bool {
	if r.syncCalls.Add(1) > int64(r.MaxSyncCalls) {
		r.EndSyncCall()
		return false
	}
	return true
}

// SyncCalls returns how many of those places are taken.
func (r *Route) SyncCalls() int { return int(r.syncCalls.Load()) }

// EndSyncCall frees the place that BeginSyncCall took.
func (r *Route) EndSyncCall() { r.syncCalls.Add(-1) }
