package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"relay/internal/job"
	"relay/internal/store"
)

func quotaBehaviours() []behaviour {
	return []behaviour{
		{"the last tenth of the room is for tenants that hold little", sparesLastTenth},
		{"a batch cannot use the last tenth of the keys", sparesKeysFromBatches},
		{"a refusal counts waiting, dead and kept jobs apart", countsHoldings},
		{"endpoints take room, and cannot grow past it", countsEndpoints},
		{"a large fan-out is stored whole or not at all", fansOutWhole},
	}
}

func sized(bytes int) option { return holding(strings.Repeat("x", bytes)) }

// exceeds returns the error, which must be that of the limit.
func (r *rig) exceeds(err error, limit job.Limit) job.Usage {
	r.Helper()
	exceeded, ok := errors.AsType[*job.QuotaError](err)
	if !ok || exceeded.Limit != limit {
		r.Fatalf("got the error %v, want that of limit %d", err, limit)
	}
	return exceeded.Usage
}

func sparesLastTenth(r *rig) {
	quota := job.Quota{TotalBytes: 1_000_000}
	r.ok(r.offer(r.job(sized(880_000)), quota))
	r.exceeds(r.offer(r.job(sized(30_000)), quota), job.LastTenth)
	r.exceeds(r.offer(r.job(sized(30_000), of("newcomer")), quota), job.LastTenth)
	r.add(sized(30_000))
	r.reopen()
	r.exceeds(r.offer(r.job(), quota), job.LastTenth)
	r.ok(r.offer(r.job(on(other)), quota))

	// A tenant's share spans its endpoints, and the lines of a batch.
	r.ok(r.offer(r.job(sized(6000), of("small"), to("a")), quota))
	r.exceeds(r.offer(r.job(sized(6000), of("small"), to("b")), quota), job.LastTenth)
	_, err := r.Store.Enqueue(r.ctx, []*job.Job{r.job(sized(6000), of("next")), r.job(sized(6000), of("next"))}, quota)
	r.equal("held by the refused tenant", r.exceeds(err, job.LastTenth).OfTenant, job.Footprint{})

	r.add(sized(80_000))
	r.exceeds(r.offer(r.job(sized(6000), of("last")), quota), job.TotalBytes)
}

func sparesKeysFromBatches(r *rig) {
	single, batch := job.Quota{DedupKeys: 20}, job.Quota{DedupKeys: 20, IsBatch: true}
	var jobs []*job.Job
	for i := range 21 {
		jobs = append(jobs, r.job(keyed(fmt.Sprint(i), time.Hour)))
	}
	_, err := r.Store.Enqueue(r.ctx, jobs[:19], batch)
	r.exceeds(err, job.DedupKeys)
	refusal, _ := errors.AsType[*job.Refusal](err)
	r.equal("the first line that does not fit", refusal.Index, 18)
	_, err = r.Store.Enqueue(r.ctx, jobs[:18], batch)
	r.ok(err)
	r.ok(r.offer(jobs[18], single))
	r.ok(r.offer(jobs[19], single))
	r.exceeds(r.offer(jobs[20], single), job.DedupKeys)
}

func countsHoldings(r *rig) {
	const unit = 10_000
	for _, tenant := range []string{"", "acme"} {
		kept := r.add(sized(4*unit), of(tenant))
		r.settle(r.claimOne(kept), 200, job.Settlement{Outcome: job.Succeed, Keep: time.Hour})
		r.kill(r.add(sized(2*unit), of(tenant)))
		r.add(sized(unit), of(tenant))
	}
	r.add(sized(20*unit), on(other))
	inUnits := func(h job.Footprint) [3]int64 { return [3]int64{h.Waiting / unit, h.Dead / unit, h.Kept / unit} }
	for range 2 {
		for _, tenant := range []string{"", "acme"} {
			u := r.exceeds(r.offer(r.job(of(tenant)), job.Quota{TenantBytes: unit}), job.TenantBytes)
			r.equal("usage", []any{inUnits(u.OfTenant), inUnits(u.OfRoute), inUnits(u.All), u.LargestRoute},
				[]any{[3]int64{1, 2, 4}, [3]int64{2, 4, 8}, [3]int64{22, 4, 8}, other})
		}
		r.reopen()
	}
}

func countsEndpoints(r *rig) {
	const maxBytes = 100_000
	put := func(table, key string, size int) error {
		var latest store.Row
		r.reopen()
		r.ok(r.Store.Watch(r.ctx, table, func(row store.Row) {
			if row.Key == key {
				latest = row
			}
		}))
		row := store.Row{Table: table, Key: key, Version: latest.Version, MaxBytes: maxBytes}
		if size > 0 {
			row.Value = make([]byte, size)
		}
		return r.Store.Put(r.ctx, row)
	}
	r.ok(r.Store.Put(r.ctx, store.Row{Table: "audit", Key: "a", Value: make([]byte, maxBytes)}))
	r.ok(put(store.EndpointsTable, "a", 60_000))
	r.exceeds(put(store.EndpointsTable, "b", 60_000), job.TotalBytes)
	used := r.exceeds(r.offer(r.job(sized(50_000)), job.Quota{TotalBytes: maxBytes}), job.TotalBytes)
	r.equal("of endpoints", used.Endpoints/1000, int64(60))

	r.add(sized(50_000))
	r.exceeds(put(store.EndpointsTable, "a", 61_000), job.TotalBytes)
	r.ok(put(store.EndpointsTable, "a", 59_000))
	r.ok(put(store.EndpointsTable, "a", 0))
	r.ok(r.offer(r.job(sized(30_000)), job.Quota{TotalBytes: maxBytes}))
}

func fansOutWhole(r *rig) {
	body := make([]byte, job.MaxCopyBytes/3)
	copy(body, "the event")
	event := func(endpoints ...string) (jobs []*job.Job) {
		for _, e := range endpoints {
			jobs = append(jobs, r.job(to(e), ordered("o"), func(j *job.Job) { j.Body = body }, keyed("k", time.Hour)))
		}
		return jobs
	}
	first := event("a", "b")
	_, err := r.Store.Enqueue(r.ctx, first, job.Quota{})
	r.ok(err)

	all := event("a", "b", "c", "d", "e", "f")
	dead(410)(all[3])
	_, err = r.Store.Enqueue(r.ctx, all, job.Quota{RouteBytes: int64(len(body)) * 11 / 2})
	r.exceeds(err, job.RouteBytes)
	_, err = r.Store.Enqueue(r.ctx, all, job.Quota{DedupKeys: 5})
	r.exceeds(err, job.DedupKeys)
	_, err = r.Store.Enqueue(r.ctx, append(event("c", "d", "e", "f"), r.job(to("a"), keyed("k", time.Hour))), job.Quota{})
	r.fails(err, job.ErrKeyReused)
	r.counts(store.RouteStats{Due: 2})

	receipts, err := r.Store.Enqueue(r.ctx, all, job.Quota{RouteBytes: int64(len(body)) * 13 / 2})
	r.ok(err)
	r.counts(store.RouteStats{Due: 5, Dead: 1})
	r.reopen()
	for i, j := range append(first, all[2:]...) {
		r.equal("receipt", []any{receipts[i].ID, receipts[i].Duplicate}, []any{j.ID, i < 2})
		r.equal("has the body", bytes.Equal(r.stored(j).Body, body), true)
	}
	r.equal("is claimed with the body", bytes.Equal(r.claimOne(all[5]).Body, body), true)
}
