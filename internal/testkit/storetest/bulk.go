package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"relay/dlq"
	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/store"
)

func bulkBehaviours() []behaviour {
	return []behaviour{
		{"no job that a bulk action selected is claimed between its batches, and others are", holdsBackItsSelection},
		{"a bulk action that fails lets its jobs go, and keeps their order", letsGoAfterAFailure},
		{"a job stays held back until the last action that has it ends", holdsBackTwice},
		{"a scan yields each job once while jobs move", scansWhatMoves},
		{"an erasure finds the callbacks that name their subject only in their bodies", erasesOlderCallbacks},
	}
}

// addMany enqueues n jobs in one call.
func (r *rig) addMany(n int, options ...option) []*job.Job {
	r.Helper()
	jobs := make([]*job.Job, n)
	for i := range jobs {
		r.clock = r.clock.Add(time.Millisecond - time.Second)
		jobs[i] = r.job(options...)
	}
	_, err := r.Store.Enqueue(r.ctx, jobs, job.Quota{})
	r.ok(err)
	return jobs
}

// large makes a job of which a bulk action's batch holds two.
func large(j *job.Job) { j.Body = make([]byte, 300<<10) }

// watchedStore calls afterBatch whenever a bulk action has changed a batch.
type watchedStore struct {
	store.Store
	afterBatch func() error
}

func (w watchedStore) after(n int, err error) (int, error) {
	return n, errors.Join(err, w.afterBatch())
}

func (w watchedStore) Drop(ctx context.Context, entries []store.Entry, as job.Status) (int, error) {
	return w.after(w.Store.Drop(ctx, entries, as))
}

func (w watchedStore) Kill(ctx context.Context, deaths []store.Death) (int, error) {
	return w.after(w.Store.Kill(ctx, deaths))
}

func (w watchedStore) Erase(ctx context.Context, entries []store.Entry) (int, error) {
	return w.after(w.Store.Erase(ctx, entries))
}

// noLog is an empty request log.
type noLog struct{}

func (noLog) Scan(context.Context, job.Filter, func(*job.Job)) error { return nil }
func (noLog) Forget([]job.ID)                                        {}

func holdsBackItsSelection(r *rig) {
	for _, act := range []func(store.Store, job.Selection) (int, error){
		func(s store.Store, sel job.Selection) (int, error) { return dlq.Cancel(r.ctx, s, sel) },
		func(s store.Store, sel job.Selection) (int, error) {
			return dlq.Kill(r.ctx, s, &config.Route{Name: route}, sel, "cause")
		},
		func(s store.Store, sel job.Selection) (int, error) {
			eraser := dlq.Eraser{Store: s, Log: noLog{}}
			entries, err := eraser.Select(r.ctx, sel)
			r.ok(err)
			return eraser.Erase(r.ctx, sel, entries, ignoreProgress)
		},
	} {
		selected := slices.Concat(
			r.addMany(1, ordered("k"), delayed(time.Hour)), r.addMany(4, ordered("k"), large),
			r.addMany(3, large), r.addMany(1, delayed(20*time.Millisecond)), r.addMany(2, large))
		claimOthers := func() error {
			r.deliver(r.add())
			return nil
		}
		r.equal("ended", r.count(act(watchedStore{r.Store, claimOthers}, only(selected...))), len(selected))
	}
}

func letsGoAfterAFailure(r *rig) {
	due, line := r.add(), slices.Concat(r.addMany(1, ordered("k"), delayed(time.Hour)), r.addMany(4, ordered("k"), large))
	failure := errors.New("the disk broke")
	n, err := dlq.Cancel(r.ctx, watchedStore{r.Store, func() error {
		r.claimNone()
		return failure
	}}, job.Selection{})
	r.fails(err, failure)
	r.equal("cancelled", n, 2)
	r.deliver(due)
	r.counts(store.RouteStats{Delayed: 1, Blocked: len(line) - 3})
}

func holdsBackTwice(r *rig) {
	j := r.add()
	entries := r.entries(job.Queued, j)
	releaseFirst, err := r.Store.HoldBack(r.ctx, entries)
	r.ok(err)
	releaseSecond, err := r.Store.HoldBack(r.ctx, entries)
	r.ok(err)
	releaseFirst()
	r.claimNone()
	r.equal("status", r.stored(j).Status, job.Queued)
	releaseSecond()
	r.equal("attempts", r.woken(j).AttemptCount, 0)
}

// The local store scans a thousand jobs at a time, from the newest, and gives a new
// entry the lowest free slot. So the jobs lie at both ends, and would change ends.
func scansWhatMoves(r *rig) {
	mine := r.addMany(20, of("acme"), ordered("k"))
	r.addMany(1100, on(other))
	mine = append(mine, r.addMany(20, of("acme"), dead(500))...)
	var found []job.ID
	r.ok(r.Store.Scan(r.ctx, job.Selection{Filter: job.Filter{Route: route}}, func(e store.Entry) {
		if len(found) == 0 {
			r.equal("killed", r.count(dlq.Kill(r.ctx, r.Store, &config.Route{Name: route}, job.Selection{}, "cause")), 20)
			r.replay(only(mine[10:]...), dlq.ReplayOptions{}, 30)
		}
		found = append(found, e.ID)
	}))
	slices.SortFunc(found, job.ID.Compare)
	r.equal("found", found, idsOf(mine...))
	r.counts(store.RouteStats{Due: 21, Blocked: 9, Dead: 10})
}

func erasesOlderCallbacks(r *rig) {
	callback := func(body string, args ...any) *job.Job {
		return r.add(on(other), holding(fmt.Sprintf(body, args...)), func(j *job.Job) { j.IsCallback = true })
	}
	const record = `{"id":"%s","route":"mail","status":"dlq","tenant":%q,"endpoint":"shop"}`
	const disabled = `{"event":"endpoint_disabled","route":"mail","endpoint":{"id":"shop","tenant":%q}}`
	callback(record, r.job().ID, "gone")
	callback(disabled, "gone")
	stay := []*job.Job{
		callback(record, r.job().ID, "stays"), callback(disabled, "stays"), callback("edited"),
		r.add(on(other), holding(fmt.Sprintf(disabled, "gone"))),
	}
	erase := func(s job.Selection, left int) {
		r.Helper()
		r.equal("erased", r.count(dlq.Eraser{Store: r.Store, Log: noLog{}}.Erase(r.ctx, s, nil, ignoreProgress)), 0)
		r.becomes("jobs left", func() any { return r.stats()[other].Pending() }, left)
	}

	erase(job.Selection{Filter: job.Filter{Tenant: "gone", Status: job.Dead}}, 6)
	erase(job.Selection{Filter: job.Filter{Tenant: "gone", Routes: job.OnlyRoutes([]string{"third"})}}, 6)
	erase(job.Selection{Filter: job.Filter{Tenant: "gone"}, Limit: 1}, 6)
	erase(job.Selection{Filter: job.Filter{Tenant: "gone"}, IDs: idsOf(r.job())}, 6)
	erase(job.Selection{Filter: job.Filter{Tenant: "gone"}}, 4)
	r.entries(job.Queued, stay...)
}
