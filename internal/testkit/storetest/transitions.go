package storetest

import (
	"context"
	"time"

	"relay/dlq"
	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/store"
)

func transitionBehaviours() []behaviour {
	return []behaviour{
		{"each action moves a job only as the table of transitions says", followsTransitions},
		{"an entry goes stale when its job leaves, even if it is back", passesOverStaleEntries},
		{"Kill records the cause, frees the order key and makes the callback", kills},
		{"Kill and Drop pass over a job that was claimed since it was found", passesOverClaimed},
		{"Load keeps the order given", loadsInOrder},
		{"Await returns when the job ends, and not before", awaits},
	}
}

// transitions says where each action takes a job. With no entry, the job stays as it is.
var transitions = map[job.Status]map[string]job.Status{
	job.Queued:     {"claim": job.Delivering, "cancel": job.Cancelled, "kill": job.Dead},
	job.Retrying:   {"claim": job.Delivering, "cancel": job.Cancelled, "kill": job.Dead},
	job.Delivering: {"succeed": job.Delivered, "retry": job.Retrying, "release": job.Queued, "die": job.Dead},
	job.Dead:       {"replay": job.Queued, "discard": job.Discarded},
	job.Delivered:  {},
	job.Cancelled:  {},
	job.Discarded:  {},
}

// pathTo lists the actions that take a new job to each status.
var pathTo = map[job.Status][]string{
	job.Retrying: {"claim", "retry"}, job.Delivering: {"claim"}, job.Dead: {"claim", "die"},
	job.Delivered: {"claim", "succeed"}, job.Cancelled: {"cancel"}, job.Discarded: {"kill", "discard"},
}

var outcomes = map[string]job.Outcome{"succeed": job.Succeed, "retry": job.Retry, "release": job.Release, "die": job.Die}

// act applies an action to j, which is alone in its partition, and reports whether
// it took. A claim replaces j, and a settle presents the latest lease that j had.
func (r *rig) act(action string, j *job.Job) bool {
	r.Helper()
	switch action {
	case "claim":
		got, err := r.take(j.Partition(), 1)
		if r.ok(err); len(got) > 0 {
			*j = *got[0]
		}
		return len(got) > 0
	case "cancel":
		return r.count(dlq.Cancel(r.ctx, r.Store, only(j))) > 0
	case "kill":
		return r.count(dlq.Kill(r.ctx, r.Store, &config.Route{Name: route}, job.Selection{Filter: job.Filter{Tenant: j.Tenant}}, "cause")) > 0
	case "replay":
		return r.count(dlq.Replay(r.ctx, r.Store, only(j), dlq.ReplayOptions{})) > 0
	case "discard":
		return r.count(dlq.Discard(r.ctx, r.Store, only(j))) > 0
	}
	settled := *j
	if attempt(&settled, 500); action == "die" {
		settled.DeadAt = time.Now()
	}
	err := r.Store.Settle(r.ctx, &settled, job.Settlement{Outcome: outcomes[action]})
	if err != nil {
		r.fails(err, job.ErrLeaseLost)
	}
	return err == nil
}

func followsTransitions(r *rig) {
	for from, allowed := range transitions {
		for _, action := range []string{"claim", "succeed", "retry", "release", "die", "cancel", "kill", "replay", "discard"} {
			name := action + " when " + string(from)
			j, status := r.add(of(name)), job.Queued
			for _, step := range pathTo[from] {
				r.equal(name+": "+step, r.act(step, j), true)
				status = transitions[status][step]
				r.status(j, status)
			}
			want, moves := allowed[action]
			if r.equal(name, r.act(action, j), moves); !moves {
				want = from
			}
			r.status(j, want)
		}
	}
}

func passesOverStaleEntries(r *rig) {
	j := r.add(dead(500))
	asDead := r.entries(job.Dead, j)
	loadedDead := r.load(asDead)
	r.replay(only(j), dlq.ReplayOptions{}, 1)
	asQueued := r.entries(job.Queued, j)
	loadedQueued := r.load(asQueued)[0]
	r.kill(j)

	loadedDead[0].Revive(time.Time{}, job.Pace{})
	r.equal("loaded", len(r.load(asDead)), 0)
	r.equal("revived", r.count(r.Store.Revive(r.ctx, loadedDead, false)), 0)
	r.equal("discarded", r.count(r.Store.Drop(r.ctx, asDead, job.Discarded)), 0)
	r.equal("cancelled though dead", r.count(r.Store.Drop(r.ctx, r.entries(job.Dead, j), job.Cancelled)), 0)

	r.replay(only(j), dlq.ReplayOptions{}, 1)
	loadedQueued.DeadAt, loadedQueued.DeathCause = time.Now(), "cause"
	r.equal("killed", r.count(r.Store.Kill(r.ctx, []store.Death{{Job: loadedQueued, Callback: r.job()}})), 0)
	r.equal("cancelled", r.count(r.Store.Drop(r.ctx, asQueued, job.Cancelled)), 0)
	r.equal("discarded though waiting", r.count(r.Store.Drop(r.ctx, r.entries(job.Queued, j), job.Discarded)), 0)
	r.counts(store.RouteStats{Due: 1})
}

func kills(r *rig) {
	head, next, blocked := r.add(ordered("k"), keyed("k", time.Hour)), r.add(ordered("k")), r.add(ordered("k"))
	callback := r.job(on(other))
	named := *callback
	var deaths []store.Death
	for _, j := range r.load(r.entries(job.Queued, head, blocked)) {
		j.DeadAt, j.DeathCause = time.Now(), "It Expired"
		deaths = append(deaths, store.Death{Job: j})
	}
	deaths[0].Callback = callback
	r.drained(named.Partition())
	r.equal("killed", r.count(r.Store.Kill(r.ctx, deaths)), 2)
	r.settle(r.woken(&named), 200, job.Settlement{Outcome: job.Succeed})
	r.reopen()
	got := r.status(head, job.Dead)
	r.equal("record", []any{got.LastError, got.AttemptCount, got.DeadAt != nil, *got.Body}, []any{"It Expired", 0, true, `{"n":1}`})
	r.lists(job.Filter{Q: "it expired"}, blocked, head)
	r.repeats(head, job.Dead)
	r.deliver(next)
	r.counts(store.RouteStats{Dead: 2})
	r.replay(only(head), dlq.ReplayOptions{}, 1)
	r.equal("error after a replay", r.status(head, job.Queued).LastError, "")
	r.lists(job.Filter{Q: "it expired"}, blocked)
}

func passesOverClaimed(r *rig) {
	j := r.add()
	entries := r.entries(job.Queued, j)
	loaded := r.load(entries)[0]
	r.claimOne(j)
	loaded.DeadAt, loaded.DeathCause = time.Now(), "cause"
	r.equal("killed", r.count(r.Store.Kill(r.ctx, []store.Death{{Job: loaded, Callback: r.job()}})), 0)
	r.equal("cancelled", r.count(r.Store.Drop(r.ctx, entries, job.Cancelled)), 0)
	r.counts(store.RouteStats{Delivering: 1})
}

func loadsInOrder(r *rig) {
	a, b, c := r.add(dead(0)), r.add(dead(404)), r.add(dead(500))
	e := r.entries(job.Dead, a, b, c)
	r.equal("entries", []any{e[0].OutcomeUnknown, e[1].OutcomeUnknown, int(e[1].StatusCode), e[1].Route, int(e[1].Size) >= len(b.Body)},
		[]any{true, false, 404, route, true})
	got := r.load([]store.Entry{e[1], e[2], e[0]})
	r.equal("loaded", idsOf(&got[0].Job, &got[1].Job, &got[2].Job), idsOf(b, c, a))
	r.equal("job", []any{got[0].Version, got[0].Status, got[0].Request}, []any{e[1].Version, job.Dead, b.Request})
}

func awaits(r *rig) {
	r.ok(r.Store.Await(r.ctx, r.job().ID))
	for _, end := range [][]string{{"claim", "succeed"}, {"claim", "die"}, {"cancel"}, {"kill"}} {
		j := r.add(of(end[len(end)-1]))
		id, ended := j.ID, make(chan error, 2)
		for range cap(ended) {
			go func() { ended <- r.Store.Await(r.ctx, id) }()
		}
		r.act("claim", j)
		r.act("retry", j)
		r.status(j, job.Retrying)
		brief, cancel := context.WithTimeout(r.ctx, 30*time.Millisecond)
		r.fails(r.Store.Await(brief, id), context.DeadlineExceeded)
		cancel()
		r.equal("waiters that returned early", len(ended), 0)
		for _, action := range end {
			r.equal(action, r.act(action, j), true)
		}
		r.becomes("waiters that returned", func() any { return len(ended) }, cap(ended))
		r.ok(<-ended)
		r.ok(<-ended)
		r.ok(r.Store.Await(r.ctx, id))
	}
}
