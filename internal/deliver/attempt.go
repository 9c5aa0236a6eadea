package deliver

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/routing"
	"relay/internal/routing/flow"
	"relay/internal/upstream"
)

const expiredCause = "the job expired: it was not delivered by its X-Relay-Expires-At"

// deliver makes one pass of a claimed job, unless something rules that out, and settles it.
func (w *worker) deliver(t *task) {
	j, route := t.job, t.inForce
	if j.UnreadBytes > 0 || route.Keep > 0 {
		t.memory = w.newMemory(j)
		defer t.memory.free()
	}
	s, mayGo := w.prepare(t)
	if mayGo {
		s = w.makePass(t)
		defer w.removeMark()
	} else {
		t.permit.Return()
	}
	if t.memory != nil && t.memory.prepare(w.settling, s, route) != nil {
		s = job.Settlement{Outcome: job.Release} // the lease is lost, or relay is about to exit
	}
	if w.IsRemote {
		t.wasQuick = mayGo && time.Since(w.started) < quickAttempt
		w.inbox.post(t.leavePlace)
	}
	w.settle(j, route, s)
	// A job that is still unread does not say which endpoint of its id it is for, and would pass for a deleted one's.
	if t.isForEndpoint() && j.UnreadBytes == 0 && (s.Outcome == job.Retry || s.Outcome == job.Release) {
		if err := w.Endpoints.SweepJob(w.settling, route, j); err != nil {
			w.logStoreError("cannot end the job of a disabled or deleted endpoint; it ends when it is next due", err)
		}
	}
}

// prepare reads the job and finds its endpoint. If there is to be no attempt, it says what follows instead.
func (d *Dispatcher) prepare(t *task) (instead job.Settlement, mayGo bool) {
	j, err := t.job, d.read(t)
	if err == nil && t.isForEndpoint() {
		t.to, err = d.Endpoints.Resolve(d.attempting, j)
	}
	if err != nil || t.isForEndpoint() && (t.to == nil || t.to.Disabled) { // SweepJob ends it then
		return job.Settlement{Outcome: job.Release, Wait: time.Second}, false
	}
	if t.isWithheld || d.IsRemote && d.Store.IsPaused(j.Route) {
		return job.Settlement{Outcome: job.Release}, false
	}
	j.DeathCause = causeToSkip(j, t.inForce.Route)
	if j.DeathCause != "" {
		return job.Settlement{Outcome: job.Die}, false
	}
	wait := d.paces.wait(j)
	return job.Settlement{Outcome: job.Release, Wait: wait}, wait == 0 && d.attempting.Err() == nil && d.Store.HoldsLease(j)
}

// read fills in a job that its claim left unread. The wait for room may be long, and
// job.ErrWithheld says that something which would have kept the job from a claim began meanwhile.
func (d *Dispatcher) read(t *task) error {
	if t.job.UnreadBytes == 0 {
		return nil
	}
	defer d.inbox.post(t.partition.noteRead)
	if t.isWithheld {
		return job.ErrWithheld
	}
	err := t.memory.readJob(d.dispatching, t.isUnproven)
	if err == nil && t.permit.IsOutdated() {
		return job.ErrWithheld
	}
	if err != nil && !errors.Is(err, job.ErrLeaseLost) && !errors.Is(err, job.ErrWithheld) && d.dispatching.Err() == nil {
		d.logStoreError("cannot read a job; trying again", err)
	}
	return err
}

// causeToSkip says why the job goes to the DLQ with no attempt, if it does.
func causeToSkip(j *job.Job, route *config.Route) string {
	switch {
	case j.HasExpired(time.Now()):
		return expiredCause
	case j.Endpoint == "" && route.Endpoints != nil:
		return "the job names no endpoint, and its route has endpoints = true"
	case j.Endpoint != "" && route.Endpoints == nil:
		return "the job is for an endpoint, and its route no longer has endpoints = true"
	}
	return ""
}

// attempt sends the job where its course is aimed.
func (w *worker) attempt(t *task, course *routing.Course, permit flow.Permit) upstream.Verdict {
	j, a := t.job, &w.sender
	req := upstream.Request{Job: j, Mode: job.Async, Caller: w}
	if t.memory != nil {
		req.Memory = t.memory
	}
	if t.to != nil {
		req.To = t.to.Target()
	}
	w.watch(j.ID)
	v := course.Attempt(a, &req, permit)
	w.unwatch()
	if t.to != nil && a.Facts.IsConclusive() {
		t.isConclusive, t.succeeded = true, v.Outcome == upstream.Succeeded
		w.Endpoints.Report(t.to, t.succeeded, v.Status)
	}
	if v.Outcome == upstream.Postponed {
		w.shortageLog.Do(func() {
			w.Logger.Error("relay has run out of descriptors, memory or ports, so jobs wait; raise its limits, or lower the routes' concurrency",
				"route", j.Route, "error", a.Facts.Err)
		})
		sleep(w.dispatching, shortagePause) // in its place, or the whole backlog would be tried in vain
	}
	return v
}

// settle records the outcome, with the callback that it calls for.
func (d *Dispatcher) settle(j *job.Job, route *routing.Route, s job.Settlement) {
	if s.Outcome == job.Die {
		j.DeadAt = time.Now()
	}
	switch err := d.Acceptor.Settle(d.settling, route, j, s); {
	case errors.Is(err, job.ErrReplaced):
	case errors.Is(err, job.ErrLeaseLost):
		d.leaseLog.Do(func() {
			d.Logger.Warn("an attempt is not recorded: meanwhile its job was erased, or its lease ran out and it may be sent again",
				"route", j.Route, "id", j.ID)
		})
	case err != nil:
		d.logStoreError("cannot record an attempt; its job will be sent again", err)
	case s.Outcome == job.Die:
		d.logDeath(j)
	}
}

func (d *Dispatcher) logDeath(j *job.Job) {
	sometimes, _ := d.deathLogs.LoadOrStore(j.Route, &rate.Sometimes{Interval: logInterval})
	sometimes.(*rate.Sometimes).Do(func() {
		d.Logger.Warn("a job died; `relay dlq list` shows this one and any others",
			"route", j.Route, "id", j.ID, "status_code", j.LastAttempt().StatusCode, "error", j.LastError())
	})
}
