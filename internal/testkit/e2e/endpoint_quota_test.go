package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"relay/internal/testkit/relaytest"
)

func TestOneTenantsEndpointsLeaveTheLastTenthToOthers(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		r := relaytest.Start(t, storage+"storage.max_bytes = 50000\n"+relaytest.EndpointsTOML)
		put := func(id, tenant string, padding int) relaytest.Reply {
			spec := fmt.Sprintf(`{"url":"http://127.0.0.1:1/%s","tenant":%q}`, strings.Repeat("p", padding), tenant)
			return r.Admin(http.MethodPut, hooksAPI+"/"+id, spec)
		}
		var last relaytest.Reply
		for i := 0; i < 100 && last.Status < http.StatusBadRequest; i++ {
			last = put(fmt.Sprint("large", i), "large", 1000)
		}
		wantQuotaRefusal(t, last, "last tenth")
		if got := put("small", "small", 100); got.Status >= http.StatusBadRequest {
			t.Errorf("a small tenant gets %+v", got)
		}
	})
}
