package proxy

import (
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/routing"
)

// serveJob answers 202 once the job is on stable storage.
func (c *call) serveJob() {
	defer c.release()
	if err := c.proxy.beginStoring(&c.loan, 0); err != nil {
		httpd.ErrorFor(err).Send(c.ctx)
		return
	}
	defer c.proxy.endStoring(&c.loan)
	receipt, err := c.proxy.Acceptor.Submit(c.proxy.alive, c.route, &c.draft)
	if err != nil {
		httpd.ErrorFor(err).Send(c.ctx)
		return
	}
	acknowledge(c.ctx, receipt)
	c.proxy.Routes.Counters.Ack.UpdateDuration(c.start)
}

// serveEvent answers 202 once a job for each endpoint that wants the event is on stable storage.
func (p *Proxy) serveEvent(ctx *fasthttp.RequestCtx, route *routing.Route) {
	c := p.calls.Get().(*call)
	defer c.release()
	if !c.begin(ctx, route, "", job.Async) {
		return
	}
	var receipts []job.Receipt
	jobs, err := p.Acceptor.FanOut(p.alive, route.Route, &c.draft)
	if len(jobs) > 0 {
		copies := min((len(jobs)-1)*len(jobs[0].Body), job.MaxCopyBytes) // that the store makes of their one body
		receipts, err = p.accept(route, jobs, &c.loan, copies+len(jobs)*jobOverhead)
	}
	p.acknowledgeAll(ctx, jobs, receipts, err)
}

// enqueue hands a failed sync call to the store. It holds its idempotency key, if
// it has one, for window.
//
// Storage may stall, and other sync calls must not feel that. So while this one
// waits it does not count among max_sync_calls, and its body counts as a job's.
func (c *call) enqueue(now time.Time, window time.Duration) (job.Receipt, error) {
	p, size := c.proxy, c.loan.Size()
	c.loan.Release()
	defer c.loan.Set(size)
	asJob := httpd.Loan{Budget: &p.jobBodies, Route: c.job.Route, Tenant: c.job.Tenant}
	if err := asJob.Grow(size, p.Routes.Config().Server.MaxBufferedBytes); err != nil {
		return job.Receipt{}, err
	}
	defer asJob.Release()
	if c.isCounted {
		c.route.EndSyncCall()
		defer func() { c.isCounted = c.route.BeginSyncCall() }()
	}
	c.draft.Finish(c.route.Route, now, window)
	c.jobs[0] = &c.job
	receipts, err := p.accept(c.route, c.jobs[:], &asJob, 0)
	if err != nil {
		return job.Receipt{}, err
	}
	return receipts[0], nil
}

// acknowledge answers for one job.
func acknowledge(ctx *fasthttp.RequestCtx, r job.Receipt) {
	ctx.SetStatusCode(fasthttp.StatusAccepted)
	ctx.SetContentType("application/json")
	ctx.Response.SetBody(append(appendReceipt(make([]byte, 0, 96), r, ""), '\n'))
}

// acknowledgeAll answers for the jobs of a batch or an event, or says why they were not stored.
func (p *Proxy) acknowledgeAll(ctx *fasthttp.RequestCtx, jobs []*job.Job, receipts []job.Receipt, err error) {
	if err != nil {
		httpd.ErrorFor(err).Send(ctx)
		return
	}
	ctx.SetStatusCode(fasthttp.StatusAccepted)
	ctx.SetContentType("application/json")
	ctx.Response.SetBodyString(`{"jobs":[`)
	item := make([]byte, 0, 256)
	for i, r := range receipts {
		if i > 0 {
			ctx.Response.AppendBodyString(",")
		}
		ctx.Response.AppendBody(appendReceipt(item, r, jobs[i].Endpoint))
	}
	ctx.Response.AppendBodyString("]}\n")
	p.Routes.Counters.Ack.UpdateDuration(ctx.Time())
}

// appendReceipt writes its JSON by hand: this is the hottest reply, and no id or
// status needs escaping.
func appendReceipt(dst []byte, r job.Receipt, endpoint string) []byte {
	dst = r.ID.Append(append(dst, `{"job_id":"`...))
	if endpoint != "" {
		dst = append(append(dst, `","endpoint":"`...), endpoint...)
	}
	dst = append(append(append(dst, `","status":"`...), r.Status...), '"')
	if r.Duplicate {
		dst = append(dst, `,"duplicate":true`...)
	}
	return append(dst, '}')
}
