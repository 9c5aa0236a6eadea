package local

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/store"
	"relay/scheduler"
	"relay/wal"
)

// churn makes enough garbage for compaction to want the oldest of the queue's segments.
func (b *bench) churn() {
	for range 40 {
		b.put(newJob("filler", strings.Repeat("x", 1000)))
		b.settle("filler", job.Settlement{Outcome: job.Succeed})
	}
}

func TestNoFailureToReadEndsAJob(t *testing.T) {
	var failing atomic.Bool
	failReads := func(step wal.Step, path string, do func() error) error {
		if step == wal.StepRead && failing.Load() {
			return syscall.EIO
		}
		return do()
	}
	rename := func(path string) func() {
		check(os.Rename(path, path+".away"))
		return func() { check(os.Rename(path+".away", path)) }
	}
	const segment = "queue/00000000000000000001"
	for name, breakIt := range map[string]func(dir string) (mend func()){
		"the folder is renamed":  rename,
		"the log is renamed":     func(dir string) func() { return rename(filepath.Join(dir, queueDir)) },
		"the segment is renamed": func(dir string) func() { return rename(filepath.Join(dir, segment)) },
		"reads fail": func(string) func() {
			failing.Store(true)
			return func() { failing.Store(false) }
		},
		"reads come up short": func(dir string) func() {
			whole := must(os.ReadFile(filepath.Join(dir, segment)))
			check(os.Truncate(filepath.Join(dir, segment), 10))
			return func() { check(os.WriteFile(filepath.Join(dir, segment), whole, 0o600)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := openBench(t, filepath.Join(t.TempDir(), "data"), Options{segmentSize: 4096, disk: failReads})
				delivered := keyed(newJob("done", ""), "key", time.Hour)
				b.put(delivered)
				b.settle("done", job.Settlement{Outcome: job.Succeed})
				id := b.put(newJob("mail", "payment"))
				b.compacting <- struct{}{}
				b.churn()
				time.Sleep(time.Second)
				mend := breakIt(b.dir)
				<-b.compacting
				for range 3 {
					_, claimErr := claim(b.Store, "mail", 1)
					_, getErr := b.Get(b.ctx, id)
					_, searchErr := b.List(b.ctx, job.Filter{Text: "payment"}, job.Page{Limit: 1})
					_, cancelErr := dlq.Cancel(b.ctx, b, only(id))
					_, duplicateErr := b.submit(keyed(newJob("done", ""), "key", time.Hour), job.Quota{})
					for i, err := range []error{claimErr, getErr, searchErr, cancelErr, duplicateErr} {
						if !errors.Is(err, job.ErrUnavailable) {
							t.Fatalf("call %d gave %v", i, err)
						}
					}
					time.Sleep(2 * diskErrorWait) // and compaction tries
				}
				mend()
				time.Sleep(time.Second)
				damaged := b.damaged()
				b = b.reopen()
				receipt := must(b.submit(keyed(newJob("done", ""), "key", time.Hour), job.Quota{}))
				if j := b.next("mail"); j.ID != id || receipt.ID != delivered.ID || damaged+b.damaged() > 0 || len(must(b.Stats(b.ctx))) != 1 {
					t.Fatalf("%d damaged, %+v, and left: %+v", damaged+b.damaged(), receipt, must(b.Stats(b.ctx)))
				}
			})
		})
	}
}

func TestADamagedJobStaysUntilItIsSavedAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, t.TempDir(), Options{})
		id, obstacle := b.put(newJob("mail", "spoilt")), filepath.Join(b.dir, queueDir, "damaged")
		b.spoil("spoilt")
		check(os.WriteFile(obstacle, nil, 0o600))
		if _, err := b.Get(b.ctx, id); !errors.Is(err, job.ErrUnavailable) || must(b.Stats(b.ctx))["mail"].Due != 1 || b.damaged() > 0 {
			t.Fatalf("with nowhere to save it: %v", err)
		}
		check(os.Remove(obstacle))
		if _, err := b.Get(b.ctx, id); !errors.Is(err, job.ErrNotFound) || len(must(os.ReadDir(obstacle))) != 1 || b.damaged() != 1 {
			t.Fatalf("got %v, and %d are counted", err, b.damaged())
		}
	})
}

func TestAnAlteredResponseIsNeverGiven(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	id := b.put(newJob("mail", ""))
	body := append(bytes.Repeat([]byte("."), 200_000), "the end"...)
	b.settle("mail", job.Settlement{Outcome: job.Succeed, Keep: time.Hour, Response: &job.Response{Status: 200, Body: body}})
	open := must(b.Response(b.ctx, id))
	defer open.Body.Close()
	b.spoil("the end")
	if got, err := io.ReadAll(open.Body); !errors.Is(err, wal.ErrDamaged) || !bytes.HasPrefix(body, got) {
		t.Fatalf("a reader that had begun got %d bytes and %v", len(got), err)
	}
	if _, err := b.Response(b.ctx, id); !errors.Is(err, job.ErrNotKept) || b.damaged() != 1 || must(b.Get(b.ctx, id)).Status != job.Delivered {
		t.Fatalf("the next reader got %v, and %d are counted", err, b.damaged())
	}
}

// freezer is a disk on which every change can be made to hang.
type freezer struct{ thawed atomic.Pointer[chan struct{}] }

func (f *freezer) freeze() (thaw func()) {
	thawed := make(chan struct{})
	f.thawed.Store(&thawed)
	return sync.OnceFunc(func() { close(thawed) })
}

func (f *freezer) run(step wal.Step, path string, do func() error) error {
	if thawed := f.thawed.Load(); thawed != nil && step != wal.StepRead && step != wal.StepOpen {
		<-*thawed
	}
	return skipSyncs(step, path, do)
}

func TestDeliveryRunsOnlySoFarAheadOfItsMarks(t *testing.T) {
	for _, outcome := range []job.Outcome{job.Succeed, job.Retry} {
		synctest.Test(t, func(t *testing.T) {
			var disk freezer
			b := openBench(t, t.TempDir(), Options{disk: disk.run})
			for range 2 * scheduler.MaxUnmarked {
				b.put(newJob("mail", ""))
			}
			thaw, attempts := disk.freeze(), 0
			defer thaw()
			for jobs := must(claim(b.Store, "mail", 1)); len(jobs) > 0; jobs = must(claim(b.Store, "mail", 1)) {
				check(b.Settle(b.ctx, jobs[0], job.Settlement{Outcome: outcome, Wait: time.Hour}))
				attempts++
			}
			if attempts != scheduler.MaxUnmarked || b.Due() != nil {
				t.Fatalf("%d attempts were made on a frozen disk", attempts)
			}
			<-b.Wake() // from before
			thaw()
			if <-b.Wake(); len(b.Due()) != 1 || len(must(claim(b.Store, "mail", 1))) != 1 {
				t.Fatal("delivery does not go on")
			}
		})
	}
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) has(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.buf.String(), text)
}

func TestNoCallHangsOnAFrozenDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var disk freezer
		var log lockedBuffer
		b := openBench(t, t.TempDir(), Options{disk: disk.run, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		dead, waiting := b.put(newJob("mail", "")), b.put(newJob("mail", ""))
		b.settle("mail", job.Settlement{Outcome: job.Die})
		submit := func() error {
			_, err := b.submit(keyed(newJob("mail", ""), "key", time.Hour), job.Quota{})
			return err
		}
		errOf := func(_ int, err error) error { return err }
		calls := []func() error{
			submit, submit,
			func() error { return errOf(dlq.Replay(b.ctx, b, only(dead), dlq.ReplayOptions{})) },
			func() error { return b.SetPaused(b.ctx, "other", true) },
			func() error { return b.Put(b.ctx, store.Row{Table: "t", Key: "k", Value: []byte("v")}) },
			func() error { return errOf(b.Erase(b.ctx, []store.Entry{{ID: waiting}})) },
			func() error { return b.Scrub(b.ctx, ignoreProgress) },
		}
		thaw := disk.freeze()
		defer thaw()
		for _, within := range []time.Duration{10 * time.Second, 0} {
			var callers sync.WaitGroup
			for i, call := range calls {
				callers.Go(func() {
					start := time.Now()
					if err := call(); !errors.Is(err, job.ErrUnavailable) || time.Since(start) > within {
						t.Errorf("call %d gave %v after %v", i, err, time.Since(start))
					}
				})
			}
			callers.Wait()
		}
		if must(b.Get(b.ctx, dead)).Status != job.Dead || b.diskError() == nil || !log.has("storage is failing") {
			t.Fatalf("the trouble is %v", b.diskError())
		}

		thaw()
		if time.Sleep(time.Second); submit() != nil || b.diskError() != nil || !log.has("storage works again") {
			t.Fatalf("after the thaw, the trouble is %v", b.diskError())
		}
		var metrics bytes.Buffer
		if b.Metrics.WritePrometheus(&metrics); !strings.Contains(metrics.String(), "relay_storage_writable 1") {
			t.Fatal(&metrics)
		}

		thaw = disk.freeze()
		start := time.Now()
		if err := b.Close(); !errors.Is(err, job.ErrUnavailable) || time.Since(start) > 10*time.Second {
			t.Errorf("Close gave %v after %v", err, time.Since(start))
		}
		thaw()
		b.closeAndWait()
	})
}

func TestAStepOfTheClockMovesOnlyTimesThatCallersNamed(t *testing.T) {
	for step, want := range map[time.Duration]map[string]time.Duration{
		2 * time.Hour:  {"named": 0, "retried": time.Hour},
		-2 * time.Hour: {"named": 3 * time.Hour, "retried": time.Hour},
	} {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, start := openBench(t, t.TempDir(), Options{clockStep: new(atomic.Int64)}), time.Now()
				b.put(newJob("retried", ""))
				b.settle("retried", job.Settlement{Outcome: job.Retry, Wait: time.Hour})
				named := newJob("named", "")
				named.Due = start.Add(time.Hour)
				b.put(named)
				b.clockStep.Store(step.Milliseconds())
				for len(want) > 0 {
					<-b.Wake()
					for _, p := range b.Due() {
						if len(must(claim(b.Store, p.Route, 1))) == 0 {
							continue
						}
						if late := time.Since(start) - want[p.Route]; late < 0 || late > time.Second {
							t.Errorf("the %s job went after %v", p.Route, time.Since(start))
						}
						delete(want, p.Route)
					}
				}
			})
		})
	}
}
