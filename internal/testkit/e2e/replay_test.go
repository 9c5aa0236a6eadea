package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/observe/audit"
	"relay/internal/testkit/relaytest"
)

func TestABulkReplayPassesOverExpiredJobsUnlessItIsToldToIncludeThem(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		in := startIncidentWith(t, func(up *relaytest.Upstream) string { return storage + up.Route("mail", "max_attempts = 1") })
		expiry := time.Now().Add(time.Second)
		expiring := "X-Relay-Expires-At: " + expiry.Format(time.RFC3339Nano)
		first, second := in.Submit("mail", "code", expiring, "X-Answer: 500"), in.Submit("mail", "code", expiring, "X-Answer: 500")
		in.WaitStatus(first, job.Dead)
		in.WaitStatus(second, job.Dead)
		plain := in.kill("mail", "500")
		inTime := in.kill("mail", "500", "X-Relay-Expires-At: "+expiry.Add(time.Hour).Format(time.RFC3339))
		relaytest.Eventually(t, "the expiry", func() bool { return time.Since(expiry) > time.Millisecond })
		in.heal()

		const replay = "/api/v1/dlq/replay"
		in.wantReply(replay, `{"dry_run":true}`, `{"status":"dry_run","count":2,"outcome_unknown":0,"skipped_expired":2,"skipped_disabled":0}`)
		in.wantReply(replay, `{"dry_run":true,"include_expired":true}`, `{"status":"dry_run","count":4,"outcome_unknown":0,"skipped_expired":0,"skipped_disabled":0}`)
		// Jobs that stay do not use up the limit.
		in.wantReply(replay, `{"dry_run":true,"limit":1}`, `{"status":"dry_run","count":1,"outcome_unknown":0,"skipped_expired":2,"skipped_disabled":0}`)
		in.wantReply(replay, `{"limit":1}`, `{"status":"requeued","count":1,"skipped_expired":2,"skipped_disabled":0}`)
		in.WaitStatus(plain, job.Delivered)
		if out := in.CLI("dlq", "replay-all", "-y").Output(); !strings.Contains(out, "Requeued 1 job") || !strings.Contains(out, "2 jobs. To replay them too, add --include-expired") {
			t.Errorf("replay-all says: %s", out)
		}
		in.WaitStatus(inTime, job.Delivered)
		in.wantListed("/api/v1/dlq", second, first)

		in.Admin("POST", "/api/v1/requests/"+first+"/replay", "").Want(http.StatusOK)
		in.CLI("dlq", "replay-all", "-y", "--include-expired")
		in.WaitStatus(first, job.Delivered)
		in.WaitStatus(second, job.Delivered)
	})
}

func TestNothingIsReplayedOrResentToADisabledEndpoint(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		in := startIncidentWith(t, func(*relaytest.Upstream) string { return storage + relaytest.EndpointsTOML + "keep_ms = 3600000\n" })
		in.PutEndpoint("hooks/off", endpointAt(in.up.URL))
		kept := in.WaitStatus(in.Publish("hooks", "e", "{}")["off"], job.Delivered).ID.String()
		in.PutEndpoint("hooks/gone", endpointAt(in.up.URL))
		in.PutEndpoint("hooks/on", endpointAt(in.up.URL))
		for _, id := range []string{"off", "gone", "on"} {
			in.Do("POST", hooksAPI+"/"+id+"/disable", "").Want(http.StatusOK)
		}
		dead := in.Publish("hooks", "e", "{}")
		in.Do("DELETE", hooksAPI+"/gone", "").Want(http.StatusOK)
		in.Do("POST", hooksAPI+"/on/enable", "").Want(http.StatusOK)

		in.wantRefusal("POST", "/api/v1/requests/"+dead["off"]+"/replay", "", http.StatusConflict, "endpoint_disabled")
		in.wantRefusal("POST", "/api/v1/requests/"+kept+"/replay", `{"resend":true}`, http.StatusConflict, "endpoint_disabled")
		const counts = `"count":1,"skipped":1,"skipped_disabled":1,"skipped_expired":0}`
		in.wantReply("/api/v1/dlq/replay", `{"dry_run":true}`, `{"status":"dry_run","outcome_unknown":0,`+counts)
		in.wantReply("/api/v1/dlq/replay", `{"include_expired":true}`, `{"status":"requeued",`+counts)
		in.WaitStatus(dead["on"], job.Delivered)
		if dlq := in.page("/api/v1/dlq"); dlq.Total != 2 {
			t.Errorf("the DLQ holds %v", dlq.ids())
		}
	})
}

func TestWhatRetentionDiscardsIsCountedInOneAuditEntry(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, relaytest.Statuses(500))
		r := relaytest.Start(t, storage+up.Route("mail", "max_attempts = 1", "dlq_retention_ms = 1"))
		var page struct{ Items []audit.Entry }
		for discarded := 1; discarded <= 2; discarded++ {
			r.Submit("mail", "payload")
			relaytest.Eventually(t, "the audit to count the discarded job", func() bool {
				r.GetJSON("/api/v1/audit", &page)
				return len(page.Items) > 1 || len(page.Items) == 1 && page.Items[0].Count == discarded
			})
		}
		if e := page.Items[0]; len(page.Items) != 1 || e.Actor != "dlq_retention_ms" || e.Action != "discard" || e.Route != "mail" {
			t.Errorf("the audit has %+v", page.Items)
		}
	})
}
