package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// intake submits jobs from several callers until relay stops taking them.
type intake struct {
	callers sync.WaitGroup
	mu      sync.Mutex
	ids     []string
}

func startIntake(r *relaytest.Relay, route string, size int) *intake {
	in := &intake{}
	for range 8 {
		in.callers.Go(func() {
			for range 5000 {
				id, err := r.TrySubmit(route, strings.Repeat("x", size))
				if err != nil {
					return
				}
				in.mu.Lock()
				in.ids = append(in.ids, id)
				in.mu.Unlock()
			}
		})
	}
	return in
}

func (in *intake) acknowledged() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.ids)
}

func (in *intake) waitFor(t *testing.T, n int) {
	t.Helper()
	relaytest.Eventually(t, fmt.Sprint(n, " acknowledged jobs"), func() bool { return len(in.acknowledged()) >= n })
}

func TestEveryAcknowledgedJobSurvivesKillsUnderLoad(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, up.Route("mail"))
	if err := os.Chmod(r.DataDir, 0o770|os.ModeSetgid); err != nil {
		t.Fatal(err)
	}
	var ids []string
	for range 3 {
		in := startIntake(r, "mail", 1024)
		in.waitFor(t, 300)
		r.Kill()
		in.callers.Wait()
		ids = append(ids, in.ids...)
		r.Start()
	}
	up.WaitIDs(ids...)

	second := relaytest.New(t, up.Route("mail"))
	second.DataDir = r.DataDir
	if second.Launch(); second.Wait() != 1 || !strings.Contains(second.Log(), "in use by another relay") {
		t.Fatalf("a second process on the folder said:\n%s", second.Log())
	}
}

func TestADamagedRecordCostsOnlyItsJob(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, up.Route("mail"))
	r.Pause("mail")
	var ids []string
	for i := range 20 {
		ids = append(ids, r.Submit("mail", fmt.Sprintf("payment %02d", i)))
	}
	r.Stop()
	segment := filepath.Join(r.DataDir, "queue", "00000000000000000001")
	data, err := os.ReadFile(segment)
	if err == nil {
		err = os.WriteFile(segment, bytes.Replace(data, []byte("payment 07"), []byte("payment 99"), 1), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := r.CLI("verify"); got.Code != 1 || !strings.Contains(got.Output(), "00000000000000000001") {
		t.Fatalf("verify exits %d:\n%s", got.Code, got.Output())
	}

	r.Start().Resume("mail")
	up.WaitIDs(slices.Delete(ids, 7, 8)...)
	r.WaitLog("damaged")
	aside, _ := filepath.Glob(filepath.Join(r.DataDir, "queue", "damaged", "*"))
	if n := r.Metric("relay_wal_damaged_records_total"); n != 1 || len(aside) != 1 || len(up.Calls()) != 19 {
		t.Fatalf("%v counted, %v set aside, %d delivered", n, aside, len(up.Calls()))
	}
	r.Stop()
	if got := r.CLI("verify"); got.Code != 0 {
		t.Fatalf("after the repair, verify exits %d:\n%s", got.Code, got.Output())
	}
}

func TestAQuotaCountsTheBacklogAfterARestart(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, "[storage]\nmax_bytes = 100000\n"+up.Route("mail"))
	r.Pause("mail")
	in := startIntake(r, "mail", 10000)
	in.callers.Wait()
	r.Restart()
	refusal := r.Do("POST", "/api/v1/jobs/mail", strings.Repeat("x", 10000)).Want(503)
	if len(in.ids) != 8 || !strings.Contains(refusal.Body, "storage.max_bytes") { // a ninth would reach the last tenth
		t.Fatalf("%d jobs fitted, and then: %s", len(in.ids), refusal.Body)
	}
	r.Do("GET", "/api/v1/relay/mail", "").Want(200)
	r.Resume("mail")
	relaytest.Eventually(t, "intake to resume", func() bool {
		_, err := r.TrySubmit("mail", strings.Repeat("x", 10000))
		return err == nil
	})
	r.WaitStatus(in.ids[0], job.Delivered)
}
