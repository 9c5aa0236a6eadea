package local

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"relay/dlq"
	"relay/internal/config"
	"relay/internal/job"
	"relay/wal"
)

// The crash test makes one call at a time. Here all kinds run at once, beside
// compaction, with a restart between rounds.
func TestConcurrentCallsEndEachJobOnce(t *testing.T) {
	t.Parallel()
	const rounds, submitters, jobsEach = 3, 4, 100
	var ended, leasedKeys sync.Map
	var accepted, finished atomic.Int64
	b := openBench(t, t.TempDir(), Options{segmentSize: 4096, disk: skipSyncs, Finished: func(j *job.Job, status job.Status) {
		if before, again := ended.Swap(j.ID, status); again {
			t.Errorf("%s was %s, and then %s", j.ID, before, status)
		}
		finished.Add(1)
	}})

	submit := func(r *rand.Rand) {
		j := newJob("mail", strings.Repeat("x", 300))
		if r.IntN(2) == 0 {
			j.OrderKey = fmt.Sprint(r.IntN(20))
		}
		if r.IntN(3) == 0 {
			keyed(j, fmt.Sprint(r.IntN(200)), time.Hour)
		}
		if r.IntN(4) == 0 {
			j.Due = time.Now().Add(20 * time.Millisecond)
		}
		if !must(b.submit(j, job.Quota{})).Duplicate {
			accepted.Add(1)
		}
	}
	work := func(r *rand.Rand) {
		for _, j := range must(claim(b.Store, "mail", 2)) {
			if other, busy := leasedKeys.LoadOrStore(j.OrderKey, j.ID); busy && j.OrderKey != "" {
				t.Errorf("%s and %s of one order key are both leased", j.ID, other)
			}
			j.AddAttempt(job.Attempt{StartedAt: time.Now(), StatusCode: 503}, true)
			time.Sleep(100 * time.Microsecond)
			leasedKeys.Delete(j.OrderKey)
			how := job.Settlement{Outcome: job.Outcome(r.IntN(4)), Wait: time.Millisecond}
			if r.IntN(3) == 0 {
				how.Keep, how.Response = 20*time.Millisecond, &job.Response{Status: 200, Body: j.Body}
			}
			check(b.Settle(b.ctx, j, how))
		}
	}
	operate := func(r *rand.Rand) {
		must(dlq.Replay(b.ctx, b, job.Selection{Limit: 3}, dlq.ReplayOptions{}))
		must(dlq.Discard(b.ctx, b, job.Selection{Limit: 1}))
		must(dlq.Kill(b.ctx, b, &config.Route{Name: "mail"}, job.Selection{Filter: job.Filter{Key: fmt.Sprint(r.IntN(200))}}, "killed"))
		if jobs := must(b.List(b.ctx, job.Filter{Text: "XXX"}, job.Page{Limit: 5})).Jobs; len(jobs) > 0 {
			id := jobs[r.IntN(len(jobs))].ID
			if response, err := b.Response(b.ctx, id); !errors.Is(err, job.ErrNotKept) {
				must(readWhole(response, err))
			}
			must(dlq.Cancel(b.ctx, b, only(id)))
		}
	}

	for round := range uint64(rounds) {
		ctx, stop := context.WithTimeout(b.ctx, time.Minute)
		var intake, others sync.WaitGroup
		for i, step := range []func(*rand.Rand){work, work, work, work, operate, operate} {
			others.Go(func() {
				for r := rand.New(rand.NewPCG(round, uint64(i))); ctx.Err() == nil; time.Sleep(time.Millisecond) {
					step(r)
				}
			})
		}
		for i := range uint64(submitters) {
			intake.Go(func() {
				for r, n := rand.New(rand.NewPCG(round, 100+i)), 0; n < jobsEach; n++ {
					submit(r)
					time.Sleep(time.Millisecond)
				}
			})
		}
		intake.Wait()
		for round == rounds-1 && finished.Load() < accepted.Load() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		stop()
		others.Wait()
		for must(b.List(b.ctx, job.Filter{Status: job.Delivered}, job.Page{Limit: 1})).Total > 0 {
			time.Sleep(10 * time.Millisecond)
		}
		check(b.logs[inQueue].Flush())
		if taken, counted := chargedBytes(b.Store); taken != counted {
			t.Fatalf("the quotas count %d bytes, and the jobs take %d", counted, taken)
		}
		damaged := b.damaged()
		b = b.reopen()
		stats := must(b.Stats(b.ctx))["mail"]
		if left := int64(stats.Pending() + stats.Dead); left != accepted.Load()-finished.Load() || damaged+b.damaged() > 0 {
			t.Fatalf("%d accepted, %d finished, %d damaged, and left: %+v", accepted.Load(), finished.Load(), damaged+b.damaged(), stats)
		}
	}
	if stranded := accepted.Load() - finished.Load(); stranded > 0 {
		t.Fatalf("%d jobs never ended", stranded)
	}
}

func TestLargeJobsCannotOutrunCompaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const segment, cold, callers = 16 << 10, 100 * 16 << 10, 4
		slowSyncs := func(step wal.Step, path string, do func() error) error {
			if step == wal.StepSync {
				time.Sleep(time.Millisecond)
			}
			return skipSyncs(step, path, do)
		}
		b := openBench(t, t.TempDir(), Options{segmentSize: segment, disk: slowSyncs})
		for range cold / (segment / 4) {
			b.put(newJob("stuck", strings.Repeat("x", segment/4)))
		}
		large := strings.Repeat("x", segment*5/2) // as 10 MiB is to a real segment
		var running sync.WaitGroup
		for i := range callers {
			running.Go(func() {
				for range 50 {
					b.put(newJob(fmt.Sprint(i), large))
					// The promise in proportion, less the reserve.
					if used, limit := b.diskBytes(), int64(2*(cold+callers*len(large))+9*segment); used > limit {
						t.Errorf("the log takes %d bytes, over %d", used, limit)
						return
					}
					check(b.Settle(b.ctx, must(claim(b.Store, fmt.Sprint(i), 1))[0], job.Settlement{Outcome: job.Succeed}))
				}
			})
		}
		running.Wait()
	})
}
