package e2e

import (
	"net/http"
	"testing"

	"relay/internal/testkit/relaytest"
)

func TestTheEndpointsOfARemovedRouteCanBeDeleted(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, nil)
		r := relaytest.Start(t, storage+relaytest.EndpointsTOML)
		r.PutEndpoint("hooks/a", endpointAt(up.URL))
		r.WriteConfig(storage + up.Route("other"))
		r.Restart()
		for _, step := range []struct {
			method string
			want   int
		}{
			{http.MethodPut, http.StatusNotFound}, {http.MethodGet, http.StatusOK},
			{http.MethodDelete, http.StatusOK}, {http.MethodGet, http.StatusNotFound},
		} {
			if got := r.Admin(step.method, "/api/v1/endpoints/hooks/a", ""); got.Status != step.want {
				t.Errorf("%s gives %+v, want %d", step.method, got, step.want)
			}
		}
	})
}
