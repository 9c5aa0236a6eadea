package storetest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/store"
)

func dueBehaviours() []behaviour {
	return []behaviour{
		{"Due names a partition whenever a job becomes claimable", namesDue},
		{"Due names what was left at a restart", namesDueAfterRestart},
		{"one claim answers each want in turn", claimsMany},
		{"a claim stops at its bound in bytes", boundsClaims},
		{"a claim leaves a large job for Read, which needs the lease", leavesUnread},
		{"a probe gets the newest job that was never attempted", claimsNewest},
		{"a release can make the job wait", releasesWithWait},
		{"a settle after another claim is refused", fencesSettles},
		{"a callback is claimed only once the outcome shows", ordersCallbacks},
		{"OldestDue leaves out jobs that are not due yet", findsOldestDue},
	}
}

func leavesUnread(r *rig) {
	small, large := r.add(holding("small")), r.add(holding(strings.Repeat("x", 5000)))
	claims, err := r.Store.Claim(r.ctx, []store.Want{{Partition: small.Partition(), N: 2, MaxBytes: 2000}})
	r.ok(err)
	jobs := claims[0].Jobs
	slices.SortFunc(jobs, func(a, b *job.Job) int { return a.UnreadBytes - b.UnreadBytes })
	r.equal("claimed", idsOf(jobs...), idsOf(small, large))
	r.equal("the small job's body", jobs[0].Body, small.Body)
	unread := jobs[1]
	r.equal("the large job is unread", unread.UnreadBytes >= len(large.Body) && len(unread.Body) == 0, true)

	whole, err := r.Store.Read(r.ctx, unread)
	r.ok(err)
	r.equal("the request", whole.Request, large.Request)
	isWithheld := func() {
		r.Helper()
		_, err := r.Store.Read(r.ctx, unread)
		r.fails(err, job.ErrWithheld)
		_, err = r.Store.Read(r.ctx, whole) // its attempt has begun
		r.ok(err)
	}
	release, err := r.Store.HoldBack(r.ctx, []store.Entry{{ID: large.ID, Route: large.Route}})
	r.ok(err)
	isWithheld()
	release()
	r.ok(r.Store.SetPaused(r.ctx, large.Route, true))
	isWithheld()
	r.ok(r.Store.SetPaused(r.ctx, large.Route, false))
	_, err = r.Store.Read(r.ctx, unread)
	r.ok(err)

	r.ok(r.Store.Settle(r.ctx, whole, job.Settlement{Outcome: job.Release}))
	_, err = r.Store.Read(r.ctx, unread)
	r.fails(err, job.ErrLeaseLost)
}

// woken does as the dispatcher does: it claims only when Wake and Due tell it to, until it has j.
func (r *rig) woken(j *job.Job) *job.Job {
	r.Helper()
	timeout := time.After(patience)
	for {
		for more := slices.Contains(r.Store.Due(), j.Partition()); more; {
			claims, err := r.Store.Claim(r.ctx, []store.Want{{Partition: j.Partition(), N: 1}})
			r.ok(err)
			if jobs := claims[0].Jobs; len(jobs) > 0 {
				r.equal("claimed", idsOf(jobs...), idsOf(j))
				return jobs[0]
			}
			more = claims[0].More
		}
		select {
		case <-r.Store.Wake():
		case <-timeout:
			r.Fatalf("Due did not name %v", j.Partition())
		}
	}
}

// drained forgets what Due had to tell, and sees that the partition has nothing to claim.
func (r *rig) drained(p job.Partition) {
	r.Helper()
	r.Store.Due()
	claims, err := r.Store.Claim(r.ctx, []store.Want{{Partition: p, N: 1}})
	r.ok(err)
	r.equal("claim", []any{len(claims[0].Jobs), claims[0].More}, []any{0, false})
}

func namesDue(r *rig) {
	for _, tenant := range []option{of(""), of("acme")} {
		first, second, third := r.add(tenant, ordered("k")), r.add(tenant, ordered("k")), r.add(tenant, ordered("k"))
		p, claimed := first.Partition(), r.woken(first)
		for _, how := range []job.Settlement{{Outcome: job.Release}, {Outcome: job.Retry}, {Outcome: job.Retry, Wait: 50 * time.Millisecond}} {
			r.drained(p)
			r.settle(claimed, 500, how)
			claimed = r.woken(first)
		}
		r.drained(p)
		r.settle(claimed, 500, job.Settlement{Outcome: job.Die})
		r.settle(r.woken(second), 500, job.Settlement{Outcome: job.Retry, Wait: time.Hour})
		r.status(second, job.Retrying)
		r.drained(p)
		r.cancel(second, 1)
		r.settle(r.woken(third), 200, job.Settlement{Outcome: job.Succeed})
		r.drained(p)
		r.replay(only(first), dlq.ReplayOptions{}, 1)
		claimed = r.woken(first)

		callback := r.job(tenant, on(other))
		named := *callback
		r.settle(claimed, 200, job.Settlement{Outcome: job.Succeed, Callback: callback})
		r.woken(&named)

		r.drained(p)
		r.woken(r.add(tenant, delayed(50*time.Millisecond)))
		r.ok(r.Store.SetPaused(r.ctx, route, true))
		held := r.add(tenant)
		r.drained(p)
		r.ok(r.Store.SetPaused(r.ctx, route, false))
		r.woken(held)
	}
}

func namesDueAfterRestart(r *rig) {
	for _, options := range [][]option{{}, {of("acme"), to("ep")}, {of("late"), delayed(300 * time.Millisecond)}} {
		j := r.add(options...)
		r.reopen()
		r.settle(r.woken(j), 200, job.Settlement{Outcome: job.Succeed})
		r.status(j, job.Delivered)
	}
}

func claimsMany(r *rig) {
	var wants []store.Want
	var want [][]job.ID
	for i := range 5 {
		tenant := of(strconv.Itoa(i))
		jobs := []*job.Job{r.add(tenant), r.add(tenant), r.add(tenant)}
		wants, want = append(wants, store.Want{Partition: jobs[0].Partition(), N: i + 1}), append(want, idsOf(jobs[:min(i+1, 3)]...))
	}
	r.ok(r.Store.SetPaused(r.ctx, other, true))
	for _, p := range []job.Partition{r.add(on(other), of("0")).Partition(), {Route: route, Tenant: "nobody"}, plain} {
		wants, want = append(wants, store.Want{Partition: p, N: 1}), append(want, idsOf())
	}
	claims, err := r.Store.Claim(r.ctx, wants)
	r.ok(err)
	r.equal("answers", len(claims), len(wants))
	for i, c := range claims {
		r.equal("jobs of want "+strconv.Itoa(i), idsOf(c.Jobs...), want[i])
		if len(c.Jobs) != 3 { // a store need not know that it gave the last
			r.equal("More of want "+strconv.Itoa(i), c.More, i < 2)
		}
	}
}

func boundsClaims(r *rig) {
	big := holding(strings.Repeat("x", store.MaxClaimBytes*5/8))
	first, second := r.add(big), r.add(big)
	r.add(big)
	wants := []store.Want{{Partition: plain, N: 10}, {Partition: r.add(of("acme")).Partition(), N: 10}}
	claims, err := r.Store.Claim(r.ctx, wants)
	r.ok(err)
	r.equal("claims", []any{idsOf(claims[0].Jobs...), claims[0].More, len(claims[1].Jobs), claims[1].More},
		[]any{idsOf(first, second), true, 0, true})
}

func claimsNewest(r *rig) {
	tried, old, newest := r.add(), r.add(), r.add()
	r.add(delayed(time.Hour))
	got, err := r.take(plain, 1)
	r.ok(err)
	r.equal("claimed", idsOf(got...), idsOf(tried))
	r.settle(got[0], 500, job.Settlement{Outcome: job.Retry})
	r.counts(store.RouteStats{Due: 3, Delayed: 1})
	for _, want := range []*job.Job{newest, old, tried} {
		claims, err := r.Store.Claim(r.ctx, []store.Want{{Partition: plain, N: 1, Newest: true}})
		r.ok(err)
		r.equal("probe", idsOf(claims[0].Jobs...), idsOf(want))
	}
}

func releasesWithWait(r *rig) {
	brief, long := r.add(), r.add()
	claimed := r.claim(brief, long)
	r.ok(r.Store.Settle(r.ctx, claimed[1], job.Settlement{Outcome: job.Release, Wait: time.Hour}))
	start := time.Now()
	r.ok(r.Store.Settle(r.ctx, claimed[0], job.Settlement{Outcome: job.Release, Wait: 100 * time.Millisecond}))
	r.equal("attempts", r.woken(brief).AttemptCount, 0)
	if waited := time.Since(start); waited < 90*time.Millisecond {
		r.Fatalf("the job was claimed after only %v", waited)
	}
	r.status(long, job.Queued)
	r.claimNone()
}

func fencesSettles(r *rig) {
	j := r.add()
	claimed := r.claimOne(j)
	stale := *claimed
	r.ok(r.Store.Settle(r.ctx, claimed, job.Settlement{Outcome: job.Release}))
	fresh := r.claimOne(j)
	for _, outcome := range []job.Outcome{job.Release, job.Retry, job.Succeed, job.Die} {
		r.fails(r.Store.Settle(r.ctx, new(stale), job.Settlement{Outcome: outcome, Callback: r.job()}), job.ErrLeaseLost)
	}
	r.counts(store.RouteStats{Delivering: 1})
	r.settle(fresh, 200, job.Settlement{Outcome: job.Succeed})
	r.status(j, job.Delivered)
	r.counts(store.RouteStats{})
}

func ordersCallbacks(r *rig) {
	for i := range 20 {
		how, want := job.Settlement{Outcome: job.Succeed, Callback: r.job(on(other))}, job.Delivered
		if i%2 == 0 {
			how.Outcome, want = job.Die, job.Dead
		}
		j, callback := r.add(), *how.Callback
		claimed := r.claimOne(j)
		attempt(claimed, 500)
		if how.Outcome == job.Die {
			claimed.DeadAt = time.Now()
		}
		settled := make(chan error, 1)
		go func() { settled <- r.Store.Settle(r.ctx, claimed, how) }()
		r.woken(&callback)
		record, err := r.Get(r.ctx, j.ID)
		r.ok(err)
		r.equal("status when the callback is claimed", record.Status, want)
		r.ok(<-settled)
	}
}

func findsOldestDue(r *rig) {
	r.add(delayed(time.Hour))
	r.equal("OldestDue is zero", r.stats()[route].OldestDue.IsZero(), true)
	first := r.add(of("b"), delayed(20*time.Millisecond))
	r.counts(store.RouteStats{Delayed: 1, Due: 1})
	between := time.Now()
	r.clock = between.Add(time.Second) // so that the next job is younger by any measure
	time.Sleep(5 * time.Millisecond)
	r.add(of("a"))
	if got := r.stats()[route].OldestDue; got.Before(first.Due.Add(-10*time.Millisecond)) || got.After(between.Add(time.Millisecond)) {
		r.Fatalf("OldestDue is %v, want it between %v and %v", got, first.Due, between)
	}
}
