package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

const fixtureKey = "sr_live_fixture"

// version2 is the part of a fixture that version 1 could not store.
type version2 struct {
	Encrypted  bool
	Replies    map[string]any      // of the admin API, by path
	Charted    float64             // the deliveries in the charts' history
	Responses  map[string][]byte   // the kept bodies, by job
	Repeats    []repeatedEvent     // each holds an idempotency key or a vendor's event id
	Secrets    map[string][]string // those that sign, by endpoint, the latest first
	Perishable []string            // the jobs that change by themselves when the term is over
	Replayed   []string            // the dead jobs that resumeAndReplay sends
	Outbox     []string            // the ids of rows that no relay has drained
	Session    string              // a Cookie header, good only on PostgreSQL
}

type repeatedEvent struct {
	Path, Body string
	Headers    []string
	IDs        []string
}

func (e repeatedEvent) send(r *relaytest.Relay) relaytest.Reply {
	if route, ok := strings.CutPrefix(e.Path, "webhook/"); ok {
		return r.Webhook(route, e.Body, e.Headers...).Want(http.StatusOK)
	}
	return r.Do("POST", "/api/v1/"+e.Path, e.Body, e.Headers...).Want(http.StatusAccepted)
}

// config goes on from the table [storage].
func (v *version2) config(up *relaytest.Upstream) string {
	term := fixtureTerm.Milliseconds()
	window := fmt.Sprint("dedup_window_ms = ", term)
	var keys string
	if v.Encrypted {
		keys = "encryption_keys = ['AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=']\n"
	}
	return keys + fmt.Sprintf("[[api_keys]]\nname = 'fixture'\nadmin = true\nsha256 = '%x'\n", sha256.Sum256([]byte(fixtureKey))) +
		relaytest.InboundTOML +
		relaytest.EndpointsTOML + window + "\nmax_attempts = 1\ndlq_retention_ms = 0\ncallback_route = 'told'\ncallback_on = ['endpoint_disabled']\n" +
		up.Route("kept", window, "max_attempts = 1", fmt.Sprint("keep_ms = ", term), "callback_route = 'told'") +
		up.Route("told") +
		up.Route("github", window, "verify = { scheme = 'github', secrets = ['vendor'] }") +
		up.Route("shop", window, "verify = { scheme = 'hmac', secrets = ['vendor'], header = 'X-Signature', id_field = 'id' }")
}

func fixtureEndpoint(up *relaytest.Upstream, id string) string {
	return fmt.Sprintf(`{"url":%q,"tenant":"acme","events":["%s.*","all"],"headers":{"X-Endpoint":%[2]q},"rate_per_second":500}`, up.URL, id)
}

func fixtureHMAC(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// fillVersion2 goes on from fill. It returns the jobs that resumeAndReplay sets going.
func (f *fixture) fillVersion2(t *testing.T, r *relaytest.Relay, up *relaytest.Upstream) (due []string) {
	v := f.Version2
	up.Handle(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.Header.Get("X-Endpoint") == "gone":
			w.WriteHeader(http.StatusGone)
		case req.Header.Get("X-Endpoint") == "failing", req.Header.Get("X-Endpoint") == "deleted", req.URL.Path == "/refused":
			http.Error(w, "nö", http.StatusInternalServerError)
		default:
			fmt.Fprint(w, "\x00\xff the answer")
		}
	})
	r.Pause("told")

	// Kept jobs, their callbacks, tenants and expiry.
	kept := r.WaitStatus(r.Submit("kept/answered", "a question", "X-Relay-Tenant: acme", "Idempotency-Key: kept"), job.Delivered).ID.String()
	refused := r.WaitStatus(r.Submit("kept/refused", "a question"), job.Dead).ID.String()
	v.Responses = map[string][]byte{kept: []byte("\x00\xff the answer"), refused: []byte("nö\n")}
	r.WaitStatus(r.Submit("kept/expired", "too late", "X-Relay-Expires-At: 2020-01-01T00:00:00Z"), job.Dead)
	expiring := r.Submit("mail/expiring", "in time", "X-Relay-Expires-At: "+time.Now().Add(fixtureTerm).Format(time.RFC3339))
	v.Perishable = []string{kept, expiring}
	due = append(due, expiring)
	for _, tenant := range []string{"acme", "Zoë & Co"} {
		headers := []string{"X-Relay-Tenant: " + tenant, "Idempotency-Key: waiting", "X-Relay-Order-Key: k",
			"traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}
		id := r.Submit("mail/tenant", tenant, headers...)
		f.Keyed = append(f.Keyed, keyedJob{id, "mail/tenant", []byte(tenant), headers})
		due = append(due, id)
	}

	due = append(due, v.fillEndpoints(r, up)...)
	due = append(due, v.fillVendors(r)...)

	relaytest.Eventually(t, "five callbacks", func() bool { return fleetTotal(r, "/api/v1/requests?route=told") == 5 })
	var callbacks adminPage
	r.GetJSON("/api/v1/requests?route=told", &callbacks)
	login := r.Admin("POST", "/api/v1/auth/login", `{"password":"pw"}`, "X-API-Key: ").Want(http.StatusOK)
	v.Session, _, _ = strings.Cut("Cookie: "+login.Header.Get("Set-Cookie"), ";")
	return append(due, callbacks.ids()...)
}

func (v *version2) fillEndpoints(r *relaytest.Relay, up *relaytest.Upstream) (due []string) {
	v.Secrets = map[string][]string{}
	for _, id := range []string{"working", "rotated", "failing", "gone", "disabled", "deleted"} {
		v.Secrets[id] = []string{r.PutEndpoint("hooks/"+id, fixtureEndpoint(up, id))}
	}
	// Version 2 took a secret of any length, and without padding.
	v.Secrets["short"] = []string{r.PutEndpoint("hooks/short", `{"secret":"whsec_YQ",`+fixtureEndpoint(up, "short")[1:])}
	var rotated struct{ Secret string }
	r.Do("POST", "/api/v1/endpoints/hooks/rotated/rotate-secret", fmt.Sprintf(`{"overlap_ms":%d}`, fixtureTerm.Milliseconds())).Want(http.StatusOK).JSON(&rotated)
	v.Secrets["rotated"] = append([]string{rotated.Secret}, v.Secrets["rotated"]...)
	r.Do("POST", "/api/v1/endpoints/hooks/disabled/disable", "").Want(http.StatusOK)

	publish := func(endpoint string, end job.Status) string {
		id := r.Publish("hooks", endpoint+".test", "for "+endpoint, "X-Relay-Tenant: acme")[endpoint]
		r.WaitStatus(id, end)
		return id
	}
	publish("working", job.Delivered)
	publish("deleted", job.Dead)
	r.Do("DELETE", "/api/v1/endpoints/hooks/deleted", "").Want(http.StatusOK)
	delete(v.Secrets, "deleted")
	v.Replayed = []string{publish("failing", job.Dead), publish("gone", job.Dead), publish("disabled", job.Dead)}

	r.Pause("hooks")
	for _, endpoint := range []string{"working", "rotated", "short"} {
		headers := []string{"X-Relay-Tenant: acme", "Idempotency-Key: " + endpoint, "Content-Type: application/json"}
		id := r.Publish("hooks", endpoint+".paid", `{"n":1}`, headers...)[endpoint]
		v.Repeats = append(v.Repeats, repeatedEvent{"events/hooks", `{"n":1}`, append(headers, "X-Relay-Event: "+endpoint+".paid"), []string{id}})
		due = append(due, id)
	}
	return append(due, v.Replayed...)
}

func (v *version2) fillVendors(r *relaytest.Relay) (due []string) {
	receive := func(route, body string, headers ...string) string {
		event := repeatedEvent{Path: "webhook/" + route, Body: body, Headers: headers}
		event.IDs = []string{event.send(r).JobID()}
		v.Repeats = append(v.Repeats, event)
		return event.IDs[0]
	}
	fromGitHub := func(delivery string) string {
		body := fmt.Sprintf(`{"zen":%q}`, delivery)
		return receive("github", body, "X-GitHub-Delivery: "+delivery, fmt.Sprintf("X-Hub-Signature-256: sha256=%x", fixtureHMAC([]byte("vendor"), body)))
	}
	const order = `{"id":"evt_1"}`
	r.WaitStatus(receive("shop", order, fmt.Sprintf("X-Signature: %x", fixtureHMAC([]byte("vendor"), order))), job.Delivered)
	r.WaitStatus(fromGitHub("delivered"), job.Delivered)
	r.Pause("github")
	return []string{fromGitHub("waiting")}
}

func (v *version2) fillOutbox(t *testing.T, db *pgtest.Server) {
	ids := runPostgresTool(t, db, "psql", "--no-psqlrc", "--tuples-only", "--no-align", `--command=
		SELECT relay.send('mail', 'Zoë', '{"User-Agent": "app", "X-Relay-Tenant": "acme", "Idempotency-Key": "outbox"}', '/outbox?a=1', 'PUT')
		UNION ALL
		SELECT relay.send('hooks', 'from the outbox', '{"X-Relay-Tenant": "acme", "X-Relay-Endpoint": "working"}')`)
	v.Outbox = strings.Fields(string(ids))
}

func (v *version2) noteReplies(r *relaytest.Relay) {
	get := func(path string) (reply map[string]any) {
		r.GetJSON(path, &reply)
		return reply
	}
	v.Replies = map[string]any{"/api/v1/audit?limit=1000": get("/api/v1/audit?limit=1000")}
	for id := range v.Secrets {
		endpoint := get("/api/v1/endpoints/hooks/" + id)
		delete(endpoint, "pending") // the outbox adds to it
		v.Replies["/api/v1/endpoints/hooks/"+id] = endpoint
	}
	v.Charted = deliveredInHistory(r)
}

func deliveredInHistory(r *relaytest.Relay) (sum float64) {
	var history struct{ Points []struct{ Delivered float64 } }
	r.GetJSON("/api/v1/stats/history", &history)
	for _, point := range history.Points {
		sum += point.Delivered
	}
	return sum
}

func (v *version2) check(t *testing.T, r *relaytest.Relay, age time.Duration) {
	t.Helper()
	for path, want := range v.Replies {
		var got any
		r.GetJSON(path, &got)
		wantWithin(t, path, got, want)
	}
	if got := fleetTotal(r, "/api/v1/endpoints/hooks"); got != len(v.Secrets) {
		t.Errorf("%d endpoints are listed, want %d", got, len(v.Secrets))
	}
	if age < 0 || age > fixtureTerm-time.Hour {
		return
	}
	for id, want := range v.Responses {
		if got := r.Do("GET", "/api/v1/jobs/"+id+"/response", ""); got.Body != string(want) {
			t.Errorf("the response of %s is %q, and was %q", id, got.Body, want)
		}
	}
	for _, event := range v.Repeats {
		// Version 2 held an id_field without its body, so it cannot tell a repeat from
		// another event about the same resource. A second job is safer than dropping that.
		if event.Path == "webhook/shop" {
			continue
		}
		if got := event.send(r).Body; !strings.Contains(got, event.IDs[0]) || !strings.Contains(got, `"duplicate":true`) {
			t.Errorf("a repeat of %s got %s", event.IDs, got)
		}
	}
	if age > 11*time.Hour { // a session lasts for twelve, and the charts' history for a day
		return
	}
	if got := deliveredInHistory(r); got != v.Charted || got == 0 {
		t.Errorf("the charts count %v deliveries, and counted %v", got, v.Charted)
	}
	if onPostgres := v.Outbox != nil; onPostgres {
		r.Admin("GET", "/api/v1/routes", "", v.Session, "X-API-Key: ").Want(http.StatusOK)
	}
}

func (v *version2) resumeAndReplay(r *relaytest.Relay, up *relaytest.Upstream) {
	for id := range v.Secrets {
		r.PutEndpoint("hooks/"+id, fixtureEndpoint(up, id)) // the mock has another port in each run
		r.Do("POST", "/api/v1/endpoints/hooks/"+id+"/enable", "").Want(http.StatusOK)
	}
	for _, id := range v.Replayed {
		r.Admin("POST", "/api/v1/requests/"+id+"/replay", "").Want(http.StatusOK)
	}
	for _, route := range []string{"hooks", "told", "github"} {
		r.Resume(route)
	}
}

func (v *version2) checkSignatures(t *testing.T, calls []relaytest.Call, inTerm bool) {
	t.Helper()
	for _, call := range calls {
		secrets := v.Secrets[call.Header.Get("X-Endpoint")]
		if !inTerm { // the rotation's overlap is over
			secrets = secrets[:min(1, len(secrets))]
		}
		for _, secret := range secrets {
			key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "="))
			noError(t, err)
			signature := fixtureHMAC(key, call.Header.Get("Webhook-Id")+"."+call.Header.Get("Webhook-Timestamp")+"."+call.Body)
			if !strings.Contains(call.Header.Get("Webhook-Signature"), base64.StdEncoding.EncodeToString(signature)) {
				t.Errorf("%s did not sign %+v", secret, call)
			}
		}
	}
}
