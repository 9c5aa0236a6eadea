package storetest

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/store"
)

func tenantBehaviours() []behaviour {
	return append(quotaBehaviours(), []behaviour{
		{"attributes come back as they were stored", keepsAttributes},
		{"dedup keys and order keys belong to one partition", separatesKeys},
		{"a tenant's quota spans its endpoints and spares other tenants", holdsTenantQuotas},
		{"Backlogs counts each partition", countsBacklogs},
	}...)
}

func keepsAttributes(r *rig) {
	want := job.Attributes{
		Tenant: "Ünï \x00'\\" + strings.Repeat("t", 240), Key: "k\xff", TraceID: "4bf92f3577b34da6a3ce929d0e0e4736",
		Endpoint: "ep", EndpointSerial: 1<<63 + 5, Event: "invoice.paid", Verified: true,
		MessageID: r.job().ID, Subject: r.job().ID, ExpiresAt: time.Now().Add(time.Hour).Truncate(time.Millisecond).UTC(),
	}
	j := r.add(func(j *job.Job) { j.Attributes = want })
	check := func(got *job.Job) *job.Job {
		r.Helper()
		a := got.Attributes
		a.ExpiresAt = a.ExpiresAt.UTC()
		r.equal("attributes", a, want)
		return got
	}
	r.reopen()
	check(&r.stored(j).Job)
	r.settle(check(r.woken(j)), 500, job.Settlement{Outcome: job.Retry})
	claimed := check(r.claimOne(j))
	claimed.DeathCause, want.DeathCause = "cause", "cause"
	r.settle(claimed, 500, job.Settlement{Outcome: job.Die})
	r.status(j, job.Dead)
	r.reopen()
	check(&r.stored(j).Job)

	r.replay(only(j), dlq.ReplayOptions{RatePerSecond: 4}, 1)
	want.DeathCause, want.ExpiresAt, want.Pace = "", time.Time{}, job.Pace{Replay: r.stored(j).Pace.Replay, Interval: time.Second / 4}
	r.reopen()
	r.settle(check(r.claimOne(j)), 200, job.Settlement{Outcome: job.Succeed})
	got := r.status(j, job.Delivered)
	r.equal("record", []any{got.Tenant, got.TraceID, got.Endpoint, got.Event}, []any{want.Tenant, want.TraceID, "ep", "invoice.paid"})
}

func separatesKeys(r *rig) {
	var heads []*job.Job
	for _, who := range [][]option{{}, {of("a")}, {of("b")}, {of("a"), to("ep")}, {to("a")}} {
		heads = append(heads, r.add(append(who, ordered("k"), keyed("k", time.Hour))...))
		r.add(append(who, ordered("k"))...)
	}
	for _, j := range heads {
		r.claimOne(j)
	}
	r.counts(store.RouteStats{Delivering: len(heads), Blocked: len(heads)})
}

func holdsTenantQuotas(r *rig) {
	big, quota := holding(strings.Repeat("x", 10_000)), job.Quota{TenantBytes: 25_000}
	waiting := r.add(big, of("a"), to("one"))
	r.add(big, of("a"), to("two"), dead(500))
	r.reopen()
	err := r.offer(r.job(big, of("a")), quota)
	r.fails(err, job.ErrQuota)
	r.equal("names the key: "+err.Error(), strings.Contains(err.Error(), "per_tenant.max_bytes"), true)
	for _, elsewhere := range [][]option{{of("b")}, {of("a"), on(other)}, {}, {}} {
		r.ok(r.offer(r.job(append(elsewhere, big)...), quota))
	}
	r.fails(r.offer(r.job(big), quota), job.ErrQuota)
	r.deliver(waiting)
	r.becomes("the error once there is room", func() any { return r.offer(r.job(big, of("a")), quota) }, nil)
}

func countsBacklogs(r *rig) {
	backlogs := func(endpoints []string, want ...store.Backlog) {
		r.Helper()
		r.becomes("backlogs", func() any {
			got, err := r.Store.Backlogs(r.ctx, route, endpoints)
			r.ok(err)
			slices.SortFunc(got, func(a, b store.Backlog) int { return cmp.Compare(a.Tenant+a.Endpoint, b.Tenant+b.Endpoint) })
			return append([]store.Backlog(nil), got...)
		}, want)
	}
	busy := r.claimOne(r.add(of("a")))
	r.add(of("a"), delayed(time.Hour))
	r.add(of("a"), on(other))
	r.deliver(r.add(of("gone")))
	r.add(ordered("k"))
	r.add(ordered("k"))
	hook := store.Backlog{Partition: r.add(of("a"), to("ep"), dead(500)).Partition(), Dead: 1}
	backlogs(nil, store.Backlog{Partition: plain, Pending: 2}, store.Backlog{Partition: busy.Partition(), Pending: 2, Delivering: 1}, hook)
	backlogs([]string{"ep", "absent"}, hook)
	backlogs([]string{})
}
