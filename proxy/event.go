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
		receipts, err = p.acceptEvent(route, jobs, &c.loan)
	}
	if err != nil {
		httpd.ErrorFor(err).Send(ctx)
		return
	}
	acknowledgeAll(ctx, jobs, receipts)
	p.Routes.Counters.Ack.UpdateDuration(c.start)
}

// acceptEvent stores all of an event's jobs, or none. They share a body, of which the store makes copies.
func (p *Proxy) acceptEvent(route *routing.Route, jobs []*job.Job, loan *httpd.Loan) ([]job.Receipt, error) {
	copies := min((len(jobs)-1)*len(jobs[0].Body), job.MaxCopyBytes)
	if err := p.addOverhead(loan, copies+len(jobs)*jobOverhead); err != nil {
		return nil, err
	}
	if err := p.beginStoring(loan); err != nil {
		return nil, err
	}
	defer p.endStoring(loan)
	return p.Acceptor.Accept(p.alive, route, jobs)
}
