package admin

import (
	"context"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/store"
)

// PassedOver counts the selected jobs that a bulk replay leaves in the DLQ, each under one cause.
type PassedOver struct {
	Refused  int `json:"skipped,omitempty"` // nearly always, because their endpoint has been deleted
	Disabled int `json:"skipped_disabled"`  // for a disabled endpoint
	Expired  int `json:"skipped_expired"`
}

func (a *Admin) replayDead(ctx context.Context, c *fasthttp.RequestCtx) error {
	var b bulk
	if err := b.read(c, b.setForReplay); err != nil {
		return err
	}
	if err := narrowToDead(&b.Filter); err != nil {
		return err
	}
	if err := a.checkRoute(ctx, b.Route); err != nil {
		return err
	}
	if err := a.opts.Endpoints.Refresh(ctx); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // millions of jobs take as long as they take
	// An edit is checked against every job first, so that a refusal changes none.
	if b.dryRun || !b.replay.IsZero() {
		preview, err := whileCallerWaits(ctx, c, func(ctx context.Context) (bulkReply, error) { return a.previewReplay(ctx, &b) })
		if err != nil {
			return err
		}
		if b.dryRun {
			return reply(c, preview)
		}
	}
	passed := new(PassedOver)
	b.replay.Allow = func(j *job.Job) bool {
		if a.passesOver(&b, j, passed) {
			return false
		}
		if a.checkEdit(b.replay.Edit, j) != nil { // it has died since the check
			passed.Refused++
			return false
		}
		return true
	}
	count, err := dlq.Replay(ctx, a.opts.Store, b.Selection, b.replay)
	return a.replyBulk(c, &b, "replay", bulkReply{Status: "requeued", Count: count, PassedOver: passed}, err)
}

// passesOver reports whether the replay leaves j in the DLQ, and if so counts it. Expiry
// is the last cause, so that its count is of the jobs that include_expired would add.
func (a *Admin) passesOver(b *bulk, j *job.Job, passed *PassedOver) bool {
	switch e := a.opts.Endpoints.Of(j); {
	case j.Endpoint != "" && e == nil:
		passed.Refused++
	case e != nil && e.Disabled:
		passed.Disabled++
	case !b.includeExpired && j.HasExpired(time.Now()):
		passed.Expired++
	default:
		return false
	}
	return true
}

// previewReplay counts what a bulk replay would do, or says why its edit is refused.
// It reads only the jobs that have an endpoint or an edit to check, or have expired.
func (a *Admin) previewReplay(ctx context.Context, b *bulk) (bulkReply, error) {
	preview := newDryRun()
	preview.PassedOver = new(PassedOver)
	expired, err := a.expiredAmong(ctx, b)
	if err != nil {
		return preview, err
	}
	needsJob := func(e store.Entry) bool {
		route := a.opts.Routes.Route(e.Route)
		return !b.replay.IsZero() || route == nil || route.Endpoints != nil || expired[e.ID]
	}
	_, err = dlq.UpToLimit(ctx, a.opts.Store, b.Selection, func(batch []store.Entry, most int) (taken int, _ error) {
		jobs, err := a.loadWhere(ctx, batch, needsJob)
		if err != nil {
			return 0, err
		}
		for i := 0; i < len(batch) && taken < most; i++ {
			if needsJob(batch[i]) {
				j := jobs[batch[i].ID]
				if j == nil || a.passesOver(b, j, preview.PassedOver) {
					continue
				}
				if err := a.checkEdit(b.replay.Edit, j); err != nil {
					return 0, err
				}
			}
			preview.add(batch[i].OutcomeUnknown)
			taken++
		}
		return taken, nil
	})
	return preview, err
}

// expiredAmong returns at least those of the selected jobs that the replay would pass over as expired.
func (a *Admin) expiredAmong(ctx context.Context, b *bulk) (map[job.ID]bool, error) {
	expired := map[job.ID]bool{}
	if b.includeExpired {
		return expired, nil
	}
	s := b.Selection
	s.ExpiredBy, s.Limit, s.Q, s.Text = time.Now(), 0, "", ""
	err := a.opts.Store.Scan(ctx, s, func(e store.Entry) { expired[e.ID] = true })
	return expired, err
}

func (a *Admin) loadWhere(ctx context.Context, batch []store.Entry, wanted func(store.Entry) bool) (map[job.ID]*job.Job, error) {
	entries := slices.DeleteFunc(slices.Clone(batch), func(e store.Entry) bool { return !wanted(e) })
	if len(entries) == 0 {
		return nil, nil
	}
	loaded, err := a.opts.Store.Load(ctx, entries)
	jobs := make(map[job.ID]*job.Job, len(loaded))
	for _, j := range loaded {
		jobs[j.ID] = &j.Job
	}
	return jobs, err
}
