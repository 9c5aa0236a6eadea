package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// incident is a relay whose jobs die at their first failure, on the routes
// "mail" and "hooks". Its upstream answers with the status in X-Answer, hangs up
// on "drop", and answers 200 to anything else.
type incident struct {
	*relaytest.Relay
	t  *testing.T
	up *relaytest.Upstream
}

func startIncident(t *testing.T, env ...string) incident {
	t.Helper()
	return startIncidentWith(t, func(up *relaytest.Upstream) string {
		return up.Route("mail", "max_attempts = 1") + up.Route("hooks", "max_attempts = 1", `mode = "async"`)
	}, env...)
}

// startIncidentWith is startIncident with other routes to its upstream.
func startIncidentWith(t *testing.T, config func(up *relaytest.Upstream) string, env ...string) incident {
	t.Helper()
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
		answer := req.Header.Get("X-Answer")
		if answer == "drop" {
			panic(http.ErrAbortHandler)
		}
		if status, err := strconv.Atoi(answer); err == nil {
			http.Error(w, "upstream says no", status)
		}
	})
	return incident{relaytest.Start(t, config(up), env...), t, up}
}

// kill makes a dead job. Its id and time of death are later than all before.
func (in incident) kill(route, answer string, headers ...string) string {
	in.t.Helper()
	id := in.Submit(route, "payload", append(headers, "X-Answer: "+answer)...)
	died := *in.WaitStatus(id, job.Dead).DeadAt
	relaytest.Eventually(in.t, "the next millisecond", func() bool { return time.Since(died) > time.Millisecond })
	return id
}

func (in incident) heal() { in.up.Handle(relaytest.Statuses(200)) }

type adminPage struct {
	Items      []job.Record
	Total      int
	NextCursor string `json:"next_cursor"`
}

func (p adminPage) ids() (ids []string) {
	for _, r := range p.Items {
		ids = append(ids, r.ID.String())
	}
	return ids
}

func (in incident) page(path string) (p adminPage) {
	in.t.Helper()
	in.GetJSON(path, &p)
	return p
}

func (in incident) wantListed(path string, ids ...string) {
	in.t.Helper()
	if p := in.page(path); !slices.Equal(p.ids(), ids) || p.Total != len(ids) || p.NextCursor != "" {
		in.t.Errorf("%s: got %v of %d, cursor %q; want %v", path, p.ids(), p.Total, p.NextCursor, ids)
	}
}

// nonePassedOver ends the reply to a bulk replay that met no expired job and no disabled endpoint.
const nonePassedOver = `"skipped_expired":0,"skipped_disabled":0}`

// wantReply posts body and compares the whole reply, as JSON.
func (in incident) wantReply(path, body, want string) {
	in.t.Helper()
	if got := in.Admin("POST", path, body).Want(200).Body; canonicalJSON(in.t, got) != canonicalJSON(in.t, want) {
		in.t.Errorf("%s %s: got %s, want %s", path, body, got, want)
	}
}

func (in incident) wantRefusal(method, path, body string, status int, code string) {
	in.t.Helper()
	if reply := in.Admin(method, path, body); reply.Status != status || reply.ErrorCode() != code {
		in.t.Errorf("%s %s %.80s: got %d %s, want %d %s", method, path, body, reply.Status, reply.Body, status, code)
	}
}

func canonicalJSON(t *testing.T, text string) string {
	t.Helper()
	var v any
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	sorted, _ := json.Marshal(v)
	return string(sorted)
}

func TestAdminListsFilterJobsAndSyncCallsTogetherAcrossARestart(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	delivered := in.Submit("mail/welcome", "hi")
	in.WaitStatus(delivered, job.Delivered)
	dead := in.kill("mail/Invoice", "503")
	dropped := in.kill("hooks", "drop")
	failed := in.Do("POST", "/api/v1/relay/mail", "", "X-Answer: 422").Want(422).Header.Get("X-Relay-Request-Id")
	in.WaitStatus(failed, job.Failed)
	queued := in.Submit("mail", "later", "X-Relay-Delay-Ms: 3600000")
	created := url.QueryEscape(in.Record(dropped).CreatedAt.Format(time.RFC3339Nano))
	died := url.QueryEscape(in.Record(dropped).DeadAt.Format(time.RFC3339Nano))

	check := func() {
		in.wantListed("/api/v1/requests", queued, failed, dropped, dead, delivered)
		in.wantListed("/api/v1/requests?route=hooks&q=", dropped)
		in.wantListed("/api/v1/requests?route=never-heard-of")
		in.wantListed("/api/v1/requests?status=FAILED", failed, dropped, dead)
		in.wantListed("/api/v1/requests?status=delivered", delivered)
		in.wantListed("/api/v1/requests?status_code=422", failed)
		in.wantListed("/api/v1/requests?since="+created, queued, failed, dropped)
		in.wantListed("/api/v1/requests?until="+created, dead, delivered)
		in.wantListed("/api/v1/requests?dead_since="+died, dropped)
		in.wantListed("/api/v1/requests?q=invoice", dead)
		in.wantListed("/api/v1/requests?q="+strings.ToUpper(delivered), delivered)
		in.wantListed("/api/v1/dlq", dropped, dead)
		in.wantListed("/api/v1/dlq?status_code=0", dropped)
		in.wantListed("/api/v1/dlq?status=failed&dead_until="+died, dead)

		var paged []string
		for cursor := ""; ; {
			p := in.page("/api/v1/requests?limit=2&cursor=" + cursor)
			if paged, cursor = append(paged, p.ids()...), p.NextCursor; p.Total != 5 || cursor == "" {
				break
			}
		}
		if want := []string{queued, failed, dropped, dead, delivered}; !slices.Equal(paged, want) {
			t.Errorf("pages of two hold %v, want %v", paged, want)
		}
	}
	check()
	in.Restart()
	check()

	for _, query := range []string{
		"limit=0", "limit=1001", "limit=ten", "cursor=nonsense", "status=lost", "status_code=5xx", "status_code=-1",
		"since=yesterday", "dead_until=2026-01-02", "rout=mail", "route=a&route=b", "q=%00", "q=%ff",
	} {
		in.wantRefusal("GET", "/api/v1/requests?"+query, "", 400, "invalid_request")
		in.wantRefusal("GET", "/api/v1/dlq?"+query, "", 400, "invalid_request")
	}
	in.wantRefusal("GET", "/api/v1/dlq?status=delivered", "", 400, "invalid_request")
}

func TestAdminFetchesReplaysAndCancelsOneRequest(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	id := in.kill("mail", "503", "Authorization: Bearer tok_1234", "X-Old: 1")
	path := "/api/v1/requests/" + id

	r := in.Record(strings.ToUpper(id))
	if r.LastStatusCode != 503 || r.AttemptCount != 1 || len(r.Attempts) != 1 || r.Attempts[0].ResponseBody != "upstream says no\n" ||
		r.Body == nil || *r.Body != "payload" || r.Headers["Authorization"] != "***" || r.Headers["X-Old"] != "1" {
		t.Errorf("the dead job's record: %+v", r)
	}
	for _, bad := range []string{`{"payload":"x"}`, `{"body":5}`, `{"body":null}`, `{"headers":{"Host":"x"}}`, `{"headers":{"X-A":"a\r\nb"}}`, `[`} {
		in.wantRefusal("POST", path+"/replay", bad, 400, "invalid_request")
	}
	in.wantRefusal("POST", path+"/cancel", "", 409, "not_waiting")

	requeued := fmt.Sprintf(`{"status":"requeued","request_id":%q,"attempt_count":0}`, id)
	in.wantReply(path+"/replay", "", requeued)
	relaytest.Eventually(t, "a second death", func() bool { r := in.Record(id); return r.Status == job.Dead && len(r.Attempts) == 2 })
	in.wantReply(path+"/replay", `{"body":"fixed","headers":{"Authorization":"***","X-Old":"","x-answer":"ok"}}`, requeued)
	if r := in.WaitStatus(id, job.Delivered); len(r.Attempts) != 3 || r.AttemptCount != 1 || r.Body != nil || r.Headers != nil {
		t.Errorf("the delivered job's record: %+v", r)
	}
	calls := in.up.Calls()
	if key := calls[1].Header.Get("Idempotency-Key"); key != id {
		t.Errorf("a plain replay has the key %q", key)
	}
	if h := calls[2].Header; calls[2].Body != "fixed" || h.Get("Authorization") != "Bearer tok_1234" || h.Get("X-Old") != "" ||
		h.Get("Idempotency-Key") == id || h.Get("Idempotency-Key") == "" {
		t.Errorf("the edited replay arrived as %+v", calls[2])
	}
	in.wantRefusal("POST", path+"/replay", "", 409, "not_in_dlq")
	in.wantRefusal("POST", path+"/cancel", "", 409, "not_waiting")

	waiting := in.Submit("mail", "later", "X-Relay-Delay-Ms: 3600000")
	in.wantRefusal("POST", "/api/v1/requests/"+waiting+"/replay", "", 409, "not_in_dlq")
	in.wantReply("/api/v1/requests/"+waiting+"/cancel", "", fmt.Sprintf(`{"status":"cancelled","request_id":%q}`, waiting))
	in.WaitStatus(waiting, job.Cancelled)

	for _, unknown := range []string{job.NewID(time.Now()).String(), "not-an-id"} {
		in.wantRefusal("GET", "/api/v1/requests/"+unknown, "", 404, "unknown_id")
		in.wantRefusal("POST", "/api/v1/requests/"+unknown+"/replay", "", 404, "unknown_id")
		in.wantRefusal("POST", "/api/v1/requests/"+unknown+"/cancel", "", 404, "unknown_id")
	}
}

func TestAdminSummarizesExportsReplaysAndDiscardsInBulk(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	ids := []string{
		in.kill("mail", "503"), in.kill("mail", "503"), in.kill("mail", "503"),
		in.kill("mail", "drop"), in.kill("mail", "drop"), in.kill("hooks", "401"),
	}
	want := `{"items":[{"route":"mail","status_code":503,"count":3,"outcome_unknown":0},
		{"route":"mail","status_code":0,"count":2,"outcome_unknown":2},{"route":"hooks","status_code":401,"count":1,"outcome_unknown":0}]}`
	if got := in.Admin("GET", "/api/v1/dlq/summary", "").Want(200).Body; canonicalJSON(t, got) != canonicalJSON(t, want) {
		t.Errorf("summary: %s", got)
	}
	var exported []string
	for line := range strings.Lines(in.Admin("GET", "/api/v1/dlq/export?route=mail", "").Want(200).Body) {
		var r job.Record
		if err := json.Unmarshal([]byte(line), &r); err != nil || r.Body == nil || len(r.Attempts) != 1 {
			t.Errorf("exported %s: %v", line, err)
		}
		exported = append(exported, r.ID.String())
	}
	if !slices.Equal(exported, ids[:5]) {
		t.Errorf("exported %v, want %v", exported, ids[:5])
	}

	in.heal()
	in.wantReply("/api/v1/dlq/replay", `{"route":"mail","limit":4,"dry_run":true}`, `{"status":"dry_run","count":4,"outcome_unknown":1,`+nonePassedOver)
	in.wantReply("/api/v1/dlq/discard", `{"all":true,"dry_run":true}`, `{"status":"dry_run","count":6,"outcome_unknown":2}`)
	in.wantReply("/api/v1/dlq/replay", `{"route":"mail","limit":1}`, `{"status":"requeued","count":1,`+nonePassedOver)
	in.WaitStatus(ids[0], job.Delivered)

	in.wantReply("/api/v1/dlq/replay", `{"status_code":401,"headers":{"Authorization":"Bearer rotated"}}`, `{"status":"requeued","count":1,`+nonePassedOver)
	in.WaitStatus(ids[5], job.Delivered)
	if got := in.up.Calls()[7].Header.Get("Authorization"); got != "Bearer rotated" {
		t.Errorf("the replayed job has Authorization %q", got)
	}

	in.wantReply("/api/v1/dlq/replay", `{"status_code":503,"rate_per_second":0.001}`, `{"status":"requeued","count":2,`+nonePassedOver)
	in.WaitStatus(ids[1], job.Delivered)
	if r := in.Record(ids[2]); r.WaitingFor != job.ForDelay || time.Until(*r.NextAttemptAt) < 900*time.Second {
		t.Errorf("the second of two, 1000 s apart: %+v", r)
	}

	in.wantReply("/api/v1/dlq/discard", fmt.Sprintf(`{"ids":[%q,%q]}`, ids[0], ids[3]), `{"status":"discarded","count":1}`)
	in.WaitStatus(ids[3], job.Discarded)
	in.wantListed("/api/v1/dlq", ids[4])
	in.wantReply("/api/v1/dlq/discard", `{"all":true}`, `{"status":"discarded","count":1}`)
	in.wantReply("/api/v1/dlq/replay", ``, `{"status":"requeued","count":0,`+nonePassedOver)
	if body := in.Admin("GET", "/api/v1/dlq/export", "").Want(200).Body; body != "" {
		t.Errorf("the export of an empty DLQ: %q", body)
	}
}

func TestAdminNeverTakesAMistakeInABulkCallForAll(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	id := in.kill("mail", "503")
	for _, path := range []string{"/api/v1/dlq/replay", "/api/v1/dlq/discard"} {
		for _, fields := range []string{
			`"rout":"hooks"`, `"Route":"hooks"`, `"route":""`, `"route":null`, `"route":7`, `"route":"hooks","route":"mail"`,
			`"limit":0`, `"limit":-1`, `"limit":1.5`, `"limit":"1"`, `"ids":[]`, `"ids":null`, `"ids":["x"]`, `"q":""`,
			`"status":"lost"`, `"status":"queued"`, `"status_code":"5xx"`, `"since":"today"`, `"dry_run":"true"`, `"dryrun":true`,
			`"rate_per_second":0`, `"headers":{"Host":"x"}`, `"body":"x"`, `"cursor":"x"`,
			`"ids":[null]`, `"headers":{"Authorization":null}`, `"status_code":"503"`,
		} {
			in.wantRefusal("POST", path, `{"all":true,`+fields+`}`, 400, "invalid_request")
		}
		for _, body := range []string{`null`, `[]`, `route=hooks`, `{"all":true`, `{"all":true}{"route":"hooks"}`} {
			in.wantRefusal("POST", path, body, 400, "invalid_request")
		}
		in.wantRefusal("POST", path+"?route=hooks", `{"all":true}`, 400, "invalid_request")
		in.wantRefusal("POST", path, `{"route":"mial"}`, 404, "unknown_route")
		in.wantRefusal("POST", path, `{"q":"`+strings.Repeat("x", 2<<20)+`"}`, 413, "body_too_large")
	}
	for _, body := range []string{``, `{}`, `{"all":false}`, `{"limit":5}`, `{"status":"dlq"}`} {
		in.wantRefusal("POST", "/api/v1/dlq/discard", body, 400, "invalid_request")
	}
	in.wantReply("/api/v1/dlq/discard", `{"until":"0001-01-01T00:00:00Z"}`, `{"status":"discarded","count":0}`)
	in.wantRefusal("GET", "/api/v1/dlq/export?route=mial", "", 404, "unknown_route")
	if r := in.Record(id); r.Status != job.Dead || len(r.Attempts) != 1 {
		t.Errorf("the job was touched: %+v", r)
	}
}

func TestTwoCallersReplayAllWhileTheUpstreamStillFails(t *testing.T) {
	t.Parallel()
	const jobs = 150
	in := startIncident(t)
	for range jobs {
		in.Submit("mail", "x", "X-Answer: 503")
	}
	allDead := func() bool { return in.page("/api/v1/dlq?limit=1").Total == jobs }
	relaytest.Eventually(t, "all to die", allDead)

	counts := make(chan int)
	for range 2 {
		go func() {
			var result struct{ Count int }
			reply, err := in.Try("POST", in.AdminURL+"/api/v1/dlq/replay", "{}")
			if err != nil || reply.Status != 200 || json.Unmarshal([]byte(reply.Body), &result) != nil {
				t.Errorf("replay: %d %s %v", reply.Status, reply.Body, err)
			}
			counts <- result.Count
		}()
	}
	first, second := <-counts, <-counts
	if first > jobs || second > jobs || first+second < jobs {
		t.Fatalf("the calls requeued %d and %d of %d jobs", first, second, jobs)
	}
	in.up.WaitCalls(jobs + first + second)
	relaytest.Eventually(t, "all to die again", allDead)
	sent := map[string]int{}
	for _, call := range in.up.Calls() {
		if sent[call.ID()]++; sent[call.ID()] > 3 {
			t.Errorf("one call requeued %s twice", call.ID())
		}
	}
	if got := len(in.up.Calls()); got != jobs+first+second {
		t.Errorf("%d attempts, want %d", got, jobs+first+second)
	}
}
