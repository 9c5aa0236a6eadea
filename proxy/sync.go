package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
	"relay/internal/intake"
	"relay/internal/job"
	"relay/internal/routing/flow"
	"relay/internal/upstream"
)

// busyCalls is how many sync calls in flight make a route busy: see yieldIfBusy.
const busyCalls = 16

var errTooManyCalls = errors.New("the route has max_sync_calls in flight")

// serveSync retries the call while its caller waits, and replies with how that ended.
func (c *call) serveSync() {
	streaming := false
	defer func() {
		if !streaming { // else the end of the stream releases the call
			c.release()
		}
	}()
	c.exchange.Caller, c.record = c, c.proxy.History.BeginCall()

	v, refusal := c.attempt()
	if v.Outcome == upstream.Cancelled {
		c.replyCancelled()
		return
	}
	if refusal != nil {
		v.Outcome = upstream.Exhausted // it had no attempt to spend
	}
	keep := v.Outcome.IsTransient() && c.onFailure != intake.JustFail
	if keep {
		c.recordFailure()
	}
	if keep && c.onFailure == intake.QueueAsJob && c.queue(v, refusal) {
		return
	}

	c.ending = job.Failed
	if v.Status != 0 && v.Status < fasthttp.StatusBadRequest {
		c.ending = job.Delivered
	}
	if refusal != nil {
		c.noteUnsent(refusal)
	}
	if v.Status != 0 {
		c.copyHeader(v)
	}
	c.stamp(v)
	if keep && c.onFailure == intake.KeepInDLQ {
		c.keepDead()
	}
	switch {
	case refusal != nil:
		c.replyRefused(refusal)
	case v.Status == 0:
		c.replyUnanswered(v)
	default:
		if body, whole := c.exchange.Whole(); whole {
			c.ctx.Response.SetBody(body)
		} else {
			streaming = c.stream()
		}
	}
	if !streaming {
		c.log()
		c.yieldIfBusy()
	}
}

// yieldIfBusy comes before a write, and lets the other calls that can run get as far as
// their own. The writes then follow each other closely, so the app or the upstream
// is woken once for several. With few calls it would only wake an idle thread.
func (c *call) yieldIfBusy() {
	if c.route.SyncCalls() >= busyCalls {
		runtime.Gosched()
	}
}

// attempt makes attempts until one is final, and returns the verdict on that
// one. An error says why not even the first was allowed.
//
// A response stays unread until the retry has its permit, so that it can still
// go to the caller if the retry is ruled out.
func (c *call) attempt() (v upstream.Verdict, refusal error) {
	if c.holdsPlace = c.route.BeginSyncCall(); !c.holdsPlace {
		return v, errTooManyCalls
	}
	c.yieldIfBusy()
	var limit time.Time
	if c.route.TotalTimeout > 0 {
		limit = time.Now().Add(c.route.TotalTimeout)
	}
	for retry := false; ; retry = true {
		permit, err := c.admit(retry, limit)
		if _, refused := errors.AsType[*flow.Refusal](err); refused && retry {
			return v, nil
		} else if refused {
			return v, err
		} else if err != nil {
			return upstream.Verdict{Outcome: upstream.Cancelled}, nil //nolint:nilerr // the verdict says it
		}
		if retry {
			c.recordFailure()
			c.exchange.Close()
		}
		v = c.exchange.Attempt(c.route, &c.job, permit, limit)
		if v.Outcome != upstream.Retry || !c.canRetryAfter(v.Wait, limit) {
			return v, nil
		}
		if !c.sleep(v.Wait) {
			return upstream.Verdict{Outcome: upstream.Cancelled}, nil
		}
		if c.maxWait(limit) <= 0 {
			return v, nil
		}
	}
}

// recordFailure keeps the start of a failed response that has not gone to the caller.
func (c *call) recordFailure() {
	c.exchange.AwaitExcerpt()
	c.exchange.RecordFailure(&c.job)
}

func (c *call) admit(retry bool, limit time.Time) (flow.Permit, error) {
	if permit, ok := c.route.Gate.TrySync(c.job.Tenant, retry); ok {
		return permit, nil
	}
	return c.route.Gate.AdmitSync(c.Context(), c.job.Tenant, c.maxWait(limit), retry)
}

// maxWait is how long the call may wait for its turn at the route's gate. Half
// of the time to the limit is kept for the attempt. Under overload every call
// waits as long as it may, so all would otherwise be sent only to time out.
func (c *call) maxWait(limit time.Time) time.Duration {
	if limit.IsZero() {
		return c.route.Timeout
	}
	return min(c.route.Timeout, time.Until(limit)/2)
}

// canRetryAfter spares the caller a backoff that could only end in a refusal.
func (c *call) canRetryAfter(backoff time.Duration, limit time.Time) bool {
	if !limit.IsZero() {
		limit = limit.Add(-backoff)
	}
	maxWait := c.maxWait(limit)
	return maxWait > 0 && !c.route.Gate.RulesOutRetry(c.job.Tenant, backoff, maxWait)
}

// sleep reports whether the call is still wanted after the wait.
func (c *call) sleep(wait time.Duration) bool {
	ctx := c.Context()
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
	return ctx.Err() == nil && !httpd.HasLeft(c.ctx.Conn())
}

// noteUnsent gives a call that ends without an attempt its last_error. As with
// a failed probe, the entry shows in the history and is not counted.
func (c *call) noteUnsent(cause error) {
	c.job.AddAttempt(job.Attempt{StartedAt: time.Now(), Error: "nothing was sent: " + cause.Error()}, false)
	c.job.UncountAttempt()
}

// copyHeader gives the reply the upstream's fields, but for those by which it would seem to speak for this relay.
func (c *call) copyHeader(v upstream.Verdict) {
	c.exchange.DropField("X-Relay-Error")
	if v.Outcome != upstream.Succeeded {
		c.exchange.DropField("X-Relay-Job-Id")
	}
	c.exchange.CopyHeader(&c.ctx.Response.Header)
}

// stamp adds relay's fields to the reply.
func (c *call) stamp(v upstream.Verdict) {
	h := &c.ctx.Response.Header
	var text [32]byte
	h.SetBytesV("X-Relay-Request-Id", c.job.ID.Append(text[:0]))
	h.SetBytesV("X-Relay-Attempts", strconv.AppendInt(text[:0], int64(c.job.AttemptCount), 10))
	if v.Outcome.IsTransient() && c.job.AttemptCount > 1 && !c.job.OutcomeUnknown {
		// An SDK would otherwise multiply relay's attempts by its own.
		h.Set(upstream.ShouldRetry, "false")
		h.Set(upstream.StripeShouldRetry, "false")
	}
}

func (c *call) replyUnanswered(v upstream.Verdict) {
	cause := c.job.LastAttempt().Error
	if c.job.OutcomeUnknown {
		cause += "; the upstream may have acted on the request"
	}
	if v.TimedOut {
		httpd.Fail(c.ctx, fasthttp.StatusGatewayTimeout, "upstream_timeout", cause+"; check the upstream, or raise the route's timeout_ms")
	} else {
		httpd.Fail(c.ctx, fasthttp.StatusBadGateway, "upstream_unreachable", cause+"; check the upstream and the route's url")
	}
}

func (c *call) replyRefused(err error) {
	refusal, ok := errors.AsType[*flow.Refusal](err)
	if !ok {
		httpd.Fail(c.ctx, fasthttp.StatusServiceUnavailable, "too_many_calls",
			fmt.Sprintf("the route has %d sync calls in flight; retry shortly, or raise its max_sync_calls", c.route.MaxSyncCalls))
		return
	}
	httpd.SetRetryAfter(c.ctx, refusal.RetryAfter)
	if refusal.Reason == job.ForBreaker {
		httpd.Fail(c.ctx, fasthttp.StatusServiceUnavailable, "breaker_open",
			"the breaker of the route or the tenant is open because its upstream keeps failing, so nothing was sent; retry after Retry-After, or send a job")
	} else {
		httpd.Fail(c.ctx, fasthttp.StatusTooManyRequests, "rate_limited",
			"a rate limit or cooldown of the route or the tenant would hold the call past its timeout, so nothing was sent; retry after Retry-After, or send a job")
	}
}

func (c *call) replyCancelled() {
	if c.job.AttemptCount == 0 { // it was waiting for its turn
		c.noteUnsent(context.Cause(c.waiting))
	}
	c.ending = job.Cancelled
	if c.isAborted() {
		c.ending = job.Failed
		c.stamp(upstream.Verdict{})
		httpd.Fail(c.ctx, fasthttp.StatusServiceUnavailable, "shutting_down",
			"relay shut down before the call ended, and the upstream may have acted on it; retry if that is safe")
	} else {
		// A caller that closed only its own half could still read a reply, and there is none to give.
		c.closeWithoutReply()
	}
	c.log()
}

// closeWithoutReply makes fasthttp write nothing, and close the connection.
func (c *call) closeWithoutReply() {
	c.ctx.HijackSetNoResponse(true)
	c.ctx.Hijack(func(net.Conn) {})
}

// isAborted tells a shutdown from a caller that left.
func (c *call) isAborted() bool {
	return c.waiting != nil && errors.Is(context.Cause(c.waiting), errAborted)
}

// log adds the call to the request log, unless the Store has it.
func (c *call) log() {
	if c.job.DeadAt.IsZero() {
		c.exchange.RecordFailure(&c.job)
		c.record.Add(&c.job, c.ending)
	}
}
