package proxy

import (
	"net/http"
	"slices"
	"testing"
)

func TestRepeatedFieldsKeepTheirOrderBesideOneThatIsDropped(t *testing.T) {
	t.Parallel()
	r, _ := startMock(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["X-Relay-Error"] = []string{"theirs"}
		w.Header()["X-Twice"] = []string{"1", "2"}
		w.Header()["Date"] = nil // so that X-Twice comes last
		w.WriteHeader(http.StatusNoContent)
	})
	got := r.do("GET", "/api/v1/relay/r", "").want(http.StatusNoContent).Header
	if !slices.Equal(got["X-Twice"], []string{"1", "2"}) || got["X-Relay-Error"] != nil {
		t.Errorf("the caller got %v", got)
	}
}
