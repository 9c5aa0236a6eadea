package local

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/crypt"
	"relay/internal/store/datadir"
	"relay/wal"
)

// fill stores one of everything, with "SECRET" in each part that encryption covers.
func (b *bench) fill() {
	response := &job.Response{Status: 200, Header: job.Header("A: SECRET\r\n"), Body: bytes.Repeat([]byte("SECRET"), 20_000)}
	for route, how := range map[string]job.Settlement{
		"retried": {Outcome: job.Retry, Wait: time.Hour, Response: response}, "delivered": {Outcome: job.Succeed},
		"dead": {Outcome: job.Die, Response: response}, "kept": {Outcome: job.Succeed, Keep: time.Hour, Response: response},
	} {
		j := keyed(newJob(route, "SECRET"), "SECRET", time.Hour)
		j.Path, j.Header, j.Dedup.Inbound = "/SECRET", job.Header("A: SECRET\r\n"), route == "delivered"
		b.put(j)
		j = b.next(route)
		j.AddAttempt(job.Attempt{StatusCode: 500, Error: "SECRET", ResponseBody: "SECRET"}, true)
		check(b.Settle(b.ctx, j, how))
	}
	check(b.Put(b.ctx, store.Row{Table: "endpoints", Key: "SECRET", Value: []byte("SECRET")}))
	check(b.SetPaused(b.ctx, "paused", true))
}

// wantFilled hands over all that the store holds, and sees that it is what fill stored.
func (b *bench) wantFilled() {
	b.t.Helper()
	got := map[string]int{}
	check(b.HandOver(b.ctx, func(t store.Transfer) error {
		for _, j := range t.Jobs {
			got[fmt.Sprint(j.Status, " ", string(j.Body), " ", j.Key, " ", j.LastError(), " ", !j.KeptUntil.IsZero())]++
			if j.Response != nil {
				got["response"] += bytes.Count(j.Response.Body, []byte("SECRET"))
			}
		}
		for _, key := range t.Delivered {
			got[fmt.Sprint("inbound key: ", key.Dedup.Inbound)]++
		}
		for _, r := range t.Rows {
			got[r.Table+" "+r.Key+" "+string(r.Value)]++
		}
		got["paused"] += len(t.Paused)
		return nil
	}))
	want := map[string]int{
		"retrying SECRET SECRET SECRET false": 1, "dlq SECRET SECRET SECRET false": 1, "delivered SECRET SECRET SECRET true": 1,
		"response": 60_000, "inbound key: true": 1, "inbound key: false": 1, "endpoints SECRET SECRET": 1, "paused": 1,
	}
	b.close()
	if left := must(Verify(b.dir)); !maps.Equal(got, want) || left.Waiting+left.Dead+left.Kept+len(left.Rows) > 0 {
		b.t.Fatalf("handed over %v, and left %+v", got, left)
	}
}

func (b *bench) reopenWith(keys *crypt.Keyring) *bench {
	b.Close()
	b.folder.Close()
	return openBench(b.t, b.dir, Options{Keys: keys, disk: b.disk})
}

func holdsText(dir, text string) bool {
	for _, content := range readImage(dir) {
		if bytes.Contains(content, []byte(text)) {
			return true
		}
	}
	return false
}

func TestEncryptionCoversAllContentAndVerifyNeedsNoKey(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{Keys: keyring(1), disk: skipSyncs})
	b.fill()
	b.close()
	report := must(Verify(b.dir))
	if want := (Report{Waiting: 1, Dead: 1, Kept: 1, Rows: map[string]int{"endpoints": 1}, Damage: []wal.Damage{}}); !reflect.DeepEqual(report, want) || holdsText(b.dir, "SECRET") {
		t.Fatalf("reported %+v; in clear: %v", report, holdsText(b.dir, "SECRET"))
	}

	// A torn write, which a start would repair.
	segment := filepath.Join(b.dir, queueDir, "00000000000000000001")
	check(os.WriteFile(segment, append(must(os.ReadFile(segment)), "torn"...), 0o600))
	before := readImage(b.dir)
	for _, keys := range []*crypt.Keyring{nil, keyring(2)} {
		folder := must(datadir.Open(b.dir))
		if _, err := Open(folder, Options{Keys: keys}); !errors.Is(err, crypt.ErrCannotOpen) || !maps.EqualFunc(before, readImage(b.dir), bytes.Equal) {
			t.Fatalf("a start without the key gave %v", err)
		}
		folder.Close()
	}
	b.reopenWith(keyring(2, 1)).wantFilled()
}

func TestRekeyLeavesNothingInClearOrUnderAnOlderKey(t *testing.T) {
	b := openBench(t, t.TempDir(), Options{disk: skipSyncs})
	b.fill()
	for _, keys := range []*crypt.Keyring{keyring(1), keyring(2, 1)} {
		b = b.reopenWith(keys)
		var done, total int64
		check(b.Rekey(b.ctx, func(d, t int64) { done, total = d, t }))
		if holdsText(b.dir, "SECRET") || done != total || total == 0 {
			t.Fatalf("after %d of %d, in clear: %v", done, total, holdsText(b.dir, "SECRET"))
		}
	}
	b.reopenWith(keyring(2)).wantFilled()
}

func restore(t *testing.T, backup io.Reader) string {
	dir, archive := t.TempDir(), tar.NewReader(backup)
	for h, err := archive.Next(); !errors.Is(err, io.EOF); h, err = archive.Next() {
		if path := filepath.Join(dir, must(h, err).Name); h.Typeflag == tar.TypeDir {
			check(os.Mkdir(path, 0o700))
		} else {
			check(os.WriteFile(path, must(io.ReadAll(archive)), 0o600))
		}
	}
	return dir
}

func TestABackupHoldsJobsThatMoveAndAreCompactedMeanwhile(t *testing.T) {
	t.Parallel()
	const jobs = 30
	b := openBench(t, t.TempDir(), Options{segmentSize: 4096, disk: skipSyncs})
	for range jobs {
		b.put(newJob("mail", strings.Repeat("x", 300)))
	}
	ctx, stop := context.WithCancel(b.ctx)
	var mover sync.WaitGroup
	defer mover.Wait()
	defer stop()
	var moves atomic.Int64
	mover.Go(func() {
		for ctx.Err() == nil {
			j := b.settle("mail", job.Settlement{Outcome: job.Die})
			must(b.Revive(b.ctx, []*store.Stored{must(b.Get(b.ctx, j.ID))}, false))
			moves.Add(1)
		}
	})
	for range 20 {
		for next := moves.Load() + 10; moves.Load() < next; {
			time.Sleep(time.Millisecond)
		}
		var backup bytes.Buffer
		archive := tar.NewWriter(&backup)
		check(errors.Join(b.Backup(b.ctx, archive), archive.Close()))
		if r := must(Verify(restore(t, &backup))); r.Waiting+r.Dead != jobs || len(r.Damage) > 0 || r.TornBytes > 0 {
			t.Fatalf("the backup holds %+v", r)
		}
	}
}

func TestKeptJobsAreNotRecopiedAndGiveTheirSpaceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const segment = 4096
		var writes atomic.Int64
		b := openBench(t, t.TempDir(), Options{segmentSize: segment, disk: func(step wal.Step, path string, do func() error) error {
			if step == wal.StepWrite && strings.Contains(path, "/"+keptDir+"/") {
				writes.Add(1)
			}
			return skipSyncs(step, path, do)
		}})
		for range 50 {
			b.put(newJob("mail", ""))
			b.settle("mail", job.Settlement{Outcome: job.Succeed, Keep: time.Minute, Response: &job.Response{Body: make([]byte, 3000)}})
		}
		before := writes.Load()
		b.churn()
		if time.Sleep(30 * time.Second); writes.Load() != before || b.diskBytes() < 50*3000 {
			t.Fatalf("%d more writes, and %d bytes", writes.Load()-before, b.diskBytes())
		}
		if time.Sleep(31 * time.Second); b.logs[inKept].Bytes() > 2*segment {
			t.Fatalf("%d bytes are left", b.logs[inKept].Bytes())
		}
	})
}

func TestAFailedCompactionLeavesNoCopiesForTheNext(t *testing.T) {
	var failing atomic.Bool
	b := openBench(t, t.TempDir(), Options{disk: func(step wal.Step, path string, do func() error) error {
		if failing.Load() && step == wal.StepRead && filepath.Base(path) != "00000000000000000001" {
			return syscall.EIO
		}
		return skipSyncs(step, path, do)
	}})
	b.compacting <- struct{}{}
	defer func() { <-b.compacting }()

	// The first segment's last job has its progress in the second, which cannot be read.
	queue := b.logs[inQueue]
	b.putMany(10, func(int, *job.Job) {})
	b.put(newJob("other", "x"))
	check(queue.Rotate())
	b.settle("other", job.Settlement{Outcome: job.Retry, Wait: time.Hour})
	check(queue.Flush())
	failing.Store(true)
	if _, err := b.compactOnce(queue, true); !errors.Is(err, syscall.EIO) {
		t.Fatalf("compaction returned %v", err)
	}
	if left := *copyBuffers.Get().(*[]byte); len(left) > 0 {
		t.Errorf("%d bytes of copies are left", len(left))
	}
}

func TestABatchAndConcurrentPutsShareSyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var syncs atomic.Int64
		b := openBench(t, t.TempDir(), Options{disk: func(step wal.Step, path string, do func() error) error {
			if step == wal.StepSync {
				syncs.Add(1)
				time.Sleep(time.Millisecond)
			}
			return skipSyncs(step, path, do)
		}})
		var jobs []*job.Job
		for i := range 1000 {
			jobs = append(jobs, keyed(newJob("mail", strings.Repeat("x", 1024)), fmt.Sprint(i), time.Hour))
		}
		syncs.Store(0)
		if must(b.Enqueue(b.ctx, jobs, job.Quota{})); syncs.Swap(0) != 1 {
			t.Fatal("a batch took more than one sync")
		}
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() { check(b.Put(b.ctx, store.Row{Table: "t", Key: fmt.Sprint(i), Value: []byte("v")})) })
		}
		if callers.Wait(); syncs.Load() > 2 {
			t.Fatalf("200 puts took %d syncs", syncs.Load())
		}
	})
}
