package upstream

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http/httpproxy"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func configFor(rawURL string, tweaks ...func(*config.Route)) *config.Route {
	route := &config.Route{
		Name: "r", URL: must(url.Parse(rawURL)), MaxAttempts: 3, MaxResponseBytes: 10 << 20, MaxSyncCalls: 1,
		Timeout: relaytest.Patience, StreamIdleTimeout: relaytest.Patience,
		JobBackoff: config.Backoff{Base: time.Millisecond, Max: time.Second, MaxRetryAfter: time.Minute},
	}
	for _, tweak := range tweaks {
		tweak(route)
	}
	return route
}

// reload returns the client that follows old, which may be nil.
func reload(t testing.TB, old *Client, rawURL string, tweaks ...func(*config.Route)) *Client {
	c := NewClient(configFor(rawURL, tweaks...), httpproxy.Config{}, "relay/1.2.3", old)
	t.Cleanup(c.Transport.Close)
	return c
}

func routeTo(t testing.TB, rawURL string, tweaks ...func(*config.Route)) *Client {
	return reload(t, nil, rawURL, tweaks...)
}

type caller struct{ ctx context.Context }

func (c caller) Context() context.Context { return c.ctx }

type delivery struct {
	job.Settlement
	Conclusive bool
}

// attempts are reused, as a worker reuses its own.
var attempts = sync.Pool{New: func() any { return new(Attempt) }}

// attempt takes a job through the steps of an attempt, with no gate.
func attempt(ctx context.Context, c *Client, j *job.Job, to *Target) delivery {
	a := attempts.Get().(*Attempt)
	defer attempts.Put(a)
	a.Send(c, &Request{Job: j, Mode: job.Async, Caller: caller{ctx}, To: to})
	a.Finish()
	v := Judge(c.Route, j, &a.Facts)
	a.Record(v)
	return delivery{a.EndJob(v), a.Facts.IsConclusive()}
}

func newJob(headers ...string) *job.Job {
	j := &job.Job{ID: job.NewID(time.Now()), Route: "r", Mode: job.Async}
	j.Method, j.Body = "POST", []byte("hello")
	for _, header := range headers {
		j.Header = append(j.Header, header+"\r\n"...)
	}
	return j
}

func deliver(t testing.TB, r *Client, j *job.Job, want job.Outcome) delivery {
	t.Helper()
	s := attempt(context.Background(), r, j, nil)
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
func isCut(d delivery, j *job.Job) bool {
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
	if s := attempt(ctx, r, j, nil); !isCut(s, j) {
		t.Errorf("the outcome is %d after %+v", s.Outcome, j.Progress)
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

func TestAnErrorNamesAStatusOnlyIfItHasAName(t *testing.T) {
	for status, want := range map[int]string{503: "the upstream answered 503 Service Unavailable", 529: "the upstream answered 529"} {
		j := newJob()
		deliver(t, routeTo(t, relaytest.NewUpstream(t, relaytest.Statuses(status)).URL), j, job.Retry)
		if got := j.LastError(); got != want {
			t.Errorf("the error is %q, want %q", got, want)
		}
	}
}
