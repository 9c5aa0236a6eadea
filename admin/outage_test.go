package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"relay/internal/config"
	"relay/internal/httpd"
	"relay/internal/httpd/auth"
	"relay/internal/intake"
	"relay/internal/job"
	"relay/internal/observe/audit"
	"relay/internal/observe/history"
	"relay/internal/routing"
	"relay/internal/store"
	"relay/internal/webhook/endpoint"
)

// The calls' ordinary behaviour is tested on the built binary, in internal/testkit/e2e.
// Here a Store fails at a chosen step, which no real one does on request.

var errAway = fmt.Errorf("%w: the database is away", job.ErrUnavailable)

// failingStore holds more dead jobs than one batch takes. It handles so many of them
// in a bulk action or an export, then fails.
type failingStore struct {
	store.Store
	left    *atomic.Int64
	audited chan []byte
	stopped chan struct{} // gets a value when a search begins, and is closed when it stops
}

func (s failingStore) Peek(context.Context, job.ID) (*store.Stored, int, error) {
	return nil, 0, errAway
}

func (s failingStore) Stats(context.Context) (map[string]store.RouteStats, error) {
	if s.left.Load() > 0 {
		return nil, nil
	}
	return nil, errAway
}

func (s failingStore) Watch(context.Context, string, func(store.Row)) error { return nil }

func (s failingStore) Put(_ context.Context, r store.Row) error {
	s.audited <- r.Value
	return nil
}

func (s failingStore) Refresh(context.Context) error { return nil }

// search stands for a search for text that never ends by itself.
func (s failingStore) search(ctx context.Context) error {
	s.stopped <- struct{}{}
	<-ctx.Done()
	close(s.stopped)
	return ctx.Err()
}

func (s failingStore) List(ctx context.Context, _ job.Filter, _ job.Page) (store.Listing, error) {
	return store.Listing{}, s.search(ctx)
}

func (s failingStore) Scan(ctx context.Context, selection job.Selection, yield func(store.Entry)) error {
	if selection.Text != "" {
		return s.search(ctx)
	}
	for range 100_000 {
		yield(store.Entry{ID: job.NewID(time.Now()), Route: "mail", Size: 1 << 20}) // a batch each
	}
	return nil
}

func (s failingStore) Load(_ context.Context, entries []store.Entry) ([]*store.Stored, error) {
	if s.left.Add(-1) < 0 {
		return nil, errAway
	}
	return []*store.Stored{{Status: job.Dead, Job: job.Job{ID: entries[0].ID, Request: job.Request{Body: []byte(strings.Repeat("x", 1000))}}}}, nil
}

func (s failingStore) HoldBack(context.Context, []store.Entry) (func(), error) { return func() {}, nil }

func (s failingStore) Revive(context.Context, []*store.Stored, bool) (int, error) { return 1, nil }

func (s failingStore) Drop(ctx context.Context, entries []store.Entry, _ job.Status) (int, error) {
	jobs, err := s.Load(ctx, entries)
	return len(jobs), err
}

type outage struct {
	url   string
	store failingStore
	log   *history.Log
}

func startOutage(t *testing.T, after int) outage {
	t.Helper()
	t.Setenv("RELAY_ADMIN_PASSWORD", "")
	dir := t.TempDir()
	path := filepath.Join(dir, "relay.toml")
	if err := os.WriteFile(path, []byte("[routes.mail]\nurl = \"http://127.0.0.1:9\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	log, err := history.Open(filepath.Join(dir, "history"), history.Options{Entries: 10})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { log.Close() })
	listener, err := httpd.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}

	o := outage{"http://" + listener.Addr().String(), failingStore{left: new(atomic.Int64), audited: make(chan []byte, 1), stopped: make(chan struct{}, 1)}, log}
	o.store.left.Store(int64(after))
	set, logger, paths := metrics.NewSet(), slog.New(slog.DiscardHandler), httpd.NewRouter()
	routes := routing.NewTable(cfg, set, "test")
	acceptor := &intake.Acceptor{Routes: routes, Store: o.store}
	endpoints, err := endpoint.Open(t.Context(), endpoint.Options{Store: o.store, Acceptor: acceptor, Routes: routes, Metrics: set, Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(endpoints.Close)
	actions, err := audit.Open(t.Context(), o.store, logger)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { actions.Close() })
	New(Options{
		Acceptor: acceptor,
		Routes:   routes, Store: o.store, History: log, Endpoints: endpoints, Audit: actions, Guard: auth.New(cfg), Metrics: set, Logger: logger,
	}).Register(paths)
	server := httpd.NewServer(paths.Handler, logger)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_ = server.Shutdown()
		routes.Close()
	})
	return o
}

func (o outage) call(t *testing.T, method, path, body string) (status int, reply string, readErr error) {
	t.Helper()
	req, err := http.NewRequest(method, o.url+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), err
}

func TestABulkCallThatFailsMidwaySaysHowManyItDid(t *testing.T) {
	for _, action := range []string{"dlq/replay", "dlq/discard", "requests/cancel"} {
		o := startOutage(t, 37)
		status, body, _ := o.call(t, "POST", "/api/v1/"+action, `{"route":"mail"}`)
		var reply struct {
			Count int
			Error struct{ Code, Message string }
		}
		if err := json.Unmarshal([]byte(body), &reply); err != nil || status != 503 || reply.Count != 37 ||
			reply.Error.Code != "storage_unavailable" || !strings.Contains(reply.Error.Message, "37 jobs") {
			t.Errorf("%s: %d %s", action, status, body)
		}
		if entry := <-o.store.audited; !strings.Contains(string(entry), `"count":37`) {
			t.Errorf("%s: the audit has %s", action, entry)
		}
	}
}

func TestAnExportThatFailsNeverEndsCleanly(t *testing.T) {
	for _, after := range []int{0, 1, 31, 40, 500} {
		status, body, err := startOutage(t, after).call(t, "GET", "/api/v1/dlq/export", "")
		if told := status == 503 && strings.Contains(body, "the database is away"); !told && err == nil {
			t.Errorf("failing after %d records: a clean %d of %d bytes", after, status, len(body))
		}
	}
}

func TestAnExportStreamsAndStopsWhenItsReaderLeaves(t *testing.T) {
	o := startOutage(t, 1<<40)
	resp, err := http.Get(o.url + "/api/v1/dlq/export")
	if err != nil {
		t.Fatal(err)
	}
	var first job.Record
	if err := json.NewDecoder(resp.Body).Decode(&first); err != nil || first.ID.IsZero() {
		t.Errorf("first record: %+v, %v", first, err)
	}
	resp.Body.Close()
	var entry audit.Entry
	if err := json.Unmarshal(<-o.store.audited, &entry); err != nil || entry.Count == 0 || entry.Count == 100_000 {
		t.Errorf("the export ended after %d records: %v", entry.Count, err)
	}
}

func TestASearchStopsWhenItsCallerLeaves(t *testing.T) {
	const dryRun = `{"text":"x","dry_run":true}`
	for _, call := range [][3]string{
		{"GET", "requests?text=x"}, {"GET", "dlq?text=x"}, {"GET", "dlq/summary?text=x"}, {"GET", "dlq/export?text=x"},
		{"POST", "dlq/replay", dryRun}, {"POST", "dlq/discard", dryRun}, {"POST", "requests/cancel", dryRun},
	} {
		o := startOutage(t, 1)
		conn, err := net.Dial("tcp", strings.TrimPrefix(o.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(conn, "%s /api/v1/%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", call[0], call[1], len(call[2]), call[2])
		<-o.store.stopped
		conn.Close()
		select {
		case <-o.store.stopped:
		case <-time.After(callTimeout / 2):
			t.Fatalf("%s went on without its caller", call[1])
		}
	}
}

func TestWhatNeedsNoStoreAnswersWithoutIt(t *testing.T) {
	o := startOutage(t, 0)
	status, body, _ := o.call(t, "GET", "/metrics", "")
	if status != 200 || !strings.Contains(body, `relay_breaker_open{route="mail"} 0`) || !strings.Contains(body, "go_goroutines") {
		t.Errorf("/metrics: %d %s", status, body)
	}
	if strings.Contains(body, "relay_dlq_jobs") {
		t.Error("/metrics claims to know the size of the DLQ")
	}

	logged := &job.Job{ID: job.NewID(time.Now()), Route: "mail", Mode: job.Sync}
	o.log.Add(logged, job.Failed)
	for path, want := range map[string]int{
		"/api/v1/stats":                                      200,
		"/api/v1/requests/" + logged.ID.String():             200,
		"/api/v1/requests/" + job.NewID(time.Now()).String(): 503, // not 404: nobody knows
		"/api/v1/routes":                                     503,
	} {
		if status, body, _ := o.call(t, "GET", path, ""); status != want {
			t.Errorf("%s: %d %s, want %d", path, status, body, want)
		}
	}
}
