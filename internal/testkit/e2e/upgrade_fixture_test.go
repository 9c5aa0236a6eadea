package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

// The folders in testdata/released were written by version 1, and those in
// testdata/released2 by version 2, with:
//
//	go test ./internal/testkit/e2e -run TestUpgradeOpens/made -fixtures $PWD/internal/testkit/e2e/testdata/released2
//
// They stand for users' data, so they are never edited. A later release adds its own.
var fixturesDir = flag.String("fixtures", "", "keep the fixtures that the released relay makes in this `folder`")

// fixtureTerm is how long a fixture's delays, backoffs and dedup keys last. relay allows a year.
const fixtureTerm = 360 * 24 * time.Hour

// fixture is what the released relay said and did. It is kept as fixture.json, beside
// the data folder and, for PostgreSQL, schema.sql.
type fixture struct {
	MadeAt     time.Time
	Records    map[string]map[string]any // by id
	Summary    any                       // of the DLQ
	Keyed      []keyedJob
	Ordered    []string               // the ids of the jobs that share an order key
	Deliveries map[string]fixtureCall // by id, once "mail" was resumed and the DLQ replayed
	Version2   *version2              // nil in version 1's
}

type fixtureCall struct {
	Request string
	Header  http.Header
	Body    []byte
}

func newFixtureCall(c relaytest.Call) fixtureCall {
	header := c.Header.Clone()
	if header.Get("Webhook-Signature") != "" { // these change with the time and the version
		header.Del("Webhook-Signature")
		header.Del("Webhook-Timestamp")
		header.Del("User-Agent")
	}
	return fixtureCall{c.Method + " " + c.URI, header, []byte(c.Body)}
}

type keyedJob struct {
	ID, Path string
	Body     []byte
	Headers  []string
}

func (f *fixture) config(db *pgtest.Server, up *relaytest.Upstream) string {
	term := fixtureTerm.Milliseconds()
	window := fmt.Sprint("dedup_window_ms = ", term)
	routes := up.Route("mail", window, "base_backoff_ms = 1", fmt.Sprint("max_retry_after_ms = ", term)) +
		up.Route("once", window, "max_attempts = 1")
	storage := "[storage]\n"
	if db != nil {
		storage = fleetConfig(db, 30_000)
	}
	if f.Version2 != nil {
		storage += f.Version2.config(up)
	}
	return storage + routes
}

// newRelay prepares a relay that can open the fixture.
func (f *fixture) newRelay(t *testing.T, db *pgtest.Server, up *relaytest.Upstream) *relaytest.Relay {
	r := relaytest.New(t, f.config(db, up), "RELAY_ADMIN_PASSWORD=pw")
	r.Key = fixtureKey
	if f.Version2 == nil {
		r.Env, r.Key = nil, ""
	}
	return r
}

// makeFixture has the released relay fill a store, and saves it in dir. db may be nil.
func makeFixture(t *testing.T, dir string, db *pgtest.Server, encrypted bool) {
	f := fixture{
		MadeAt:     time.Now().UTC(),
		Records:    map[string]map[string]any{},
		Deliveries: map[string]fixtureCall{},
		Version2:   &version2{Encrypted: encrypted},
	}
	up := relaytest.NewUpstream(t, nil)
	r := f.newRelay(t, db, up)
	r.Binary = relaytest.Released(t)
	due := f.fill(t, r.Start(), up)
	due = append(due, f.fillVersion2(t, r, up)...)

	r.Restart() // so that the records are those that it reads back
	var listed adminPage
	r.GetJSON("/api/v1/requests?limit=1000", &listed)
	for _, id := range listed.ids() {
		var record map[string]any
		r.GetJSON("/api/v1/requests/"+id, &record)
		f.Records[id] = record
	}
	r.GetJSON("/api/v1/dlq/summary", &f.Summary)
	f.Version2.noteReplies(r)
	r.Stop()
	if db != nil {
		f.Version2.fillOutbox(t, db)
	}
	saveStore(t, dir, r.DataDir, db)

	healed := len(up.Calls())
	up.Handle(nil)
	r.Start()
	f.resumeAndReplay(r, up)
	for _, id := range append(due, f.Version2.Outbox...) {
		r.WaitStatus(id, job.Delivered)
	}
	for _, call := range up.Calls()[healed:] {
		f.Deliveries[call.ID()] = newFixtureCall(call)
	}
	r.Stop()
	text, err := json.MarshalIndent(f, "", " ")
	noError(t, err)
	noError(t, os.WriteFile(filepath.Join(dir, "fixture.json"), text, 0o644))
}

// fill makes a request of every kind. It returns the jobs that resumeAndReplay sets going.
func (f *fixture) fill(t *testing.T, r *relaytest.Relay, up *relaytest.Upstream) (due []string) {
	admin := r.AdminURL
	up.Handle(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/drop":
			panic(http.ErrAbortHandler)
		case "/retry-later":
			w.Header().Set("Retry-After", strconv.Itoa(int(fixtureTerm.Seconds())))
		case "/retry-soon":
			_, _ = r.Try("POST", admin+"/api/v1/routes/mail/pause", "") // the test waits for its effect
		case "/ok":
			fmt.Fprint(w, "thanks")
			return
		}
		http.Error(w, "nö", http.StatusServiceUnavailable)
	})
	keyed := func(path, body string, headers ...string) string {
		id := r.Submit(path, body, headers...)
		f.Keyed = append(f.Keyed, keyedJob{id, path, []byte(body), headers})
		return id
	}
	dead := func(id string) string {
		r.WaitStatus(id, job.Dead)
		return id
	}

	// The request log.
	r.WaitStatus(keyed("once/ok", "delivered", "Idempotency-Key: delivered"), job.Delivered)
	r.Do("GET", "/api/v1/relay/once/ok?page=2", "").Want(http.StatusOK)
	r.Do("POST", "/api/v1/relay/once/failed", "a call").Want(http.StatusServiceUnavailable)
	r.Admin("POST", "/api/v1/dlq/discard", fmt.Sprintf(`{"ids":[%q]}`, dead(r.Submit("once/discarded", "x")))).Want(http.StatusOK)
	r.Admin("POST", "/api/v1/requests/"+r.Submit("once/cancelled", "x", "X-Relay-Delay-Ms: 3600000")+"/cancel", "").Want(http.StatusOK)

	// The DLQ.
	edited := dead(r.Submit("once/edited", "before"))
	r.Admin("POST", "/api/v1/requests/"+edited+"/replay", `{"body":"after","headers":{"X-Version":"2"}}`).Want(http.StatusOK)
	due = append(due, dead(edited),
		dead(keyed("once/dead?token=s3cret", "\x00\xff binary", "Idempotency-Key: dead", "Authorization: Bearer s3cret")),
		dead(r.Submit("once/drop", "outcome unknown")),
		dead(r.Do("PUT", "/api/v1/relay/once/call", "a kept call", "X-Relay-On-Failure: dlq").Header.Get("X-Relay-Job-Id")))

	// The queue.
	r.WaitStatus(r.Submit("mail/retry-later", "in backoff"), job.Retrying)
	retrying := r.Submit("mail/retry-soon", "due again")
	relaytest.Eventually(t, "a retry that waits for the pause", func() bool { return r.Record(retrying).WaitingFor == job.ForPause })
	r.Submit("mail/delayed", "by a wait", fmt.Sprint("X-Relay-Delay-Ms: ", fixtureTerm.Milliseconds()))
	r.Submit("mail/delayed", "until a time", "X-Relay-Deliver-At: "+time.Now().Add(fixtureTerm).Format(time.RFC3339))
	for i := range 5 {
		f.Ordered = append(f.Ordered, r.Submit("mail/ordered", fmt.Sprint(i), "X-Relay-Order-Key: kunde-ü"))
	}
	return append(append(due, f.Ordered...), retrying,
		r.Submit("mail", ""),
		r.Submit("mail/a%2Fb?x=1&y=%22", `{"to":"Zoë"}`, "Content-Type: application/json", "X-Tag: one", "X-Tag: two"),
		keyed("mail/keyed", "waiting", "Idempotency-Key: waiting"),
		keyed("mail/keyed", "for an account", "X-Relay-Idempotency-Key: waiting", "Stripe-Account: acct_1", "Authorization: Bearer sk_1"),
		keyed("mail/keyed", "in a context", "Idempotency-Key: context", "Stripe-Context: acct_2"))
}

func (f *fixture) resumeAndReplay(r *relaytest.Relay, up *relaytest.Upstream) {
	r.Resume("mail")
	r.Admin("POST", "/api/v1/dlq/replay", `{"route":"once"}`).Want(http.StatusOK)
	if f.Version2 != nil {
		f.Version2.resumeAndReplay(r, up)
	}
}

func saveStore(t *testing.T, dir, dataDir string, db *pgtest.Server) {
	// The reserve is megabytes of nothing, and each start makes it again.
	noError(t, os.RemoveAll(filepath.Join(dataDir, "RESERVE")))
	noError(t, os.CopyFS(filepath.Join(dir, "folder"), os.DirFS(dataDir)))
	if db != nil {
		dump := runPostgresTool(t, db, "pg_dump", "--schema=relay", "--no-owner")
		// Comments name the tool's version, and older versions of psql lack \restrict.
		dump = regexp.MustCompile(`(?m)^(--( Dumped .*)?|\\(un)?restrict .*)\n`).ReplaceAll(dump, nil)
		noError(t, os.WriteFile(filepath.Join(dir, "schema.sql"), dump, 0o644))
	}
}

func runPostgresTool(t *testing.T, db *pgtest.Server, tool string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join(db.BinDir, tool), append(args, "--dbname="+db.URL)...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	noError(t, err)
	return out
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
