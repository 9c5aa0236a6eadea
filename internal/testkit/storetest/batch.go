package storetest

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"relay/internal/job"
	"relay/internal/store"
)

func batchBehaviours() []behaviour {
	return []behaviour{
		{"a batch is answered in order, duplicates within it too", acceptsBatches},
		{"a refusal stores none of a batch", refusesBatches},
		{"a batch of 10,000 keeps its order", acceptsLargeBatches},
		{"the ids of inbound events have a bound of their own", boundsInboundIDs},
	}
}

func acceptsBatches(r *rig) {
	holder := r.add(keyed("old", time.Hour), delayed(time.Hour))
	jobs := []*job.Job{
		r.job(ordered("k"), keyed("z", time.Hour)), r.job(keyed("old", time.Hour)), r.job(ordered("k"), keyed("a", time.Hour)),
		r.job(keyed("z", time.Hour)), r.job(dead(500), keyed("d", time.Hour)), r.job(keyed("d", time.Hour)), r.job(ordered("k")),
	}
	receipts, err := r.Store.Enqueue(r.ctx, jobs, job.Quota{})
	r.ok(err)
	r.equal("receipts", receipts, []job.Receipt{
		{ID: jobs[0].ID, Status: job.Queued}, {ID: holder.ID, Status: job.Queued, Duplicate: true}, {ID: jobs[2].ID, Status: job.Queued},
		{ID: jobs[0].ID, Status: job.Queued, Duplicate: true}, {ID: jobs[4].ID, Status: job.Dead},
		{ID: jobs[4].ID, Status: job.Dead, Duplicate: true}, {ID: jobs[6].ID, Status: job.Queued},
	})
	r.reopen()
	for _, i := range []int{0, 2, 6} {
		r.deliver(jobs[i])
	}
	r.counts(store.RouteStats{Delayed: 1, Dead: 1})
}

func refusesBatches(r *rig) {
	big := holding(strings.Repeat("x", 10_000))
	r.add(keyed("old", time.Hour))
	for _, c := range []struct {
		last  *job.Job
		quota job.Quota
		want  error
	}{
		{r.job(big, keyed("old", time.Hour)), job.Quota{}, job.ErrKeyReused},
		{r.job(keyed("k", time.Hour)), job.Quota{}, job.ErrKeyReused},
		{r.job(big), job.Quota{TotalBytes: 25_000}, job.ErrQuota},
		{r.job(big), job.Quota{RouteBytes: 25_000}, job.ErrQuota},
		{r.job(big), job.Quota{TenantBytes: 25_000}, job.ErrQuota},
		{r.job(keyed("third", time.Hour)), job.Quota{DedupKeys: 2}, job.ErrQuota},
	} {
		_, err := r.Store.Enqueue(r.ctx, []*job.Job{r.job(big, keyed("k", time.Hour)), r.job(big), c.last, r.job()}, c.quota)
		r.fails(err, c.want)
		refusal, ok := errors.AsType[*job.Refusal](err)
		r.equal("is a refusal of the third job", ok && refusal.Index == 2, true)
	}
	r.reopen()
	r.counts(store.RouteStats{Due: 1})
	r.add(keyed("k", time.Hour))
}

func acceptsLargeBatches(r *rig) {
	jobs := make([]*job.Job, 10_000)
	for i := range jobs {
		jobs[i] = r.job(keyed(strconv.Itoa(i), time.Hour))
	}
	for _, duplicate := range []bool{false, true} {
		receipts, err := r.Store.Enqueue(r.ctx, jobs, job.Quota{})
		r.ok(err)
		for i, j := range jobs {
			r.equal("receipt", receipts[i], job.Receipt{ID: j.ID, Status: job.Queued, Duplicate: duplicate})
		}
	}
	r.counts(store.RouteStats{Due: len(jobs)})
	got, err := r.take(plain, 200)
	r.ok(err)
	r.equal("the first claimed", idsOf(got...), idsOf(jobs[:200]...))
}

func boundsInboundIDs(r *rig) {
	quota := job.Quota{DedupKeys: 3}
	var made []*job.Job
	isKnown := func(n int) bool {
		j := r.job(keyed("event "+strconv.Itoa(n), time.Hour+time.Duration(n)*time.Minute))
		j.Dedup.Inbound = true
		receipt, err := r.enqueue(j, quota)
		r.ok(err)
		made = append(made, j)
		return receipt.Duplicate
	}
	for n := range 8 {
		r.equal("is known at first", isKnown(n), false)
	}
	r.equal("the oldest is known while its job waits", isKnown(0), true)
	for _, j := range r.claim(made[:8]...) {
		r.settle(j, 200, job.Settlement{Outcome: job.Succeed})
		r.status(j, job.Delivered)
	}
	for _, key := range []string{"a", "b", "k"} {
		r.ok(r.offer(r.job(keyed(key, time.Minute)), quota))
	}
	r.equal("the oldest is known", isKnown(0), false)
	r.reopen()
	r.equal("the latest are known", []bool{isKnown(6), isKnown(7)}, []bool{true, true})
	r.fails(r.offer(r.job(keyed("d", time.Minute)), quota), job.ErrQuota)
	r.fails(r.offer(r.job(holding("other"), keyed("a", time.Minute)), quota), job.ErrKeyReused)
}
