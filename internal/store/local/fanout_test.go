package local

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/wal"
)

func largeFanOut(endpoints int) (jobs []*job.Job) {
	body := []byte(strings.Repeat("x", job.MaxCopyBytes/4))
	for i := range endpoints {
		j := newJob("hooks", "")
		j.Endpoint, j.Body = fmt.Sprint(i), body
		jobs = append(jobs, keyed(j, "k", time.Hour))
	}
	return jobs
}

func TestAFanOutThatTheDiskFailsHalfwayLeavesNoJob(t *testing.T) {
	t.Parallel()
	var writesLeft, dueMeanwhile atomic.Int64
	var b *bench
	b = openBench(t, t.TempDir(), Options{disk: func(step wal.Step, path string, do func() error) error {
		if step == wal.StepSync && writesLeft.Load() > 0 {
			dueMeanwhile.Add(int64(must(b.Stats(b.ctx))["hooks"].Pending()))
			if writesLeft.Add(-1) == 0 {
				return syscall.EIO
			}
		}
		return skipSyncs(step, path, do)
	}})
	writesLeft.Store(2)
	if _, err := b.Enqueue(b.ctx, largeFanOut(9), job.Quota{}); !errors.Is(err, job.ErrUnavailable) || dueMeanwhile.Load() > 0 {
		t.Fatalf("Enqueue = %v, and %d jobs could be claimed meanwhile", err, dueMeanwhile.Load())
	}
	for range 2 {
		if taken, counted := chargedBytes(b.Store); taken != 0 || counted != 0 {
			t.Fatalf("jobs take %d bytes and count as %d", taken, counted)
		}
		b = b.reopen()
	}
	for _, r := range must(b.Enqueue(b.ctx, largeFanOut(9), job.Quota{})) {
		if r.Duplicate {
			t.Errorf("a key is still held by %s", r.ID)
		}
	}
}

func TestAFanOutIsCopiedAFewJobsAtATime(t *testing.T) {
	t.Parallel()
	b, jobs := openBench(t, t.TempDir(), Options{disk: skipSyncs}), largeFanOut(20)
	a, part := b.newAdmission(jobs, job.Quota{}, 0), b.newBatch()
	for _, j := range jobs {
		a.plan(j)
	}
	check(a.admit(b.ctx))
	for next := 0; next < len(jobs); {
		next = a.fill(part, jobs, next)
		if held := cap(a.buf) + cap(part.buf); held > job.MaxCopyBytes+64<<10 {
			t.Fatalf("%d bytes are held for the jobs before %d", held, next)
		}
	}
}

func TestAJobThatIsAcceptedDeadIsStoredWithItsCallbackOrNotAtAll(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	b := openBench(t, t.TempDir(), Options{disk: func(step wal.Step, path string, do func() error) error {
		if broken.Load() && step == wal.StepSync && strings.Contains(path, "/"+dlqDir) {
			return syscall.EIO
		}
		return do()
	}})
	for _, c := range []struct {
		name   string
		broken bool
		want   int
	}{{"a failed write", true, 0}, {"the first job", false, 1}, {"its duplicate", false, 1}} {
		j := keyed(newJob("mail", ""), "k", time.Hour)
		j.DeadAt, j.Callback = time.Now(), newJob("reports", strings.Repeat("x", 2000))
		broken.Store(c.broken)
		if _, err := b.submit(j, job.Quota{RouteBytes: 1000}); (err != nil) != c.broken {
			t.Fatalf("%s: %v", c.name, err)
		}
		broken.Store(false)
		for range 2 {
			if stats := must(b.Stats(b.ctx)); stats["mail"].Dead != c.want || stats["reports"].Due != c.want {
				t.Fatalf("after %s: %+v", c.name, stats)
			}
			b = b.reopen()
		}
	}
}

func TestAFanOutThatCouldNeverFitIsToldSo(t *testing.T) {
	t.Parallel()
	b := openBench(t, t.TempDir(), Options{disk: skipSyncs})
	b.put(newJob("mail", ""))
	_, err := b.Enqueue(b.ctx, largeFanOut(9), job.Quota{TotalBytes: 2 * job.MaxCopyBytes})
	if text := fmt.Sprint(err); !strings.Contains(text, "the request needs 943") || !strings.Contains(text, "too large by itself") {
		t.Error(text)
	}
}

func TestALargeTenantsEndpointsStayOutOfTheLastTenth(t *testing.T) {
	t.Parallel()
	b := openBench(t, t.TempDir(), Options{disk: skipSyncs})
	b.put(newJob("mail", strings.Repeat("x", 895_000)))
	row := store.Row{Table: store.EndpointsTable, Key: "a", Value: make([]byte, 7000), MaxBytes: 1_000_000, TenantBytes: 14_000}
	if e, ok := errors.AsType[*job.QuotaError](b.Put(b.ctx, row)); !ok || e.Limit != job.LastTenth {
		t.Errorf("the large tenant got %v", e)
	}
	row.TenantBytes = 7000
	check(b.Put(b.ctx, row))
}
