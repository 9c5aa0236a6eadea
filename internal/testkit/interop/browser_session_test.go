package interop

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func testOperatorSignsInAndReplaysFailures(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, failWith(http.StatusServiceUnavailable, "down for maintenance"))
	r := startWithPassword(t, up.Route("mail", "max_attempts = 2", "base_backoff_ms = 1")+relaytest.NewUpstream(t, nil).Route("fine"))
	delivered := r.Submit("fine", "{}")
	r.WaitStatus(delivered, job.Delivered)
	dead := submitDead(r, "mail", "first", "second", "third", "fourth")
	b := openBrowser(t, chromium, r)

	b.visit("/ui/")
	b.fill("password", "a guess\r")
	b.see("Not signed in")
	b.fill("password", adminPassword+"\r")
	b.see("Dead jobs 4")

	b.click("Requests")
	b.see("5 requests", delivered)
	b.click("FAILED")
	b.see("4 requests")
	b.lacks(delivered)
	if query := b.eval("location.search"); query != "?status=failed" {
		t.Errorf("the address holds %q, want the filter", query)
	}

	b.fill("text", dead[0]+"\r")
	b.see("1 request Live")
	b.click("POST mail")
	b.see("503 Service Unavailable", "Attempt 1", "Attempt 2", "down for maintenance", "Moved to the dead letter queue", "first")
	up.Handle(relaytest.Statuses(http.StatusOK))
	b.click("Replay Delivery")
	if call := up.WaitCalls(9)[8]; call.ID() != dead[0] || call.Body != "first" {
		t.Errorf("the upstream got %+v, want job %s", call, dead[0])
	}
	b.see("Requeued with all its attempts", "200 OK", "DELIVERED")

	b.do(chromedp.Evaluate[chromedp.Void]("history.go(-2)"))
	b.see("3 requests")
	b.click("Replay all matching")
	b.see("Replay 3 jobs?", "With an unknown outcome 0")
	b.fill("rate", "50")
	b.click("Replay 3 jobs")
	b.see("Requeued 3 jobs", "Nothing matches these filters")
	for _, id := range dead {
		r.WaitStatus(id, job.Delivered)
	}
	if calls := len(up.Calls()); calls != 12 {
		t.Errorf("the upstream got %d calls, want two failures and a replay for each of four jobs", calls)
	}

	b.click("Sign out")
	b.see("Sign in to relay")
	b.visit("/ui/requests/" + dead[0])
	b.fill("password", adminPassword+"\r")
	b.see(dead[0], "DELIVERED")
}

func testAnEndedSessionKeepsTheEditor(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, relaytest.Statuses(http.StatusBadRequest, http.StatusOK))
	r := startWithPassword(t, up.Route("mail", "max_attempts = 1"))
	dead := submitDead(r, "mail", "first")[0]
	b := openBrowser(t, chromium, r)
	b.signIn("/ui/requests/"+dead, adminPassword)
	b.click("Edit and replay")
	b.fill("body", "typed with care")

	b.eval(`fetch("/api/v1/auth/logout", {method: "POST"})`)
	b.see("Your session has ended")
	b.do(chromedp.KeyEvent(kb.Escape + kb.Escape))
	b.fill("password", adminPassword+"\r")
	b.await(`!document.querySelector("dialog.cover")`)
	b.click("Replay with these edits")
	if body := up.WaitCalls(2)[1].Body; body != "typed with care" {
		t.Errorf("the upstream got %q", body)
	}
}

func testTwoRelaysOnOneHostKeepTheirSessions(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, nil)
	first, second := startWithPassword(t, up.Route("first-route")), startWithPassword(t, up.Route("second-route"))
	b := openBrowser(t, chromium, first)
	b.signIn("/ui/", adminPassword)
	b.base = second.AdminURL
	b.signIn("/ui/", adminPassword)
	b.see("second-route")
	b.click("Sign out")
	b.see("Sign in to relay")

	b.base = first.AdminURL
	b.visit("/ui/")
	b.see("first-route")
}

func testWorksBehindATLSProxyWithAPrefix(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, relaytest.Statuses(http.StatusBadRequest, http.StatusOK))
	r := startWithPassword(t, up.Route("mail", "max_attempts = 1"))
	dead := submitDead(r, "mail", "first")[0]
	mux := http.NewServeMux()
	mux.Handle("/tools/relay/", http.StripPrefix("/tools/relay", &httputil.ReverseProxy{
		Rewrite: func(req *httputil.ProxyRequest) {
			req.SetURL(&url.URL{Scheme: "http", Host: r.AdminAddr})
			req.SetXForwarded()
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}))
	mux.HandleFunc("/", func(_ http.ResponseWriter, req *http.Request) {
		t.Errorf("the browser left the prefix for %s", req.URL)
	})
	proxy := httptest.NewUnstartedServer(mux)
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0) // Chromium breaks off a handshake before it accepts the certificate
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	b := openBrowser(t, chromium, r)
	devTools(b, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true}) // the test server's own
	b.base = proxy.URL + "/tools/relay"

	b.signIn("/", adminPassword)
	b.click("Review and replay")
	b.click("Export")
	if file := b.download("Export 1 job"); !strings.Contains(file, dead) {
		t.Errorf("the export holds %q", file)
	}
	b.click("POST mail")
	b.await(fmt.Sprintf("location.pathname === %q", "/tools/relay/ui/requests/"+dead))
	b.do(chromedp.Reload())
	b.click("Replay Delivery")
	b.see("DELIVERED")
	cookies := devTools(b, network.GetCookies, network.GetCookiesParams{}).Cookies
	if len(cookies) == 0 || slices.ContainsFunc(cookies, func(c *network.Cookie) bool { return !c.Secure }) {
		t.Error("the session's cookie could travel without TLS")
	}
}

func testAStalledRelayIsNoticedAndSoIsItsReturn(t *testing.T, chromium context.Context) {
	r := relaytest.Start(t, relaytest.NewUpstream(t, nil).Route("mail"))
	r.Submit("mail", "before")
	b := openBrowser(t, chromium, r)
	b.visit("/ui/requests")
	b.see("1 request Live")

	r.Freeze()
	b.see("relay is not answering", "1 request Not live")
	// The list's own call has not failed, so the page did not wait for its time limit.
	b.want(`performance.getEntriesByType("resource").some((e) => e.name.includes("/api/v1/requests") && e.responseStatus === 0)`, "false")
	b.eval(`(window.pauses = [], window.setTimeout = ((set) => (run, ms) => (pauses.push(ms ?? 0), set(run, ms)))(setTimeout))`)
	r.Signal(syscall.SIGCONT)
	r.Submit("mail", "after")
	b.see("2 requests Live")
	b.await(`!document.body.innerText.includes("relay is not answering")`)
	b.want("pauses.find((ms) => ms > 10_000)", "undefined") // the stall did not pass for a slow search
}
