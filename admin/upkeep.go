package admin

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"

	"relay/dlq"
	"relay/internal/httpd/auth"
	"relay/internal/store"
)

// registerUpkeep adds the calls that rewrite or copy all that relay stores.
func (a *Admin) registerUpkeep(r *router.Router) {
	r.POST("/api/v1/erase", a.api(auth.Operate, budgeted(a.erase)))
	r.POST("/api/v1/rekey", a.api(auth.Maintain, a.rekey))
	r.GET("/api/v1/backup", a.api(auth.Maintain, a.backup))
	r.GET("/api/v1/upkeep", a.api(auth.View, a.listUpkeep))
}

func (a *Admin) erase(ctx context.Context, c *fasthttp.RequestCtx) error {
	var b bulk
	if err := b.read(c, b.set); err != nil {
		return err
	}
	if !b.all && !b.isNarrowed() {
		return invalid(`with no filter and no ids this would erase every request; if you mean that, send {"all":true}`)
	}
	task := a.upkeep.begin(c, "erase")
	defer task.end()

	// The route is not checked: one that has left the configuration may still be in the request log.
	eraser := dlq.Eraser{Store: a.opts.Store, Log: a.opts.History}
	task.stage("finding the requests")
	if !b.dryRun && b.Limit == 0 {
		a.opts.History.EraseCalls(b.Selection)
	}
	ctx = context.WithoutCancel(ctx) // millions of requests take as long as they take
	entries, err := whileCallerWaits(ctx, c, func(ctx context.Context) ([]store.Entry, error) { return eraser.Select(ctx, b.Selection) })
	if err != nil {
		return err
	}
	if b.dryRun {
		preview := newDryRun()
		for _, e := range entries {
			preview.add(e.OutcomeUnknown)
		}
		return reply(c, preview)
	}

	count, err := eraser.Erase(ctx, b.Selection, entries, task.stage("removing the requests and their callbacks"))
	// Even with nothing to remove the logs are rewritten, so that a repeat completes an interrupted call.
	if err == nil {
		err = a.scrub(ctx, task)
	}
	if err := a.replyBulk(c, &b, "erase", bulkReply{Status: "erased", Count: count}, err); err != nil {
		return err
	}
	notCovered := a.notCovered(a.hasEndpoints())
	if b.Text != "" && b.ResponseRoutes != b.Routes {
		notCovered = append(notCovered, "kept responses that this key may not read")
	}
	return reply(c, object{"status": "erased", "count": count, "not_covered": notCovered})
}

// scrub rewrites the store first, since on a full disk that is what makes room.
func (a *Admin) scrub(ctx context.Context, task *upkeepTask) error {
	err := a.opts.Store.Scrub(ctx, task.stage("rewriting the jobs"))
	if err == nil {
		err = a.opts.History.Rewrite(ctx, task.stage("rewriting the request log"))
	}
	if err != nil {
		return fmt.Errorf("their bytes may still be on the disk: %w", err)
	}
	return nil
}

func (a *Admin) hasEndpoints() bool {
	for _, route := range a.opts.Routes.Config().Routes {
		if route.Endpoints != nil {
			return true
		}
	}
	return false
}

// notCovered names the places that may still hold what was erased, or hold it as it was before a rekeying.
func (a *Admin) notCovered(endpoints bool) (places []string) {
	cfg := a.opts.Routes.Config()
	if damaged, _ := fs.Glob(os.DirFS(cfg.Storage.Dir), "*/damaged/*"); len(damaged) > 0 {
		places = append(places, "damaged/")
	}
	places = append(places, "backups")
	if endpoints {
		places = append(places, "endpoints")
	}
	if cfg.Storage.PostgresURL != "" {
		places = append(places, "PostgreSQL's own files", "other relays' request logs")
	}
	return places
}

func (a *Admin) rekey(ctx context.Context, c *fasthttp.RequestCtx) error {
	if len(a.opts.Routes.Config().Storage.EncryptionKeys) == 0 {
		return refuse(fasthttp.StatusConflict, "no_encryption_key", "there is no key to encrypt with; set storage.encryption_keys, restart relay, and then rekey")
	}
	task := a.upkeep.begin(c, "rekey")
	defer task.end()
	a.audit(c, "rekey", "", 0, nil)
	ctx = context.WithoutCancel(ctx)
	if err := a.opts.History.Rewrite(ctx, task.stage("rewriting the request log")); err != nil {
		return err
	}
	if err := a.opts.Store.Rekey(ctx, task.stage("rewriting the jobs")); err != nil {
		return err
	}
	return reply(c, object{"status": "rekeyed", "not_covered": a.notCovered(false)})
}

// listUpkeep shows how far the caller's erasures and rekeyings have got.
func (a *Admin) listUpkeep(_ context.Context, c *fasthttp.RequestCtx) error {
	if err := readQuery(c, nil, options{}); err != nil {
		return err
	}
	return reply(c, object{"items": a.upkeep.of(callerOf(c).Actor)})
}

// Progress is an item of GET /api/v1/upkeep.
type Progress struct {
	Action string `json:"action"`
	Stage  string `json:"stage"`
	Done   int64  `json:"done"`
	Total  int64  `json:"total"` // 0 if it is not known
}

// upkeepTasks lists the long calls that are running.
type upkeepTasks struct {
	mu      sync.Mutex // guards running, and each task's progress
	running []*upkeepTask
}

type upkeepTask struct {
	all      *upkeepTasks
	actor    string
	progress Progress
}

func (u *upkeepTasks) begin(c *fasthttp.RequestCtx, action string) *upkeepTask {
	t := &upkeepTask{all: u, actor: callerOf(c).Actor, progress: Progress{Action: action}}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.running = append(u.running, t)
	return t
}

func (u *upkeepTasks) of(actor string) []Progress {
	u.mu.Lock()
	defer u.mu.Unlock()
	items := []Progress{}
	for _, t := range u.running {
		if t.actor == actor {
			items = append(items, t.progress)
		}
	}
	return items
}

// stage starts the task's next stage, and returns what takes its progress.
func (t *upkeepTask) stage(name string) store.Report {
	report := func(done, total int64) {
		t.all.mu.Lock()
		defer t.all.mu.Unlock()
		t.progress.Stage, t.progress.Done, t.progress.Total = name, done, total
	}
	report(0, 0)
	return report
}

func (t *upkeepTask) end() {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	t.all.running = slices.DeleteFunc(t.all.running, func(other *upkeepTask) bool { return other == t })
}
