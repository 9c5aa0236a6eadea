package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func needRootAnd(t *testing.T, programs ...string) {
	t.Helper()
	if testing.Short() {
		t.Skip("real faults of a disk are too slow for -short")
	}
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("needs root on Linux")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs", program)
		}
	}
}

func runProgram(t *testing.T, name string, args ...string) {
	t.Helper()
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
}

// mountDisk mounts a file system until the test ends, and returns where.
func mountDisk(t *testing.T, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	if out, err := exec.Command("mount", append(args, dir)...).CombinedOutput(); err != nil {
		t.Skipf("needs the right to mount %v: %s", args, out) // root in a container may lack it
	}
	t.Cleanup(func() { _ = exec.Command("umount", "--lazy", dir).Run() }) // the test may have done so
	return dir
}

func relayOnDisk(t *testing.T, disk, config string) *relaytest.Relay {
	r := relaytest.New(t, config)
	r.DataDir = filepath.Join(disk, "data")
	return r.Start()
}

// A copy of a mounted image holds only what the file system has sent to its
// device, which is what a loss of power leaves.
func TestPowerLossOnARealFileSystem(t *testing.T) {
	t.Parallel()
	image := makeImage(t, "96M")
	up, down := relaytest.NewUpstream(t, nil), relaytest.NewUpstream(t, relaytest.Statuses(500))
	config := up.Route("mail") + up.Route("busy") + down.Route("doomed", "max_attempts = 1")
	// The journal's own commits are put off, so that only relay's syncs count.
	disk := mountDisk(t, "-o", "loop,commit=600", image)
	r := relayOnDisk(t, disk, config)

	r.Pause("mail")
	dead, discarded, cancelled := r.Submit("doomed", "dead"), r.Submit("doomed", "discarded"), r.Submit("mail", "cancelled")
	r.WaitStatus(dead, job.Dead)
	r.WaitStatus(discarded, job.Dead)
	waiting, passing := startIntake(r, "mail", 4<<10), startIntake(r, "busy", 48<<10)
	passing.waitFor(t, 350) // enough to rotate and to compact
	r.Admin("POST", "/api/v1/dlq/discard", fmt.Sprintf(`{"ids":[%q]}`, discarded)).Want(200)
	r.Admin("POST", "/api/v1/requests/"+cancelled+"/cancel", "").Want(200)
	if err := os.WriteFile(filepath.Join(disk, "unsynced"), []byte("control"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.Kill()
	waiting.callers.Wait()
	passing.callers.Wait()
	runProgram(t, "cp", "--sparse=always", image, image+".after")

	disk = mountDisk(t, "-o", "loop", image+".after")
	if control, _ := os.ReadFile(filepath.Join(disk, "unsynced")); len(control) > 0 {
		t.Fatal("an unsynced write survived, so this was no loss of power")
	}
	r = relayOnDisk(t, disk, config)
	if left := r.Metric("relay_jobs_pending", `route="mail"`); left < float64(len(waiting.ids)) {
		t.Fatalf("%v of %d jobs are left", left, len(waiting.ids))
	}
	r.Resume("mail")
	up.WaitIDs(append(waiting.ids, passing.ids...)...)
	r.WaitStatus(dead, job.Dead)
	for _, call := range up.Calls() {
		if call.ID() == cancelled {
			t.Error("the cancelled job was delivered")
		}
	}
	if dead, damaged := r.Metric("relay_dlq_jobs"), r.Metric("relay_wal_damaged_records_total"); dead != 1 || damaged != 0 || len(down.Calls()) != 2 {
		t.Errorf("%v dead jobs, %v damaged records, %d calls for the doomed", dead, damaged, len(down.Calls()))
	}
}

func waitForIntake(t *testing.T, r *relaytest.Relay, route string) (id string) {
	t.Helper()
	relaytest.Eventually(t, "intake to resume", func() bool {
		if r.Metric("relay_storage_writable") != 1 {
			return false
		}
		var err error
		id, err = r.TrySubmit(route, "again")
		return err == nil
	})
	return id
}

func wantJobsRefused(t *testing.T, r *relaytest.Relay, cause string) {
	t.Helper()
	refusal := r.Do("POST", "/api/v1/jobs/mail", "refused").Want(503)
	if !strings.Contains(refusal.Body, cause) || refusal.Header.Get("Retry-After") == "" || r.Metric("relay_storage_writable") != 0 {
		t.Fatalf("the refusal is %s, and writable is %v", refusal.Body, r.Metric("relay_storage_writable"))
	}
	r.Do("GET", "/api/v1/relay/mail", "").Want(200)
	r.Do("GET", "/readyz", "").Want(200)
}

// fillDisk takes every byte that is left, as another program might.
func fillDisk(t *testing.T, disk string) string {
	path := filepath.Join(disk, "ballast")
	if err := os.WriteFile(path, make([]byte, 32<<20), 0o600); err == nil {
		t.Fatal("the disk did not fill")
	}
	return path
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	needRootAnd(t, "mount")
	start := func(t *testing.T) (r *relaytest.Relay, up *relaytest.Upstream, disk string) {
		t.Parallel()
		up, down := relaytest.NewUpstream(t, nil), relaytest.NewUpstream(t, relaytest.Statuses(500))
		disk = mountDisk(t, "-t", "tmpfs", "-o", "size=24m", "tmpfs")
		return relayOnDisk(t, disk, up.Route("mail")+down.Route("doomed", "max_attempts = 1")), up, disk
	}
	fillWithJobs := func(t *testing.T, r *relaytest.Relay, route string) []string {
		r.Pause(route)
		in := startIntake(r, route, 64<<10)
		in.callers.Wait()
		// The write that failed leaves a little room, which smaller jobs can take.
		relaytest.Eventually(t, "the disk to stay full", func() bool {
			id, err := r.TrySubmit(route, strings.Repeat("x", 64<<10))
			if err == nil {
				in.ids = append(in.ids, id)
			}
			return err != nil
		})
		wantJobsRefused(t, r, "no space left")
		return in.ids
	}

	t.Run("deliveries free it, also after a restart", func(t *testing.T) {
		r, up, _ := start(t)
		ids := fillWithJobs(t, r, "mail")
		r.Kill()
		wantJobsRefused(t, r.Start(), "no space left")
		r.Resume("mail")
		up.WaitIDs(append(ids, waitForIntake(t, r, "mail"))...)
	})
	t.Run("jobs can still die, and discards free it", func(t *testing.T) {
		r, up, _ := start(t)
		ids := fillWithJobs(t, r, "doomed")
		r.Resume("doomed")
		relaytest.Eventually(t, "all to die", func() bool { return r.Metric("relay_dlq_jobs") == float64(len(ids)) })
		r.Admin("POST", "/api/v1/dlq/discard", `{"all":true}`).Want(200)
		up.WaitIDs(waitForIntake(t, r, "mail"))
	})
	// Each failure's record is larger than its job, so together they outgrow the reserve.
	for name, attempts := range map[string]string{"retries": "max_attempts = 1000", "deaths": "max_attempts = 1"} {
		t.Run("an outage's "+name+" leave room to deliver", func(t *testing.T) {
			t.Parallel()
			const jobs = 2500
			var failures atomic.Int64
			var over atomic.Bool
			up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
				if req.Method == http.MethodPost && !over.Load() {
					failures.Add(1)
					http.Error(w, strings.Repeat("e", job.MaxResponseBytes), http.StatusServiceUnavailable)
				}
			})
			disk := mountDisk(t, "-t", "tmpfs", "-o", "size=24m", "tmpfs")
			r := relayOnDisk(t, disk, up.Route("mail", attempts, "max_backoff_ms = 100"))
			r.Pause("mail")
			for range jobs {
				r.Submit("mail", "small")
			}
			fillWithJobs(t, r, "mail")
			r.Resume("mail")
			relaytest.Eventually(t, "the outage to take its toll", func() bool {
				return failures.Load() >= jobs || r.Metric("relay_dlq_jobs") >= 700
			})
			over.Store(true)
			relaytest.Eventually(t, "the queue to drain", func() bool { return r.Metric("relay_jobs_pending") == 0 })
			up.WaitIDs(waitForIntake(t, r, "mail"))
		})
	}
	t.Run("another program fills it", func(t *testing.T) {
		r, up, disk := start(t)
		r.Pause("mail")
		ballast := fillDisk(t, disk)
		in := startIntake(r, "mail", 64<<10)
		in.callers.Wait()
		wantJobsRefused(t, r, "no space left")
		if err := os.Remove(ballast); err != nil {
			t.Fatal(err)
		}
		id := waitForIntake(t, r, "mail")
		r.Resume("mail")
		up.WaitIDs(append(in.ids, id)...)
	})
}

func TestAFailingSync(t *testing.T) {
	t.Parallel()
	needRootAnd(t, "strace")
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, up.Route("mail"))
	r.Pause("mail")
	before := r.Submit("mail", "before")

	strace := exec.Command("strace", "-f", "-o", os.DevNull, "-e", "trace=fsync,fdatasync", "-e", "inject=fsync,fdatasync:error=EIO", "-p", fmt.Sprint(r.Pid()))
	stderr, _ := strace.StderrPipe()
	if err := strace.Start(); err != nil {
		t.Fatal(err)
	}
	detach := func() {
		_ = strace.Process.Signal(syscall.SIGINT)
		_ = strace.Wait()
	}
	defer detach()
	if line, _ := bufio.NewReader(stderr).ReadString('\n'); !strings.Contains(line, "attached") {
		t.Skip("needs the right to trace:", line)
	}
	wantJobsRefused(t, r, "input/output error")
	detach()

	after := waitForIntake(t, r, "mail")
	r.Kill()
	r.Start().Resume("mail")
	up.WaitIDs(before, after)
	relaytest.Eventually(t, "the queue to drain", func() bool { return r.Metric("relay_jobs_pending") == 0 })
	for _, call := range up.Calls() {
		if call.Body == "refused" {
			t.Error("the job that got a 503 was delivered")
		}
	}
}
