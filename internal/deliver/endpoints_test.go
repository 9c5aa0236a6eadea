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
