package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

func wantBulkCount(t *testing.T, r *relaytest.Relay, action, selection string, want int) {
	t.Helper()
	var reply struct{ Count int }
	r.Admin("POST", "/api/v1/"+action, selection).Want(200).JSON(&reply)
	if reply.Count != want {
		t.Errorf("%s counts %d, want %d", action, reply.Count, want)
	}
}

func wantNoTraceOf(t *testing.T, r *relaytest.Relay, storage, marker string) {
	t.Helper()
	if places := placesHolding(t, r, storage, marker); len(places) > 0 {
		t.Errorf("%s is in %q", marker, places)
	}
}

func TestNoJobOfAnOrderKeyIsSentWhileAllAreCancelledOrErased(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"requests/cancel", "erase"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			onBothStores(t, func(t *testing.T, storage string) {
				const behind = 2500 // three batches
				up := relaytest.NewUpstream(t, nil)
				r := relaytest.Start(t, storage+up.Route("mail"))
				if storage != "" {
					relaytest.Start(t, storage+up.Route("mail"))
				}
				r.Submit("mail", "first", "X-Relay-Order-Key: k", "X-Relay-Delay-Ms: 3600000")
				r.Do("POST", "/api/v1/batch/mail", strings.Repeat(`{"body":"later","headers":{"X-Relay-Order-Key":"k"}}`+"\n", behind)).Want(202)

				wantBulkCount(t, r, action, `{"route":"mail"}`, behind+1)
				up.WaitIDs(r.Submit("mail", "next", "X-Relay-Order-Key: k"))
				if sent := len(up.Calls()) - 1; sent > 0 {
					t.Errorf("%d were sent", sent)
				}
			})
		})
	}
}

func TestAnErasureReachesSyncCallsInFlight(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		const gone, stays = "Mrk7Gone", "Mrk7Stays"
		release := make(chan bool)
		up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
			select {
			case <-release:
			case <-req.Context().Done():
			}
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		r := relaytest.Start(t, storage+up.Route("mail", "max_sync_attempts = 1"))
		r.Pause("mail")
		var calls sync.WaitGroup
		call := func(tenant string, want int, headers ...string) {
			calls.Go(func() {
				reply, err := r.Try("PUT", r.URL+"/api/v1/relay/mail", tenant, append(headers, "X-Relay-Tenant: "+tenant)...)
				if err != nil || reply.Status != want || tenant == gone && reply.Header.Get("X-Relay-Job-Id") != "" {
					t.Errorf("%s with %q got %d %v, %v", tenant, headers, reply.Status, reply.Header, err)
				}
			})
		}
		for tenant, queued := range map[string]int{gone: 503, stays: 202} {
			call(tenant, 503)
			call(tenant, 503, "X-Relay-On-Failure: dlq")
			call(tenant, queued, "X-Relay-On-Failure: queue")
		}
		up.WaitCalls(6)

		wantBulkCount(t, r, "erase", `{"tenant":"`+stays+`","dry_run":true}`, 0)
		wantBulkCount(t, r, "erase", `{"tenant":"`+gone+`"}`, 0)
		close(release)
		calls.Wait()
		r.Restart()
		wantNoTraceOf(t, r, storage, gone)
		wantListed(t, r, "tenant="+stays, 3)
	})
}

func TestAnErasureLeavesLaterSyncCallsAlone(t *testing.T) {
	t.Parallel()
	r := relaytest.Start(t, relaytest.NewUpstream(t, nil).Route("mail"))
	wantBulkCount(t, r, "erase", `{"tenant":"acme"}`, 0)
	r.Do("GET", "/api/v1/relay/mail", "", "X-Relay-Tenant: acme").Want(200)
	wantListed(t, r, "tenant=acme", 1)
}

func TestAnErasureFindsCallbacksThatHaveNoJob(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		const gone, stays = "Mrk7Gone", "Mrk7Stays"
		up, closed := relaytest.NewUpstream(t, nil), relaytest.NewUpstream(t, relaytest.Statuses(410))
		r := relaytest.Start(t, storage+"storage.history_entries = 4\n"+up.Route("filler")+up.Route("waits")+up.Route("goes")+
			up.Route("a", `callback_route = "waits"`)+up.Route("b", `callback_route = "goes"`)+
			relaytest.EndpointsTOML+"callback_route = \"waits\"\ncallback_on = [\"endpoint_disabled\"]\n")
		r.Pause("waits")
		r.Pause("goes")
		total := func(route string) int {
			var list struct{ Total int }
			r.GetJSON("/api/v1/requests?route="+route, &list)
			return list.Total
		}
		for i, tenant := range []string{gone, stays} {
			r.Submit("a", "", "X-Relay-Tenant: "+tenant)
			r.Submit("b", "", "X-Relay-Tenant: "+tenant)
			r.PutEndpoint(fmt.Sprint("hooks/", i), fmt.Sprintf(`{"url":%q,"tenant":%q}`, closed.URL, tenant))
			r.Publish("hooks", "paid", "{}", "X-Relay-Tenant: "+tenant)
		}
		relaytest.Eventually(t, "the callbacks", func() bool { return total("waits") == 4 && total("goes") == 2 })
		for range 4 {
			r.WaitStatus(r.Submit("filler", ""), job.Delivered)
		}
		relaytest.Eventually(t, "the jobs to leave the request log", func() bool { return total("a")+total("b") == 0 })
		r.Resume("goes")
		relaytest.Eventually(t, "two callbacks to lose their bodies", func() bool { return total("goes&status=delivered") == 2 })
		r.Admin("DELETE", "/api/v1/endpoints/hooks/0", "").Want(200)
		wantListed(t, r, "route=waits&tenant="+gone, 0) // a callback is not the tenant's request

		r.Admin("POST", "/api/v1/erase", `{"tenant":"`+gone+`"}`).Want(200)
		wantListed(t, r, "route=waits", 2)
		wantListed(t, r, "route=goes", 1)
		wantNoTraceOf(t, r, storage, gone)

		r.Resume("waits")
		relaytest.Eventually(t, "the others to lose their bodies", func() bool { return total("waits&status=delivered") == 2 })
		r.Admin("DELETE", "/api/v1/endpoints/hooks/1", "").Want(200)
		r.Admin("POST", "/api/v1/erase", `{"text":"`+stays+`"}`).Want(200)
		wantNoTraceOf(t, r, storage, stays)
	})
}

func TestAnErasureWorksOnAFullDiskWithKeptJobsInFlight(t *testing.T) {
	t.Parallel()
	needRootAnd(t, "mount")
	const gone, stays = "Mrk7Gone", "Mrk7Stays"
	up := relaytest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 8<<20)) })
	disk := mountDisk(t, "-t", "tmpfs", "-o", "size=24m", "tmpfs")
	r := relayOnDisk(t, disk, up.Route("mail", "keep_ms = 3600000", "concurrency = 2"))
	r.Pause("mail")
	for range 20 {
		r.Submit("mail", gone, "X-Relay-Tenant: "+gone)
	}
	r.Do("HEAD", "/api/v1/relay/mail", "", "X-Relay-Tenant: "+gone).Want(200)
	r.Do("HEAD", "/api/v1/relay/mail", "", "X-Relay-Tenant: "+stays).Want(200)
	relaytest.Eventually(t, "the request log to be written", func() bool { return len(placesHolding(t, r, "", stays)) > 0 })
	fillDisk(t, disk)
	r.Resume("mail")
	up.WaitCalls(2 + 2)
	relaytest.Eventually(t, "the disk to be found full", func() bool { return r.Metric("relay_storage_writable") == 0 })

	wantBulkCount(t, r, "erase", `{"tenant":"`+gone+`"}`, 21)
	wantNoTraceOf(t, r, "", gone)
	r.Restart()
	wantListed(t, r, "route=mail", 1)
}

func TestAnErasureReachesWhatAnAppHasJustWrittenToTheOutbox(t *testing.T) {
	t.Parallel()
	const gone = "Mrk7Gone"
	db := pgtest.New(t, "fsync=off")
	storage := fmt.Sprintf("storage.postgres_url = %q\n", db.URL)
	r := relaytest.Start(t, storage+relaytest.NewUpstream(t, nil).Route("mail"))
	// The rows of a route that this relay lacks stay longest in the outbox.
	if out, err := db.Psql(db.URL, `SELECT relay.send('elsewhere', 'x', '{"X-Relay-Tenant":"`+gone+`"}')`); err != nil {
		t.Fatalf("psql: %v\n%s", err, out)
	}
	wantBulkCount(t, r, "erase", `{"tenant":"`+gone+`"}`, 1)
	wantNoTraceOf(t, r, storage, gone)
}

func TestARekeyingNamesWhatItDoesNotCover(t *testing.T) {
	t.Parallel()
	r := relaytest.Start(t, encryptionKeys("a")+relaytest.NewUpstream(t, nil).Route("mail"))
	if got := r.CLI("rekey").Stdout; strings.Contains(got, "damaged/") || !strings.Contains(got, "backups") {
		t.Errorf("with no damage it says %q", got)
	}
	if err := os.CopyFS(filepath.Join(r.DataDir, "queue", "damaged"), fstest.MapFS{"torn": {Data: []byte("a token")}}); err != nil {
		t.Fatal(err)
	}
	if got := r.CLI("rekey").Stdout; !strings.Contains(got, "That does not cover:\n  damaged/\n") {
		t.Errorf("with damage it says %q", got)
	}
}
