package storetest

import (
	"time"

	"relay/internal/job"
	"relay/internal/store"
)

func upkeepBehaviours() []behaviour {
	return append(bulkBehaviours(), []behaviour{
		{"Erase removes jobs in every state, and no others", erases},
		{"Rekey and Scrub leave all that is held as it was", rewritesFaithfully},
	}...)
}

func ignoreProgress(int64, int64) {}

func erases(r *rig) {
	kept := r.add(of("gone"), keyed("kept", time.Hour))
	r.settle(r.claimOne(kept), 200, job.Settlement{Outcome: job.Succeed, Keep: time.Hour, Response: answer(100_000)})
	r.status(kept, job.Delivered)
	busy := r.claimOne(r.add(of("gone"), ordered("k")))
	next, died := r.add(of("gone"), ordered("k")), r.add(of("gone"), dead(500), keyed("dead", time.Hour))
	waiting, bystander := r.add(of("gone"), delayed(time.Hour), keyed("waiting", time.Hour)), r.add(dead(500))

	var entries []store.Entry
	r.ok(r.Store.Scan(r.ctx, only(kept, busy, died, waiting), func(e store.Entry) {
		e.Version++ // which must not matter
		entries = append(entries, e)
	}))
	r.drained(next.Partition())
	r.equal("erased", r.count(r.Store.Erase(r.ctx, entries)), 4)
	r.equal("erased again", r.count(r.Store.Erase(r.ctx, entries)), 0)
	attempt(busy, 200)
	r.fails(r.Store.Settle(r.ctx, busy, job.Settlement{Outcome: job.Succeed, Callback: r.job()}), job.ErrLeaseLost)
	r.settle(r.woken(next), 200, job.Settlement{Outcome: job.Succeed})
	r.status(next, job.Delivered)
	r.ok(r.Store.Scrub(r.ctx, ignoreProgress))
	for range 2 {
		for _, e := range entries {
			_, err := r.Get(r.ctx, e.ID)
			r.fails(err, job.ErrNotFound)
			r.ok(r.Store.Await(r.ctx, e.ID))
		}
		r.hasNoResponse(kept)
		r.counts(store.RouteStats{Dead: 1})
		r.equal("the bystander", r.stored(bystander).Request, bystander.Request)
		r.reopen()
	}

	receipt, err := r.enqueue(r.job(of("gone"), keyed("kept", time.Hour)), job.Quota{})
	r.ok(err)
	r.equal("receipt", receipt, job.Receipt{ID: kept.ID, Status: job.Delivered, Duplicate: true})
	r.add(of("gone"), keyed("dead", time.Hour))
	r.add(of("gone"), keyed("waiting", time.Hour))
	r.ok(r.offer(r.job(), job.Quota{TotalBytes: 50_000}))
}

func rewritesFaithfully(r *rig) {
	kept := r.add()
	r.settle(r.claimOne(kept), 200, job.Settlement{Outcome: job.Succeed, Keep: time.Hour, Response: answer(600_000)})
	r.status(kept, job.Delivered)
	busy := r.claimOne(r.add())
	first, second, died := r.add(ordered("k"), keyed("k", time.Hour)), r.add(ordered("k")), r.add(dead(500))
	r.watch("t")
	r.ok(r.put("t", "k", []byte("value"), 0))

	r.ok(r.Store.Rekey(r.ctx, ignoreProgress))
	r.ok(r.Store.Scrub(r.ctx, ignoreProgress))
	r.settle(busy, 200, job.Settlement{Outcome: job.Succeed})
	r.status(busy, job.Delivered)
	r.reopen()
	r.responds(kept, answer(600_000))
	r.equal("the dead job", r.status(died, job.Dead), died.Record(job.Dead))
	r.equal("the row", string(r.watch("t").snapshot()["k"].Value), "value")
	r.repeats(first, job.Queued)
	r.deliver(first)
	r.deliver(second)
}
