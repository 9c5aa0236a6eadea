package intake

import (
	"context"
	"fmt"

	"github.com/valyala/fasthttp"

	"relay/internal/config"
	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/webhook/endpoint"
)

// address makes the job one for the endpoint that X-Relay-Endpoint names. A route
// with endpoints needs that header, and any other has no endpoint to name. It comes
// before Finish.
func (a *Acceptor) address(ctx context.Context, route *config.Route, d *Draft) error {
	if d.endpoint == "" && route.Endpoints == nil {
		return nil
	}
	if d.endpoint == "" {
		return invalidHeader("X-Relay-Endpoint: is required, since the route has endpoints; to reach all that want an event, POST /api/v1/events/%s", route.Name)
	}
	var e *endpoint.Endpoint
	if route.Endpoints != nil {
		e = a.Endpoints.Get(route.Name, d.endpoint)
	}
	if route.Endpoints != nil && e == nil {
		// Another relay of a fleet may have made it a moment ago.
		if err := a.Endpoints.Refresh(ctx); err != nil {
			return err
		}
		e = a.Endpoints.Get(route.Name, d.endpoint)
	}
	if e == nil || d.job.Tenant != "" && d.job.Tenant != e.Tenant {
		return httpd.NewError(fasthttp.StatusNotFound, "unknown_endpoint",
			fmt.Sprintf("the route has no endpoint %.128q, or X-Relay-Tenant is not that endpoint's tenant", d.endpoint))
	}
	if d.job.Path != "" {
		return invalidPath("a job for an endpoint goes to exactly that endpoint's url; send it with no path or query")
	}
	if err := d.prepareForCustomers(); err != nil {
		return err
	}
	e.Address(d.job)
	return nil
}

// FanOut returns a finished copy of the draft's job for each endpoint of its tenant
// that wants the event which X-Relay-Event names. The copies share one body.
func (a *Acceptor) FanOut(ctx context.Context, route *config.Route, d *Draft) ([]*job.Job, error) {
	switch {
	case route.Endpoints == nil:
		return nil, httpd.NewError(fasthttp.StatusBadRequest, "no_endpoints",
			"events go to a route with endpoints = true; send this route a job, at /api/v1/jobs/"+route.Name)
	case d.event == "":
		return nil, invalidHeader("X-Relay-Event: is required; give the event's name, such as invoice.paid")
	case d.endpoint != "":
		return nil, invalidHeader("X-Relay-Endpoint: an event goes to every endpoint that wants it; to reach just one, POST /api/v1/jobs/%s", route.Name)
	}
	if err := d.prepareForCustomers(); err != nil {
		return nil, err
	}
	// Another relay of a fleet may have made an endpoint a moment ago, and an event
	// that passed it by could not be recovered.
	if err := a.Endpoints.Refresh(ctx); err != nil {
		return nil, err
	}
	// The body is hashed once here, and the copies are finished without it.
	d.Finish(route, d.now, route.DedupWindow)
	original := *d.job

	matching := a.Endpoints.Matching(route.Name, original.Tenant, original.Event)
	copies, jobs := make([]job.Job, len(matching)), make([]*job.Job, len(matching))
	for i, e := range matching {
		j, draft := &copies[i], *d
		*j, jobs[i], draft.job = original, j, j
		j.ID, j.Body = nthID(d.now, i), nil
		e.Address(j)
		draft.Finish(route, d.now, route.DedupWindow)
		j.Body, j.Dedup.Content = original.Body, original.Dedup.Content
	}
	return jobs, nil
}

// prepareForCustomers names the job's event, and leaves it only the header fields that
// describe its body. The others are the app's own business, and may be its credentials.
func (d *Draft) prepareForCustomers() error {
	j := d.job
	if d.event != "" {
		if err := endpoint.CheckEvent(d.event); err != nil {
			return invalidHeader("X-Relay-Event: %v", err)
		}
	}
	var kept job.Header
	for name, value := range j.Header.All() {
		if is(name, fasthttp.HeaderContentType) || is(name, fasthttp.HeaderContentEncoding) {
			kept = kept.Add(name, value)
		}
	}
	j.Event, j.Header = d.event, append(j.Header[:0], kept...)
	return nil
}
