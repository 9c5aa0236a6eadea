package admin

import (
	"context"
	"errors"

	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"

	"relay/internal/httpd/auth"
	"relay/internal/httpd/reading"
	"relay/internal/job"
)

// registerDeliveries adds the calls by which an app shows a customer their own deliveries. The
// app may pass on whatever the customer sends and gets, so nothing of another tenant exists for them.
func (a *Admin) registerDeliveries(r *router.Router) {
	const one = "/api/v1/deliveries/{route}/{id}"
	r.GET("/api/v1/deliveries/{route}", a.admit(auth.ReadJob, budgeted(a.forTenant(a.listDeliveries))))
	r.GET(one, a.admit(auth.ReadJob, a.forTenant(a.getDelivery)))
	r.POST(one+"/retry", a.admit(auth.ManageEndpoints, a.forTenant(a.retryDelivery)))
}

// deliveryHandler is a call on one tenant's deliveries.
type deliveryHandler func(ctx context.Context, c *fasthttp.RequestCtx, owner job.RouteTenant) error

func (a *Admin) forTenant(h deliveryHandler) handler {
	return a.onEndpoints(func(ctx context.Context, c *fasthttp.RequestCtx, route, _ string) error {
		tenants := c.Request.Header.PeekAll("X-Relay-Tenant")
		if len(tenants) != 1 || len(tenants[0]) == 0 {
			return invalid("this call needs one X-Relay-Tenant that is not empty: the customer whose deliveries these are")
		}
		var f job.Filter
		if err := job.FilterNamed("tenant").Set(&f, string(tenants[0])); err != nil {
			return invalid("X-Relay-Tenant: %v", err)
		}
		return h(ctx, c, job.RouteTenant{Route: route, Tenant: f.Tenant})
	})
}

func (a *Admin) listDeliveries(ctx context.Context, c *fasthttp.RequestCtx, owner job.RouteTenant) error {
	wanted := job.Page{Limit: defaultPageSize}
	f, err := readFilter(c, pageOptions(&wanted))
	if err != nil {
		return err
	}
	if f.NoTenant || f.Tenant != "" && f.Tenant != owner.Tenant || f.Route != "" && f.Route != owner.Route {
		return reply(c, pageOf(job.Listing{}))
	}
	f.Route, f.Tenant = owner.Route, owner.Tenant
	f.ResponseRoutes = job.OnlyRoutes(nil) // a kept response is not masked, and may echo the route's secrets
	page, err := a.listPage(ctx, c, f, wanted)
	if err != nil {
		return err
	}
	for i := range page.Items {
		hideOperator(&page.Items[i])
	}
	return reply(c, page)
}

// hideOperator takes out the name of whoever replayed the job, which is no business of a customer's.
func hideOperator(r *job.Record) { r.ReplayedBy = "" }

func (a *Admin) getDelivery(ctx context.Context, c *fasthttp.RequestCtx, owner job.RouteTenant) error {
	record, err := a.findDelivery(ctx, c, owner)
	if err != nil {
		return err
	}
	hideOperator(&record.Record)
	return a.replyRecord(ctx, c, record)
}

// retryDelivery makes a waiting job due, replays a dead one and resends a delivered one.
func (a *Admin) retryDelivery(ctx context.Context, c *fasthttp.RequestCtx, owner job.RouteTenant) error {
	record, err := a.findDelivery(ctx, c, owner)
	if err != nil {
		return err
	}
	if err := readFields(c, bodyAllowance, fields{}); err != nil {
		return err
	}
	switch record.Status {
	case job.Dead:
		return a.sendAgain(ctx, c, record.ID, replayCall{})
	case job.Delivered:
		err := a.sendAgain(ctx, c, record.ID, replayCall{resend: true})
		if errors.Is(err, job.ErrQuota) { // its text says how much the others hold
			return refuse(fasthttp.StatusServiceUnavailable, "quota_exceeded", "%v: there is no room for another job; try again later", job.ErrQuota)
		}
		return err
	}
	return a.retryOne(ctx, c, &record.Record)
}

// findDelivery returns the record that the path names. A job's route and tenant never change, so
// what follows may go by its id alone.
func (a *Admin) findDelivery(ctx context.Context, c *fasthttp.RequestCtx, owner job.RouteTenant) (*reading.Record, error) {
	record, err := a.findInPath(ctx, c)
	if err == nil && (record.Route != owner.Route || record.Tenant != owner.Tenant) {
		return nil, job.ErrNotFound
	}
	return record, err
}
