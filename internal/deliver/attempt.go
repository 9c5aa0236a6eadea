package deliver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"relay/internal/config"
	"relay/internal/flow"
	"relay/internal/job"
	"relay/internal/upstream"
	"relay/scheduler"
)

// deliver makes one attempt of a claimed job and settles it.
func (l *lane) deliver(j *job.Job, permit flow.Permit) {
	s := l.attempt(j, permit)
	if err := l.pool.Store.Settle(l.pool.settling, j, s); err != nil {
		l.logStoreError("cannot record an attempt; its job will be sent again", err)
		return
	}
	switch s.Outcome {
	case job.Succeed:
		l.delivered.Inc()
	case job.Die:
		l.dead.Inc()
		l.deathLog.Do(func() {
			last := j.LastAttempt()
			l.pool.Logger.Warn("a job died; `relay dlq list` shows this one and any others",
				"route", l.name, "id", j.ID, "status_code", last.StatusCode, "error", last.Error)
		})
	}
}

func (l *lane) attempt(j *job.Job, permit flow.Permit) job.Settlement {
	route := l.pool.Routes.Route(l.name)
	if route == nil { // removed since the claim
		permit.Abandon()
		return job.Settlement{Outcome: job.Release}
	}
	s := route.Deliver(l.pool.attempting, j, permit)
	if permit.IsProbe() || s.Outcome == job.Die && isInOutage(route) {
		s = excuse(route.Route, j, s)
	}
	status := job.Delivered
	switch s.Outcome {
	case job.Release, job.Retry:
		return s
	case job.Die:
		status, j.DeadAt = job.Dead, time.Now()
	}
	if route.CallbackRoute != "" && !j.IsCallback && slices.Contains(route.CallbackOn, status) {
		var err error
		if s.Callback, err = newCallback(route.CallbackRoute, j.Record(status)); err != nil {
			l.pool.Logger.Error("cannot make a callback", "route", l.name, "id", j.ID, "error", err)
		}
	}
	return s
}

// isInOutage reports whether the route's breaker is open on the word of several
// attempts. One that opens at every failure tells nothing: by it, a job that
// fails by its own fault would never die.
func isInOutage(route *upstream.Route) bool {
	return route.Flow.BreakerFailures > 1 && route.Gate.State().Holding == job.ForBreaker
}

// excuse leaves an outage's failed attempt in the job's history but takes it off
// the count, or a short queue would be probed to death. A job that the upstream
// refused for good dies all the same.
func excuse(route *config.Route, j *job.Job, s job.Settlement) job.Settlement {
	status := j.LastAttempt().StatusCode
	exhausted := s.Outcome == job.Die && j.AttemptCount >= route.MaxAttempts && !slices.Contains(route.DeadStatuses, status)
	if !flow.IsOutage(status) || s.Outcome != job.Retry && !exhausted {
		return s
	}
	if exhausted {
		s = job.Settlement{Outcome: job.Retry, Wait: scheduler.Backoff(route.JobBackoff.Base, route.JobBackoff.Max, j.AttemptCount)}
	}
	j.AttemptCount--
	return s
}

// newCallback returns the job that reports a record to a route.
func newCallback(route string, record job.Record) (*job.Job, error) {
	record.Headers, record.Body, record.BodyBase64 = nil, nil, nil
	body, err := json.Marshal(record)
	if err != nil {
		return nil, fmt.Errorf("encode the record: %w", err)
	}
	return &job.Job{
		ID: job.NewID(time.Now()), Route: route, Mode: job.Async, IsCallback: true,
		Request: job.Request{Method: http.MethodPost, Header: job.Header("Content-Type: application/json\r\n"), Body: body},
	}, nil
}
