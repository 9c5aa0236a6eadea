package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
	"relay/internal/routing"
	"relay/internal/store"
	"relay/internal/upstream"
)

// Route is an item of GET /api/v1/routes.
type Route struct {
	Name               string             `json:"name"`
	Mode               string             `json:"mode"` // sync, async, both or missing
	Origin             string             `json:"origin"`
	Paused             bool               `json:"paused"`
	Breaker            string             `json:"breaker"`
	Pending            int                `json:"pending"`
	Delivering         int                `json:"delivering"`
	Waiting            map[job.Reason]int `json:"waiting"` // holds no zeros
	Dead               int                `json:"dlq"`
	OldestPendingAgeMs int64              `json:"oldest_pending_age_ms"`
	OldestDueAgeMs     int64              `json:"oldest_due_age_ms"`
	Health             string             `json:"health"` // idle, ok, degraded or failing
	LastError          string             `json:"last_error"`
	KeepMs             int64              `json:"keep_ms"`
	Endpoints          bool               `json:"endpoints"`
	Verify             string             `json:"verify,omitempty"`   // the scheme of a route that takes vendors' webhooks
	Rejected           map[string]uint64  `json:"rejected,omitempty"` // such webhooks since the start, by reason
}

func (a *Admin) listRoutes(ctx context.Context, c *fasthttp.RequestCtx) error {
	stats, err := a.opts.Store.Stats(ctx)
	if err != nil {
		return err
	}
	visible := callerOf(ctx).AdminRoutes
	return reply(c, object{"items": slices.DeleteFunc(a.describeRoutes(stats), func(r Route) bool { return !visible.Has(r.Name) })})
}

// describeRoutes describes, by name, each route that is configured or in stats.
func (a *Admin) describeRoutes(stats map[string]store.RouteStats) []Route {
	names := slices.AppendSeq(slices.Collect(maps.Keys(stats)), maps.Keys(a.opts.Routes.Config().Routes))
	slices.Sort(names)
	routes := []Route{}
	for _, name := range slices.Compact(names) {
		routes = append(routes, describeRoute(name, a.opts.Routes.Route(name), stats[name]))
	}
	return routes
}

func describeRoute(name string, configured *routing.Route, s store.RouteStats) Route {
	r := Route{
		Name: name, Mode: "missing", Breaker: "closed", Health: upstream.Idle, Paused: s.Paused,
		Pending: s.Pending(), Delivering: s.Delivering, Dead: s.Dead,
		Waiting: map[job.Reason]int{job.ForOrder: s.Blocked, job.ForDelay: s.Delayed, job.ForBackoff: s.BackingOff},
	}
	if configured != nil {
		r.Mode = cmp.Or(string(configured.Mode), "both")
		r.Origin = configured.Origin()
		if gate := configured.Gate.State(); !gate.Stale || s.Due+s.BackingOff > 0 { // else another relay may have seen the outage end
			r.Breaker = gate.Breaker
		}
		r.Health, r.LastError = configured.Health()
		r.KeepMs, r.Endpoints = configured.Keep.Milliseconds(), configured.Endpoints != nil
		if configured.Verify != nil {
			r.Verify, r.Rejected = configured.Verify.Scheme.Name(), configured.Counters.Rejections()
		}
	}
	if reason := holding(configured, s); reason != "" {
		r.Waiting[reason] = s.Due
	} else if own := configured.PerTenant; own.Concurrency > 0 || own.Flow.IsOn() || r.Endpoints {
		r.Waiting[job.ForLimit] = s.Due // the route would take them, so their tenants' limits hold them
	}
	maps.DeleteFunc(r.Waiting, func(_ job.Reason, count int) bool { return count == 0 })
	if r.Pending > 0 {
		r.OldestPendingAgeMs = ageMs(s.OldestPending)
	}
	if s.Due > 0 {
		r.OldestDueAgeMs = ageMs(s.OldestDue)
	}
	return r
}

func ageMs(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(0, time.Since(t).Milliseconds())
}

// holding says what keeps a route's due jobs from going, if anything does.
func holding(configured *routing.Route, s store.RouteStats) job.Reason {
	switch {
	case configured == nil:
		return job.ForRouteMissing
	case s.Paused:
		return job.ForPause
	}
	reason := configured.Gate.State().Holding
	if reason == "" && s.Delivering >= configured.Concurrency {
		return job.ForLimit
	}
	return reason
}

// explain sets WaitingFor in the waiting records for which the Store knows no reason.
func (a *Admin) explain(ctx context.Context, records []job.Record) error {
	isDue := func(r job.Record) bool { return r.Status.IsWaiting() && r.WaitingFor == "" }
	if !slices.ContainsFunc(records, isDue) {
		return nil
	}
	stats, err := a.opts.Store.Stats(ctx)
	if err != nil {
		return err
	}
	for i, r := range records {
		if !isDue(r) {
			continue
		}
		route := a.opts.Routes.Route(r.Route)
		if records[i].WaitingFor = holding(route, stats[r.Route]); records[i].WaitingFor == "" {
			records[i].WaitingFor = holdingTenant(route, cmp.Or(r.Endpoint, r.Tenant))
		}
	}
	return nil
}

// holdingTenant says what keeps a tenant's or an endpoint's due jobs from going, when their route does not.
func holdingTenant(route *routing.Route, name string) job.Reason {
	reason := route.Gate.Holding(name)
	if reason == "" && route.PerTenant.Concurrency > 0 {
		return job.ForLimit
	}
	return reason
}

// checkRoute refuses a name that is not one of the caller's routes, or is neither
// configured nor known to the Store. An empty name is no route at all, and passes.
func (a *Admin) checkRoute(ctx context.Context, name string) error {
	switch {
	case name == "":
		return nil
	case !callerOf(ctx).AdminRoutes.Has(name):
		return unknownRoute(name)
	case a.opts.Routes.Route(name) != nil:
		return nil
	}
	stats, err := a.opts.Store.Stats(ctx)
	if err != nil {
		return err
	}
	if _, known := stats[name]; !known {
		return unknownRoute(name)
	}
	return nil
}

func unknownRoute(name string) error {
	return refuse(fasthttp.StatusNotFound, "unknown_route", "no route is named %.80q; `relay status` and GET /api/v1/routes list them", name)
}

// routeInPath returns the known route that the path names.
func (a *Admin) routeInPath(ctx context.Context, c *fasthttp.RequestCtx) (string, error) {
	name, _ := c.UserValue("name").(string)
	if name == "" {
		return "", invalid("the path names no route")
	}
	return name, a.checkRoute(ctx, name)
}

func (a *Admin) setPaused(paused bool) handler {
	action, status := "resume", "resumed"
	if paused {
		action, status = "pause", "paused"
	}
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		name, err := a.routeInPath(ctx, c)
		if err != nil {
			return err
		}
		if err := a.opts.Store.SetPaused(ctx, name, paused); err != nil {
			return err
		}
		a.audit(c, action, name, 0, nil)
		a.opts.Logger.Info(status+" a route", "route", name)
		return reply(c, object{"status": status, "route": name, "paused": paused})
	}
}
