package interop

import (
	"context"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func testAKeyIsOfferedOnlyWhatItMayDo(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError))
	r := startWithPassword(t, apiKey("support", "sr_live_reader", "admin = true", "read_only = true")+
		apiKey("mailers", "sr_live_mailer", "admin = true", `admin_routes = ["mail"]`)+
		up.Route("mail", "max_attempts = 1", "keep_ms = 60000")+up.Route("payments", "max_attempts = 1"))
	mail := submitDead(r, "mail", "a")[0]
	submitDead(r, "payments", "b")
	b := openBrowser(t, chromium, r)
	signInWithKey := func(key string) {
		b.click("Sign in with a key")
		b.fill("password", key+"\r")
	}

	b.visit("/ui/")
	signInWithKey("sr_live_reader ")
	b.see("support Read-only", "Dead jobs 2", "Audit")
	b.offersNo("Pause")
	b.click("Review them")
	b.see("2 dead jobs")
	b.offersNo("Replay", "Discard", "Select")
	b.click("Export")
	b.download("Export 2 jobs")
	b.click(mail)
	b.see("Timeline")
	b.offersNo("Replay", "Discard", "Edit", "Show the response")

	b.click("Sign out")
	signInWithKey("sr_live_mailer")
	b.see("mailers", "Replay Delivery")
	b.click("Overview")
	b.see("Dead jobs 1", "Jobs died 1")
	b.lacks("payments")
	b.lacks("No job yet")
	b.offersNo("Audit")
	b.click("Endpoints")
	b.see("None of your key's routes has endpoints")
}

func testAnErasureIsConfirmedAndAudited(t *testing.T, chromium context.Context) {
	r := startWithPassword(t, relaytest.NewUpstream(t, relaytest.Statuses(http.StatusOK, http.StatusBadRequest)).Route("mail", "max_attempts = 1"))
	delivered := r.Submit("mail", "a", "X-Relay-Tenant: ana")
	r.WaitStatus(delivered, job.Delivered)
	r.WaitStatus(r.Submit("mail", "b", "X-Relay-Tenant: ana"), job.Dead)
	other := submitDead(r, "mail", "c")[0]
	b := openBrowser(t, chromium, r)

	b.signIn("/ui/requests", adminPassword)
	b.see("3 requests")
	b.offersNo("Erase")
	b.visit("/ui/requests?tenant=ana")
	b.click("Erase all matching")
	b.click("Erase 2 requests")
	b.see("Erased 2 requests", "does not reach")
	b.click("Close")
	b.see("Nothing matches")
	r.Admin("GET", "/api/v1/requests/"+delivered, "").Want(http.StatusNotFound)
	r.WaitStatus(other, job.Dead)

	b.click("Audit")
	b.await(`/password.*erase.*tenant: \*\*\*.*password.*login/s.test(document.querySelector("tbody")?.innerText)`)
	b.await(`/until: [-\d]+ [:\d]+ GMT\+5:30/.test(document.querySelector("tbody").innerText)`)
	b.do(chromedp.EmulateViewport(360, 740))
	b.want(`document.querySelector("tbody .name").getClientRects().length`, "1") // the name is not broken across lines
}
