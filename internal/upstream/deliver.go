package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
	"relay/internal/routing/flow"
)

// silencesPerBody bounds the time for a job's response, so that an endless one
// holds no place for good: it has timeout_ms, and this many stream_idle_timeout_ms.
const silencesPerBody = 10

// jobExchange is an Exchange that is its own Caller.
type jobExchange struct {
	ctx context.Context
	Exchange
}

func (x *jobExchange) Context() context.Context { return x.ctx }

// Delivery is what came of a job's attempt.
type Delivery struct {
	job.Settlement
	// Conclusive says that the attempt showed whether the upstream works: relay
	// neither cut it short nor lacked the means for it.
	Conclusive bool
	// Shortage is what kept relay from sending the job at all. The outcome is then Release.
	Shortage error
}

// Deliver makes one attempt of a job, adds it to j, and finishes the permit. to is the
// job's endpoint if the route has endpoints, and otherwise nil. memory may be nil for
// no budget. If ctx cuts the attempt short, its cause is the attempt's error.
func (r *Route) Deliver(ctx context.Context, j *job.Job, permit flow.Permit, to *Target, memory Memory) Delivery {
	if ctx.Err() != nil {
		permit.Abandon()
		return Delivery{Settlement: job.Settlement{Outcome: job.Release}}
	}
	destination := r.destination
	if r.Endpoints != nil {
		destination = r.destinationOf(to)
	}
	x, _ := r.deliveries.Get().(*jobExchange)
	if x == nil {
		x = new(jobExchange)
		x.Caller = x
	}
	x.ctx = ctx
	x.begin(r, destination, job.Async, time.Time{})
	x.memory = memory
	delivery := x.deliver(j, permit)
	x.Close()
	x.memory = nil
	if r.Keep > 0 {
		x.ahead = nil // a Response owns it, or it may be too large for the pool
	}
	r.deliveries.Put(x)
	return delivery
}

func (x *Exchange) deliver(j *job.Job, permit flow.Permit) (d Delivery) {
	err := x.roundTrip(j)
	if x.status != 0 {
		err = nil // the status line is the upstream's word, whatever is wrong with the rest
	}
	res := x.answered(err, permit, time.Now())
	var remark string
	if err == nil {
		if d.Response, remark, err = x.finish(j); err != nil {
			x.blame(&res, err)
		}
	}
	v := x.conclude(j, res, time.Now(), remark)
	d.Conclusive = !res.cut && !res.ownFault
	switch v.Outcome {
	case Postponed:
		d.Outcome, d.Shortage = job.Release, err
		return d
	case Succeeded:
		d.Outcome, d.Keep = job.Succeed, x.route.Keep
	case Retry, Cancelled:
		d.Outcome, d.Wait = job.Retry, v.Wait
	default:
		d.Outcome = job.Die
	}
	x.recordExcerpt(j)
	return d
}

// finish reads a job's response and completes its upload. It returns the
// response if the route keeps it. A fault is a remark if the response's status
// still stands, and an error if it leaves the outcome unknown.
func (x *Exchange) finish(j *job.Job) (kept *job.Response, remark string, _ error) {
	r := x.route
	truncated, broken := x.readResponse()
	if x.upload != nil {
		if r.Endpoints == nil {
			x.deadline = time.Now().Add(r.Timeout)
		}
		if err := x.finishUpload(x.deadline); err != nil {
			return nil, "", err
		}
	}
	abandoned := x.upload != nil && x.upload.state == abandoned
	switch {
	case broken != nil && (r.Keep > 0 || abandoned):
		return nil, "", broken
	case broken != nil:
		remark = x.scrub(j, broken.Error(), false)
	case abandoned:
		remark = "the upstream answered and hung up before it had read the whole request"
	case truncated && r.Keep == 0 && r.Endpoints == nil:
		remark = fmt.Sprintf("relay hung up on the response at the route's max_response_bytes (%d)", r.MaxResponseBytes)
	}
	if r.Keep > 0 {
		kept = &job.Response{Status: x.status, Header: x.head.keptFields(), Body: x.ahead, Truncated: truncated}
	}
	return kept, remark, nil
}

// readResponse reads the body to its end or to the route's limit. x.ahead then
// holds all of that if the route keeps it, and otherwise its start.
func (x *Exchange) readResponse() (truncated bool, _ error) {
	r, limit := x.route, int(x.route.MaxResponseBytes)
	if x.head.isCut && x.body.err == nil { // the close did not end an empty body: it came before the body
		x.body.fail(io.EOF)
	}
	if _, whole := x.Whole(); !whole && x.body.err == nil {
		now := time.Now()
		deadline := now.Add(r.Timeout + silencesPerBody*r.StreamIdleTimeout)
		if r.Keep == 0 && x.status/100 != 2 { // only its excerpt is of use
			limit, deadline = min(limit, maxExcerptSource), now.Add(min(r.Timeout, r.StreamIdleTimeout))
		}
		if r.Endpoints == nil {
			x.deadline = deadline
		}
		x.watch()
		x.idleTimeout = r.StreamIdleTimeout
	}

	size := limit + 1 // the byte that tells a body of just the limit from a longer one
	if r.Keep > 0 {
		x.readKept(size)
	} else {
		x.readAhead(min(size, maxExcerptSource), true)
	}
	read := int64(len(x.ahead))
	if x.body.err == nil {
		n, _ := io.CopyN(io.Discard, &x.body, int64(limit)+1-read)
		read += n
	}
	if truncated = read > int64(limit); !truncated {
		return false, x.explainBreak(read)
	}
	x.ahead, x.truncated = x.ahead[:min(len(x.ahead), limit)], true
	if x.upload != nil && x.status/100 == 2 {
		// An upstream that answers as it reads would stop reading if relay did.
		_, _ = io.CopyN(io.Discard, &x.body, 2*int64(x.bodyBytes))
	}
	return true, nil
}

// explainBreak says why the body ended early, or returns nil if it did not.
func (x *Exchange) explainBreak(read int64) error {
	cause := x.body.err
	switch {
	case x.body.isComplete():
		return nil
	case x.isCancelled():
		cause = errors.New("relay shut down")
	case isTimeout(cause) && time.Now().Before(x.deadline):
		cause = fmt.Errorf("it was silent for %v, the route's stream_idle_timeout_ms", x.idleTimeout)
	case isTimeout(cause):
		cause = fmt.Errorf("timeout: it had not ended within %v", x.deadline.Sub(x.start).Round(time.Millisecond))
	case errors.Is(cause, io.ErrUnexpectedEOF):
		cause = errors.New("the upstream closed the connection")
	}
	return fmt.Errorf("the response broke off after %d bytes of its body: %w", read, cause)
}

// keptFields returns the fields that are stored with a response.
func (h *head) keptFields() job.Header {
	const own = "X-Relay-"
	var kept job.Header
	for _, f := range h.fields {
		if !f.is(fasthttp.HeaderSetCookie) && !bytes.EqualFold(f.name[:min(len(f.name), len(own))], []byte(own)) {
			kept = kept.Add(f.name, f.value)
		}
	}
	return kept
}
