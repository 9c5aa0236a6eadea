package interop

import (
	"context"
	"net/http"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func testAReplaySaysWhatItPassesOverAndCanIncludeTheExpired(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError))
	r := relaytest.Start(t, up.Route("mail", "max_attempts = 1")+relaytest.EndpointsTOML)
	expiry := time.Now().Add(time.Second)
	expired := r.Submit("mail", "code", "X-Relay-Expires-At: "+expiry.Format(time.RFC3339Nano))
	plain := submitDead(r, "mail", "receipt")[0]
	r.PutEndpoint("hooks/off", `{"url":"`+up.URL+`"}`)
	r.Do("POST", "/api/v1/endpoints/hooks/off/disable", "").Want(http.StatusOK)
	disabled := r.Publish("hooks", "e", "{}")["off"]
	r.WaitStatus(expired, job.Dead)
	up.Handle(nil)
	b := openBrowser(t, chromium, r)
	relaytest.Eventually(t, "the expiry", func() bool { return time.Now().After(expiry) })

	b.visit("/ui/dlq")
	b.click("Replay all")
	b.see("Replay 1 job?", "passes over 1 job that expired and 1 job whose endpoint is disabled")
	b.click("Replay 1 job")
	r.WaitStatus(plain, job.Delivered)
	b.see("2 dead jobs")

	b.click("Replay all")
	b.click("Replay 0 jobs")
	b.see("nothing to replay unless you include the expired")
	b.click("Include the expired")
	b.see("Replay 1 job?", "passes over 1 job whose endpoint is disabled")
	b.click("Replay 1 job")
	r.WaitStatus(expired, job.Delivered)
	b.see("1 dead job")

	b.click("Replay all")
	b.see("A replay passes over 1 job whose endpoint is disabled.")
	r.WaitStatus(disabled, job.Dead)
}

func testJobsWithNoTenantAreListedApart(t *testing.T, chromium context.Context) {
	r := relaytest.Start(t, relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError)).Route("mail", "max_attempts = 1"))
	theirs, nobodys := r.Submit("mail", "a", "X-Relay-Tenant: acme"), submitDead(r, "mail", "b")[0]
	r.WaitStatus(theirs, job.Dead)
	b := openBrowser(t, chromium, r)

	b.visit("/ui/routes/mail")
	b.click("1 dead of no tenant")
	b.see("1 dead job", "Has no tenant", "Tick the jobs")
	b.lacks(theirs)
	b.offersNo("Discard", "Replay")
	b.click("Has no tenant")
	b.see("2 dead jobs")
	b.click("Has no tenant")
	b.see("1 dead job")
	b.want("location.search", "?route=mail&tenant=")
	b.click("Select all on this page")
	b.click("Discard selected")
	b.click("Discard 1 job")
	r.WaitStatus(nobodys, job.Discarded)
	r.WaitStatus(theirs, job.Dead)
}
