package history

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"relay/internal/job"
)

var epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func open(t testing.TB, dir string, o Options) *Log {
	t.Helper()
	o.Logger = slog.New(slog.DiscardHandler)
	l, err := Open(dir, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// call returns the nth request. Its id depends on n alone, and sorts by it.
func call(n int, response string) *job.Job {
	at := epoch.Add(time.Duration(n) * time.Millisecond)
	j := &job.Job{Route: "mail", Mode: job.Async, Request: job.Request{Method: "POST", Path: fmt.Sprint("/send/", n)}}
	id := job.NewID(at)
	copy(j.ID[:6], id[:])
	j.AddAttempt(job.Attempt{StartedAt: at, DurationMs: 7, StatusCode: 200, ResponseBody: response}, true)
	return j
}

func list(t testing.TB, l *Log, f job.Filter, p job.Page) job.Listing {
	t.Helper()
	listing, err := l.List(context.Background(), f, p)
	if err != nil {
		t.Fatal(err)
	}
	return listing
}

func total(t testing.TB, l *Log) int { return list(t, l, job.Filter{}, job.Page{Limit: 1}).Total }

func has(l *Log, n int) bool {
	_, ok := l.Get(call(n, "").ID)
	return ok
}

func files(t testing.TB, dir string) (paths []string, size int64) {
	t.Helper()
	paths, _ = filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		size += info.Size()
	}
	return paths, size
}

func nextFlush() {
	time.Sleep(flushInterval)
	synctest.Wait()
}

func TestARecordReadsTheSameFromMemoryFromDiskAndAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Options{Entries: 10})
		j := call(1, "")
		j.Path, j.OrderKey = "/send?token=planted", "customer-7"
		j.Header, j.Body = job.Header("Authorization: planted\r\n"), []byte("planted")
		j.AddAttempt(job.Attempt{StartedAt: epoch, Error: "timeout"}, true)
		j.AddAttempt(job.Attempt{StartedAt: epoch, StatusCode: 201, ResponseBody: "créé"}, true)
		want := j.Record(job.Delivered)
		check := func(when string) {
			if got, _ := l.Get(j.ID); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %+v, want %+v", when, got, want)
			}
		}

		l.Add(j, job.Delivered)
		clear(j.Attempts) // the log may keep no reference
		check("at once")
		nextFlush()
		check("once written")
		paths, _ := files(t, dir)
		if data, _ := os.ReadFile(paths[0]); bytes.Contains(data, []byte("planted")) {
			t.Errorf("a secret reached the disk: %q", data)
		}
		l.Close()
		l = open(t, dir, Options{Entries: 10})
		check("after a restart")
	})
}

func TestTheLogAgreesWithAListOfTheLatestEntries(t *testing.T) {
	type added struct {
		n      int
		status job.Status
	}
	for _, entries := range []int{1, 7, 1500} {
		random, dir := rand.New(rand.NewPCG(1, uint64(entries))), t.TempDir()
		l := open(t, dir, Options{Entries: entries})
		var model []added
		for step := range 4000 {
			a := added{random.IntN(2 * entries), []job.Status{job.Delivered, job.Failed}[random.IntN(2)]}
			l.Add(call(a.n, ""), a.status)
			if model = append(model, a); step%1000 == 700 {
				l.Close()
				l = open(t, dir, Options{Entries: entries})
			}
		}
		latest := map[int]job.Status{}
		for _, a := range model[len(model)-entries:] {
			latest[a.n] = a.status
		}

		var want, got []job.ID
		for n := 2*entries - 1; n >= 0; n-- {
			id := call(n, "").ID
			if r, _ := l.Get(id); r.Status != latest[n] {
				t.Fatalf("%d entries: request %d has status %q, want %q", entries, n, r.Status, latest[n])
			}
			if latest[n] == job.Failed {
				want = append(want, id)
			}
		}
		for page, more := (job.Page{Limit: 97}), true; more; {
			listing := list(t, l, job.Filter{Status: job.Failed}, page)
			for _, r := range listing.Items {
				got, page.Before = append(got, r.ID), r.ID
			}
			if more = listing.More; listing.Total != len(want) {
				t.Fatalf("%d entries: total is %d, want %d", entries, listing.Total, len(want))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%d entries: the pages hold %d ids, want %d in order", entries, len(got), len(want))
		}
	}
}

func TestSearchSeesMaskedText(t *testing.T) {
	l := open(t, t.TempDir(), Options{Entries: 10})
	j := call(1, "")
	j.Path = "/Invoices?token=planted"
	l.Add(j, job.Delivered)
	l.Add(call(2, ""), job.Delivered)
	for text, want := range map[string]int{"invoices": 1, "planted": 0, j.ID.String(): 1, "/": 2} {
		if got := list(t, l, job.Filter{Q: text}, job.Page{Limit: 5}).Total; got != want {
			t.Errorf("%q finds %d, want %d", text, got, want)
		}
	}
}

func TestEachFilterFindsItsRecordsInMemoryAndOnDisk(t *testing.T) {
	dir, o := t.TempDir(), Options{Entries: 3000}
	l := open(t, dir, o)
	for n := range o.Entries {
		j := call(n, fmt.Sprintf("Receipt-%d-%s", n, strings.Repeat("x", 1000)))
		j.Tenant, j.Key, j.TraceID, j.Endpoint = fmt.Sprint("t", n%10), fmt.Sprint("order-", n), fmt.Sprint("trace", n/2), fmt.Sprint("e", n%3)
		if n%100 == 0 {
			j.AddAttempt(job.Attempt{Error: "timeout"}, true)
		}
		l.Add(j, job.Delivered)
	}
	for range 2 {
		for f, want := range map[job.Filter]int{
			{Tenant: "t3"}: 300, {Tenant: "t"}: 0, {Key: "order-1"}: 1, {TraceID: "trace7"}: 2, {Endpoint: "e1", Tenant: "t1"}: 100,
			{HadFailure: new(true)}: 30, {Text: "receipt-2999-"}: 1, {Text: "ORDER-299"}: 11, {Routes: job.OnlyRoutes(nil)}: 0,
		} {
			if got := list(t, l, f, job.Page{Limit: 5}); got.Total != want || len(got.Items) != min(want, 5) {
				t.Errorf("%+v finds %d and shows %d, want %d", f, got.Total, len(got.Items), want)
			}
		}
		l.Close()
		l = open(t, dir, o)
	}
}

func TestAStalledDiskHoldsUpNeitherAddNorCloseAndMemoryStaysBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		thaw := make(chan struct{})
		defer close(thaw)
		l := open(t, t.TempDir(), Options{Entries: 100_000, HasRoom: func() bool { <-thaw; return true }})
		nextFlush()
		const last = 10_000
		for n := range last + 1 {
			l.Add(call(n, strings.Repeat("x", job.MaxResponseBytes)), job.Delivered)
		}
		if l.Close(); !has(l, last) || cap(l.pending.bytes) > 2*maxBuffered {
			t.Errorf("has the latest: %v; holds %d bytes", has(l, last), cap(l.pending.bytes))
		}
	})
}

func TestAMovedDataFolderIsNotMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := filepath.Join(t.TempDir(), "data")
		l := open(t, filepath.Join(data, "history"), Options{Entries: 10})
		l.Add(call(1, ""), job.Delivered)
		nextFlush()
		if err := os.Mkdir(data, 0o700); err != nil {
			t.Fatal(err)
		}
		l.Add(call(2, ""), job.Delivered)
		if nextFlush(); !has(l, 2) {
			t.Error("the log did not go on once the folder was back")
		}
	})
}

func TestZeroEntriesKeepsNothingAndDeletesWhatWasKept(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{Entries: 10})
	l.Add(call(1, ""), job.Delivered)
	l.Close()

	l = open(t, dir, Options{})
	l.Add(call(2, ""), job.Delivered)
	l.Close()
	if paths, _ := files(t, dir); len(paths) > 0 || has(l, 1) || has(l, 2) || total(t, l) > 0 {
		t.Errorf("files %v, %d entries", paths, total(t, l))
	}
}

func TestDiskUseIsBounded(t *testing.T) {
	for _, entries := range []int{10, 4000} { // the count binds, then the bytes do
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			l := open(t, dir, Options{Entries: entries})
			const calls = 4000
			response := strings.Repeat("x", job.MaxResponseBytes)
			for n := range calls {
				l.Add(call(n, response), job.Delivered)
				synctest.Wait()
			}
			nextFlush()
			kept := total(t, l)
			if _, size := files(t, dir); size > min(minDiskBytes, int64(kept)*5000+2*segmentBytes) {
				t.Errorf("%d bytes on disk for %d entries", size, kept)
			}
			if kept < min(entries, 1000) || !has(l, calls-1) || !has(l, calls-kept) || has(l, calls-kept-1) {
				t.Errorf("the %d entries kept are too few, or not the latest", kept)
			}
		})
	}
}

func TestAFullDiskLeavesTheLatestInMemoryUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		dir := t.TempDir()
		o := Options{Entries: 10000, HasRoom: func() bool { return !full.Load() }}
		l := open(t, dir, o)
		l.Add(call(0, ""), job.Delivered)
		nextFlush()
		_, before := files(t, dir)

		full.Store(true)
		const last = 1500 // more than the buffer holds
		for n := 1; n <= last; n++ {
			l.Add(call(n, strings.Repeat("x", job.MaxResponseBytes)), job.Delivered)
		}
		nextFlush()
		if _, size := files(t, dir); size != before {
			t.Errorf("the files grew from %d to %d bytes", before, size)
		}
		kept := total(t, l)
		if !has(l, 0) || has(l, 1) || !has(l, last) {
			t.Error("want what was written, and only the latest of what was not")
		}

		full.Store(false)
		l.Close()
		if l = open(t, dir, o); total(t, l) != kept || !has(l, 0) || !has(l, last) {
			t.Errorf("%d entries after a restart, want %d", total(t, l), kept)
		}
	})
}

func TestFailedWritesCostOnlyTheirOwnEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "history")
		if err := os.WriteFile(dir, nil, 0o600); err != nil { // a file in the folder's place
			t.Fatal(err)
		}
		l := open(t, dir, Options{Entries: 10})
		l.Add(call(1, ""), job.Delivered)
		nextFlush()
		if err := os.Remove(dir); err != nil {
			t.Fatal(err)
		}
		l.Add(call(2, ""), job.Delivered)
		nextFlush()
		if has(l, 1) || !has(l, 2) || total(t, l) != 1 {
			t.Errorf("has the lost entry: %v, the later one: %v, total %d", has(l, 1), has(l, 2), total(t, l))
		}
	})
}

func TestEachEntryIsVisibleAtOnceBesideWritesAndScans(t *testing.T) {
	const workers, each = 4, 500
	l := open(t, t.TempDir(), Options{Entries: workers * each})
	response := strings.Repeat("x", 2000) // enough for many writes and a second segment
	var running sync.WaitGroup
	for w := range workers {
		running.Go(func() {
			for n := w * each; n < (w+1)*each; n++ {
				l.Add(call(n, response), job.Delivered)
				if !has(l, n) || !has(l, max(w*each, n-20)) {
					t.Errorf("request %d, or the one 20 before it, is missing", n)
				}
				if n%100 == 0 {
					_, _ = l.List(context.Background(), job.Filter{}, job.Page{Limit: 10})
				}
			}
		})
	}
	running.Wait()
	if got := total(t, l); got != workers*each {
		t.Errorf("%d entries, want %d", got, workers*each)
	}
}

func BenchmarkAdd(b *testing.B) {
	for name, path := range map[string]string{"plain": "/v1/charges", "query": "/v1/charges?limit=10&expand=customer"} {
		b.Run(name, func(b *testing.B) {
			l := open(b, b.TempDir(), Options{Entries: 100_000})
			j := call(1, "")
			j.Path = path
			b.ReportAllocs()
			for b.Loop() {
				j.ID = job.NewID(epoch)
				l.Add(j, job.Delivered)
			}
		})
	}
}
