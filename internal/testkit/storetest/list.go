package storetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/store"
)

func listBehaviours() []behaviour {
	return append(filterBehaviours(), []behaviour{
		{"lists come in pages, newest first", pages},
		{"each filter picks its jobs", filters},
		{"search sees masked text, in any case and any bytes", searches},
		{"attributes pick jobs exactly", filtersByAttribute},
		{"text is found in all that a record shows, and in no secret", searchesText},
		{"a search stops when its caller leaves", stopsSearching},
	}...)
}

func (r *rig) list(f job.Filter, p job.Page) ([]job.ID, store.Listing) {
	r.Helper()
	list, err := r.Store.List(r.ctx, f, p)
	r.ok(err)
	ids := []job.ID{}
	for _, item := range list.Jobs {
		ids = append(ids, item.ID)
	}
	return ids, list
}

func (r *rig) lists(f job.Filter, want ...*job.Job) {
	r.Helper()
	ids, list := r.list(f, job.Page{Limit: 50})
	r.equal(fmt.Sprintf("list of %+v", f), []any{ids, list.Total, list.More}, []any{idsOf(want...), len(want), false})
}

func pages(r *rig) {
	gzipped := func(j *job.Job) { j.Header = j.Header.With("Content-Encoding", "gzip") }
	jobs := []*job.Job{r.add(), r.add(dead(500), gzipped)}
	for range 2 {
		jobs = append(jobs, r.add(), r.add(dead(500)))
	}
	slices.Reverse(jobs)
	page := job.Page{Limit: 2}
	for i := 0; i < len(jobs); i += 2 {
		ids, list := r.list(job.Filter{}, page)
		r.equal("page", []any{ids, list.Total, list.More}, []any{idsOf(jobs[i : i+2]...), 6, i < 4})
		want := []job.Record{jobs[i].Brief(job.Dead), jobs[i+1].Brief(job.Queued)}
		want[0].BodyPreview, want[1].BodyPreview = `{"n":1}`, `{"n":1}`
		if i == 4 { // the gzipped one has none
			want[0].BodyPreview = ""
		}
		r.equal("records", []job.Record{list.Jobs[0].Brief(), list.Jobs[1].Brief()}, want)
		page.Before = ids[1]
	}
}

func filters(r *rig) {
	busy, failing := r.add(), r.add()
	r.settle(r.claim(busy, failing)[1], 503, job.Settlement{Outcome: job.Retry, Wait: time.Minute})
	r.status(failing, job.Retrying)
	queued, lost, refused := r.add(on(other)), r.add(dead(0)), r.add(dead(503))

	r.lists(job.Filter{}, refused, lost, queued, failing, busy)
	r.lists(job.Filter{Route: other}, queued)
	r.lists(job.Filter{Route: "\xff\x00"})
	r.lists(job.Filter{Status: job.Queued}, queued)
	r.lists(job.Filter{Status: job.Delivering}, busy)
	r.lists(job.Filter{Status: job.Retrying}, failing)
	r.lists(job.Filter{Status: job.Failed}, refused, lost)
	r.lists(job.Filter{StatusCode: new(503)}, refused, failing)
	r.lists(job.Filter{StatusCode: new(0)}, lost)
	r.lists(job.Filter{Routes: job.OnlyRoutes([]string{other, "absent"})}, queued)
	r.lists(job.Filter{Routes: job.OnlyRoutes([]string{other}), Route: route})
	r.lists(job.Filter{Routes: job.OnlyRoutes(nil)})
	r.lists(job.Filter{StatusCode: new(0), Status: job.Dead}, lost)
	r.lists(job.Filter{Since: failing.ID.Time(), Until: lost.ID.Time()}, queued, failing)
	r.lists(job.Filter{DeadSince: refused.DeadAt}, refused)
	r.lists(job.Filter{DeadUntil: refused.DeadAt}, lost)
	r.lists(job.Filter{DeadSince: lost.DeadAt, Status: job.Queued})
}

func searches(r *rig) {
	usual, odd, lost := r.add(), r.add(at("/Ünï/100%_\x00\xff")), r.add(at(""), dead(0))
	for text, want := range map[string][]*job.Job{
		"SEND?token=***": {usual}, "hunter2": nil, strings.ToUpper(odd.ID.String()[4:]): {odd},
		"üNÏ": {odd}, "%": {odd}, "_\x00\xff": {odd}, "tion reset": {lost}, `'\`: nil,
	} {
		r.lists(job.Filter{Q: text}, want...)
	}
}

// picks checks a filter on waiting and dead jobs, in a list and in a scan.
func (r *rig) picks(f job.Filter, newestFirst ...*job.Job) {
	r.Helper()
	r.lists(f, newestFirst...)
	entries, err := dlq.Select(r.ctx, r.Store, job.Selection{Filter: f}, job.Queued, job.Retrying, job.Dead)
	r.ok(err)
	ids := []job.ID{}
	for _, e := range slices.Backward(entries) {
		ids = append(ids, e.ID)
	}
	r.equal(fmt.Sprintf("scan of %+v", f), ids, idsOf(newestFirst...))
}

func filtersByAttribute(r *rig) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	long, soon := strings.Repeat("k", 4000), time.Now().Add(time.Hour).Truncate(time.Millisecond)
	keyedJob, longKey := r.add(keyed("K\xff", time.Hour)), r.add(keyed(long, time.Hour), dead(0))
	traced := r.add(func(j *job.Job) { j.TraceID, j.ExpiresAt = trace, soon })
	acme, hook := r.add(of("Acme")), r.add(of("Acme"), to("ep"), dead(0))
	for range 2 {
		r.picks(job.Filter{Key: "K\xff"}, keyedJob)
		r.picks(job.Filter{Key: "k\xff"})
		r.picks(job.Filter{Key: long}, longKey)
		r.picks(job.Filter{Key: long[1:]})
		r.picks(job.Filter{TraceID: trace}, traced)
		r.picks(job.Filter{Tenant: "Acme"}, hook, acme)
		r.picks(job.Filter{Tenant: "Acme", Route: other})
		r.picks(job.Filter{Tenant: "Acme", Status: job.Dead}, hook)
		r.picks(job.Filter{Tenant: "Acm\x00"})
		r.picks(job.Filter{Endpoint: "ep"}, hook)
		r.picks(job.Filter{HadFailure: new(true)}, hook, longKey)
		r.picks(job.Filter{HadFailure: new(false)}, acme, traced, keyedJob)
		r.picks(job.Filter{ExpiredBy: soon}, traced)
		r.picks(job.Filter{ExpiredBy: soon.Add(-time.Millisecond)})
		r.reopen()
	}
	r.replay(only(hook), dlq.ReplayOptions{}, 1)
	r.picks(job.Filter{HadFailure: new(true), Status: job.Queued}, hook)
}

func searchesText(r *rig) {
	body := r.add(holding(strings.Repeat("filler ", 2000) + "Order-77 für ÄNNE, 300 \u212a"))
	header := r.add(func(j *job.Job) { j.Header = j.Header.With("x-shop", "Berlin").With("X-Shop", "Berlin") })
	answered := r.add(func(j *job.Job) {
		j.AddAttempt(job.Attempt{StatusCode: 422, ResponseBody: `no "<card>" here`}, true)
		j.DeadAt = time.Now()
	})
	named := r.add(of("Globex"), to("Hook-9"), keyed("Invoice-5", time.Hour))
	for text, want := range map[string][]*job.Job{
		"ORDER-77": {body}, "order-78": nil, "änne": {body}, "300 k": {body}, "x-shop: berlin": {header}, `"<CARD>"`: {answered},
		"globex": {named}, "hook-9": {named}, "invoice-5": {named}, named.ID.String(): {named},
		"hunter2": nil, "authorization: ***": {named, answered, header, body}, "token=***": {named, answered, header, body},
	} {
		r.picks(job.Filter{Text: text}, want...)
	}
	r.picks(job.Filter{Q: "order-77"})
	ids, list := r.list(job.Filter{Text: "json"}, job.Page{Before: named.ID, Limit: 2})
	r.equal("page", []any{ids, list.Total, list.More}, []any{idsOf(answered, header), 4, true})
}

func stopsSearching(r *rig) {
	r.add(dead(500))
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	_, err := r.Store.List(ctx, job.Filter{Text: "needle"}, job.Page{Limit: 1})
	r.fails(err, context.Canceled)
}
