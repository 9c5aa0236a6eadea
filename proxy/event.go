package proxy

import (
	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/routing"
)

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
	if err != nil {
		httpd.ErrorFor(err).Send(ctx)
		return
	}
	acknowledgeAll(ctx, jobs, receipts)
	p.Routes.Counters.Ack.UpdateDuration(c.start)
}
