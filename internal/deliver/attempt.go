package deliver

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"relay/dlq"
	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/routing"
	"relay/internal/upstream"
	"relay/internal/webhook/endpoint"
)

const expiredCause = "the job expired: it was not delivered by its X-Relay-Expires-At"

// deliver makes one attempt of a claimed job, unless something rules that out, and settles it.
func (w *worker) deliver(t *task) {
	d, j, route := w.Dispatcher, t.job, t.upstream
	if j.UnreadBytes > 0 || route.Keep > 0 {
		t.memory = d.newMemory(j)
		defer t.memory.free()
	}
	var to *endpoint.Endpoint
	err := d.read(t)
	if err == nil {
		to, err = d.endpointOf(j)
	}

	var s job.Settlement
	if err != nil || isOrphan(j, route, to) {
		t.permit.Return()
		s = job.Settlement{Outcome: job.Release, Wait: time.Second}
	} else if j.DeathCause = causeToSkip(j, route.Route, to); j.DeathCause != "" {
		t.permit.Return()
		s = job.Settlement{Outcome: job.Die}
	} else if wait := d.paces.wait(j); wait > 0 {
		t.permit.Return()
		s = job.Settlement{Outcome: job.Release, Wait: wait}
	} else {
		w.watch(j.ID)
		s = d.attempt(t, to)
		unmark := w.unwatch()
		defer unmark()
	}
	if t.memory != nil && t.memory.prepare(d.settling, s, route) != nil {
		s = job.Settlement{Outcome: job.Release} // the lease is lost, or relay is about to exit
	}
	d.settle(j, route, s)
	if j.Endpoint != "" && (s.Outcome == job.Retry || s.Outcome == job.Release) {
		if err := d.followEndpoint(j, route); err != nil {
			d.logStoreError("cannot end the job of a disabled or deleted endpoint; it ends when it is next due", err)
		}
	}
}

// read fills in a job that its claim left unread.
func (d *Dispatcher) read(t *task) error {
	if t.job.UnreadBytes == 0 {
		return nil
	}
	defer d.inbox.post(t.partition.noteRead)
	err := t.memory.readJob(d.dispatching, t.isUnproven)
	if err != nil && !errors.Is(err, job.ErrLeaseLost) && d.dispatching.Err() == nil {
		d.logStoreError("cannot read a job; trying again", err)
	}
	return err
}

// followEndpoint ends a job that waits again, if its endpoint has been disabled or
// deleted. Doing either ends the endpoint's waiting jobs, but not those in flight.
func (d *Dispatcher) followEndpoint(j *job.Job, route *routing.Route) error {
	to, err := d.endpointOf(j)
	selection := job.Selection{IDs: []job.ID{j.ID}}
	switch {
	case err != nil:
	case isOrphan(j, route, to):
		_, err = dlq.Cancel(d.settling, d.Store, selection)
	case to != nil && to.Disabled:
		_, err = d.Acceptor.Kill(d.settling, d.Store, route, selection, to.DeathCause())
	}
	return err
}

// isOrphan reports whether the job's endpoint was deleted.
func isOrphan(j *job.Job, route *routing.Route, to *endpoint.Endpoint) bool {
	return j.Endpoint != "" && route.Endpoints != nil && to == nil
}

// endpointOf returns the job's endpoint, or nil if it has none or that was deleted.
// Before it answers anything that would end the job it catches up with the fleet,
// where another relay may just have created or enabled the endpoint.
func (d *Dispatcher) endpointOf(j *job.Job) (*endpoint.Endpoint, error) {
	if j.Endpoint == "" {
		return nil, nil
	}
	if e := d.Endpoints.Of(j); e != nil && !e.Disabled {
		return e, nil
	}
	err := d.Store.Refresh(d.attempting)
	return d.Endpoints.Of(j), err
}

// causeToSkip says why the job goes to the DLQ with no attempt, if it does.
func causeToSkip(j *job.Job, route *config.Route, to *endpoint.Endpoint) string {
	switch {
	case j.HasExpired(time.Now()):
		return expiredCause
	case j.Endpoint == "" && route.Endpoints != nil:
		return "the job names no endpoint, and its route has endpoints = true"
	case j.Endpoint != "" && route.Endpoints == nil:
		return "the job is for an endpoint, and its route no longer has endpoints = true"
	case to != nil && to.Disabled:
		return to.DeathCause()
	}
	return ""
}

func (d *Dispatcher) attempt(t *task, to *endpoint.Endpoint) job.Settlement {
	j := t.job
	var memory upstream.Memory
	if t.memory != nil {
		memory = t.memory
	}
	var target *upstream.Target
	if to != nil {
		target = to.Target()
	}
	delivery := t.upstream.Deliver(d.attempting, j, t.permit.For(j), target, memory)
	if to != nil && delivery.Conclusive {
		t.isConclusive, t.succeeded = true, delivery.Outcome == job.Succeed
		d.Endpoints.Report(to, t.succeeded, j.LastAttempt().StatusCode)
	}
	if delivery.Shortage != nil {
		d.shortageLog.Do(func() {
			d.Logger.Error("relay has run out of descriptors, memory or ports, so jobs wait; raise its limits, or lower the routes' concurrency",
				"route", j.Route, "error", delivery.Shortage)
		})
		sleep(d.dispatching, shortagePause) // with its place held, or the whole backlog would be tried in vain
	}
	return delivery.Settlement
}

// settle records the outcome, with the callback that it calls for.
func (d *Dispatcher) settle(j *job.Job, route *routing.Route, s job.Settlement) {
	if s.Outcome == job.Die {
		j.DeadAt = time.Now()
	}
	switch err := d.Acceptor.Settle(d.settling, route, j, s); {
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
