// Package upstream makes one attempt, with its credentials and its signature, and
// records it without secrets. Judge gives the one verdict that sync calls and jobs both follow.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/oauth2"

	"relay/internal/job"
	"relay/internal/upstream/http1"
)

// longWait is a wait for room after which an upstream may have given up on relay.
const longWait = time.Second

// Request is what one attempt sends, and for whom.
type Request struct {
	Job    *job.Job
	Mode   job.Mode // Sync while a caller waits for the response
	Caller http1.Caller

	Limit  time.Time // a sync call's attempt ends by then, unless it is zero
	To     *Target   // a job's endpoint, or nil for the route's url
	Memory Memory    // nil for no budget
	Span   job.Span  // the attempt's, unless tracing is off
}

// Memory keeps what is large in a job's attempt under the dispatcher's budgets.
type Memory interface {
	http1.Memory
	// LendBody takes a large body out of the job. ReadBody is then the only way to it.
	LendBody()
}

// Attempt makes attempts, one after another, and holds the latest response. Each is Send,
// Finish and Record; then EndJob for a job, and Close for a sync call whose response has been used.
type Attempt struct {
	http1.Exchange
	attemptState
}

type attemptState struct {
	Facts Facts
	End   time.Time // of the wait for the response; after Finish, of the attempt

	client    *Client
	job       *job.Job
	to        *destination
	token     *oauth2.Token
	signature job.Header
	span      job.Span // to be sent in place of the caller's, unless it is zero
	kept      *job.Response
	remark    string // what went wrong with an attempt whose status stands nonetheless
	failed    bool   // by the verdict
}

// Send sends the request once, and reads the response's head.
func (a *Attempt) Send(c *Client, req *Request) {
	a.attemptState = attemptState{client: c, job: req.Job, to: c.destination, span: req.Span}
	a.Facts.Mode = req.Mode
	if req.To != nil {
		a.to = c.destinationOf(req.To)
	}
	a.Begin(c.Transport, req.Caller, req.Memory, c.Timeout, req.Limit)
	err := a.roundTrip(req.Memory)
	a.Facts.Status, a.Facts.Sent = a.Head.Status, a.Sent
	if req.Mode == job.Sync {
		err = a.readyForCaller(err)
	}
	if a.Facts.Status == 0 {
		a.blame(err)
	} else { // the status line is the upstream's word on a job, whatever is wrong with the rest
		a.readAdvice()
	}
}

func (a *Attempt) roundTrip(memory Memory) (err error) {
	if err := a.authorize(); err != nil {
		a.End = time.Now()
		return fmt.Errorf("get an oauth2 token: %w", err)
	}
	j, size := a.job, len(a.job.Body)
	a.Request = a.appendHead(a.Request, j, a.Start)
	if memory != nil {
		memory.LendBody()
	}
	a.End, err = a.RoundTrip(&a.to.Address, j.Method, j.Body, size)
	if a.Head.Status == fasthttp.StatusUnauthorized && a.token != nil {
		a.client.tokens.current.CompareAndSwap(a.token, nil) // unless it has been renewed since
	}
	return err
}

// authorize gets the route's access token, if it uses one.
func (a *Attempt) authorize() (err error) {
	tokens := a.client.tokens
	if tokens == nil {
		return nil
	}
	a.token = tokens.cached()
	if a.token == nil {
		ctx, cancel := context.WithDeadline(a.Context(), a.Deadline)
		defer cancel()
		a.token, err = tokens.fetch(ctx)
	}
	return err
}

// readAdvice adds to the facts what a failure says about trying again.
func (a *Attempt) readAdvice() {
	f := &a.Facts
	if f.Status < fasthttp.StatusMultipleChoices && !slices.Contains(a.client.RetryStatuses, f.Status) {
		return
	}
	f.RetryAfter = retryAfter(&a.Head, a.End)
	for _, name := range []string{ShouldRetry, StripeShouldRetry} {
		switch value := a.Head.Get(name); {
		case strings.EqualFold(value, "false"):
			f.advice = doNotRetry
		case strings.EqualFold(value, "true") && f.advice == noAdvice:
			f.advice = doRetry
		}
	}
}

// blame adds an error to the facts, with whose doing it is.
func (a *Attempt) blame(err error) {
	keptWaiting := a.Waited() >= longWait && !http1.IsTimeout(err) && !errors.Is(err, http1.ErrUploadCut)
	a.Facts.Err, a.Facts.Cut, a.Facts.OwnFault = err, a.IsCancelled(), isShortage(err) || keptWaiting
}

// Record adds the attempt to its job.
func (a *Attempt) Record(v Verdict) {
	f, j, cause := &a.Facts, a.job, a.remark
	a.failed = v.Outcome != Succeeded
	switch {
	case f.Cut:
		cause = context.Cause(a.Context()).Error()
	case f.Err != nil:
		cause = a.scrub(a.explain(f.Err), false)
	case a.failed:
		cause = "the upstream answered " + job.DescribeCode(f.Status)
	}
	j.AddAttempt(job.Attempt{StartedAt: a.Start, DurationMs: a.End.Sub(a.Start).Milliseconds(), StatusCode: f.Status, Error: cause}, f.Sent)
	j.OutcomeUnknown = j.OutcomeUnknown || f.Err != nil && f.Sent
	if v.Uncounted {
		j.UncountAttempt()
	}
	if f.Mode == job.Async {
		a.recordExcerpt()
	}
}

// To returns where the attempt went.
func (a *Attempt) To() *http1.Address { return &a.to.Address }

// allowed returns how much time the attempt has had.
func (a *Attempt) allowed() time.Duration { return a.Deadline.Sub(a.Start).Round(time.Millisecond) }

// explain says why an attempt got no response, or none that counts.
func (a *Attempt) explain(err error) string {
	switch origin := a.to.Origin; {
	case a.Facts.Status != 0 || errors.Is(err, http1.ErrUploadCut):
		return err.Error()
	case http1.IsTimeout(err) && a.Sent:
		return fmt.Sprintf("timeout: no response from %s within %v", origin, a.allowed())
	case http1.IsTimeout(err):
		return fmt.Sprintf("timeout: nothing could be sent to %s within %v: %v", origin, a.allowed(), err)
	case a.Sent && errors.Is(err, io.EOF):
		return origin + " closed the connection without a response"
	case a.Sent:
		return fmt.Sprintf("no response from %s: %v", origin, err)
	default:
		return fmt.Sprintf("nothing was sent to %s: %v", origin, err)
	}
}
