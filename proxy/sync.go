package proxy

import (
	"errors"
	"runtime"
	"time"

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
	defer func() {
		if !c.isStreaming { // else the end of the stream releases the call
			c.release()
		}
	}()
	c.record = c.proxy.History.BeginCall()
	for permit, ok := c.admitFirst(); ok; permit, ok = c.admitRetry() {
		c.verdict = c.route.Attempt(&c.attempt, &upstream.Request{Job: &c.job, Mode: job.Sync, Caller: c, Limit: c.limit}, permit)
	}
	if c.verdict.Outcome.IsTransient() && c.onFailure != intake.JustFail {
		c.recordFailure()
	}
	switch {
	case c.verdict.Outcome == upstream.Cancelled:
		c.replyCancelled()
	case c.failedWith(intake.QueueAsJob) && c.verdict.MayQueue():
		c.queue()
	default:
		c.reply()
	}
}

// admitFirst gets the permit for the first attempt, or sets the verdict.
func (c *call) admitFirst() (permit flow.Permit, ok bool) {
	c.isCounted = c.route.BeginSyncCall()
	if !c.isCounted {
		c.verdict.Outcome, c.refusal = upstream.Refused, errTooManyCalls
		return permit, false
	}
	c.yieldIfBusy()
	if c.route.TotalTimeout > 0 {
		c.limit = time.Now().Add(c.route.TotalTimeout)
	}
	permit, err := c.admit(false)
	if err != nil && c.verdict.Outcome != upstream.Cancelled {
		c.verdict.Outcome, c.refusal = upstream.Refused, err
	}
	return permit, err == nil
}

// admitRetry waits for the retry that the verdict calls for, if time and the gate allow it.
// The response stays unread until the retry has its permit, so that it can go to the caller otherwise.
func (c *call) admitRetry() (permit flow.Permit, ok bool) {
	if c.verdict.Outcome != upstream.Retry || !c.canRetryAfter(c.verdict.Wait) {
		return permit, false
	}
	if !c.sleep(c.verdict.Wait) {
		c.verdict.Outcome = upstream.Cancelled
		return permit, false
	}
	if c.maxWait(0) <= 0 {
		return permit, false
	}
	permit, err := c.admit(true)
	if err == nil {
		c.recordFailure()
		c.attempt.Close()
	}
	return permit, err == nil
}

// admit waits for the call's turn at the gate. If the caller leaves meanwhile, that is the verdict.
func (c *call) admit(retry bool) (flow.Permit, error) {
	if permit, ok := c.route.Gate.TrySync(c.job.Tenant, retry); ok {
		return permit, nil
	}
	permit, err := c.route.Gate.AdmitSync(c.Context(), c.job.Tenant, c.maxWait(0), retry)
	if _, refused := errors.AsType[*flow.Refusal](err); err != nil && !refused {
		c.verdict.Outcome = upstream.Cancelled
	}
	return permit, err
}

// maxWait is how long the call may wait for its turn at the route's gate, after a backoff.
// Half of the time to the limit is kept for the attempt. Under overload every call
// waits as long as it may, so all would otherwise be sent only to time out.
func (c *call) maxWait(backoff time.Duration) time.Duration {
	if c.limit.IsZero() {
		return c.route.Timeout
	}
	return min(c.route.Timeout, (time.Until(c.limit)-backoff)/2)
}

// canRetryAfter spares the caller a backoff that could only end in a refusal.
func (c *call) canRetryAfter(backoff time.Duration) bool {
	maxWait := c.maxWait(backoff)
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

// recordFailure keeps the start of a failed response that has not gone to the caller.
func (c *call) recordFailure() {
	c.attempt.AwaitStart(job.MaxResponseBytes)
	c.attempt.RecordFailure()
}

// yieldIfBusy comes before a write, and lets the other calls that can run get as far as
// their own. The writes then follow each other closely, so the app or the upstream
// is woken once for several. With few calls it would only wake an idle thread.
func (c *call) yieldIfBusy() {
	if c.route.SyncCalls() >= busyCalls {
		runtime.Gosched()
	}
}
