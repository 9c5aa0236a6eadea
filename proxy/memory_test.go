package proxy

import (
	"strings"
	"testing"

	"relay/internal/testkit/relaytest"
)

func TestNoRouteOrTenantTakesAllTheRoomForBodies(t *testing.T) {
	t.Parallel()
	hanging, healthy := relaytest.NewUpstream(t, relaytest.Hang), relaytest.NewUpstream(t, nil)
	r := startRig(t, "server = { max_body_bytes = 100000, max_buffered_bytes = 1000000 }\n"+
		hanging.Route("r", "timeout_ms = 600000")+healthy.Route("other"))
	body, held := strings.Repeat("x", 100_000), 0
	for _, tenant := range []struct {
		name  string
		calls int
	}{{"a", 4}, {"b", 1}} {
		for range tenant.calls {
			r.send(request("POST", syncPrefix+"r", body, "X-Relay-Tenant: "+tenant.name))
			held++
			hanging.WaitCalls(held)
		}
		r.do("POST", syncPrefix+"r", body, "X-Relay-Tenant: "+tenant.name).wantError(503, "buffers_full")
	}
	r.call("POST", body).wantError(503, "buffers_full")
	r.do("POST", syncPrefix+"other", body).want(200)
	r.do("POST", jobsPrefix+"other", body).want(202)
}

func TestLargeBodiesTakeTurnsAtTheStoreAndSmallOnesDoNot(t *testing.T) {
	t.Parallel()
	r := startRig(t, nowhere)
	const size = 100_000
	turns := r.storing
	turns.TryAcquire(maxStoringBytes - size + 1)
	large := r.send(request("POST", jobsPrefix+"r", strings.Repeat("x", size)))
	relaytest.Eventually(t, "the large body to wait", func() bool { return !turns.TryAcquire(0) })
	r.submit("small").want(202)
	r.wantJobs(1)
	turns.Release(maxStoringBytes - size + 1)
	large.reply("POST").want(202)
	relaytest.Eventually(t, "its turn to end", func() bool { return turns.TryAcquire(maxStoringBytes) })
}
