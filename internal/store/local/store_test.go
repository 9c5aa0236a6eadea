package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/observe/history"
	"relay/internal/store"
	"relay/internal/store/crypt"
	"relay/internal/store/datadir"
	"relay/internal/store/governor"
	"relay/internal/testkit/storetest"
	"relay/scheduler"
)

// bench is an open store with shorthands that end the test when they fail.
type bench struct {
	*Store
	t   testing.TB
	ctx context.Context
	dir string
}

func openBench(t testing.TB, dir string, o Options) *bench {
	t.Helper()
	b := &bench{Store: must(Open(must(datadir.Open(dir)), o)), t: t, ctx: context.Background(), dir: dir}
	t.Cleanup(b.close)
	return b
}

func (b *bench) close() {
	b.Close()
	b.folder.Close()
}

// closeAndWait is Close, but waits for a disk that has stalled.
func (s *Store) closeAndWait() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	<-s.closed
}

func ignoreProgress(int64, int64) {}

func (b *bench) reopen() *bench {
	b.close()
	o := b.Options
	o.Metrics = nil
	return openBench(b.t, b.dir, o)
}

func newJob(route, body string) *job.Job {
	return &job.Job{ID: job.NewID(time.Now()), Route: route, Mode: job.Async, Request: job.Request{Method: "POST", Body: []byte(body)}}
}

func keyed(j *job.Job, key string, window time.Duration) *job.Job {
	j.Key = key
	j.Dedup = job.NewDedup(j, nil, time.Now().Add(window))
	return j
}

// keyring has a key for each number.
func keyring(numbers ...byte) *crypt.Keyring {
	var keys [][crypt.KeySize]byte
	for _, n := range numbers {
		keys = append(keys, [crypt.KeySize]byte{n})
	}
	return crypt.NewKeyring(keys)
}

func (b *bench) submit(j *job.Job, quota job.Quota) (job.Receipt, error) {
	receipts, err := b.Enqueue(b.ctx, []*job.Job{j}, quota)
	if err != nil {
		return job.Receipt{}, err
	}
	return receipts[0], nil
}

func (b *bench) put(j *job.Job) job.ID { return must(b.submit(j, job.Quota{})).ID }

func claim(s *Store, route string, n int) ([]*job.Job, error) {
	claimed, err := s.Claim(context.Background(), []store.Want{{Partition: job.Partition{Route: route}, N: n}})
	if err != nil {
		return nil, err
	}
	return claimed[0].Jobs, nil
}

// claimSome waits for up to n of the route's jobs. Only one goroutine may.
func claimSome(ctx context.Context, s *Store, route string, n int) []*job.Job {
	for ctx.Err() == nil {
		s.Due()
		if jobs := must(claim(s, route, n)); len(jobs) > 0 {
			return jobs
		}
		select {
		case <-s.Wake():
		case <-ctx.Done():
		}
	}
	return nil
}

func (b *bench) next(route string) *job.Job { return claimSome(b.ctx, b.Store, route, 1)[0] }

func only(ids ...job.ID) job.Selection { return job.Selection{IDs: append([]job.ID{}, ids...)} }

func (b *bench) settle(route string, how job.Settlement) *job.Job {
	j := b.next(route)
	j.AddAttempt(job.Attempt{StartedAt: time.Now(), StatusCode: 503, ResponseBody: "busy"}, true)
	check(b.Settle(b.ctx, j, how))
	return j
}

func (b *bench) damaged() uint64 {
	return b.Metrics.GetOrCreateCounter("relay_wal_damaged_records_total").Get()
}

// spoil flips a bit of text where a log holds it.
func (b *bench) spoil(text string) {
	for _, path := range must(filepath.Glob(filepath.Join(b.dir, "*", "0*"))) {
		if data := must(os.ReadFile(path)); bytes.Contains(data, []byte(text)) {
			data[bytes.Index(data, []byte(text))] ^= 1
			check(os.WriteFile(path, data, 0o600))
			return
		}
	}
	b.t.Fatalf("the log does not hold %q", text)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	t.Run("in clear", func(t *testing.T) { conform(t, nil) })
	t.Run("encrypted", func(t *testing.T) { conform(t, keyring(1)) })
}

func conform(t *testing.T, keys *crypt.Keyring) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Subject {
		log := must(history.Open(t.TempDir(), history.Options{Entries: 10000, HasRoom: func() bool { return true }, Logger: slog.Default()}))
		t.Cleanup(func() { log.Close() })
		var subject func(*bench) storetest.Subject
		subject = func(b *bench) storetest.Subject {
			return storetest.Subject{
				Store: b.Store, Get: func(ctx context.Context, id job.ID) (job.Record, error) {
					stored, err := b.Get(ctx, id)
					if err == nil {
						return stored.Record(), nil
					}
					if finished, ok := log.Get(id); ok {
						return finished, nil
					}
					return job.Record{}, err
				},
				Reopen: func() storetest.Subject { return subject(b.reopen()) },
			}
		}
		return subject(openBench(t, t.TempDir(), Options{Finished: log.Add, Keys: keys, Governor: governor.New(), disk: skipSyncs, segmentSize: 64 << 10}))
	})
}

func TestDiskUseFollowsTheLiveData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const segment, size = 16 << 10, 1000
		b := openBench(t, t.TempDir(), Options{segmentSize: segment, disk: skipSyncs, Governor: governor.New()})
		var waiting []job.ID
		for i := range 2000 {
			body := fmt.Sprintf("%0*d", size, i)
			if i%16 == 0 { // about one in each segment
				waiting = append(waiting, b.put(newJob("stuck", body)))
			}
			b.put(newJob("busy", body))
			b.settle("busy", job.Settlement{Outcome: []job.Outcome{job.Succeed, job.Die}[i%2]})
			must(dlq.Discard(b.ctx, b, job.Selection{}))
			time.Sleep(20 * time.Millisecond)
			// In proportion, the promise is twice the live data and 16 segments, less the reserve.
			if used, limit := b.diskBytes(), int64(2*size*len(waiting)+11*segment); used > limit {
				t.Fatalf("after %d jobs the logs take %d bytes, over %d", i, used, limit)
			}
		}
		b = b.reopen()
		for _, id := range waiting {
			if j := b.next("stuck"); j.ID != id {
				t.Fatalf("got %s out of order, want %s", j.ID, id)
			}
		}
	})
}

func TestDamageFoundInServiceCostsOnlyItsRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, t.TempDir(), Options{segmentSize: 4096})
		b.put(newJob("mail", "spoilt"))
		b.put(newJob("stuck", "unread until compaction"))
		intact := b.put(newJob("mail", "intact"))
		b.spoil("spoilt")
		b.spoil("unread")
		if j := b.settle("mail", job.Settlement{Outcome: job.Retry, Wait: time.Hour}); j.ID != intact {
			t.Fatalf("claimed %q", j.Body)
		}
		time.Sleep(time.Second)
		b.spoil("busy") // its progress
		for range 40 {
			b.put(newJob("filler", strings.Repeat("x", 1000)))
			b.settle("filler", job.Settlement{Outcome: job.Succeed})
		}
		time.Sleep(time.Second)
		aside := must(os.ReadDir(filepath.Join(b.dir, queueDir, "damaged")))
		if oldest := must(filepath.Glob(filepath.Join(b.dir, queueDir, "0*01"))); b.damaged() != 3 || len(aside) != 3 || len(oldest) > 0 {
			t.Fatalf("%d counted, %d set aside, and compaction left %v", b.damaged(), len(aside), oldest)
		}
		b = b.reopen()
		if stats := must(b.Stats(b.ctx)); len(stats) != 1 || string(must(b.Get(b.ctx, intact)).Body) != "intact" {
			t.Fatalf("left: %+v", stats)
		}
	})
}

func TestVerifyReportsWhatAStartWouldAndWritesNothing(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{})
	for _, body := range []string{"dead", "spoilt", "waiting"} {
		b.put(newJob("mail", body))
	}
	b.settle("mail", job.Settlement{Outcome: job.Die})
	b.close()
	b.spoil("spoilt")
	before := readImage(b.dir)
	report := must(Verify(b.dir))
	if report.Waiting != 1 || report.Dead != 1 || len(report.Damage) != 1 || !maps.EqualFunc(before, readImage(b.dir), bytes.Equal) {
		t.Fatalf("reported %+v", report)
	}
	if b = b.reopen(); b.damaged() != 1 {
		t.Fatalf("a start counts %d", b.damaged())
	}
}

// Each synctest bubble starts at the same instant, so a second one is a clock set back.
func TestAClockSetBackAcrossARestartStretchesNoRetry(t *testing.T) {
	dir := t.TempDir()
	var deliverAt time.Time
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour)
		b := openBench(t, dir, Options{})
		b.put(newJob("retried", ""))
		b.settle("retried", job.Settlement{Outcome: job.Retry, Wait: time.Minute})
		b.put(newJob("fresh", ""))
		delayed := newJob("delayed", "")
		deliverAt = time.Now().Add(time.Minute)
		delayed.Due = deliverAt
		b.put(delayed)
	})
	synctest.Test(t, func(t *testing.T) {
		b, start := openBench(t, dir, Options{}), time.Now()
		for _, c := range []struct {
			route string
			at    time.Time
		}{{"fresh", start}, {"retried", start.Add(time.Minute)}, {"delayed", deliverAt}} {
			if b.next(c.route); !time.Now().Equal(c.at) {
				t.Errorf("the %s job went at %v, want %v", c.route, time.Now(), c.at)
			}
		}
	})
}

func TestDedupKeysAreCappedUntilTheirWindowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openBench(t, t.TempDir(), Options{})
		submit := func(key string) error {
			_, err := b.submit(keyed(newJob("mail", ""), key, time.Minute), job.Quota{DedupKeys: 2})
			return err
		}
		check(errors.Join(submit("a"), submit("b")))
		b.settle("mail", job.Settlement{Outcome: job.Succeed})
		time.Sleep(time.Second)
		if err := submit("c"); !errors.Is(err, job.ErrQuota) || submit("a") != nil {
			t.Fatalf("a third key gave %v", err)
		}
		time.Sleep(time.Minute + expiryInterval)
		check(errors.Join(submit("c"), submit("a")))
	})
}

func TestCancelledJobsLeaveNothingOnTheWheel(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{disk: skipSyncs})
	for range 300 {
		j := newJob("mail", "")
		j.Due = time.Now().Add(time.Hour)
		must(dlq.Cancel(b.ctx, b, only(b.put(j))))
	}
	b.advance()
	b.mu.Lock()
	defer b.mu.Unlock()
	if alarm := b.sched.Alarm(); alarm != scheduler.Never {
		t.Fatalf("the alarm is set for %d", alarm)
	}
}

func TestAnInterruptedHandOverGoesOnWhereItStopped(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{disk: skipSyncs})
	var want, got []job.ID
	for range transferItems + 5 {
		want = append(want, b.put(newJob("mail", "")))
	}
	interrupted := errors.New("interrupted")
	receive := func(tr store.Transfer) error {
		if len(got) > 0 && interrupted != nil {
			return interrupted
		}
		for _, j := range tr.Jobs {
			got = append(got, j.ID)
		}
		return nil
	}
	if err := b.HandOver(b.ctx, receive); !errors.Is(err, interrupted) {
		t.Fatal(err)
	}
	b, interrupted = b.reopen(), nil
	if check(b.HandOver(b.ctx, receive)); !slices.Equal(got, want) || len(must(b.Stats(b.ctx))) > 0 {
		t.Fatalf("handed over %d of %d jobs", len(got), len(want))
	}
}

func BenchmarkEnqueue(t *testing.B) {
	b, body := openBench(t, t.TempDir(), Options{}), make([]byte, 1024)
	t.ReportAllocs()
	t.SetParallelism(32)
	t.RunParallel(func(pb *testing.PB) {
		for j := newJob("mail", string(body)); pb.Next(); j.ID = job.NewID(time.Now()) {
			b.put(j)
		}
	})
}

func BenchmarkEnqueueClaimSettle(t *testing.B) {
	b, j := openBench(t, t.TempDir(), Options{disk: skipSyncs}), newJob("mail", strings.Repeat("x", 1024))
	t.ReportAllocs()
	for t.Loop() {
		j.ID = job.NewID(time.Now())
		b.put(j)
		b.settle("mail", job.Settlement{Outcome: job.Succeed})
	}
}

func TestATimeOfDeathFindsTheSameJobsByHeapAndByPages(t *testing.T) {
	b, epoch := openBench(t, t.TempDir(), Options{disk: skipSyncs}), time.Now().Add(-time.Hour)
	b.putMany(maxFromHeap+100, func(i int, j *job.Job) { j.Body, j.DeadAt = nil, epoch.Add(time.Duration(i)*10*time.Millisecond) })
	for _, want := range []int{10, maxFromHeap + 10} {
		filter := job.Filter{DeadUntil: epoch.Add(time.Duration(want)*10*time.Millisecond - 5*time.Millisecond)}
		if got := must(dlq.Select(b.ctx, b, job.Selection{Filter: filter}, job.Dead)); len(got) != want {
			t.Errorf("found %d jobs, want %d", len(got), want)
		}
	}
}

func TestAnExpiryFindsTheSameJobsByHeapAndByPages(t *testing.T) {
	b, epoch := openBench(t, t.TempDir(), Options{disk: skipSyncs}), time.Now().Add(time.Hour).Truncate(time.Second)
	b.putMany(maxFromHeap+100, func(i int, j *job.Job) {
		if j.Body = nil; i > 0 { // the first never expires
			j.ExpiresAt = epoch.Add(time.Duration(i) * time.Millisecond)
		}
	})
	for want, byHeap := range map[int]bool{10: true, maxFromHeap + 10: false} {
		sel := job.Selection{Filter: job.Filter{Status: job.Queued, ExpiredBy: epoch.Add(time.Duration(want) * time.Millisecond)}}
		q, toRead, found := b.newScan(sel), 0, 0
		for n := range q.pages {
			toRead += len(q.candidates(n, nil))
		}
		check(b.Scan(b.ctx, sel, func(store.Entry) { found++ }))
		if found != want || toRead != want || (q.ids != nil) != byHeap {
			t.Errorf("read %d jobs and found %d, want %d; the heap gave %d", toRead, found, want, len(q.ids))
		}
	}
}

func TestAResumedRoutesTenantsComeDueInTheOrderOfArrival(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{disk: skipSyncs})
	check(b.SetPaused(b.ctx, "mail", true))
	var want []job.Partition
	b.putMany(100, func(i int, j *job.Job) {
		j.Tenant = fmt.Sprint(i)
		want = append(want, job.Partition{Route: "mail", Tenant: j.Tenant})
	})
	check(b.SetPaused(b.ctx, "mail", false))
	if got := b.Due(); !slices.Equal(got, want) {
		t.Errorf("they came due as %v", got)
	}
}
