package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

const editSigningSecret = `signing_secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"`

func (in incident) lastCall() relaytest.Call { return in.up.Calls()[len(in.up.Calls())-1] }

func TestAnEditThatWouldNotArriveAsWrittenIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	tokens := relaytest.NewUpstream(t, relaytest.Statuses(500))
	in := startIncidentWith(t, func(up *relaytest.Upstream) string {
		const once = "max_attempts = 1"
		return up.Route("plain", once) + up.Route("fixed", once, `headers = { X-Token = "old" }`) + up.Route("signed", once, editSigningSecret) +
			up.Route("oauth", once, fmt.Sprintf(`oauth2 = { token_url = %q, client_id = "a", client_secret = "b" }`, tokens.URL)) +
			strings.Replace(up.Route("basic", once), "://", "://user:pw@", 1)
	})
	for _, c := range []struct{ route, headers, reason string }{
		{"fixed", `{"x-token":"new"}`, "routes.fixed.headers"},
		{"fixed", `{"X-Token":""}`, "routes.fixed.headers"},
		{"signed", `{"Webhook-Id":"new"}`, "routes.signed.signing_secret"},
		{"oauth", `{"Authorization":"Bearer new"}`, "routes.oauth.oauth2"},
		{"basic", `{"Authorization":"Bearer new"}`, "routes.basic.url"},
		{"plain", `{"Authorization":"Bearer ***"}`, "would be sent as it stands"},
		{"plain", `{"Authorization":["a","***"]}`, "would be sent as it stands"},
		{"plain", `{"Authorization":"","X-Auth":"***"}`, "no such header"},
		{"plain", `{"X-Tag":"a","x-tag":"b"}`, "give a list"},
	} {
		id := in.kill(c.route, "503", "Authorization: Bearer theirs")
		for path, body := range map[string]string{
			"/api/v1/requests/" + id + "/replay": `{"headers":` + c.headers + `}`,
			"/api/v1/dlq/replay":                 `{"ids":["` + id + `"],"headers":` + c.headers + `}`,
		} {
			if reply := in.Admin("POST", path, body); reply.Status != 400 || !strings.Contains(reply.Body, c.reason) {
				t.Errorf("%s to %s: got %d %s, want %q", body, c.route, reply.Status, reply.Body, c.reason)
			}
		}
	}
	// One job's refusal leaves the older jobs of a bulk replay in the DLQ too.
	in.wantRefusal("POST", "/api/v1/dlq/replay", `{"headers":{"Authorization":"Bearer new"}}`, 400, "invalid_request")
	if page := in.page("/api/v1/dlq"); page.Total != 9 || len(in.Record(page.ids()[8]).Attempts) != 1 {
		t.Errorf("%d jobs are dead, or one was attempted again", page.Total)
	}
}

func TestAnEditKeepsWhatIsSentBackAsShownAndRepeatsAName(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	id := in.kill("mail", "503", "X-Tag: a", "X-Tag: b", "Referer: http://shop.test/?token=t", "Authorization: Bearer theirs")
	shown := in.Record(id).Headers
	in.heal()
	in.Admin("POST", "/api/v1/requests/"+id+"/replay", fmt.Sprintf(`{"headers":{"X-Tag":%q,"Referer":%q,"Authorization":%q,"X-To":["c","d"]}}`,
		shown["X-Tag"], shown["Referer"], shown["Authorization"])).Want(200)
	in.WaitStatus(id, job.Delivered)
	if h := in.lastCall().Header; !slices.Equal(h["X-Tag"], []string{"a", "b"}) || !slices.Equal(h["X-To"], []string{"c", "d"}) ||
		h.Get("Referer") != "http://shop.test/?token=t" || h.Get("Authorization") != "Bearer theirs" {
		t.Errorf("the upstream got %v", h)
	}
}

func TestAnEditedBodyIsANewMessageAndAStaleEditIsRefused(t *testing.T) {
	onBothStores(t, func(t *testing.T, storage string) {
		in := startIncidentWith(t, func(up *relaytest.Upstream) string {
			return storage + up.Route("signed", "max_attempts = 1", editSigningSecret)
		})
		id := in.kill("signed", "503")
		path := "/api/v1/requests/" + id + "/replay"
		replay := func(body string) (webhookID string) {
			in.Admin("POST", path, body).Want(200)
			in.WaitStatus(id, job.Dead)
			return in.lastCall().Header.Get("Webhook-Id")
		}
		onScreen := fmt.Sprintf(`"if_dead_at":%q`, in.Record(id).DeadAt.Format(time.RFC3339Nano))
		if key := replay(`{"body":"payload",` + onScreen + `}`); key != id {
			t.Errorf("the same body: key %q, headers %v", key, in.lastCall().Header)
		}
		in.wantRefusal("POST", path, `{"body":"stale",`+onScreen+`}`, 409, "changed")

		key := replay(`{"body":"new"}`)
		in.Restart()
		replay("")
		for _, call := range in.up.Calls()[2:] {
			if call.Body != "new" || key == id || call.Header.Get("Webhook-Id") != key || call.Header.Get("Idempotency-Key") != key {
				t.Errorf("the new id is %q; the upstream got %+v", key, call)
			}
		}
	})
}

func TestAKeptJobIsResentAsANewJobWithTheSameIDs(t *testing.T) {
	onBothStores(t, func(t *testing.T, storage string) {
		in := startIncidentWith(t, func(up *relaytest.Upstream) string {
			return storage + up.Route("kept", "keep_ms = 3600000", "max_bytes = 250000", editSigningSecret) + up.Route("plain", "max_attempts = 1")
		})
		resend := func(id, body string) relaytest.Call {
			var reply struct {
				ID string `json:"request_id"`
			}
			in.Admin("POST", "/api/v1/requests/"+id+"/replay", body).Want(200).JSON(&reply)
			if r := in.WaitStatus(reply.ID, job.Delivered); reply.ID == id || r.AttemptCount != 1 || r.Tenant != "acme" {
				t.Errorf("the new job is %+v", r)
			}
			return in.lastCall()
		}
		var id string
		for _, key := range []string{"X-None: 1", "Idempotency-Key: order-1"} {
			id = in.Submit("kept/x?y=1", "hello", key, "X-Relay-Tenant: acme")
			in.WaitStatus(id, job.Delivered)
			first := in.lastCall()
			again := resend(resend(id, `{"resend":true}`).ID(), `{"resend":true}`)
			edited := resend(id, `{"resend":true,"body":"edited"}`)
			for _, name := range []string{"Idempotency-Key", "Webhook-Id"} {
				if want := first.Header.Get(name); again.Header.Get(name) != want || edited.Header.Get(name) == want {
					t.Errorf("%s: first %q, resent %q, edited %q", name, want, again.Header.Get(name), edited.Header.Get(name))
				}
			}
			if again.Body != "hello" || again.URI != "/x?y=1" || edited.Body != "edited" || *in.Record(id).Body != "hello" {
				t.Errorf("resent %+v, edited %+v", again, edited)
			}
		}
		if got := in.Submit("kept/x?y=1", "hello", "Idempotency-Key: order-1", "X-Relay-Tenant: acme"); got != id {
			t.Errorf("the key now names %s, not the original", got)
		}

		in.wantRefusal("POST", "/api/v1/requests/"+id+"/replay", "", 409, "not_in_dlq")
		in.wantRefusal("POST", "/api/v1/requests/"+id+"/replay", `{"resend":true,"body":"`+strings.Repeat("x", 300_000)+`"}`, 503, "quota_exceeded")
		gone := in.Submit("plain", "")
		in.WaitStatus(gone, job.Delivered)
		for _, id := range []string{gone, in.kill("plain", "503")} {
			in.wantRefusal("POST", "/api/v1/requests/"+id+"/replay", `{"resend":true}`, 409, "not_kept")
		}
	})
}

func TestADeletedEndpointsDeadJobsStayInTheDLQ(t *testing.T) {
	onBothStores(t, func(t *testing.T, storage string) {
		in := startIncidentWith(t, func(*relaytest.Upstream) string {
			return storage + "[routes.hooks]\nendpoints = true\nallow_networks = ['127.0.0.1/32']\nmax_attempts = 1\n"
		})
		in.up.Handle(relaytest.Statuses(503))
		put := func(id string) {
			in.Admin("PUT", "/api/v1/endpoints/hooks/"+id, fmt.Sprintf(`{"url":%q}`, in.up.URL)).Want(200)
		}
		put("gone")
		put("stays")
		lost, kept := in.kill("hooks", "", "X-Relay-Endpoint: gone"), in.kill("hooks", "", "X-Relay-Endpoint: stays")
		in.Admin("DELETE", "/api/v1/endpoints/hooks/gone", "").Want(200)
		put("gone") // another endpoint, under the same id
		in.heal()

		in.wantRefusal("POST", "/api/v1/requests/"+lost+"/replay", "", 409, "endpoint_deleted")
		in.wantRefusal("POST", "/api/v1/requests/"+kept+"/replay", `{"headers":{"X-Note":"never sent"}}`, 400, "invalid_request")
		in.wantReply("/api/v1/dlq/replay", `{"dry_run":true}`, `{"status":"dry_run","count":1,"outcome_unknown":0,"skipped":1,`+nonePassedOver)
		in.wantReply("/api/v1/dlq/replay", "", `{"status":"requeued","count":1,"skipped":1,`+nonePassedOver)
		in.WaitStatus(kept, job.Delivered)
		in.wantListed("/api/v1/dlq?endpoint=gone", lost)
	})
}

// inboundRoute is a route that takes GitHub's webhooks, and the port for them.
func inboundRoute(up *relaytest.Upstream, addr string) string {
	return fmt.Sprintf("[inbound]\nlisten = %q\n", addr) + up.Route("github", "max_attempts = 1", `verify = { scheme = "github", secrets = ["It's a Secret to Everybody"] }`)
}

func TestAVerifiedEventCanBeReplayedButNotEdited(t *testing.T) {
	t.Parallel()
	addr := relaytest.FreeAddr(t)
	in := startIncidentWith(t, func(up *relaytest.Upstream) string { return inboundRoute(up, addr) })
	in.up.Handle(relaytest.Statuses(503))
	post := func(body string) relaytest.Reply {
		reply, err := in.Try("POST", "http://"+addr+"/api/v1/webhook/github", body,
			"X-Hub-Signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
	id := post("Hello, World!").Want(200).JobID()
	post("another body").Want(401)
	in.WaitStatus(id, job.Dead)
	if r := in.route("github"); r.Verify != "github" || len(r.Rejected) != 1 || r.Rejected["wrong_secret"] != 1 {
		t.Errorf("the route is %+v", r)
	}

	in.heal()
	in.wantRefusal("POST", "/api/v1/requests/"+id+"/replay", `{"body":"other"}`, 409, "not_editable")
	in.wantRefusal("POST", "/api/v1/requests/"+id+"/replay", `{"headers":{"X-GitHub-Event":"push"}}`, 409, "not_editable")
	in.wantRefusal("POST", "/api/v1/dlq/replay", `{"headers":{"X-GitHub-Event":"push"}}`, 409, "not_editable")
	in.Admin("POST", "/api/v1/requests/"+id+"/replay", "").Want(200)
	in.WaitStatus(id, job.Delivered)
}
