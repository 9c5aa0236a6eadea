package e2e

import (
	"net/http"
	"testing"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

func answerWithFields(status int, fields ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(fields); i += 2 {
			w.Header().Set(fields[i], fields[i+1])
		}
		w.WriteHeader(status)
	}
}

func TestASpentQuotaStartsTheCooldownWhateverTheStatusAndDialect(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		status job.Status
	}{
		"success": {answerWithFields(200, "x-ratelimit-remaining", "0", "x-ratelimit-reset", "300"), job.Delivered},
		"IETF":    {answerWithFields(429, "RateLimit", `"a";r=0;t=300`), job.Retrying},
		"OpenAI":  {answerWithFields(429, "x-ratelimit-reset-requests", "5m0s"), job.Retrying},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := relaytest.NewUpstream(t, c.answer)
			r := relaytest.Start(t, up.Route("api", "shared_cooldown = true"))
			r.WaitStatus(r.Submit("api", "job"), c.status)
			reply := r.Do(http.MethodGet, "/api/v1/relay/api", "")
			if wait := reply.Header.Get("Retry-After"); reply.ErrorCode() != "rate_limited" || len(wait) != 3 || len(up.Calls()) != 1 {
				t.Errorf("a call got %d %q with Retry-After %q, and the upstream had %d requests", reply.Status, reply.ErrorCode(), wait, len(up.Calls()))
			}
		})
	}
}

func TestABreakerClearsOnARelayWhoseBacklogAnotherDrained(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, relaytest.Statuses(503))
	config := fleetConfig(pgtest.New(t), 30_000, up.Route("api", "breaker_failures = 1", "breaker_cooldown_ms = 100", "max_sync_attempts = 1"))
	idle, busy := relaytest.Start(t, config), relaytest.Start(t, config)
	for _, r := range []*relaytest.Relay{idle, busy} {
		r.Do(http.MethodGet, "/api/v1/relay/api", "").Want(503)
	}
	if idle.Metric("relay_breaker_open") != 1 {
		t.Fatal("the breaker is not open")
	}
	up.Handle(relaytest.Statuses(200))
	relaytest.Eventually(t, "a call to close the other breaker", func() bool { return busy.Do(http.MethodGet, "/api/v1/relay/api", "").Status == 200 })
	relaytest.Eventually(t, "the idle relay's breaker to clear", func() bool { return idle.Metric("relay_breaker_open") == 0 })
}
