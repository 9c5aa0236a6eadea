package upstream

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/valyala/fasthttp"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/routing/flow"
	"relay/internal/testkit/relaytest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func configFor(rawURL string, tweaks ...func(*config.Route)) *config.Config {
	route := &config.Route{
		Name: "r", URL: must(url.Parse(rawURL)), MaxAttempts: 3, MaxResponseBytes: 10 << 20, MaxSyncCalls: 1,
		Timeout: relaytest.Patience, StreamIdleTimeout: relaytest.Patience,
		JobBackoff: config.Backoff{Base: time.Millisecond, Max: time.Second, MaxRetryAfter: time.Minute},
	}
	for _, tweak := range tweaks {
		tweak(route)
	}
	return &config.Config{Routes: map[string]*config.Route{"r": route}}
}

func routeTo(t testing.TB, rawURL string, tweaks ...func(*config.Route)) *Route {
	table := NewTable(configFor(rawURL, tweaks...), metrics.NewSet(), "1.2.3")
	t.Cleanup(table.Close)
	return table.Route("r")
}

func newJob(headers ...string) *job.Job {
	j := &job.Job{ID: job.NewID(time.Now()), Route: "r", Mode: job.Async}
	j.Method, j.Body = "POST", []byte("hello")
	for _, header := range headers {
		j.Header = append(j.Header, header+"\r\n"...)
	}
	return j
}

func deliver(t testing.TB, r *Route, j *job.Job, want job.Outcome) Delivery {
	t.Helper()
	s := r.Deliver(context.Background(), j, flow.Permit{}, nil, nil)
	if s.Outcome != want {
		t.Errorf("the outcome is %d, want %d, after %+v", s.Outcome, want, j.LastAttempt())
	}
	return s
}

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

func TestOnlyA2xxDeliversAJob(t *testing.T) {
	up := relaytest.NewUpstream(t, nil)
	r := routeTo(t, up.URL, func(r *config.Route) { r.DeadStatuses = []int{422} })
	for _, c := range []struct {
		handler http.HandlerFunc
		want    job.Outcome
	}{
		{answer(200, ""), job.Succeed},
		{answer(204, "", "X-Should-Retry: true"), job.Succeed},
		{answer(302, "", "Location: /ok"), job.Retry},
		{answer(400, ""), job.Retry},
		{answer(503, ""), job.Retry},
		{answer(422, ""), job.Die},
		{answer(422, "", "X-Should-Retry: true"), job.Retry},
		{answer(503, "", "Stripe-Should-Retry: false"), job.Die},
	} {
		up.Handle(c.handler)
		deliver(t, r, newJob(), c.want)
	}
	if n := len(up.Calls()); n != 8 {
		t.Errorf("eight attempts made %d requests", n)
	}
	if got := [2]uint64{r.Counters.JobAttempts.Success.Get(), r.Counters.JobAttempts.Failure.Get()}; got != [2]uint64{2, 6} {
		t.Errorf("successes and failures are counted as %v", got)
	}
}

func TestJobDiesAfterItsLastAttemptUnderOneKey(t *testing.T) {
	up := relaytest.NewUpstream(t, relaytest.InTurn(
		answer(429, "later", "Retry-After: 7200"),
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		answer(500, "broken")))
	r, j := routeTo(t, up.URL), newJob("Idempotency-Key: ")
	if s := deliver(t, r, j, job.Retry); s.Wait < time.Minute || s.Wait > time.Minute+time.Millisecond {
		t.Errorf("the wait is %v", s.Wait)
	}
	deliver(t, r, j, job.Retry)
	deliver(t, r, j, job.Die)
	for i, call := range up.Calls() {
		if got, want := fmt.Sprint(call.Header["Idempotency-Key"], call.Header["X-Relay-Attempt"]), fmt.Sprintf("[%s] [%d]", j.ID, i+1); got != want {
			t.Errorf("the key and attempt are %s, want %s", got, want)
		}
	}
	if last := j.LastAttempt(); !j.OutcomeUnknown || last.Number != 3 || last.ResponseBody != "broken" || !strings.Contains(last.Error, "500") {
		t.Errorf("the job ends as %+v", j.Progress)
	}
}

// isCut reports whether the job's one attempt is on the record as cut short.
func isCut(d Delivery, j *job.Job) bool {
	return d.Outcome == job.Retry && d.Wait == 0 && !d.Conclusive &&
		j.AttemptCount == 0 && len(j.Attempts) == 1 && bool(j.Attempts[0].Uncounted) && j.OutcomeUnknown
}

func TestCancelledAttemptIsShownAndNotCounted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
		cancel()
		relaytest.Hang(w, req)
	})
	r, j := routeTo(t, up.URL), newJob()
	if s := r.Deliver(ctx, j, flow.Permit{}, nil, nil); !isCut(s, j) {
		t.Errorf("the outcome is %d after %+v", s.Outcome, j.Progress)
	}
	if s := r.Deliver(ctx, j, flow.Permit{}, nil, nil); s.Outcome != job.Release || len(j.Attempts) != 1 || len(up.Calls()) != 1 {
		t.Errorf("once cancelled, the outcome is %d after %+v", s.Outcome, j.Progress)
	}
}

func TestEndlessResponseHoldsNoWorker(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
		for req.Context().Err() == nil {
			_, _ = io.WriteString(w, ".")
			w.(http.Flusher).Flush()
			<-time.After(10 * time.Millisecond)
		}
	})
	r, j := routeTo(t, up.URL, func(r *config.Route) { r.Timeout, r.StreamIdleTimeout = 2*time.Second, 100*time.Millisecond }), newJob()
	if deliver(t, r, j, job.Succeed); !strings.Contains(j.LastAttempt().Error, "broke off") {
		t.Errorf("the attempt is %+v", j.LastAttempt())
	}
}

func TestRouteSetsHeadersAndSignsEachAttempt(t *testing.T) {
	up, key := relaytest.NewUpstream(t, nil), []byte("signing key")
	r := routeTo(t, strings.Replace(up.URL, "//", "//user:pass@", 1), func(r *config.Route) {
		r.Headers, r.SigningKeys = map[string]string{"X-Account": "real"}, [][]byte{key}
	})
	j := newJob("x-account: fake", "Authorization: fake", "Webhook-Signature: fake", "Idempotency-Key: own")
	before := string(j.Header)
	deliver(t, r, j, job.Succeed)

	h := up.Calls()[0].Header
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.hello", j.ID, h.Get("webhook-timestamp"))
	for name, want := range map[string]string{
		"X-Account": "real", "Authorization": "Basic dXNlcjpwYXNz", "Idempotency-Key": "own",
		"Webhook-Id": j.ID.String(), "Webhook-Signature": "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)),
	} {
		if got := strings.Join(h[name], "|"); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if string(j.Header) != before {
		t.Errorf("the job's own header became %q", j.Header)
	}
}

func TestReloadKeepsTheGateAndTheCountOfCalls(t *testing.T) {
	first, second := relaytest.NewUpstream(t, nil), relaytest.NewUpstream(t, nil)
	table := NewTable(configFor(first.URL), metrics.NewSet(), "1.2.3")
	defer table.Close()
	old := table.Route("r")
	old.BeginSyncCall()
	table.Reload(configFor(second.URL))
	current := table.Route("r")
	if current.Gate != old.Gate || current.BeginSyncCall() {
		t.Error("the reload reset the route's state")
	}
	deliver(t, old, newJob(), job.Succeed)
	deliver(t, current, newJob(), job.Succeed)
	if len(first.Calls()) != 1 || len(second.Calls()) != 1 || old.idle.count > 0 {
		t.Error("each Route should reach its own upstream, and the old one keep no connection")
	}
	if table.Reload(&config.Config{}); table.Route("r") != nil {
		t.Error("a removed route is still there")
	}
}

func TestLongIdleConnectionsAreClosed(t *testing.T) {
	r := routeTo(t, relaytest.NewUpstream(t, nil).URL)
	deliver(t, r, newJob(), job.Succeed)
	c := r.idle.origins[r.Origin()].conns[0]
	if r.idle.reap(c.expires.Add(-time.Second)); !c.isAlive() {
		t.Fatal("a fresh connection was closed")
	}
	if r.idle.reap(time.Now().Add(maxIdleTime)); c.isAlive() || r.idle.count > 0 || len(r.idle.origins) > 0 {
		t.Error("an old connection was kept")
	}
}

func TestAttemptsAreLoggedAsConfigured(t *testing.T) {
	up := relaytest.NewUpstream(t, nil)
	table := NewTable(&config.Config{}, metrics.NewSet(), "")
	defer table.Close()
	for setting, want := range map[string]int{"none": 0, "failed": 1, "all": 2} {
		var lines strings.Builder
		cfg, j := configFor(up.URL), newJob()
		cfg.Log.Attempts, j.Tenant, j.TraceID = setting, "acme", "4bf9"
		table.Logger = slog.New(slog.NewTextHandler(&lines, nil))
		table.Reload(cfg)
		up.Handle(relaytest.Statuses(503, 200))
		deliver(t, table.Route("r"), j, job.Retry)
		deliver(t, table.Route("r"), j, job.Succeed)
		got := lines.String()
		if strings.Count(got, fmt.Sprintf("id=%s route=r tenant=acme trace_id=4bf9 status_code=", j.ID)) != want || want > 0 && !strings.Contains(got, "status_code=503") {
			t.Errorf("attempts = %q logs %s", setting, got)
		}
	}
}

func BenchmarkDeliver(b *testing.B) {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	defer ln.Close()
	go func() {
		_ = fasthttp.Serve(ln, func(ctx *fasthttp.RequestCtx) { ctx.SetBodyString(`{"id":"49a3999c-0ce1-4ea6-ab68-afcd6dc2e794"}`) })
	}()
	r := routeTo(b, "http://"+ln.Addr().String()+"/v1/emails")
	b.SetParallelism(16)
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		j := newJob("Content-Type: application/json", "Authorization: Bearer re_0123456789")
		j.Body = make([]byte, 1024)
		for pb.Next() {
			j.Progress = job.Progress{}
			if s := r.Deliver(b.Context(), j, flow.Permit{}, nil, nil); s.Outcome != job.Succeed {
				b.Errorf("the attempt failed: %+v", j.LastAttempt())
				return
			}
		}
	})
}
