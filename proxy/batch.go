package proxy

import (
	"cmp"
	"errors"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
	"relay/internal/intake"
	"relay/internal/job"
	"relay/internal/upstream"
)

const (
	// The largest batch whose memory serves the next one.
	maxPooledBatchBytes = 2 << 20
	maxPooledBatchJobs  = 1000
	// jobOverhead is about what a job takes in memory besides its body.
	jobOverhead = 512
)

// batch is the pooled memory of one POST /api/v1/batch/ROUTE.
type batch struct {
	intake.Batch
	body []byte
}

// serveBatch answers 202 once all the lines' jobs are on stable storage.
func (p *Proxy) serveBatch(ctx *fasthttp.RequestCtx, route *upstream.Route) {
	b := p.batches.Get().(*batch)
	defer func() {
		if cap(b.body) <= maxPooledBatchBytes && cap(b.Jobs) <= maxPooledBatchJobs {
			p.batches.Put(b)
		}
	}()
	gzipped, err := isGzipped(&ctx.Request.Header)
	err = cmp.Or(err, b.ReadHeader(&ctx.Request.Header))
	if err != nil {
		httpd.ErrorFor(err).Send(ctx)
		return
	}
	limits := &p.Routes.Config().Server
	body, ok := p.jobBodies.Read(ctx, b.body, limits.MaxBodyBytes, limits.MaxBufferedBytes)
	if !ok {
		return
	}
	held := len(body)
	if gzipped {
		body, err = p.inflate(body)
		p.jobBodies.Release(held)
		held = cap(body)
	}
	defer p.jobBodies.Release(held)
	b.body = body

	var receipts []job.Receipt
	if err == nil {
		receipts, err = p.acceptBatch(ctx, route, b, held)
	}
	if refusal, refused := errors.AsType[*job.Refusal](err); refused {
		err = httpd.ErrorFor(err).AtLine(b.Line(refusal.Index))
	}
	if err != nil {
		httpd.ErrorFor(err).Send(ctx)
		return
	}
	acknowledgeAll(ctx, b.Jobs, receipts)
	p.Routes.Counters.Ack.UpdateDuration(ctx.Time())
}

// acceptBatch stores the jobs of b's body, which holds that much of jobBodies.
func (p *Proxy) acceptBatch(ctx *fasthttp.RequestCtx, route *upstream.Route, b *batch, held int) ([]job.Receipt, error) {
	if err := p.Acceptor.ReadBatch(p.alive, route.Route, &b.Batch, b.body, ctx.Time()); err != nil || len(b.Jobs) == 0 {
		return nil, err
	}
	overhead, err := p.takeOverhead(len(b.Jobs)*jobOverhead, held) // short lines take far more as jobs than as text
	if err != nil {
		return nil, err
	}
	defer p.jobBodies.Release(overhead)
	return p.Acceptor.AcceptBatch(p.alive, route, &b.Batch)
}
