package interop

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func testPagesShowPayloadsAsTextAndNoSecrets(t *testing.T, chromium context.Context) {
	const (
		markup  = `<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>`
		hostile = markup + "\x1b[2J\u202egnp.exe"
		shown   = markup + `\x1b[2J\u{202e}gnp.exe`
		secret  = "planted-s3cret"
	)
	up := relaytest.NewUpstream(t, failWith(http.StatusBadGateway, "reply "+hostile))
	r := relaytest.Start(t, fmt.Sprintf(`
[routes.hooks]
url = "%[1]s/%[3]s?token=%[3]s"
max_attempts = 1
[routes.down]
url = "http://%[2]s/%[3]s?token=%[3]s"
max_attempts = 1`, up.URL, relaytest.FreeAddr(t), secret))
	secrets := []string{"Authorization: Bearer " + secret, "Cookie: id=" + secret, "X-Note: note " + markup + "\u202e",
		"X-Relay-Tenant: <b>tenant\u202e", "Idempotency-Key: <b>key"}
	text := r.Submit("hooks/<b>bold?key="+secret, "payload "+hostile, secrets...)
	binary := r.Submit("down?key="+secret, "\xff\x00<b>", secrets...)
	r.WaitStatus(text, job.Dead)
	r.WaitStatus(binary, job.Dead)
	b := openBrowser(t, chromium, r)

	for _, page := range []struct {
		path  string
		texts []string
	}{
		{"/ui/", []string{"hooks", "down"}},
		{"/ui/routes/hooks", []string{`<b>tenant\u{202e}`}},
		{"/ui/requests", []string{"?key=***", "No response"}},
		{"/ui/dlq", []string{"502 Bad Gateway", text}},
		{"/ui/dlq?route=%3Cb%3Ebold%E2%80%AE", []string{`<b>bold\u{202e}`}},
		{"/ui/requests/" + binary, []string{"ff 00 3c 62 3e", "|..<b>|", "Cookie ***"}},
		{"/ui/requests/" + text, []string{"payload " + shown, "reply " + shown, "note " + markup + `\u{202e}`, "Authorization ***"}},
	} {
		b.visit(page.path)
		b.see(page.texts...)
		b.lacks(secret)
		b.lacks("\x1b")
		b.lacks("\u202e")
		if made := b.eval(`document.querySelectorAll("main :is(img, script, b)").length`); made != "0" || b.eval("document.title") == "ran" {
			t.Errorf("%s took a request's text for markup", page.path)
		}
		if outside := b.eval(`performance.getEntriesByType("resource").map((e) => e.name).filter((url) => !url.startsWith(origin))`); outside != "" {
			t.Errorf("%s loaded %s", page.path, outside)
		}
		b.do(chromedp.EmulateViewport(360, 740))
		if b.eval("document.documentElement.scrollWidth > innerWidth") != "false" {
			t.Errorf("%s is wider than a phone", page.path)
		}
		b.do(chromedp.EmulateViewport(1280, 1000))
	}

	// The editor shows the same bytes, and leaving them alone changes none.
	b.click("Edit and replay")
	b.see("Replay with these edits")
	b.lacks(secret)
	b.click("Replay with these edits")
	calls := up.WaitCalls(2)
	if calls[1].Body != calls[0].Body || !strings.Contains(calls[1].Header.Get("Cookie"), secret) ||
		calls[1].Header.Get(job.IdempotencyKey) != calls[0].Header.Get(job.IdempotencyKey) {
		t.Errorf("first the upstream got %+v, then %+v", calls[0], calls[1])
	}
}

func testEachFailedAttemptShowsItsResponse(t *testing.T, chromium context.Context) {
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	up := relaytest.NewUpstream(t, relaytest.InTurn(failWith(422, "no such user"), failWith(422, "no such plan"), hangUp, failWith(402, "card declined")))
	r := relaytest.Start(t, up.Route("pay", "max_attempts = 3", "base_backoff_ms = 1"))
	dead := submitDead(r, "pay", "a")[0]
	r.Do("POST", "/api/v1/relay/pay", "b").Want(402)
	b := openBrowser(t, chromium, r)

	b.visit("/ui/requests/" + dead)
	b.see("no such user", "no such plan", "No response")
	b.visit("/ui/requests?status_code=402")
	b.click("POST pay")
	b.see("Sync call", "card declined")
}

func testABreakersProbeIsNoReplay(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, relaytest.Statuses(503, 503, 503, 200))
	r := relaytest.Start(t, up.Route("mail", "base_backoff_ms = 1", "breaker_failures = 1", "breaker_cooldown_ms = 20"))
	id := r.Submit("mail", "a")
	r.WaitStatus(id, job.Delivered)
	b := openBrowser(t, chromium, r)
	b.visit("/ui/requests/" + id)
	b.see("Not counted toward its attempts", "200 OK")
	b.lacks("Requeued")
}

func testALaterJobShowsItsTimeAndIsNotLate(t *testing.T, chromium context.Context) {
	r := relaytest.Start(t, relaytest.NewUpstream(t, nil).Route("mail"))
	due := time.Now().Add(47*time.Hour + 54*time.Minute + 59*time.Second)
	r.Submit("mail", "a", "X-Relay-Deliver-At: "+due.Format(time.RFC3339))
	b := openBrowser(t, chromium, r)
	clock := due.In(browserZone).Format("15:04:05")

	b.visit("/ui/")
	b.see("Backlog 1", "No job is overdue", "1 delayed")
	b.click("Requests")
	b.see("due in 47 h 5", clock)
	b.click("POST mail")
	b.see("Next attempt", clock+" GMT+5:30 · in 47 h 5")
}

func testAKeptResponseIsShownAsTextAndResent(t *testing.T, chromium context.Context) {
	const page = `<script>document.title='ran'</script><b>receipt</b>`
	up := relaytest.NewUpstream(t, relaytest.InTurn(failWith(http.StatusUnauthorized, "bad token"), func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("X-Receipt", "r-7")
		_, _ = io.WriteString(w, page)
	}))
	r := startWithPassword(t, up.Route("llm", "keep_ms = 3600000", "max_attempts = 1"))
	id := submitDead(r, "llm", "the prompt")[0]
	b := openBrowser(t, chromium, r)

	// The upstream's 401 is not the end of the operator's session.
	b.signIn("/ui/requests/"+id, adminPassword)
	b.click("Show the response")
	b.await(`document.querySelector("[data-key=Response]").innerText.includes("bad token")`)
	b.lacks("Your session has ended")

	b.click("Replay Delivery")
	b.see("DELIVERED", "Kept until", "the prompt")
	b.click("Show the response")
	b.see(page, "x-receipt r-7")
	b.want(`document.querySelectorAll("main :is(script, b)").length`, "0")
	if file := b.download("Download the response"); file != page {
		t.Errorf("the download holds %q", file)
	}

	b.click("Resend")
	b.click("Send it again")
	again := up.WaitCalls(3)[2]
	if again.ID() == id || again.Body != "the prompt" {
		t.Errorf("the upstream got %+v, want a new job", again)
	}
	b.see(again.ID())
}
