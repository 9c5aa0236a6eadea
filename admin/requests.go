package admin

import (
	"context"
	"slices"

	"github.com/valyala/fasthttp"

	"relay/dlq"
	"relay/internal/api"
	"relay/internal/httpd/reading"
	"relay/internal/job"
)

func pageOf(l job.Listing) api.Page[job.Record] {
	page := api.Page[job.Record]{Items: append([]job.Record{}, l.Items...), Total: l.Total}
	if l.More && len(l.Items) > 0 {
		page.NextCursor = l.Items[len(l.Items)-1].ID.String()
	}
	return page
}

func (a *Admin) listRequests(ctx context.Context, c *fasthttp.RequestCtx) error {
	wanted := job.Page{Limit: defaultPageSize}
	filter, err := readFilter(c, pageOptions(&wanted))
	if err != nil {
		return err
	}
	page, err := a.listPage(ctx, c, filter, wanted)
	if err != nil {
		return err
	}
	return reply(c, page)
}

func (a *Admin) listPage(ctx context.Context, c *fasthttp.RequestCtx, filter job.Filter, wanted job.Page) (page api.Page[job.Record], err error) {
	listing, err := whileCallerWaits(ctx, c, func(ctx context.Context) (job.Listing, error) { return a.requests.List(ctx, filter, wanted) })
	if err != nil {
		return page, err
	}
	if err := a.explain(ctx, listing.Items); err != nil {
		return page, err
	}
	if err := a.requests.AddMatches(ctx, filter, listing.Items); err != nil {
		return page, err
	}
	page = pageOf(listing)
	page.NotSearched = filter.Text != "" &&
		slices.ContainsFunc(job.Statuses(), func(s job.Status) bool { return s.IsFinished() && filter.AllowsStatus(s) })
	return page, nil
}

func (a *Admin) getRequest(ctx context.Context, c *fasthttp.RequestCtx) error {
	record, err := a.findInPath(ctx, c)
	if err != nil {
		return err
	}
	return a.replyRecord(ctx, c, record)
}

func (a *Admin) replyRecord(ctx context.Context, c *fasthttp.RequestCtx, record *reading.Record) error {
	records := []job.Record{record.Record}
	if err := a.explain(ctx, records); err != nil {
		return err
	}
	record.Record = records[0]
	return readerOf(c).Send(ctx, record)
}

func (a *Admin) cancelRequest(ctx context.Context, c *fasthttp.RequestCtx) error {
	record, err := a.findInPath(ctx, c)
	if err != nil {
		return err
	}
	id := record.ID
	count, err := dlq.Cancel(ctx, a.opts.Store, only(ctx, id))
	if err != nil {
		return err
	}
	if count == 0 {
		return a.conflict(ctx, id, "not_waiting", "only a queued or retrying job can be cancelled")
	}
	a.audit(c, "cancel", record.Route, 1, describe(only(ctx, id)))
	a.opts.Logger.Info("cancelled a job", "id", id)
	return reply(c, object{"status": job.Cancelled, "request_id": id})
}

// findInPath is findRecord for the id in the call's path.
func (a *Admin) findInPath(ctx context.Context, c *fasthttp.RequestCtx) (*reading.Record, error) {
	id, err := idInPath(c)
	if err != nil {
		return nil, err
	}
	return a.findRecord(ctx, id)
}

// findRecord returns a request's record. One of a route that is not the caller's does not exist.
func (a *Admin) findRecord(ctx context.Context, id job.ID) (*reading.Record, error) {
	record, err := reading.Find(ctx, a.requests, id)
	if err == nil && !callerOf(ctx).AdminRoutes.Has(record.Route) {
		return nil, job.ErrNotFound
	}
	return record, err
}

// only selects one job, if it is of one of the caller's routes.
func only(ctx context.Context, id job.ID) job.Selection {
	return job.Selection{Filter: job.Filter{Routes: callerOf(ctx).AdminRoutes}, IDs: []job.ID{id}}
}

// conflict says why an action did nothing to a request: it is unknown, or its status
// breaks the rule.
func (a *Admin) conflict(ctx context.Context, id job.ID, code, rule string) error {
	record, err := a.findRecord(ctx, id)
	if err != nil {
		return err
	}
	return refuse(fasthttp.StatusConflict, code, "request %s has status %s; %s", id, record.Status, rule)
}

func idInPath(c *fasthttp.RequestCtx) (job.ID, error) {
	text, _ := c.UserValue("id").(string)
	id, err := job.ParseID(text)
	if err != nil {
		return id, refuse(fasthttp.StatusNotFound, "unknown_id", "%v", err)
	}
	return id, nil
}
