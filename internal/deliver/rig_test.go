package deliver

import (
	"bytes"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"relay/internal/config"
	"relay/internal/intake"
	"relay/internal/job"
	"relay/internal/routing"
	"relay/internal/store"
	"relay/internal/store/datadir"
	"relay/internal/store/governor"
	"relay/internal/store/local"
	"relay/internal/webhook/endpoint"
)

// rig is a dispatcher on the real local store and the real upstream client. In a
// synctest bubble the mock upstream stays outside, and the clock stands still
// while an attempt is on the wire.
type rig struct {
	*Dispatcher
	t   *testing.T
	log bytes.Buffer // read it only while the dispatcher is at rest

	mu        sync.Mutex
	delivered []job.Record
}

func loadConfig(t *testing.T, text string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "relay.toml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	cfg, err := config.Load(path)
	check(t, err)
	return cfg
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T, toml string, wrap ...func(store.Store) store.Store) *rig {
	r := &rig{t: t}
	set := metrics.NewSet()
	folder, err := datadir.Open(t.TempDir())
	check(t, err)
	var jobs store.Store
	governor := governor.New()
	jobs, err = local.Open(folder, local.Options{
		Metrics: set, Logger: slog.New(slog.DiscardHandler), Governor: governor,
		Finished: func(j *job.Job, status job.Status) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.delivered = append(r.delivered, j.Record(status))
		},
	})
	check(t, err)
	for _, w := range wrap {
		jobs = w(jobs)
	}
	routes := routing.NewTable(loadConfig(t, toml), set, "test")
	acceptor := &intake.Acceptor{Routes: routes, Store: jobs}
	endpoints, err := endpoint.Open(t.Context(), endpoint.Options{Store: jobs, Acceptor: acceptor, Routes: routes, Metrics: set, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	_, isRemote := jobs.(*remoteStore)
	r.Dispatcher = Start(Options{
		Routes: routes, Store: jobs, Acceptor: acceptor, Endpoints: endpoints, Governor: governor, IsRemote: isRemote,
		Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
	})
	t.Cleanup(func() {
		r.Shutdown(t.Context())
		endpoints.Close()
		routes.Close()
		check(t, jobs.Close())
		check(t, folder.Close())
	})
	return r
}

func (r *rig) reload(toml string) {
	r.Routes.Reload(loadConfig(r.t, toml))
	r.Reload()
}

// enqueue submits n jobs, each shaped by the options.
func (r *rig) enqueue(route string, n int, options ...func(*job.Job)) {
	r.t.Helper()
	jobs := make([]*job.Job, n)
	for i := range jobs {
		jobs[i] = &job.Job{ID: job.NewID(time.Now()), Route: route, Mode: job.Async, Request: job.Request{Method: http.MethodPost}}
		for _, shape := range options {
			shape(jobs[i])
		}
	}
	_, err := r.Store.Enqueue(r.t.Context(), jobs, job.Quota{})
	check(r.t, err)
}

// forTenant also names the tenant in the path, for the upstream to see.
func forTenant(name string) func(*job.Job) {
	return func(j *job.Job) { j.Tenant, j.Path = name, "/"+name }
}

func (r *rig) stats(route string) store.RouteStats {
	stats, err := r.Store.Stats(r.t.Context())
	check(r.t, err)
	return stats[route]
}

func (r *rig) records() []job.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.delivered)
}
