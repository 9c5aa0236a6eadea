package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

func TestAProbeThatIsToldNotToRetryIsSentOnce(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Should-Retry", "false")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	r := relaytest.Start(t, up.Route("a", "max_attempts = 1", "breaker_failures = 1", "breaker_cooldown_ms = 20", "base_backoff_ms = 1"))
	r.WaitStatus(r.Submit("a", "opens the breaker"), job.Dead)
	id := r.Submit("a", "probes")
	relaytest.Eventually(t, "the probe's job to die", func() bool { return r.Record(id).Status == job.Dead || len(up.Calls()) > 2 })
	if got := r.Record(id); len(up.Calls()) != 2 || got.AttemptCount != 1 {
		t.Errorf("after %d calls the job is %+v", len(up.Calls()), got)
	}
}

// wantCutAttempt checks a job that was delivered by the attempt after one that was cut short.
func wantCutAttempt(t *testing.T, got job.Record, cause string) {
	t.Helper()
	if len(got.Attempts) != 2 || got.AttemptCount != 1 || !got.OutcomeUnknown {
		t.Fatalf("the job is %+v", got)
	}
	cut := got.Attempts[0]
	if !bool(cut.Uncounted) || cut.Number != 1 || !strings.Contains(cut.Error, cause) || cut.StartedAt.Before(got.CreatedAt) {
		t.Errorf("the attempt that was cut is %+v", cut)
	}
}

func TestAnAttemptThatAShutdownCutsIsOnTheRecord(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, relaytest.InTurn(relaytest.Hang, relaytest.Statuses(200)))
		r := relaytest.Start(t, storage+"server.shutdown_grace_ms = 1\n"+up.Route("a", "max_attempts = 1"))
		id := r.Submit("a", "{}")
		up.WaitCalls(1)
		r.Pause("a")
		r.Restart()
		if got := r.Record(id); got.Status != job.Queued || !got.OutcomeUnknown {
			t.Errorf("the waiting job is %+v", got)
		}
		r.Resume("a")
		wantCutAttempt(t, r.WaitStatus(id, job.Delivered), "shut down")
	})
}

func TestASlowAttemptThatACrashCutsIsOnTheRecordOnce(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, relaytest.InTurn(relaytest.Hang, relaytest.Statuses(200)))
	r := relaytest.Start(t, up.Route("a", "max_attempts = 1", "timeout_ms = 600000"))
	id := r.Submit("a", "{}")
	up.WaitCalls(1)
	stored := r.Record(id).ID
	relaytest.Eventually(t, "a second record of the job, the attempt's mark", func() bool {
		segment, _ := os.ReadFile(filepath.Join(r.DataDir, "queue", "00000000000000000001"))
		return bytes.Count(segment, stored[:]) == 2
	})
	if got := r.Record(id); got.OutcomeUnknown || len(got.Attempts) > 0 {
		t.Errorf("in flight the job is %+v", got)
	}
	r.Pause("a")
	for range 2 {
		r.Kill()
		r.Start()
	}
	r.Resume("a")
	wantCutAttempt(t, r.WaitStatus(id, job.Delivered), "crashed")
}

func TestAnAttemptWhoseLeaseLapsesIsOnTheRecord(t *testing.T) {
	t.Parallel()
	const key = `"MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="`
	for name, encryption := range map[string]string{"in clear": "", "encrypted": "encryption_keys = [" + key + "]\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := relaytest.NewUpstream(t, relaytest.InTurn(relaytest.Hang, relaytest.Statuses(200)))
			r := relaytest.Start(t, "[storage]\nlease_ms = 1000\npostgres_url = \""+pgtest.New(t).URL+"\"\n"+encryption+up.Route("a", "max_attempts = 1"))
			id := r.Submit("a", "{}")
			up.WaitCalls(1)
			r.Pause("a")
			r.Kill()
			r.Start()
			if got := r.WaitStatus(id, job.Queued); !got.OutcomeUnknown || len(got.Attempts) != 1 {
				t.Errorf("the waiting job is %+v", got)
			}
			r.Resume("a")
			wantCutAttempt(t, r.WaitStatus(id, job.Delivered), "lease ran out")
		})
	}
}

func TestTheJobThatGetsAnEndpoints410IsInTheDLQ(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, relaytest.Statuses(http.StatusGone))
		r := relaytest.Start(t, storage+relaytest.EndpointsTOML+"base_backoff_ms = 7200000\n")
		for _, id := range []string{"a", "b", "c", "d", "e"} {
			r.PutEndpoint("hooks/"+id, endpointAt(up.URL))
		}
		for _, id := range r.Publish("hooks", "e", "{}") {
			if got := r.WaitStatus(id, job.Dead); got.LastStatusCode != http.StatusGone || !strings.HasPrefix(got.LastError, "endpoint_disabled") {
				t.Errorf("the job is %+v", got)
			}
		}
	})
}

func TestAnEndpointThatWorkedBeforeAPauseHasItsFullConcurrency(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, relaytest.InTurn(relaytest.Statuses(200), relaytest.Hang))
	r := relaytest.Start(t, relaytest.EndpointsTOML+"timeout_ms = 600000\n")
	r.PutEndpoint("hooks/a", endpointAt(up.URL))
	r.WaitStatus(r.Submit("hooks", "{}", "X-Relay-Endpoint: a"), job.Delivered)
	for range 12 {
		r.Submit("hooks", "{}", "X-Relay-Endpoint: a")
	}
	up.WaitCalls(1 + 12)
}

func TestALargeJobIsSentAndKeptWhole(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		body := strings.Repeat("0123456789", 200_000)
		up := relaytest.NewUpstream(t, relaytest.Statuses(500))
		r := relaytest.Start(t, storage+up.Route("a", "max_attempts = 2", "base_backoff_ms = 1"))
		got := r.WaitStatus(r.Submit("a/path?token=secret", body, "X-Mine: 1"), job.Dead)
		if got.Body == nil || *got.Body != body || got.AttemptCount != 2 {
			t.Errorf("the dead job lacks its body, or had %d attempts", got.AttemptCount)
		}
		for _, call := range up.Calls() {
			if call.Body != body || call.URI != "/path?token=secret" || call.Header.Get("X-Mine") != "1" {
				t.Errorf("%d bytes went to %s with %v", len(call.Body), call.URI, call.Header)
			}
		}
	})
}
