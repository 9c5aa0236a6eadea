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
	receipt, err := c.enqueue(c.start, c.route.DedupWindow)
	if err != nil {
		httpd.FailStore(c.ctx, err)
		return
	}
	acknowledge(c.ctx, receipt)
	c.proxy.ackDuration.UpdateDuration(c.start)
}

// enqueue hands c.job to the Store, with what its caller asked for. The job
// holds its idempotency key, if it has one, for window.
func (c *call) enqueue(now time.Time, window time.Duration) (job.Receipt, error) {
	j := &c.job
	j.OrderKey, j.Dedup = c.orderKey, job.Dedup{}
	if j.DeadAt.IsZero() {
		j.Due = c.due
	}
	if window > 0 {
		if key := j.Header.Get(job.IdempotencyKey); len(key) > 0 {
			j.Dedup = job.NewDedup(j.Route, key, &j.Request, now.Add(window))
		}
	}
	receipt, err := c.proxy.Store.Enqueue(c.proxy.alive, j, c.proxy.Routes.Config().Quota(c.route.Route))
	if err == nil && !receipt.Duplicate {
		c.route.Accepted.Inc()
	}
	return receipt, err
}

// acknowledge writes its JSON by hand: this is the hottest reply, and neither
// an id nor a status needs escaping.
func acknowledge(ctx *fasthttp.RequestCtx, r job.Receipt) {
	body := r.ID.Append(append(make([]byte, 0, 96), `{"job_id":"`...))
	body = append(append(append(body, `","status":"`...), r.Status...), '"')
	if r.Duplicate {
		body = append(body, `,"duplicate":true`...)
	}
	ctx.SetStatusCode(fasthttp.StatusAccepted)
	ctx.SetContentType("application/json")
	ctx.Response.SetBody(append(body, "}\n"...))
}
