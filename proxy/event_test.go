package proxy

import (
	"fmt"
	"strings"
	"testing"

	"relay/internal/webhook/endpoint"
)

func TestALargeEventIsStoredWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	const endpoints, buffered = 20, 200_000
	r := startRig(t, fmt.Sprintf("server.max_buffered_bytes = %d\n[routes.r]\nendpoints = true\nmax_bytes = 700000", buffered))
	for i := range endpoints {
		if _, _, err := r.Acceptor.Endpoints.Put(t.Context(), "r", fmt.Sprint("e", i), endpoint.Spec{URL: "https://customer.invalid/"}); err != nil {
			t.Fatal(err)
		}
	}
	send := func(key string) reply {
		return r.do("POST", "/api/v1/events/r", strings.Repeat("x", 20_000), "X-Relay-Event: big", "Idempotency-Key: "+key)
	}
	if got := send("1").want(202).text; strings.Count(got, `"queued"`) != endpoints {
		t.Errorf("the reply is %s", got)
	}
	send("2").wantError(503, "quota_exceeded") // more than half of its jobs would fit
	if got := send("1").want(202).text; strings.Count(got, `"duplicate":true`) != endpoints {
		t.Errorf("the repeat got %s", got)
	}
	r.wantJobs(endpoints)
}
