package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"relay/internal/config"
	"relay/internal/httpd"
	"relay/internal/httpd/auth"
	"relay/internal/httpd/reading"
	"relay/internal/intake"
	"relay/internal/job"
	"relay/internal/observe/history"
	"relay/internal/routing"
	"relay/internal/store"
	"relay/internal/store/datadir"
	"relay/internal/store/local"
	"relay/internal/testkit/relaytest"
	"relay/internal/webhook/endpoint"
)

// rig is a Proxy on a real port with a real store. Nothing delivers its jobs.
type rig struct {
	*Proxy
	t    testing.TB
	addr string
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// startRig serves the given relay.toml. tweak may change what a file cannot say.
func startRig(t testing.TB, toml string, tweak ...func(*config.Config)) *rig {
	t.Helper()
	return startRigOn(t, func(s store.Store) store.Store { return s }, toml, tweak...)
}

// startRigOn gives the proxy what wrap makes of the local store.
func startRigOn(t testing.TB, wrap func(store.Store) store.Store, toml string, tweak ...func(*config.Config)) *rig {
	t.Helper()
	dir, log, set := t.TempDir(), slog.New(slog.DiscardHandler), metrics.NewSet()
	path := filepath.Join(dir, "relay.toml")
	if err := os.WriteFile(path, []byte(toml), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := must(config.Load(path))
	cfg.Admin.Password = ""
	for _, f := range tweak {
		f(cfg)
	}
	folder := must(datadir.Open(filepath.Join(dir, "data")))
	finished := must(history.Open(folder.Path("history"), history.Options{Entries: 10000, HasRoom: folder.HasRoom, Logger: log}))
	store := must(local.Open(folder, local.Options{Metrics: set, Logger: log, Finished: finished.Add}))
	routes := routing.NewTable(cfg, set, "test")
	endpoints := must(endpoint.Open(t.Context(), endpoint.Options{Store: store, Routes: routes, Metrics: set, Logger: log}))
	acceptor := &intake.Acceptor{Routes: routes, Store: wrap(store), Endpoints: endpoints}
	p := New(Options{Routes: routes, Store: acceptor.Store, Acceptor: acceptor, History: finished, Guard: auth.New(cfg), Logger: log})
	router := httpd.NewRouter()
	p.Register(router)
	server, ln := httpd.NewServer(router.Handler, log), must(httpd.Listen("127.0.0.1:0"))
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(func() {
		p.Abort()
		_ = server.Shutdown()
		_ = ln.Close()
		endpoints.Close()
		p.Routes.Close()
		_ = store.Close()
		_ = finished.Close()
		_ = folder.Close()
	})
	return &rig{Proxy: p, t: t, addr: ln.Addr().String()}
}

// startMock starts a rig whose route "r" leads to a mock and backs off briefly.
func startMock(t *testing.T, handler http.HandlerFunc, lines ...string) (*rig, *relaytest.Upstream) {
	t.Helper()
	up := relaytest.NewUpstream(t, handler)
	if !strings.Contains(strings.Join(lines, ""), "base_backoff_ms") {
		lines = append(lines, "base_backoff_ms = 1")
	}
	return startRig(t, up.Route("r", lines...)), up
}

func routeTo(url string, lines ...string) string {
	return fmt.Sprintf("[routes.r]\nurl = %q\n%s\n", url, strings.Join(lines, "\n"))
}

// wire is a connection on which a test writes requests byte for byte.
type wire struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

func newWire(t testing.TB, c net.Conn) *wire {
	_ = c.SetDeadline(time.Now().Add(relaytest.Patience))
	return &wire{Conn: c, t: t, reader: bufio.NewReader(c)}
}

// send opens a connection and writes text.
func (r *rig) send(text string) *wire {
	w := newWire(r.t, must(net.Dial("tcp", r.addr)))
	r.t.Cleanup(func() { _ = w.Close() })
	return w.send(text)
}

func (w *wire) send(text string) *wire {
	w.t.Helper()
	if _, err := io.WriteString(w, text); err != nil {
		w.t.Fatal(err)
	}
	return w
}

func request(method, target, body string, headers ...string) string {
	head := append([]string{method + " " + target + " HTTP/1.1", "Host: localhost"}, headers...)
	if body != "" {
		head = append(head, fmt.Sprint("Content-Length: ", len(body)))
	}
	return strings.Join(head, "\r\n") + "\r\n\r\n" + body
}

// reply is a response whose body may not have been read yet.
type reply struct {
	*http.Response
	t    testing.TB
	text string
}

func (w *wire) head(method string) reply {
	w.t.Helper()
	for {
		resp, err := http.ReadResponse(w.reader, &http.Request{Method: method}) //nolint:bodyclose // the wire closes with the test
		if err != nil {
			w.t.Fatalf("read the response: %v", err)
		}
		if resp.StatusCode != http.StatusContinue {
			return reply{Response: resp, t: w.t}
		}
	}
}

func (w *wire) reply(method string) reply {
	w.t.Helper()
	r := w.head(method)
	text, err := io.ReadAll(r.Body)
	if err != nil {
		w.t.Fatalf("read the body: %v", err)
	}
	r.text = string(text)
	return r
}

func (r *rig) do(method, target, body string, headers ...string) reply {
	r.t.Helper()
	w := r.send(request(method, target, body, headers...))
	defer w.Close()
	return w.reply(method)
}

func (r *rig) call(method, body string, headers ...string) reply {
	r.t.Helper()
	return r.do(method, syncPrefix+"r", body, headers...)
}

func (r *rig) submit(body string, headers ...string) reply {
	r.t.Helper()
	return r.do("POST", jobsPrefix+"r", body, headers...)
}

// want checks the status, and headers given as "Name: value", or "Name:" for none.
func (r reply) want(status int, headers ...string) reply {
	r.t.Helper()
	if r.StatusCode != status {
		r.t.Fatalf("status %d, want %d: %.500s", r.StatusCode, status, r.text)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		if got := strings.Join(r.Header.Values(name), "|"); got != strings.TrimSpace(value) {
			r.t.Errorf("%s is %q, want %q", name, got, strings.TrimSpace(value))
		}
	}
	return r
}

func (r reply) wantError(status int, code string) reply {
	r.t.Helper()
	r.want(status, "X-Relay-Error: "+code, "Content-Type: application/json")
	if !strings.HasPrefix(r.text, `{"error":{"code":"`+code+`","message":"`) {
		r.t.Errorf("the error's body is %s", r.text)
	}
	if (status == 429 || status == 503) && r.Header.Get("Retry-After") == "" {
		r.t.Error("Retry-After is missing")
	}
	return r
}

// expect reads the next part of a streamed body.
func (r reply) expect(text string) {
	r.t.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(r.Body, got); err != nil || string(got) != text {
		r.t.Fatalf("read %q, %v; want %q", got, err, text)
	}
}

func (r *rig) requests() history.Requests { return history.Requests{Store: r.Store, Log: r.History} }

// logged waits until n requests have the status, and returns the newest.
func (r *rig) logged(status job.Status, n int) (newest job.Record) {
	r.t.Helper()
	relaytest.Eventually(r.t, fmt.Sprintf("%d %s requests", n, status), func() bool {
		list := must(r.requests().List(context.Background(), job.Filter{Status: status}, job.Page{Limit: 1}))
		if list.Total == n {
			newest = must(reading.Find(context.Background(), r.requests(), list.Items[0].ID)).Record
		}
		return list.Total == n
	})
	return newest
}

// wantUnsent waits until n requests have the status, and checks that one made no attempt, for the cause.
func (r *rig) wantUnsent(status job.Status, n int, cause string) {
	r.t.Helper()
	r.logged(status, n)
	items := must(r.requests().List(context.Background(), job.Filter{Status: status}, job.Page{Limit: n})).Items
	if !slices.ContainsFunc(items, func(item job.Record) bool {
		return item.AttemptCount == 0 && !item.OutcomeUnknown && strings.Contains(item.LastError, cause)
	}) {
		r.t.Errorf("none of these was held back for %q: %+v", cause, items)
	}
}

func (r *rig) wantJobs(n int) {
	r.t.Helper()
	if got := must(r.Store.List(context.Background(), job.Filter{}, job.Page{Limit: 1})).Total; got != n {
		r.t.Fatalf("the store has %d jobs, want %d", got, n)
	}
}

func wantCalls(t *testing.T, up *relaytest.Upstream, n int) []relaytest.Call {
	t.Helper()
	calls := up.Calls()
	if len(calls) != n {
		t.Fatalf("the upstream got %d requests, want %d", len(calls), n)
	}
	return calls
}

// answer replies with a status, a body and "Name: value" headers.
func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Add(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// hangUp closes the connection without a response.
func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// rawUpstream hands each connection to serve, and returns its URL.
func rawUpstream(t testing.TB, serve func(*wire)) string {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = ln.Close() })
	go func() {
		for {
			c, err := ln.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				serve(newWire(t, c))
			}()
		}
	}()
	return "http://" + ln.Addr().String()
}

// readHead returns a request's line and headers, or "" if none comes.
func (w *wire) readHead() (head string) {
	for !strings.HasSuffix(head, "\r\n\r\n") {
		line, err := w.reader.ReadString('\n')
		if err != nil {
			return ""
		}
		head += line
	}
	return head
}

// canned answers each bodiless request with the same bytes.
func canned(response string) func(*wire) {
	return func(w *wire) {
		for w.readHead() != "" {
			_, _ = io.WriteString(w, response)
		}
	}
}
