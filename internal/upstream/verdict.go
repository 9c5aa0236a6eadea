package upstream

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/routing/flow"
	"relay/scheduler"
)

// The fields by which an upstream, or relay, tells a client whether to retry.
const (
	ShouldRetry       = "X-Should-Retry"
	StripeShouldRetry = "Stripe-Should-Retry"
)

// Outcome is what an attempt means for its request.
type Outcome uint8

// The last three are failures that another attempt might not meet.
const (
	Failed Outcome = iota // in a way that another attempt would too
	Succeeded
	Cancelled    // its caller, or a shutdown, cut it short
	Postponed    // relay lacked the means to send a job, so there was no attempt
	Unrepeatable // sending the request again is not safe
	Exhausted    // no attempts are left
	Retry
)

// IsTransient reports whether the attempt failed, and another might not.
func (o Outcome) IsTransient() bool { return o >= Unrepeatable }

// Verdict is an attempt's outcome, with what the caller needs to act on it.
type Verdict struct {
	Outcome    Outcome
	Wait       time.Duration // before a retry
	Status     int           // 0 if no response came
	TimedOut   bool
	Uncounted  bool          // a job keeps the attempt to spend again
	RetryAfter time.Duration // as the upstream asked, or 0
}

// result is all that the verdict rests on.
type result struct {
	status     int
	err        error // why there is no response, or why its status does not count
	sent       bool
	retryAfter time.Duration
	advice     advice

	cut      bool // its caller, or a shutdown, is the cause of err
	ownFault bool // relay's want of a resource is
	probe    bool // it tested an upstream whose breaker was open
	inOutage bool // see flow.Permit.FailedInOutage
}

type advice uint8

const (
	noAdvice advice = iota
	doRetry
	doNotRetry
)

func (x *Exchange) result(err error, now time.Time) result {
	res := result{status: x.status, sent: x.sent}
	if err != nil {
		x.blame(&res, err)
		return res
	}
	if x.status < fasthttp.StatusMultipleChoices && !slices.Contains(x.route.RetryStatuses, x.status) {
		return res
	}
	res.retryAfter = x.head.retryAfter(now)
	for _, name := range []string{ShouldRetry, StripeShouldRetry} {
		switch value := x.head.get(name); {
		case strings.EqualFold(value, "false"):
			res.advice = doNotRetry
		case strings.EqualFold(value, "true") && res.advice == noAdvice:
			res.advice = doRetry
		}
	}
	return res
}

// blame adds an error to the result, with whose doing it is.
func (x *Exchange) blame(res *result, err error) {
	x.allowForWaits()
	keptWaiting := x.waited >= longWait && !isTimeout(err) && !errors.Is(err, ErrUploadCut)
	res.err, res.cut, res.ownFault = err, x.isCancelled(), isShortage(err) || keptWaiting
}

// judge alone decides what follows an attempt, and whether it counts. It changes
// nothing, and j does not hold the attempt yet.
func judge(r *config.Route, j *job.Job, mode job.Mode, res result) Verdict {
	v := Verdict{Status: res.status, RetryAfter: res.retryAfter}
	isJob := mode == job.Async
	backoff, maxAttempts, isGood := r.JobBackoff, r.MaxAttempts, res.status/100 == 2
	if !isJob {
		backoff, maxAttempts = r.SyncBackoff, r.MaxSyncAttempts
		isGood = res.status < fasthttp.StatusBadRequest && !slices.Contains(r.RetryStatuses, res.status)
	}
	attempt := j.AttemptCount + 1
	isLast := attempt >= maxAttempts
	// An outage must not kill a job, or a short queue would be probed to death.
	isExcused := isJob && (res.ownFault || flow.IsOutage(res.status) && (res.probe || isLast && res.inOutage))
	switch {
	case isGood && res.err == nil:
		v.Outcome = Succeeded
		return v
	case res.cut:
		v.Outcome, v.Uncounted = Cancelled, isJob
	case isJob && res.ownFault && !res.sent:
		v.Outcome = Postponed
	case !isTransient(r, j, mode, res):
		v.Outcome = Failed
	case !isJob && !isRepeatable(r, j, res):
		v.Outcome = Unrepeatable
	case isLast && !isExcused:
		v.Outcome = Exhausted
	default:
		v.Outcome, v.Uncounted, v.Wait = Retry, isExcused, Wait(backoff, attempt, res.retryAfter)
		if r.Endpoints != nil { // or a short Retry-After on a maintenance page would spend days' attempts in an hour
			v.Wait = max(v.Wait, Wait(backoff, attempt, 0))
		}
	}
	v.TimedOut = isTimeout(res.err) || errors.Is(res.err, ErrUploadCut)
	return v
}

func isTransient(r *config.Route, j *job.Job, mode job.Mode, res result) bool {
	switch {
	case res.err != nil:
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
func isRepeatable(r *config.Route, j *job.Job, res result) bool {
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
