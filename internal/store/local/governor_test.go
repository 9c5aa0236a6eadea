package local

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/governor"
	"relay/wal"
)

func TestABulkChangeInStepsMissesNoJobAndNoCallback(t *testing.T) {
	const jobs = 25
	synctest.Test(t, func(t *testing.T) { // the clock all but stands still, so jobs are always arriving
		b := openBench(t, t.TempDir(), Options{Governor: governor.New(), disk: skipSyncs})
		var deaths []store.Death
		for range jobs {
			id := b.put(newJob("a", strings.Repeat("x", governor.WriteBytes/4)))
			deaths = append(deaths, store.Death{Job: must(b.Get(b.ctx, id)), Callback: newJob("callbacks", id.String())})
		}
		if killed := must(b.Kill(b.ctx, deaths)); killed != jobs || !b.Governor.IsBusy() {
			t.Fatalf("%d died, and jobs are arriving: %v", killed, b.Governor.IsBusy())
		}

		b = b.reopen()
		for _, d := range deaths {
			if dead, callback := must(b.Get(b.ctx, d.Job.ID)), must(b.Get(b.ctx, d.Callback.ID)); dead.Status != job.Dead || callback.Status != job.Queued {
				t.Errorf("a job is %v, and its callback %v", dead.Status, callback.Status)
			}
		}
	})
}

func TestACancelLetsNoneOfItsJobsOfOneOrderKeyGo(t *testing.T) {
	const jobs = 200
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, t.TempDir(), Options{Governor: governor.New(), disk: skipSyncs})
		b.putMany(jobs, func(i int, j *job.Job) {
			if j.OrderKey = "account"; i == 0 { // it holds back the others
				j.Due = time.Now().Add(time.Hour)
			}
		})
		ctx, cancel := context.WithCancel(b.ctx)
		defer cancel()
		go claimSome(ctx, b.Store, "mail", 1)
		if cancelled := must(dlq.Cancel(b.ctx, b, job.Selection{})); cancelled != jobs {
			t.Errorf("cancelled %d of %d jobs", cancelled, jobs)
		}
	})
}

// Jobs are kept as fast as they arrive, so their ends would fall ever further behind.
func TestKeptJobsEndWithNoRest(t *testing.T) {
	const jobs = 20
	synctest.Test(t, func(t *testing.T) {
		var ended atomic.Int64
		b := openBench(t, t.TempDir(), Options{Governor: governor.New(), disk: skipSyncs, Finished: func(*job.Job, job.Status) { ended.Add(1) }})
		tick := time.Now().Add(100 * janitorInterval)
		for range jobs {
			b.put(newJob("mail", strings.Repeat("x", governor.StepBytes)))
			b.settle("mail", job.Settlement{Outcome: job.Succeed, Keep: time.Until(tick) - janitorInterval/2, Response: &job.Response{}})
		}
		time.Sleep(time.Until(tick) - janitorInterval/2)
		b.put(newJob("mail", ""))
		time.Sleep(time.Until(tick))
		if synctest.Wait(); ended.Load() != jobs {
			t.Errorf("%d of %d jobs ended at once", ended.Load(), jobs)
		}
	})
}

func TestCompactionKeepsSyncsShortUntilAnyLogIsBehind(t *testing.T) {
	const segment = 1 << 20
	synctest.Test(t, func(t *testing.T) {
		var syncs atomic.Int64
		b := openBench(t, t.TempDir(), Options{segmentSize: segment, Governor: governor.New(), disk: func(step wal.Step, path string, do func() error) error {
			if step == wal.StepSync {
				syncs.Add(1)
			}
			return skipSyncs(step, path, do)
		}})
		b.compacting <- struct{}{}
		defer func() { <-b.compacting }()
		syncsToFreeASegment := func() int64 {
			before := syncs.Load()
			must(b.compactOnce(b.logs[inQueue], true))
			took := syncs.Load() - before
			must(b.compactOnce(b.logs[inQueue], true)) // drops it
			return took
		}
		b.putMany(4000, func(int, *job.Job) {})

		if time.Sleep(time.Minute); syncsToFreeASegment() < segment/governor.StepBytes {
			t.Error("a job that ends a quiet spell would wait behind a large sync")
		}
		b.putMany(4000, func(_ int, j *job.Job) { j.DeadAt = time.Now() })
		must(dlq.Discard(b.ctx, b, job.Selection{}))
		b.Governor.Arrived(1)
		if n := syncsToFreeASegment(); n >= segment/governor.StepBytes/2 {
			t.Errorf("intake, which is throttled for the DLQ's log, would wait for %d syncs of the queue's", n)
		}
	})
}
