package interop

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func testAFailingEndpointIsFoundAndRecovered(t *testing.T, chromium context.Context) {
	good, bad := relaytest.NewUpstream(t, nil), relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError))
	r := relaytest.Start(t, "[routes.hooks]\nendpoints = true\nallow_networks = ['127.0.0.0/8']\nmax_attempts = 1")
	for id, up := range map[string]*relaytest.Upstream{"acme": good, "zenith": bad} {
		r.Do("PUT", "/api/v1/endpoints/hooks/"+id, fmt.Sprintf(`{"url":"%s/in?token=planted-s3cret","tenant":"<b>%s"}`, up.URL, id)).Want(http.StatusOK)
	}
	send := func(body string) string { return r.Submit("hooks", body, "X-Relay-Endpoint: zenith") }
	old := r.WaitStatus(send("old"), job.Dead)
	b := openBrowser(t, chromium, r)

	b.visit("/ui/endpoints")
	b.await(`/zenith.*Failing.*acme.*Enabled/s.test(document.querySelector("tbody")?.innerText)`)
	b.fill("q", "ZEN")
	b.see("1 endpoint", "<b>zenith")
	b.click("zenith")
	b.see("It is failing", "500 Internal Server Error", "Recent deliveries", "old")
	b.lacks("planted-s3cret")
	b.lacks("whsec_")

	b.click("Disable")
	b.click("Disable endpoint")
	b.see("It is disabled")
	b.offersNo("Replay all")
	missed := send("missed")
	r.WaitStatus(missed, job.Dead)
	bad.Handle(relaytest.Statuses(http.StatusOK))
	b.click("Enable")
	b.click("Replay all that failed since")
	b.fill("dead_since", old.DeadAt.Add(time.Millisecond).Format(time.RFC3339Nano)+"\r")
	b.click("Replay 1 job")
	r.WaitStatus(missed, job.Delivered)
	r.WaitStatus(old.ID.String(), job.Dead)

	b.await(`!document.querySelector("dialog")`)
	b.eval(`document.querySelector(".crumbs a").click()`)
	b.see("1 endpoint")
	b.want(`document.querySelector("[name=q]").value`, "ZEN")
}

func testInboundEventsShowWhyTheyWereRejectedAndCannotBeEdited(t *testing.T, chromium context.Context) {
	inbound := relaytest.FreeAddr(t)
	r := relaytest.Start(t, fmt.Sprintf("[inbound]\nlisten = %q\n", inbound)+relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError)).
		Route("github", "max_attempts = 1", `verify = { scheme = "github", secrets = ["It's a Secret to Everybody"] }`))
	post := func(body string, headers ...string) relaytest.Reply {
		reply, err := r.Try("POST", "http://"+inbound+"/api/v1/webhook/github", body, headers...)
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
	const signature = "X-Hub-Signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	post("unsigned").Want(http.StatusUnauthorized)
	post("altered", signature).Want(http.StatusUnauthorized)
	id := post("Hello, World!", signature).Want(http.StatusOK).JobID()
	r.WaitStatus(id, job.Dead)
	b := openBrowser(t, chromium, r)

	b.visit("/ui/")
	b.click("2 events rejected")
	b.see("No signature Check that verify.scheme", "The signature does not match Check that verify.secrets")
	b.visit("/ui/requests/" + id)
	b.see("A verified event cannot be edited", "Replay Delivery")
	b.offersNo("Edit and replay")
}
