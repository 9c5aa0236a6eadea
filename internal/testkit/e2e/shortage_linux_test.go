package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func TestAWantOfDescriptorsCountsAgainstNoJobBreakerOrEndpoint(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"access_token":"t"}`)
	})
	const strict = "max_attempts = 1\nbreaker_failures = 1\nbreaker_cooldown_ms = 3600000\n"
	oauth := fmt.Sprintf("oauth2 = { token_url = %q, client_id = \"a\", client_secret = \"b\" }", up.URL)
	for name, config := range map[string]string{
		"url":      up.Route("hooks", strict),
		"oauth2":   up.Route("hooks", strict, oauth),
		"endpoint": relaytest.EndpointsTOML + strict + "disable_after_ms = 1\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := relaytest.Start(t, config+up.Route("other"))
			r.WaitStatus(r.Submit("other", "has the log opened for reading"), job.Delivered)
			var headers []string
			if name == "endpoint" {
				r.PutEndpoint("hooks/a", endpointAt(up.URL))
				headers = []string{"X-Relay-Endpoint: a"}
			}
			var limit unix.Rlimit
			if err := unix.Prlimit(r.Pid(), unix.RLIMIT_NOFILE, nil, &limit); err != nil {
				t.Fatal(err)
			}
			setLimit := func(descriptors uint64) {
				if err := unix.Prlimit(r.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: descriptors, Max: limit.Max}, nil); err != nil {
					t.Fatal(err)
				}
			}

			setLimit(0) // the test's connections to relay are open already
			id := r.Submit("hooks", "{}", headers...)
			relaytest.Eventually(t, "a dial to fail", func() bool { return strings.Contains(r.Log(), "socket: too many open files") })
			setLimit(limit.Cur)
			relaytest.Eventually(t, "the job to end", func() bool { return r.Record(id).AttemptCount > 0 })
			if got := r.Record(id); got.LastStatusCode != http.StatusOK || len(got.Attempts) != 1 {
				t.Errorf("the job is %+v", got)
			}
		})
	}
}
