package e2e

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

// wantQuotaRefusal wants the message to have each text, or to lack one that begins with "!".
func wantQuotaRefusal(t *testing.T, reply relaytest.Reply, texts ...string) {
	t.Helper()
	if reply.Status != 503 || reply.ErrorCode() != "quota_exceeded" {
		t.Fatalf("got %d %.300s, want quota_exceeded", reply.Status, reply.Body)
	}
	for _, text := range texts {
		if text, isUnwanted := strings.CutPrefix(text, "!"); strings.Contains(reply.Body, text) == isUnwanted {
			t.Errorf("the refusal is %s; want %q in it: %v", reply.Body, text, !isUnwanted)
		}
	}
}

func TestOneTenantCannotFillTheStoreForTheOthers(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, nil)
		config := storage + "storage.max_bytes = 1000000\n" + up.Route("crm") + up.Route("mail")
		r := relaytest.Start(t, config)
		offer := func(route, tenant string, size int) relaytest.Reply {
			return r.Do("POST", "/api/v1/jobs/"+route, strings.Repeat("x", size), "X-Relay-Tenant: "+tenant, inAnHour)
		}
		offer("crm", "hog", 880_000).Want(202)
		wantQuotaRefusal(t, offer("crm", "hog", 50_000), "last tenth", `tenant \"hog\" of route crm holds 880`, "waiting jobs")
		offer("crm", "small", 5000).Want(202)
		wantQuotaRefusal(t, offer("crm", "small", 50_000), "other tenants of the route 880", "!hog")
		wantQuotaRefusal(t, offer("mail", "small", 50_000), "most of all crm", "!hog")
		r.WaitLog("largest_tenant=hog")

		r.WriteConfig(config + fmt.Sprintf("[[api_keys]]\nname = \"mailer\"\nsha256 = %q\nroutes = [\"mail\"]\n", fmt.Sprintf("%x", sha256.Sum256([]byte("sr_live_mailer")))))
		r.Key = "sr_live_mailer"
		r.Restart()
		wantQuotaRefusal(t, offer("mail", "small", 50_000), "other routes 88", "!crm", "!hog")
	})
}

func TestAQuotaFullOfKeptJobsIsNamedLoggedAndMeasured(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		r := relaytest.Start(t, storage+"storage.max_bytes = 100000\n"+relaytest.NewUpstream(t, nil).Route("llm", "keep_ms = 3600000"))
		r.WaitStatus(r.Submit("llm", strings.Repeat("x", 80_000)), job.Delivered)
		wantQuotaRefusal(t, r.Do("POST", "/api/v1/jobs/llm", strings.Repeat("x", 30_000)), "bytes of kept jobs", "keep_ms", "!drain", "!discard")
		r.WaitLog("a quota is reached")
		relaytest.Eventually(t, "the gauge to count the job", func() bool { return int(r.Metric("relay_storage_used_bytes"))/1000 == 80 })
		if limit := r.Metric("relay_storage_max_bytes"); limit != 100_000 {
			t.Errorf("relay_storage_max_bytes is %v", limit)
		}
	})
}

func TestABatchLeavesIdempotencyKeysForSingleJobs(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		r := relaytest.Start(t, storage+"storage.max_dedup_keys = 10\n"+relaytest.NewUpstream(t, nil).Route("mail"))
		var lines []string
		for i := range 10 {
			lines = append(lines, fmt.Sprintf(`{"body":"x","headers":{"Idempotency-Key":"%d"}}`, i))
		}
		wantQuotaRefusal(t, r.Do("POST", "/api/v1/batch/mail", strings.Join(lines, "\n")), "line 10", job.KeysSetting)
		r.Do("POST", "/api/v1/batch/mail", strings.Join(lines[:9], "\n")).Want(202)
		r.Submit("mail", "x", "Idempotency-Key: single")
	})
}

func TestEndpointsCountTowardTheStoresQuota(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		r := relaytest.Start(t, storage+"storage.max_bytes = 5300\n"+relaytest.EndpointsTOML)
		spec := func(padding int) string { return endpointAt("http://127.0.0.1:1/" + strings.Repeat("p", padding)) }
		for _, id := range []string{"a", "b", "c"} {
			r.PutEndpoint("hooks/"+id, spec(1400))
		}
		wantQuotaRefusal(t, r.Admin("PUT", hooksAPI+"/d", spec(1400)), "storage.max_bytes", "bytes of endpoints")
		wantQuotaRefusal(t, r.Admin("PUT", hooksAPI+"/a", spec(2000)), "bytes of endpoints")
		wantQuotaRefusal(t, r.Do("POST", "/api/v1/jobs/hooks", strings.Repeat("x", 1000), "X-Relay-Endpoint: a"), "bytes of endpoints")
		r.Admin("POST", hooksAPI+"/a/disable", "").Want(200)
		r.Admin("DELETE", hooksAPI+"/a", "").Want(200)
		r.PutEndpoint("hooks/d", spec(1400))
	})
}

func TestAKeyOutlastsItsWindowWhileItsJobWaits(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, nil)
		r := relaytest.Start(t, storage+"storage.max_dedup_keys = 1\n"+up.Route("pay", "dedup_window_ms = 1"))
		r.Pause("pay")
		first := r.Submit("pay", "100", "Idempotency-Key: k")
		r.Kill()
		r.Start()
		relaytest.Eventually(t, "the key to stop counting", func() bool {
			_, err := r.TrySubmit("pay", "200", "Idempotency-Key: other")
			return err == nil
		})
		if again := r.Submit("pay", "100", "Idempotency-Key: k"); again != first {
			t.Fatalf("the key made the jobs %s and %s", first, again)
		}
		r.Do("POST", "/api/v1/jobs/pay", "101", "Idempotency-Key: k").Want(409)
	})
}

func TestAnEventSentAgainReachesAnEndpointThatWasMadeAgain(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, relaytest.Statuses(500, 200))
		r := relaytest.Start(t, storage+relaytest.EndpointsTOML+"max_attempts = 1\n")
		publish := func() string { return r.Publish("hooks", "paid", "{}", "Idempotency-Key: k")["acme"] }
		for _, end := range []job.Status{job.Dead, job.Delivered, job.Delivered} {
			r.PutEndpoint("hooks/acme", endpointAt(up.URL))
			id := publish()
			if r.Record(id).Status == job.Dead && end != job.Dead {
				t.Fatalf("the event was taken for a duplicate of the dead job %s", id)
			}
			r.WaitStatus(id, end)
			r.PutEndpoint("hooks/acme", endpointAt(up.URL+"/moved"))
			if again := publish(); again != id {
				t.Fatalf("a changed endpoint got the jobs %s and %s", id, again)
			}
			if age := time.Since(endpointView(r, "acme").CreatedAt); age < 0 || age > time.Hour {
				t.Errorf("the endpoint was made %v ago", age)
			}
			r.Admin("DELETE", hooksAPI+"/acme", "").Want(200)
		}
		if n := len(up.Calls()); n != 3 {
			t.Errorf("three endpoints got %d calls", n)
		}
	})
}

func TestALargeEventThatSomeEndpointsHaveIsRefusedWhole(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, nil)
		config := func(maxBytes int) string {
			return fmt.Sprintf("%sserver.max_body_bytes = 1000000\nserver.max_buffered_bytes = 8000000\nstorage.max_bytes = %d\n%s", storage, maxBytes, relaytest.EndpointsTOML)
		}
		r := relaytest.Start(t, config(3_000_000))
		r.Pause("hooks")
		body, headers := strings.Repeat("x", 900_000), []string{"X-Relay-Event: big", "Idempotency-Key: k"}
		for i := range 8 {
			r.PutEndpoint(fmt.Sprint("hooks/e", i), endpointAt(up.URL))
			if i == 1 {
				r.Do("POST", "/api/v1/events/hooks", body, headers...).Want(202)
			}
		}
		wantQuotaRefusal(t, r.Do("POST", "/api/v1/events/hooks", body, headers...), "storage.max_bytes")
		wantListed(t, r, "route=hooks", 2)

		r.WriteConfig(config(30_000_000))
		r.Restart()
		r.Do("POST", "/api/v1/events/hooks", body, headers...).Want(202)
		r.Resume("hooks")
		for _, call := range up.WaitCalls(8) {
			if call.Body != body {
				t.Errorf("a call has a body of %d bytes", len(call.Body))
			}
		}
	})
}

func TestAnEditedKeyAndTraceAreOnTheRecordAndFound(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, relaytest.Statuses(500))
		r := relaytest.Start(t, storage+up.Route("pay", "max_attempts = 1"))
		id, trace := r.Submit("pay", "100", "Idempotency-Key: old"), strings.Repeat("c", 32)
		r.WaitStatus(id, job.Dead)
		edit := fmt.Sprintf(`{"headers":{"Idempotency-Key":"new","traceparent":"00-%s-%s-01"}}`, trace, trace[:16])
		r.Admin("POST", "/api/v1/requests/"+id+"/replay", edit).Want(http.StatusOK)
		if sent := up.WaitCalls(2)[1].Header.Get(job.IdempotencyKey); sent != "new" {
			t.Errorf("the key sent is %q", sent)
		}
		r.WaitStatus(id, job.Dead)
		wantListed(t, r, "key=new", 1)
		wantListed(t, r, "key=old", 0)
		wantListed(t, r, "trace_id="+trace, 1)
	})
}

// otp is a keyed job whose body is short enough to guess.
type otp struct{ key, code, id string }

func (o otp) submit(r *relaytest.Relay, route string) string {
	return r.Submit(route, o.code, "Idempotency-Key: "+o.key)
}

// wantNoDigests looks for the digests that anyone could make from a guess.
func (o otp) wantNoDigests(t *testing.T, r *relaytest.Relay, db *pgtest.Server, route string) {
	t.Helper()
	guess := job.Job{Route: route, Request: job.Request{Method: "POST", Body: []byte(o.code)}, Attributes: job.Attributes{Key: o.key}}
	d := job.NewDedup(&guess, nil, time.Now())
	var dump string
	if db != nil {
		dump = strings.ReplaceAll(db.Dump(t, "--data-only"), "-", "")
	}
	for _, digest := range []job.Digest{d.Key, d.Content} {
		if places := placesHolding(t, r, "", string(digest[:])); len(places) > 0 || strings.Contains(dump, hex.EncodeToString(digest[:])) {
			t.Errorf("a digest that confirms the code %s is stored (files: %v)", o.code, places)
		}
	}
}

func TestEncryptedKeysConfirmNoGuessAndMatchThroughRekeyingAndAMigration(t *testing.T) {
	t.Parallel()
	db, up := pgtest.New(t), relaytest.NewUpstream(t, nil)
	routes := up.Route("sent") + up.Route("held")
	r := relaytest.Start(t, routes)
	r.Pause("held")
	stored := map[string][]otp{}
	// Each step adds a delivered job and a waiting one, and repeats all so far.
	step := func(config string, db *pgtest.Server, command string) {
		t.Helper()
		r.WriteConfig(config + routes)
		if command == "migrate" {
			wantMigrate(t, r, 0, "Moved")
		}
		r.Restart()
		if command == "rekey" && r.CLI("rekey").Code != 0 {
			t.Fatal("rekey failed")
		}
		for _, route := range []string{"sent", "held"} {
			o := otp{key: fmt.Sprint(route, len(stored[route])), code: fmt.Sprint(route, 4711+len(stored[route]))}
			o.id = o.submit(r, route)
			if route == "sent" {
				r.WaitStatus(o.id, job.Delivered)
			}
			stored[route] = append(stored[route], o)
			for _, o := range stored[route] {
				if again := o.submit(r, route); again != o.id {
					t.Fatalf("the key %s made the jobs %s and %s", o.key, o.id, again)
				}
				r.Do("POST", "/api/v1/jobs/"+route, "other", "Idempotency-Key: "+o.key).Want(409)
			}
		}
		r.Stop()
		for route, all := range stored {
			for i := 0; command != "" && i < len(all); i++ {
				all[i].wantNoDigests(t, r, db, route)
			}
		}
	}
	fleet := fmt.Sprintf("storage.postgres_url = %q\n", db.URL)
	step("", nil, "")
	step(encryptionKeys("A"), nil, "rekey")
	step(encryptionKeys("B", "A"), nil, "rekey")
	step(encryptionKeys("B"), nil, "")
	step(fleet+encryptionKeys("B"), db, "migrate")
	step(fleet+encryptionKeys("C", "B"), db, "rekey")
	step(fleet+encryptionKeys("C"), db, "")
}
