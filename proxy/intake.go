package proxy

import (
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
	"relay/internal/job"
)

// serveJob answers 202 once the job is on stable storage.
func (c *call) serveJob() {
	defer c.release()
	if err := c.proxy.beginStoring(&c.loan); err != nil {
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
	if err := p.beginStoring(&asJob); err != nil {
		return job.Receipt{}, err
	}
	defer p.endStoring(&asJob)
	c.draft.Finish(c.route.Route, now, window)
	c.jobs[0] = &c.job
	receipts, err := p.Acceptor.Accept(p.alive, c.route, c.jobs[:])
	if err != nil {
		return job.Receipt{}, err
	}
	return receipts[0], nil
}

// addOverhead adds to a body's loan the memory that the jobs of a batch or an event take
// besides. The cap lets a lone request pass however small the limit is.
func (p *Proxy) addOverhead(loan *httpd.Loan, size int) error {
	limit := p.Routes.Config().Server.MaxBufferedBytes
	return loan.Grow(loan.Size()+max(0, min(int64(size), limit-loan.Size(), limit/4)), limit)
}

// acknowledge answers for one job.
func acknowledge(ctx *fasthttp.RequestCtx, r job.Receipt) {
	ctx.SetStatusCode(fasthttp.StatusAccepted)
	ctx.SetContentType("application/json")
	ctx.Response.SetBody(append(appendReceipt(make([]byte, 0, 96), r, ""), '\n'))
}

// acknowledgeAll answers for the jobs of a batch or an event.
func acknowledgeAll(ctx *fasthttp.RequestCtx, jobs []*job.Job, receipts []job.Receipt) {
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
