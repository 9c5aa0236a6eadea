package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/oauth2"

	"relay/internal/job"
	"relay/internal/routing/flow"
)

// watchDelay is how long an attempt runs before it can be cancelled. Most end
// sooner, and so need no context, goroutine or watch on their caller.
const watchDelay = 10 * time.Millisecond

// Caller is whoever waits for an attempt.
type Caller interface {
	// Context ends when the attempt is no longer wanted. It is asked for only
	// once the attempt has to wait.
	Context() context.Context
}

// Exchange makes attempts, one after another, and holds the latest response.
// Set Caller, and Close it after each attempt.
type Exchange struct {
	Caller Caller

	exchangeState
	// These keep their memory between attempts.
	request []byte
	head    head
	ahead   []byte // the start of the response's body, or all of it
}

type exchangeState struct {
	route     *Route
	to        *destination
	mode      job.Mode
	token     *oauth2.Token
	signature job.Header
	memory    Memory // nil for a sync call

	start       time.Time
	deadline    time.Time       // zero while a sync call's response streams
	idleTimeout time.Duration   // bounds each read too, if it is set
	waited      time.Duration   // for room; deadline allows for it
	ctx         context.Context // the caller's, once asked for
	unwatch     func() bool     // non-nil once the end of ctx closes conn

	conn      *conn
	bodyBytes int     // of the request
	upload    *upload // nil unless the request's body is large
	sent      bool    // the upstream may have seen the request
	status    int     // 0 if no response came
	body      body
	truncated bool // relay stopped keeping the body at max_response_bytes
	failed    bool // the verdict was a failure
}

// Attempt sends a sync call once and reads the response's head. It adds the
// attempt to j and finishes the permit. Unless limit is zero, it ends by then.
func (x *Exchange) Attempt(r *Route, j *job.Job, permit flow.Permit, limit time.Time) Verdict {
	x.begin(r, r.destination, job.Sync, limit)
	err := x.roundTrip(j)
	if err == nil && x.upload != nil {
		if _, whole := x.Whole(); whole { // else Read waits for the upload, at the body's end
			err = x.finishUpload(x.deadline)
		}
	}
	end := time.Now()
	if err != nil {
		x.status = 0 // the caller cannot be given this response
		x.Close()
	}
	res := x.answered(err, permit, end)
	return x.conclude(j, res, end, "")
}

func (x *Exchange) begin(r *Route, to *destination, mode job.Mode, limit time.Time) {
	now := time.Now()
	x.exchangeState = exchangeState{route: r, to: to, mode: mode, start: now, deadline: earlier(now.Add(r.Timeout), limit)}
	x.ahead = x.ahead[:0]
}

// answered tells the gate how the wait for a response ended, with err if none came.
func (x *Exchange) answered(err error, permit flow.Permit, now time.Time) result {
	res := x.result(err, now)
	switch {
	case res.cut, res.ownFault && res.sent:
		permit.Abandon()
	case res.ownFault:
		permit.Return()
		x.route.table.closeIdle()
	default:
		permit.Done(res.status, x.cooldown(now))
		x.route.duration.Update(now.Sub(x.start).Seconds())
	}
	if x.mode == job.Async && flow.IsOutage(res.status) {
		res.probe, res.inOutage = permit.IsProbe(), permit.FailedInOutage()
	}
	if x.conn != nil {
		x.conn.renew(now, x.head.keepAlive)
	}
	return res
}

// cooldown returns how long the response asks all of the route's or the tenant's attempts to wait.
func (x *Exchange) cooldown(now time.Time) time.Duration {
	if r := x.route; x.status == 0 || !r.Flow.SharedCooldown && !r.PerTenant.Flow.SharedCooldown {
		return 0
	}
	return x.head.cooldown(now)
}

// conclude gives the verdict, counts the attempt and adds it to j. remark says
// what went wrong with an attempt that succeeds nonetheless.
func (x *Exchange) conclude(j *job.Job, res result, now time.Time, remark string) Verdict {
	r := x.route
	counters := &r.Counters.SyncAttempts
	if x.mode == job.Async {
		counters = &r.Counters.JobAttempts
	}
	v, cause := judge(r.Route, j, x.mode, res), remark
	switch {
	case v.Outcome == Postponed:
		return v
	case res.cut:
		counters.Cancelled.Inc()
		cause = context.Cause(x.ctx).Error()
	case res.err != nil:
		counters.NoResponse.Inc()
		cause = x.scrub(j, x.explain(res.err), false)
	case v.Outcome == Succeeded:
		counters.Success.Inc()
	default:
		counters.Failure.Inc()
		cause = fmt.Sprintf("the upstream answered %d %s", x.status, fasthttp.StatusMessage(x.status))
	}
	j.AddAttempt(x.attempt(now, cause), x.sent)
	j.OutcomeUnknown = j.OutcomeUnknown || res.err != nil && x.sent
	if v.Uncounted {
		j.UncountAttempt()
	}
	x.failed = v.Outcome != Succeeded
	switch {
	case !x.failed:
		r.health.succeed(now)
	case !res.cut && !res.ownFault:
		r.health.fail(now, j.LastAttempt().Error)
	}
	x.log(j)
	return v
}

// log writes a line for j's latest attempt, if the configuration asks for one.
func (x *Exchange) log(j *job.Job) {
	if wanted := x.route.logsAttempts; wanted != "all" && (wanted != "failed" || !x.failed) {
		return
	}
	a, message := j.LastAttempt(), "an attempt succeeded"
	if x.failed {
		message = "an attempt failed"
	}
	attrs := []slog.Attr{
		slog.String("id", j.ID.String()), slog.String("route", j.Route), slog.String("tenant", j.Tenant),
		slog.String("trace_id", j.TraceID), slog.Int("status_code", a.StatusCode),
		slog.String("mode", string(x.mode)), slog.Int("attempt", a.Number), slog.Int64("duration_ms", a.DurationMs),
	}
	if j.Endpoint != "" {
		attrs = append(attrs, slog.String("endpoint", j.Endpoint))
	}
	if a.Error != "" {
		attrs = append(attrs, slog.String("error", a.Error))
	}
	x.route.table.Logger.LogAttrs(context.Background(), slog.LevelInfo, message, attrs...)
}

func (x *Exchange) attempt(end time.Time, cause string) job.Attempt {
	return job.Attempt{StartedAt: x.start, DurationMs: end.Sub(x.start).Milliseconds(), StatusCode: x.status, Error: cause}
}

// roundTrip sends j and reads the response's head. If it fails after the status line, x.status is set.
func (x *Exchange) roundTrip(j *job.Job) error {
	if err := x.authorize(); err != nil {
		return fmt.Errorf("get an oauth2 token: %w", err)
	}
	x.request = x.appendHead(x.request[:0], j, x.start)
	x.bodyBytes = len(j.Body)
	var large []byte
	switch {
	case len(j.Body) <= maxInlineBody:
		x.request = append(x.request, j.Body...)
	case x.memory == nil || !x.memory.LendBody():
		large = j.Body
	}
	if err := x.send(large); err != nil {
		return err
	}
	err := x.head.read(x.conn.reader)
	if x.status = x.head.status; err != nil {
		x.body.fail(err)
		return err
	}
	x.body = newBody(x.conn.reader, &x.head, j.Method)
	if x.upload != nil {
		x.upload.noteResponse()
	}
	if x.status == fasthttp.StatusUnauthorized && x.token != nil {
		x.route.tokens.forget(x.token)
	}
	return nil
}

// authorize gets the route's access token, if it uses one.
func (x *Exchange) authorize() (err error) {
	if x.route.tokens == nil {
		return nil
	}
	if x.token = x.route.tokens.cached(); x.token == nil {
		ctx, cancel := context.WithDeadline(x.context(), x.deadline)
		defer cancel()
		x.token, err = x.route.tokens.fetch(ctx)
	}
	return err
}

// send writes x.request and then any body that it lacks, once, on an idle connection
// that is still alive or else on a new one. That body is large, unless x.memory has it.
func (x *Exchange) send(large []byte) error {
	now := x.start
	if x.ctx != nil { // time has passed in the wait for a token
		now = time.Now()
	}
	for c := x.route.idle.get(x.to.origin, now); c != nil; c = x.route.idle.get(x.to.origin, now) {
		x.use(c)
		if x.bodyBytes <= maxInlineBody {
			if err := c.sendIfAlive(x.request); !errors.Is(err, errStale) {
				x.sent = true
				return err
			}
		} else if c.isAlive() {
			return x.write(large)
		}
		c.close()
	}
	x.conn = nil
	ctx, cancel := context.WithDeadline(x.context(), x.deadline)
	defer cancel()
	c, err := x.route.dialer.dial(ctx, x.to)
	if err != nil {
		return err
	}
	x.use(c)
	x.watch()
	return x.write(large)
}

func (x *Exchange) use(c *conn) {
	x.conn, c.socket.user = c, x
	_ = c.socket.SetWriteDeadline(x.deadline)
	_ = c.socket.SetReadDeadline(earlier(x.start.Add(watchDelay), x.deadline))
}

func (x *Exchange) write(large []byte) (err error) {
	x.sent = true
	switch {
	case x.bodyBytes <= maxInlineBody:
		_, err = x.conn.stream.Write(x.request)
	case large == nil:
		x.upload = startUploadFrom(x.context(), x.conn, x.request, x.memory)
	default:
		x.upload = startUpload(x.conn, x.request, large)
	}
	return err
}

func (x *Exchange) context() context.Context {
	if x.ctx == nil {
		x.ctx = x.Caller.Context()
	}
	return x.ctx
}

func (x *Exchange) isCancelled() bool { return x.ctx != nil && x.ctx.Err() != nil }

// watch makes the attempt cancellable, and gives its reads their real deadline.
func (x *Exchange) watch() {
	if x.unwatch == nil {
		x.unwatch = context.AfterFunc(x.context(), x.conn.close)
	}
	_ = x.conn.socket.SetReadDeadline(x.deadline)
}

// Close ends the attempt, and keeps its connection for another if that is safe.
func (x *Exchange) Close() {
	c := x.conn
	if c == nil {
		return
	}
	_, complete := x.Whole()
	// Whatever a refusal's connection still holds of a large body, the upstream may not read it.
	uploaded := x.upload == nil || x.upload.stop() && x.status/100 == 2
	intact := x.unwatch == nil || x.unwatch()
	x.conn, x.upload, x.body.source = nil, nil, nil
	if complete && uploaded && intact && x.body.reusable && c.isDrained() {
		x.route.idle.put(c)
	} else {
		c.close()
	}
}

func isTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// explain says why an attempt got no response, or none that counts.
func (x *Exchange) explain(err error) string {
	origin, allowed := x.to.origin, x.deadline.Sub(x.start).Round(time.Millisecond)
	switch {
	case x.status != 0 || errors.Is(err, ErrUploadCut):
		return err.Error()
	case isTimeout(err) && x.sent:
		return fmt.Sprintf("timeout: no response from %s within %v", origin, allowed)
	case isTimeout(err):
		return fmt.Sprintf("timeout: nothing could be sent to %s within %v: %v", origin, allowed, err)
	case x.sent && errors.Is(err, io.EOF):
		return origin + " closed the connection without a response"
	case x.sent:
		return fmt.Sprintf("no response from %s: %v", origin, err)
	default:
		return fmt.Sprintf("nothing was sent to %s: %v", origin, err)
	}
}
