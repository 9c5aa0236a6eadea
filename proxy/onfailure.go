package proxy

import (
	"errors"
	"time"

	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/upstream"
)

// queue turns a failed call into a job, for "X-Relay-On-Failure: queue". If it
// returns false it has not replied, and the caller is owed the failure itself.
func (c *call) queue(v upstream.Verdict, refusal error) bool {
	if v.Outcome == upstream.Unrepeatable && c.wasSent() {
		return false
	}
	now, attempts := time.Now(), c.job.AttemptCount
	if attempts > 0 {
		c.draft.DelayUntil(now.Add(upstream.Wait(c.route.JobBackoff, 1, v.RetryAfter)))
	}
	c.job.AttemptCount = 0 // as a job it has all its attempts to spend, like a replayed one
	receipt, err := c.becomeJob(now, c.route.DedupWindow)
	c.job.AttemptCount = attempts
	if err != nil && !errors.Is(err, job.ErrKeyReused) {
		c.logLoss(err)
		return false
	}

	c.stamp(upstream.Verdict{})
	if err != nil {
		httpd.FailStore(c.ctx, err)
	} else {
		acknowledge(c.ctx, receipt)
	}
	if err != nil || receipt.Duplicate { // the Store did not take this id
		c.ending = job.Failed
		if refusal != nil {
			c.noteUnsent(refusal)
		}
		c.log()
	}
	return true
}

// wasSent reports whether the upstream may have seen any attempt.
func (c *call) wasSent() bool {
	return c.job.OutcomeUnknown || c.job.LastAttempt().StatusCode != 0
}

// keepDead puts a failed call in the DLQ, for "X-Relay-On-Failure: dlq".
func (c *call) keepDead() {
	now := time.Now()
	c.job.DeadAt = now
	receipt, err := c.becomeJob(now, c.route.DedupWindow)
	if errors.Is(err, job.ErrKeyReused) {
		// The key's holder is another request, so it cannot stand in for this one.
		receipt, err = c.becomeJob(now, 0)
	}
	if err != nil || receipt.Duplicate {
		c.job.DeadAt = time.Time{}
	}
	if err != nil {
		c.logLoss(err)
		return
	}
	c.ctx.Response.Header.Set("X-Relay-Job-Id", receipt.ID.String())
}

// becomeJob stores the call, unless an erasure has picked it.
func (c *call) becomeJob(now time.Time, window time.Duration) (job.Receipt, error) {
	return c.record.Store(&c.job, func() (job.Receipt, error) { return c.enqueue(now, window) })
}

func (c *call) logLoss(err error) {
	c.proxy.Logger.Warn("a failed call could not be kept as its X-Relay-On-Failure asked",
		"route", c.job.Route, "id", c.job.ID, "error", err)
}
