package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"relay/internal/testkit/relaytest"
)

func TestADrainThatTurnsSlowKeepsToItsConcurrencyAndHoldsNoMoreJobs(t *testing.T) {
	t.Parallel()
	const jobs, quick, concurrency = 600, 300, 32
	onBothStores(t, func(t *testing.T, storage string) {
		var calls, hanging atomic.Int32
		recovered := make(chan struct{})
		up := relaytest.NewUpstream(t, func(_ http.ResponseWriter, req *http.Request) {
			if calls.Add(1) > quick {
				hanging.Add(1)
				select {
				case <-recovered:
				case <-req.Context().Done():
				}
			}
		})
		r := relaytest.Start(t, storage+up.Route("mail", "timeout_ms = 600000"))
		r.Pause("mail")
		r.Do("POST", "/api/v1/batch/mail", strings.Repeat(`{"json": 1}`+"\n", jobs)).Want(202)
		r.Resume("mail")

		relaytest.Eventually(t, "only the jobs in flight to be claimed", func() bool {
			return hanging.Load() >= concurrency && fleetTotal(r, "/api/v1/requests?status=delivered") == quick &&
				fleetTotal(r, "/api/v1/requests?status=delivering") == concurrency
		})
		if got := hanging.Load(); got != concurrency {
			t.Errorf("%d attempts are in flight", got)
		}
		close(recovered)
		relaytest.Eventually(t, "every job to be delivered", func() bool { return fleetTotal(r, "/api/v1/requests?status=delivered") == jobs })
		if got := calls.Load(); got != jobs {
			t.Errorf("%d jobs made %d calls", jobs, got)
		}
	})
}
