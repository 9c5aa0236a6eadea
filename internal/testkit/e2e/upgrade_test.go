package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

// A committed fixture's delays and dedup keys run out with the calendar, and the test then
// stops asking about them. One that the released relay makes on the spot always has them.
func TestUpgradeOpensWhatTheReleasedRelayStored(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"released", "released2", "made"} {
		for _, name := range []string{"local", "local-encrypted", "postgres", "postgres-encrypted"} {
			store, encrypted := strings.CutSuffix(name, "-encrypted")
			if source == "released" && encrypted { // version 1 had no encryption
				continue
			}
			t.Run(source+"/"+name, func(t *testing.T) {
				t.Parallel()
				var db *pgtest.Server
				if store == "postgres" {
					db = pgtest.New(t, "fsync=off")
				}
				dir := filepath.Join("testdata", source, name)
				if source == "made" {
					dir = filepath.Join(cmp.Or(*fixturesDir, t.TempDir()), name)
					makeFixture(t, dir, db, encrypted)
				}
				checkFixture(t, dir, db)
			})
		}
	}
}

func checkFixture(t *testing.T, dir string, db *pgtest.Server) {
	var f fixture
	text, err := os.ReadFile(filepath.Join(dir, "fixture.json"))
	noError(t, err)
	noError(t, json.Unmarshal(text, &f))
	age := time.Since(f.MadeAt)
	inTerm := age > 0 && age < fixtureTerm-time.Hour

	up := relaytest.NewUpstream(t, nil)
	r := f.newRelay(t, db, up)
	noError(t, os.CopyFS(r.DataDir, os.DirFS(filepath.Join(dir, "folder"))))
	if db == nil {
		f.checkVerify(t, r)
	} else {
		runPostgresTool(t, db, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1",
			"--command=SET client_min_messages = warning; DROP SCHEMA IF EXISTS relay CASCADE", "--file="+filepath.Join(dir, "schema.sql"))
	}

	for range 2 { // the second start reads whatever the first has rewritten
		r.Restart()
		f.checkRecords(t, r, inTerm)
		if inTerm {
			f.checkKeys(t, r)
		}
		if f.Version2 != nil {
			f.Version2.check(t, r, age)
		}
	}
	if calls := up.Calls(); len(calls) > 0 {
		t.Fatalf("the pause did not hold: %v", calls)
	}

	f.Ordered = append(f.Ordered, r.Submit("mail/ordered", "after the upgrade", "X-Relay-Order-Key: kunde-ü"))
	f.resumeAndReplay(r, up)
	if !inTerm && f.Version2 != nil {
		for _, id := range f.Version2.Perishable {
			delete(f.Deliveries, id)
		}
	}
	for id := range f.Deliveries {
		r.WaitStatus(id, job.Delivered)
	}
	up.WaitIDs(f.Ordered...)
	f.checkDeliveries(t, up.Calls(), inTerm)
	if f.Version2 != nil {
		f.Version2.checkSignatures(t, up.Calls(), inTerm)
	}
}

func (f *fixture) checkVerify(t *testing.T, r *relaytest.Relay) {
	t.Helper()
	var waiting, dead int
	for _, record := range f.Records {
		switch record["status"] {
		case "queued", "retrying":
			waiting++
		case "dlq":
			dead++
		}
	}
	wantExit(t, r.CLI("verify"), 0, fmt.Sprint(waiting, " waiting jobs"), fmt.Sprint(dead, " dead jobs"), "No damage")
}

func (f *fixture) checkRecords(t *testing.T, r *relaytest.Relay, inTerm bool) {
	t.Helper()
	var perishable, outbox []string
	if f.Version2 != nil {
		perishable, outbox = f.Version2.Perishable, f.Version2.Outbox
	}
	for _, id := range outbox {
		r.WaitStatus(id, job.Queued)
	}
	if got, want := fleetTotal(r, "/api/v1/requests"), len(f.Records)+len(outbox); got != want && (inTerm || perishable == nil) {
		t.Errorf("%d requests are listed, want %d", got, want)
	}
	for id, want := range f.Records {
		if !inTerm && slices.Contains(perishable, id) {
			continue
		}
		if !inTerm {
			delete(want, "waiting_for")
			delete(want, "next_attempt_at")
		}
		var got any
		r.GetJSON("/api/v1/requests/"+id, &got)
		wantWithin(t, fmt.Sprint(id, " ", want["path"]), got, want)
	}
	if !inTerm && perishable != nil { // a job has expired into the DLQ
		return
	}
	var summary any
	r.GetJSON("/api/v1/dlq/summary", &summary)
	wantWithin(t, "the summary", summary, f.Summary)
}

// wantWithin compares two JSON values, of which got may have more fields.
func wantWithin(t *testing.T, where string, got, want any) {
	t.Helper()
	gotFields, _ := got.(map[string]any)
	gotItems, _ := got.([]any)
	if fields, ok := want.(map[string]any); ok && gotFields != nil {
		for name, value := range fields {
			wantWithin(t, where+" "+name, gotFields[name], value)
		}
	} else if items, ok := want.([]any); ok && len(items) == len(gotItems) {
		for i, item := range items {
			wantWithin(t, fmt.Sprint(where, " ", i), gotItems[i], item)
		}
	} else if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %#v, and was %#v", where, got, want)
	}
}

func (f *fixture) checkKeys(t *testing.T, r *relaytest.Relay) {
	t.Helper()
	for _, k := range f.Keyed {
		// Version 1's digest leaves this header out, so it cannot tell whose key it holds.
		// A second job, with the same Idempotency-Key, is safer than dropping another account's.
		if f.Version2 == nil && slices.Contains(k.Headers, "Stripe-Context: acct_2") {
			continue
		}
		if id := r.Submit(k.Path, string(k.Body), k.Headers...); id != k.ID {
			t.Fatalf("%v made the job %s, though %s holds the key", k.Headers, id, k.ID)
		}
		r.Do("POST", "/api/v1/jobs/"+k.Path, "another body", k.Headers...).Want(http.StatusConflict)
	}
}

func (f *fixture) checkDeliveries(t *testing.T, calls []relaytest.Call, inTerm bool) {
	t.Helper()
	var ordered []string
	for _, call := range calls {
		if want, ok := f.Deliveries[call.ID()]; ok && !reflect.DeepEqual(newFixtureCall(call), want) {
			t.Errorf("the upstream got\n%q\nand from the released relay\n%q", newFixtureCall(call), want)
		}
		if call.URI == "/ordered" {
			ordered = append(ordered, call.ID())
		}
	}
	if !slices.Equal(ordered, f.Ordered) {
		t.Errorf("the ordered jobs came as %v, want %v", ordered, f.Ordered)
	}
	if want := len(f.Deliveries) + 1; inTerm && len(calls) != want {
		t.Errorf("the upstream got %d requests, want %d: a job went early or twice", len(calls), want)
	}
}
