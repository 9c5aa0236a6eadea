package postgres_test

import (
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"relay/dlq"
	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/crypt"
	"relay/internal/store/postgres"
)

// plantMarkers puts "marker" in everything that encryption covers, in jobs of every
// status, and returns the job that is kept.
func plantMarkers(t *testing.T, s *postgres.Store) job.ID {
	marked := func(key string) *job.Job {
		j := newJob("marker-" + key)
		j.Path, j.Header, j.Body = "/marker?marker=marker", job.Header("X-Note: marker\r\n"), []byte("marker")
		return j
	}
	var last job.ID
	response := &job.Response{Status: 200, Header: job.Header("X-Note: marker\r\n"), Body: []byte("marker")}
	for i, how := range []job.Settlement{
		{Outcome: job.Retry, Wait: time.Hour, Response: response}, {Outcome: job.Die, Response: response},
		{Outcome: job.Succeed}, {Outcome: job.Succeed, Keep: time.Hour, Response: response},
	} {
		last = enqueue(t, s, marked(string(rune('a'+i)))).ID
		j := claimOne(t, s)
		j.AddAttempt(job.Attempt{StatusCode: 500, Error: "marker", ResponseBody: "marker"}, true)
		must(t, s.Settle(t.Context(), j, how))
	}
	enqueue(t, s, marked("killed"))
	_, err := dlq.Kill(t.Context(), s, &config.Route{Name: "mail"}, job.Selection{Filter: job.Filter{Key: "marker-killed"}}, "marker")
	must(t, err)
	enqueue(t, s, marked("waiting"))
	must(t, s.Put(t.Context(), store.Row{Table: "t", Key: "k", Value: []byte("marker")}))
	return last
}

func hasMarker(t *testing.T, o postgres.Options) bool {
	dump := shared.Dump(t, "--data-only", "--schema="+pgx.Identifier{o.Schema}.Sanitize())
	return strings.Contains(dump, "marker") || strings.Contains(dump, hex.EncodeToString([]byte("marker")))
}

func TestEncryptionLeavesNothingInADump(t *testing.T) {
	t.Parallel()
	o := options(t)
	o.Keys = keyring(1)
	if plantMarkers(t, open(t, o)); hasMarker(t, o) {
		t.Fatal("the dump holds a marker")
	}
}

func TestRekeyingFreesAnOldKey(t *testing.T) {
	t.Parallel()
	o := options(t)
	s := open(t, o)
	kept := plantMarkers(t, s)
	if !hasMarker(t, o) {
		t.Fatal("a dump in clear holds no marker")
	}
	reopen := func(keys ...byte) {
		t.Helper()
		must(t, s.Close())
		o.Keys = keyring(keys...)
		s = open(t, o)
		for f, want := range map[job.Filter]int{{Q: "marker"}: 6, {Text: "x-note: marker"}: 5, {Key: "marker-c"}: 1, {HadFailure: new(true)}: 4} {
			if list, err := s.List(t.Context(), f, job.Page{Limit: 10}); err != nil || list.Total != want {
				t.Fatalf("with the keys %v, %+v picks %d jobs (%v), want %d", keys, f, list.Total, err, want)
			}
		}
	}
	refused := func(keys ...byte) {
		t.Helper()
		lacking := o
		lacking.Keys = keyring(keys...)
		if _, err := postgres.Open(t.Context(), lacking); !errors.Is(err, crypt.ErrCannotOpen) {
			t.Fatalf("Open with the keys %v = %v, want ErrCannotOpen", keys, err)
		}
	}
	var done, total int64
	report := func(d, t int64) { done, total = d, t }

	reopen(1)
	if must(t, s.Rekey(t.Context(), report)); hasMarker(t, o) || done != total || done < 9 {
		t.Fatalf("after rekeying %d of %d, the dump holds a marker or the count is wrong", done, total)
	}
	refused()
	reopen(2, 1)
	refused(2)
	must(t, s.Rekey(t.Context(), report))
	reopen(2)
	refused(1)

	stream, err := s.Response(t.Context(), kept)
	must(t, err)
	body, err := io.ReadAll(stream.Body)
	must(t, err)
	var value []byte
	must(t, s.Watch(t.Context(), "t", func(r store.Row) { value = r.Value }))
	if j := claimOne(t, s); string(body)+string(value)+string(j.Body)+j.Path != "markermarkermarker/marker?marker=marker" {
		t.Errorf("got the response %q, the row %q and the job %+v", body, value, j)
	}
}

func TestARelayThatLacksAKeyLeavesThoseJobsWaiting(t *testing.T) {
	t.Parallel()
	o := options(t)
	lacking := open(t, o)
	must(t, lacking.Watch(t.Context(), "t", func(store.Row) {}))
	o.Keys = keyring(1)
	having := open(t, o)
	sealed, clear := enqueue(t, having, newJob("")), enqueue(t, lacking, newJob(""))
	if jobs, err := claim(t.Context(), lacking, 10); err != nil || len(jobs) != 1 || jobs[0].ID != clear.ID {
		t.Fatalf("claimed %v (%v), want only %s", jobs, err, clear.ID)
	}
	got, err := lacking.Get(t.Context(), sealed.ID)
	if err != nil || got.Status != job.Queued || !strings.Contains(got.LastError(), "storage.encryption_keys") {
		t.Fatalf("Get = %+v, %v, want it queued, with the cause", got, err)
	}
	if j := claimOne(t, having); string(j.Body) != "hi" {
		t.Fatalf("claimed %+v", j)
	}
	must(t, having.Put(t.Context(), store.Row{Table: "t", Key: "k", Value: []byte("v")}))
	if err := lacking.Refresh(t.Context()); !errors.Is(err, crypt.ErrCannotOpen) {
		t.Fatalf("Refresh = %v, want ErrCannotOpen", err)
	}
}

func TestKeysStoredInClearStillMatchOnceAFleetIsEncrypted(t *testing.T) {
	t.Parallel()
	o := options(t)
	lacking := open(t, o)
	old := enqueue(t, lacking, newJob("old"))
	o.Keys = keyring(1)
	a, b := open(t, o), open(t, o)
	fresh := enqueue(t, a, newJob("fresh"))
	for key, want := range map[string]job.ID{"old": old.ID, "fresh": fresh.ID} {
		if got := enqueue(t, b, newJob(key)); got.ID != want {
			t.Errorf("the key %s made the jobs %s and %s", key, want, got.ID)
		}
	}
	if _, err := offer(t.Context(), lacking, newJob("fresh"), job.Quota{}); !errors.Is(err, job.ErrUnavailable) {
		t.Errorf("a relay that cannot check the key answered %v", err)
	}
}

func TestASharedBodyOpensOnlyForItsOwnJobsAndSurvivesRekeying(t *testing.T) {
	t.Parallel()
	o := options(t)
	o.Keys = keyring(1)
	s, body := open(t, o), make([]byte, job.MaxCopyBytes/2+1)
	jobs := []*job.Job{newJob(""), newJob("")}
	jobs[0].Body, jobs[1].Body = body, body
	_, err := s.Enqueue(t.Context(), jobs, job.Quota{})
	must(t, err)
	stranger, conn := enqueue(t, s, newJob("")).ID, connect(t, o)
	exec(t, conn, `UPDATE payloads SET body = (SELECT body FROM payloads WHERE id = $2) WHERE id = $1`, stranger.String(), jobs[1].ID.String())
	if got, err := s.Get(t.Context(), stranger); err == nil && len(got.Body) > 0 {
		t.Fatal("another job was given the shared body")
	}
	_, err = s.Erase(t.Context(), []store.Entry{{ID: stranger}, {ID: jobs[0].ID}})
	must(t, err)
	must(t, s.Close())
	o.Keys = keyring(2, 1)
	must(t, open(t, o).Rekey(t.Context(), nil))
	o.Keys = keyring(2)
	if got := claimOne(t, open(t, o)); len(got.Body) != len(body) {
		t.Fatalf("claimed a body of %d bytes", len(got.Body))
	}
}

func TestAPayloadOpensOnlyForItsOwnJob(t *testing.T) {
	t.Parallel()
	o := options(t)
	o.Keys = keyring(1)
	s := open(t, o)
	altered, sound := enqueue(t, s, newJob("")).ID, enqueue(t, s, newJob("")).ID
	exec(t, connect(t, o), `UPDATE payloads SET body = (SELECT body FROM payloads WHERE id = $2) WHERE id = $1`, altered.String(), sound.String())
	if jobs, err := claim(t.Context(), s, 10); err != nil || len(jobs) != 1 || jobs[0].ID != sound {
		t.Fatalf("claimed %v (%v), want only %s", jobs, err, sound)
	}
	if got := statsOf(t, s).Pending(); got != 2 {
		t.Fatalf("%d jobs are pending, want 2", got)
	}
}
