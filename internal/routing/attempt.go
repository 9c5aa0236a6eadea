package routing

import (
	"context"
	"log/slog"
	"time"

	"relay/internal/job"
	"relay/internal/routing/flow"
	"relay/internal/upstream"
)

// Attempt makes one attempt in a, of a sync call or of a job, and finishes the permit.
// Unless the verdict is Postponed, the attempt is added to the job, counted and logged.
func (r *Route) Attempt(a *upstream.Attempt, req *upstream.Request, permit flow.Permit) upstream.Verdict {
	a.Send(r.client, req)
	r.tellGate(a, permit) // before the body is read, which may take minutes
	a.Finish()
	v := upstream.Judge(r.Route, req.Job, &a.Facts)
	if v.Outcome != upstream.Postponed {
		a.Record(v)
		succeeded := v.Outcome == upstream.Succeeded
		r.count(a, req.Job, succeeded)
		if r.logsAttempts == "all" || r.logsAttempts == "failed" && !succeeded {
			r.log(req, succeeded)
		}
	}
	return v
}

// tellGate reports how the wait for a response ended, and adds to the facts what the gate knows.
func (r *Route) tellGate(a *upstream.Attempt, permit flow.Permit) {
	f := &a.Facts
	switch {
	case f.Cut, f.OwnFault && f.Sent:
		permit.Abandon()
	case f.OwnFault:
		permit.Return()
		r.table.closeIdle()
	default:
		var cooldown time.Duration
		if f.Status != 0 && (r.Flow.SharedCooldown || r.PerTenant.Flow.SharedCooldown) {
			cooldown = upstream.Cooldown(&a.Head, a.End)
		}
		permit.Done(f.Status, cooldown)
		r.Counters.Duration.Update(a.End.Sub(a.Start).Seconds())
	}
	if f.Mode == job.Async && flow.IsOutage(f.Status) {
		f.Probe, f.InOutage = permit.IsProbe(), permit.FailedInOutage()
	}
}

func (r *Route) count(a *upstream.Attempt, j *job.Job, succeeded bool) {
	counters := &r.Counters.SyncAttempts
	if a.Facts.Mode == job.Async {
		counters = &r.Counters.JobAttempts
	}
	switch {
	case succeeded:
		counters.Success.Inc()
		r.health.succeed(a.End)
	case a.Facts.Cut:
		counters.Cancelled.Inc()
	case a.Facts.Err != nil:
		counters.NoResponse.Inc()
	default:
		counters.Failure.Inc()
	}
	if !succeeded && a.Facts.IsConclusive() {
		r.health.fail(a.End, j.LastAttempt().Error)
	}
}

// log writes a line for the job's latest attempt.
func (r *Route) log(req *upstream.Request, succeeded bool) {
	j, a, message := req.Job, req.Job.LastAttempt(), "an attempt failed"
	if succeeded {
		message = "an attempt succeeded"
	}
	attrs := []slog.Attr{
		slog.String("id", j.ID.String()), slog.String("route", j.Route), slog.String("tenant", j.Tenant),
		slog.String("trace_id", j.TraceID), slog.Int("status_code", a.StatusCode),
		slog.String("mode", string(req.Mode)), slog.Int("attempt", a.Number), slog.Int64("duration_ms", a.DurationMs),
	}
	if j.Endpoint != "" {
		attrs = append(attrs, slog.String("endpoint", j.Endpoint))
	}
	if a.Error != "" {
		attrs = append(attrs, slog.String("error", a.Error))
	}
	r.table.Logger.LogAttrs(context.Background(), slog.LevelInfo, message, attrs...)
}
