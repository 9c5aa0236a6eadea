package interop

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

func testBulkActionsTouchOnlyWhatWasConfirmed(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/silent" {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusInternalServerError)
	})
	r := relaytest.Start(t, up.Route("mail", "max_attempts = 1")+up.Route("late", "max_attempts = 1"))
	// The oldest job dies last: a limit alone would pick it over one that was counted.
	r.Pause("late")
	late := r.Submit("late", "late")
	refused, silent := submitDead(r, "mail", "a", "b", "c"), submitDead(r, "mail/silent", "d")
	b := openBrowser(t, chromium, r)

	b.visit("/ui/dlq")
	b.see("500 Internal Server Error mail 3 0", "No response mail 1 1")

	// Refreshes bring new counts, and leave the selection, the rows and the typing alone.
	b.click("Select " + refused[0])
	b.fill("text", "half a wor")
	newer := submitDead(r, "mail", "e")
	b.see("1 of 5 selected")
	b.lacks(newer[0])
	if focused := b.eval("document.activeElement.value"); focused != "half a wor" {
		t.Errorf("after a refresh the focused field holds %q", focused)
	}
	b.eval(`document.activeElement.value = ""`)
	b.click("Discard selected")
	b.click("Discard 1 job")
	r.WaitStatus(refused[0], job.Discarded)
	b.see("4 dead jobs")

	b.click("Replay No response on mail")
	b.see("Replay 1 job?", "With an unknown outcome 1", "may repeat work")
	b.dismiss()

	b.click("Discard all")
	b.see("Discard 4 jobs?", "With an unknown outcome 1")
	r.Resume("late")
	r.WaitStatus(late, job.Dead)
	b.click("Discard 4 jobs")
	b.see("Discarded 4 jobs")
	for _, id := range []string{refused[1], refused[2], silent[0], newer[0]} {
		r.WaitStatus(id, job.Discarded)
	}
	if status := r.Record(late).Status; status != job.Dead {
		t.Errorf("a job that died after the count was shown is %s", status)
	}
}

func testDeadLettersOnTheLocalStore(t *testing.T, chromium context.Context) {
	exportReplayAndDiscard(t, chromium, "")
}

func testDeadLettersOnPostgreSQL(t *testing.T, chromium context.Context) {
	exportReplayAndDiscard(t, chromium, fmt.Sprintf("[storage]\npostgres_url = %q\n", pgtest.New(t, "fsync=off").URL))
}

func exportReplayAndDiscard(t *testing.T, chromium context.Context, storage string) {
	up := relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError))
	r := relaytest.Start(t, storage+up.Route("mail", "max_attempts = 1"))
	kept, dropped := submitDead(r, "mail", "keep 1", "keep 2"), submitDead(r, "mail", "drop 1", "drop 2")
	b := openBrowser(t, chromium, r)
	b.visit("/ui/dlq")

	b.click("Export")
	b.see("Export 4 jobs?")
	dropped = append(dropped, submitDead(r, "mail", "drop 3")...)
	if file := b.download("Export 4 jobs"); strings.Count(file, "\n") != 4 || !strings.Contains(file, `"keep 1"`) || strings.Contains(file, "drop 3") {
		t.Errorf("the export of four jobs holds:\n%s", file)
	}

	up.Handle(relaytest.Statuses(http.StatusOK))
	b.fill("text", "KEEP\r")
	b.see("2 dead jobs")
	b.click("Replay all matching")
	b.see("mentioning “KEEP”")
	b.click("Replay 2 jobs")
	b.see("Requeued 2 jobs")
	waitForAll(r, kept, job.Delivered)

	// Another operator gets to one of the jobs first.
	b.click("Clear filters")
	b.click("Discard all")
	b.see("Discard 3 jobs?")
	r.Admin("POST", "/api/v1/dlq/discard", fmt.Sprintf(`{"ids":[%q]}`, dropped[0])).Want(http.StatusOK)
	b.click("Discard 3 jobs")
	b.see("Discarded only 2 of 3 jobs", "The dead letter queue is empty")
	waitForAll(r, dropped, job.Discarded)
}

func testAnActionThatChangesNothingIsNoSuccess(t *testing.T, chromium context.Context) {
	r := relaytest.Start(t, relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError)).Route("mail", "max_attempts = 1"))
	submitDead(r, "mail", "a")
	b := openBrowser(t, chromium, r)
	b.visit("/ui/dlq")
	b.click("Discard all")
	b.see("Discard 1 job?")
	r.Admin("POST", "/api/v1/dlq/discard", `{"all":true}`).Want(http.StatusOK)
	b.click("Discard 1 job")
	b.see("That did not work. Nothing was changed")
	b.lacks("Discarded 0")
}

func testTicksAndScrollSurviveMovingAbout(t *testing.T, chromium context.Context) {
	up := relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError))
	r := relaytest.Start(t, up.Route("mail", "max_attempts = 1"))
	dead := submitDead(r, "mail", make([]string, 53)...) // the oldest three are on the second page
	up.Handle(relaytest.Statuses(http.StatusOK))
	b := openBrowser(t, chromium, r)
	b.visit("/ui/dlq?route=mail")
	for _, id := range dead[10:13] {
		b.click("Select " + id)
	}
	b.see("3 of 53 selected")

	for _, goBack := range []func(){
		func() { b.eval("history.back()") },
		func() { b.click("Dead letter queue") },
	} {
		scrolled := b.eval("scrollY")
		b.click("POST mail\n" + dead[11])
		b.see("Timeline")
		goBack()
		b.see("3 of 53 selected")
		b.want("location.search", "?route=mail")
		b.want("scrollY > 0 && scrollY", scrolled)
	}

	b.click("Next page")
	b.click("Select " + dead[0])
	b.click("Select " + dead[1])
	b.see("5 of 53 selected", "3 not on this page")
	b.offersNo("Replay all")
	b.click("Replay selected")
	b.click("Replay 5 jobs")
	waitForAll(r, slices.Concat(dead[:2], dead[10:13]), job.Delivered)
	b.see("48 dead jobs")
}

func testWaitingJobsAreCancelledInBulk(t *testing.T, chromium context.Context) {
	r := relaytest.Start(t, relaytest.NewUpstream(t, nil).Route("mail"))
	r.Pause("mail")
	ticked, other := r.Submit("mail", "a"), r.Submit("mail", "b")
	acme := []string{r.Submit("mail", "c", "X-Relay-Tenant: acme"), r.Submit("mail", "d", "X-Relay-Tenant: acme")}
	b := openBrowser(t, chromium, r)

	b.visit("/ui/requests")
	b.click("Select " + ticked)
	b.click("Cancel selected")
	b.click("Cancel 1 job")
	r.WaitStatus(ticked, job.Cancelled)

	b.visit("/ui/routes/mail")
	b.see("Tenants by backlog", "acme 2 0 0 No tenant 1 0 0")
	b.click("acme")
	b.click("QUEUED")
	b.click("Cancel all matching")
	b.see("Cancel 2 jobs?", "tenant “acme”")
	later := r.Submit("mail", "e", "X-Relay-Tenant: acme")
	b.click("Cancel 2 jobs")
	waitForAll(r, acme, job.Cancelled)
	waitForAll(r, []string{other, later}, job.Queued)
}

func testARateIsReadAsItWasMeant(t *testing.T, chromium context.Context) {
	r := relaytest.Start(t, relaytest.NewUpstream(t, relaytest.Statuses(http.StatusInternalServerError)).Route("mail", "max_attempts = 1"))
	dead := submitDead(r, "mail", "a", "b")
	r.Pause("mail")
	b := openBrowser(t, chromium, r)
	b.visit("/ui/dlq")
	b.click("Replay all")
	for typed, problem := range map[string]string{"1,000": "as 1000 or as 1.000", "5 jobs": "“5 jobs” is not a number", "0": "“0” is not a number above 0"} {
		b.fill("rate", typed+"\r")
		b.await(fmt.Sprintf(`document.querySelector("dialog [role=alert]")?.innerText.includes(%q)`, problem))
	}
	b.fill("rate", "0,005")
	b.see("At 0.005 a second")
	b.click("Replay 2 jobs")
	first, second := r.WaitStatus(dead[0], job.Queued), r.WaitStatus(dead[1], job.Queued)
	if apart := second.NextAttemptAt.Sub(*first.NextAttemptAt); apart.Round(100*time.Second) != 200*time.Second {
		t.Errorf("the jobs are due %s apart, want 200 s", apart)
	}
}
