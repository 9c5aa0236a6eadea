package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// startReading returns a reply's body as soon as the head has come, or nil if none does.
func startReading(t *testing.T, url, key string) <-chan io.ReadCloser {
	replies := make(chan io.ReadCloser, 1)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("X-API-Key", key)
	go func() {
		defer close(replies)
		if resp, err := http.DefaultClient.Do(req); err == nil { //nolint:bodyclose // the test's context closes it
			replies <- resp.Body
		}
	}()
	return replies
}

func TestSlowReadersWaitForMemoryAndHoldUpNoOtherKeyOrSmallRead(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		// An export reserves room for the largest body that there can be, so one takes a key's share.
		config := storage + "server.max_body_bytes = 80_000_000\n" + relaytest.NewUpstream(t, relaytest.Statuses(500)).Route("mail", "max_attempts = 1")
		for _, name := range []string{"slow", "other"} {
			config += fmt.Sprintf("[[api_keys]]\nname = %q\nsha256 = '%x'\nadmin = true\n", name, sha256.Sum256([]byte("sr_live_"+name)))
		}
		r := relaytest.Start(t, config, "RELAY_ADMIN_PASSWORD=a long enough password")
		r.Key = "sr_live_slow"
		body := strings.Repeat("\x01", 2<<20) // as JSON, more than the sockets hold
		large, small := r.Submit("mail", body), r.Submit("mail", "small")
		r.WaitStatus(small, job.Dead)
		relaytest.Eventually(t, "two dead jobs", func() bool { return r.Metric("relay_jobs_dead_total") == 2 })

		first := <-startReading(t, r.AdminURL+"/api/v1/dlq/export", r.Key)
		second := startReading(t, r.AdminURL+"/api/v1/dlq/export", r.Key)
		r.Admin("GET", "/api/v1/requests", "").Want(http.StatusOK)
		r.Do("GET", "/api/v1/jobs/"+small, "").Want(http.StatusOK)
		for _, url := range []string{r.URL + "/api/v1/jobs/", r.AdminURL + "/api/v1/requests/"} {
			var record job.Record
			if err := json.NewDecoder(<-startReading(t, url+large, "sr_live_other")).Decode(&record); err != nil || *record.Body != body {
				t.Errorf("another key does not get the whole of the large job: %v", err)
			}
		}
		if len(second) > 0 {
			t.Fatal("a second export began while the first held its key's share")
		}
		first.Close()
		if lines, err := io.ReadAll(<-second); err != nil || strings.Count(string(lines), "\n") != 2 {
			t.Errorf("the export that waited has %d bytes: %v", len(lines), err)
		}
	})
}

func TestAKeptResponsesRepeatedHeadersKeepTheirOrder(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src *")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header()["X-Twice"] = []string{"1", "2"}
	})
	r := relaytest.Start(t, up.Route("kept", "keep_ms = 3600000"))
	h := awaitResponse(t, r, r.Submit("kept", "")).Header
	if !slices.Equal(h["X-Twice"], []string{"1", "2"}) || !slices.Equal(h["Content-Security-Policy"], []string{"sandbox"}) {
		t.Errorf("got %v", h)
	}
}
