package upstream

import (
	"bytes"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/config"
	"relay/internal/job"
	"relay/scheduler"
)

// The fields by which an upstream, or relay, tells a client whether to retry.
const (
	ShouldRetry       = "X-Should-Retry"
	StripeShouldRetry = "Stripe-Should-Retry"
)

// Verdict is what an attempt means for its request.
type Verdict struct {
	Cancelled  bool // its caller cut it short; nothing below is set
	Success    bool
	Transient  bool // it failed in a way that another attempt may not
	Repeatable bool // sending the request again is safe
	Retry      bool // both hold, and attempts remain
	Wait       time.Duration

	Status     int // 0 if no response came
	TimedOut   bool
	RetryAfter time.Duration // as the upstream asked, or 0
}

// result is what the verdict rests on.
type result struct {
	status     int
	sent       bool
	timedOut   bool
	retryAfter time.Duration
	advice     advice
}

type advice uint8

const (
	noAdvice advice = iota
	doRetry
	doNotRetry
)

func (x *Exchange) result(err error) result {
	res := result{status: x.status, sent: x.sent, timedOut: err != nil && isTimeout(err)}
	if err != nil || x.status < fasthttp.StatusMultipleChoices && !slices.Contains(x.route.RetryStatuses, x.status) {
		return res
	}
	h := x.Header
	res.retryAfter = parseRetryAfter(string(h.Peek(fasthttp.HeaderRetryAfter)), string(h.Peek("Retry-After-Ms")), time.Now())
	for _, name := range []string{ShouldRetry, StripeShouldRetry} {
		switch value := h.Peek(name); {
		case bytes.EqualFold(value, []byte("false")):
			res.advice = doNotRetry
		case bytes.EqualFold(value, []byte("true")) && res.advice == noAdvice:
			res.advice = doRetry
		}
	}
	return res
}

// judge is the one place that decides on a retry. j does not hold the attempt yet.
func (r *Route) judge(j *job.Job, mode job.Mode, res result) Verdict {
	v := Verdict{Status: res.status, TimedOut: res.timedOut, RetryAfter: res.retryAfter}
	backoff := r.JobBackoff
	if mode == job.Async {
		v.Success = res.status/100 == 2
	} else {
		backoff = r.SyncBackoff
		v.Success = res.status != 0 && res.status < fasthttp.StatusBadRequest && !slices.Contains(r.RetryStatuses, res.status)
	}
	if v.Success {
		return v
	}
	attempt := j.AttemptCount + 1
	v.Transient = r.isTransient(j, mode, res)
	v.Repeatable = mode == job.Async || r.isRepeatable(j, res)
	v.Retry = v.Transient && v.Repeatable && attempt < r.MaxAttempts
	v.Wait = Wait(backoff, attempt, res.retryAfter)
	return v
}

func (r *Route) isTransient(j *job.Job, mode job.Mode, res result) bool {
	switch {
	case res.status == 0:
		return true
	case res.advice != noAdvice:
		return res.advice == doRetry
	case res.status == fasthttp.StatusUnauthorized && r.OAuth2 != nil && j.LastAttempt().StatusCode != res.status:
		return true // the next attempt has a new token
	case mode == job.Async:
		return !slices.Contains(r.DeadStatuses, res.status)
	case res.status == fasthttp.StatusConflict && j.OutcomeUnknown && isKeyed(j):
		return true // the attempt that got no response may still be running
	default:
		return slices.Contains(r.RetryStatuses, res.status)
	}
}

// isRepeatable is the guard that keeps a sync call from charging a card twice.
func (r *Route) isRepeatable(j *job.Job, res result) bool {
	switch j.Method {
	case fasthttp.MethodGet, fasthttp.MethodHead, fasthttp.MethodPut, fasthttp.MethodDelete, fasthttp.MethodOptions, fasthttp.MethodTrace:
		return true
	}
	unprocessed := !res.sent || res.status == fasthttp.StatusTooManyRequests
	return isKeyed(j) || r.RetryNonIdempotent || r.RetryUnprocessed && unprocessed
}

func isKeyed(j *job.Job) bool { return len(j.Header.Get(job.IdempotencyKey)) > 0 }

// Wait returns the pause after a failed attempt, counted from 1, whose
// response asked for retryAfter, or for nothing if that is 0.
func Wait(b config.Backoff, attempt int, retryAfter time.Duration) time.Duration {
	if retryAfter > 0 {
		return min(retryAfter, b.MaxRetryAfter) + scheduler.Jitter(b.Base)
	}
	return scheduler.Backoff(b.Base, b.Max, attempt)
}
