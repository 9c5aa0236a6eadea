package deliver

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
	"relay/internal/webhook/endpoint"
)

func TestAFailingEndpointsCooldownHoldsNoOther(t *testing.T) {
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
		if strings.Contains(req.URL.Path, "/broken") {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, `[routes.a]
endpoints = true
allow_networks = ["127.0.0.0/8"]
concurrency = 2
max_attempts = 1
per_tenant = { shared_cooldown = true }
`)
		var endpoints []*endpoint.Endpoint
		for _, id := range []string{"broken1", "limited1", "limited2", "limited3", "limited4", "broken2"} {
			e, _, err := r.Endpoints.Put(t.Context(), "a", id, endpoint.Spec{URL: up.URL + "/" + id})
			check(t, err)
			endpoints = append(endpoints, e)
		}
		// The first round makes all fail. In the second, broken2 waits behind those that cool down.
		for range 2 {
			next := 0
			r.enqueue("a", len(endpoints), func(j *job.Job) {
				endpoints[next].Address(j)
				next++
			})
			time.Sleep(time.Minute)
		}
		if got, want := len(up.Calls()), len(endpoints)+2; got != want {
			t.Errorf("%d attempts, want %d", got, want)
		}
	})
}

func TestAnEndpointThatWorkedAndNowHangsLeavesPlacesForOthers(t *testing.T) {
	t.Parallel()
	stuck, healthy := relaytest.NewUpstream(t, relaytest.Hang), relaytest.NewUpstream(t, nil)
	r := newRig(t, relaytest.EndpointsTOML+"concurrency = 16\ntimeout_ms = 600000\n")
	send := func(id, url string, jobs int) {
		e, _, err := r.Endpoints.Put(t.Context(), "hooks", id, endpoint.Spec{URL: url, Tenant: id})
		check(t, err)
		r.Endpoints.Report(e, true, http.StatusOK)
		r.enqueue("hooks", jobs, e.Address)
	}
	send("first", stuck.URL, 20)
	stuck.WaitCalls(8)
	send("second", stuck.URL, 20)
	stuck.WaitCalls(8 + 4)
	send("healthy", healthy.URL, 20)
	healthy.WaitCalls(20)
	if n := len(stuck.Calls()); n != 8+4 {
		t.Errorf("two endpoints that hang have %d of 16 places", n)
	}
}
