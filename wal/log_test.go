package wal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	tidwall "github.com/tidwall/wal"
)

// opened is a log with what Open found in it.
type opened struct {
	*Log
	t       testing.TB
	records []string
	report  *Survey
}

func open(t testing.TB, dir string, opts Options) *opened {
	t.Helper()
	o := &opened{t: t}
	found, err := Inspect(dir, opts, func(_ Pos, payload []byte) error {
		o.records = append(o.records, string(payload))
		return nil
	})
	check(t, err)
	o.report = found
	o.Log, err = found.Open()
	check(t, err)
	t.Cleanup(func() { o.Close() })
	return o
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func records(payloads ...string) (rs []Record) {
	for _, p := range payloads {
		rs = append(rs, append(NewRecord(len(p)), p...))
	}
	return rs
}

// put commits the payloads as one batch.
func (o *opened) put(payloads ...string) (at []Pos) {
	o.t.Helper()
	check(o.t, o.Commit(Write{Records: records(payloads...), Done: func(positions []Pos, _ error) { at = slices.Clone(positions) }}))
	return at
}

func (o *opened) want(payloads ...string) {
	o.t.Helper()
	if !slices.Equal(o.records, payloads) {
		o.t.Fatalf("the log holds %.40q, want %.40q", o.records, payloads)
	}
}

func firstSegment(dir string) string { return newSegment(dir, 1).path }

func TestPositionsFollowTheLibrarysFramingAndRotation(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{SegmentSize: 300})
	var all []string
	for size := 0; size < 400; size += 3 {
		batch := []string{strings.Repeat("a", size), strings.Repeat("b", size+1), strings.Repeat("c", size+2)}
		for i, at := range l.put(batch...) {
			if got, err := l.Read(at); err != nil || string(got) != batch[i] {
				t.Fatalf("a record of %d bytes at %+v reads as %d: %v", len(batch[i]), at, len(got), err)
			}
		}
		all = append(all, batch...)
	}
	check(t, l.Close())
	open(t, dir, Options{SegmentSize: 300}).want(all...)

	lib, err := tidwall.Open(dir, &tidwall.Options{AllowEmpty: true})
	check(t, err)
	defer lib.Close()
	for i, want := range all {
		if data, err := lib.Read(uint64(i + 1)); err != nil || string(Record(data).Payload()) != want {
			t.Fatalf("the library reads record %d as %q: %v", i, data, err)
		}
	}
}

// A new version of the library may rename the field that reuseBuffer sets.
func TestTheLibraryKeepsEachSegmentInTheSameMemory(t *testing.T) {
	l := open(t, t.TempDir(), Options{SegmentSize: 4096})
	for range 200 {
		l.put(strings.Repeat("x", 100))
	}
	l.put("the last record")
	check(t, l.Close())
	if !bytes.Contains(l.tail.buffer[:cap(l.tail.buffer)], []byte("the last record")) {
		t.Error("the library made a buffer of its own")
	}
}

func TestABatchThatFillsSegmentsStaysInThatMemory(t *testing.T) {
	dir, opts := t.TempDir(), Options{SegmentSize: 4096}
	l := open(t, dir, opts)
	var payloads []string
	for i := range 200 {
		payloads = append(payloads, fmt.Sprintf("%100d", i))
	}
	l.put(payloads...)
	check(t, l.Close())
	// The last segment is not full, so the end of the one before is still there.
	if held := l.tail.buffer[:opts.SegmentSize]; bytes.HasSuffix(held, make([]byte, 100)) || !bytes.Contains(held, []byte(payloads[199])) {
		t.Error("the library made a buffer of its own")
	}
	open(t, dir, opts).want(payloads...)
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	open(t, dir, Options{SegmentSize: 50}).put(strings.Repeat("x", 60))
	paths, _ := filepath.Glob(dir + "/*")
	for _, path := range append(paths, dir) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
}

func TestWritingGoesOnAfterSegmentsAreDropped(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{SegmentSize: 100})
	for range 10 {
		l.put(strings.Repeat("x", 60))
	}
	l.put("in the newest segment")
	check(t, l.Rotate())
	for _, sealed := l.Oldest(); sealed; _, sealed = l.Oldest() {
		check(t, l.DropOldest())
	}
	if l.Bytes() != 0 {
		t.Fatalf("%d bytes are left", l.Bytes())
	}
	l.put("after")
	check(t, l.Close())
	l = open(t, dir, Options{SegmentSize: 100})
	if l.want("after"); len(l.report.Damage) > 0 {
		t.Fatalf("reported %+v", l.report)
	}
}

func TestWritesThatWaitShareOneSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var syncs atomic.Int32
		l := open(t, t.TempDir(), Options{OnSync: func(time.Time) {
			syncs.Add(1)
			time.Sleep(time.Millisecond)
		}})
		var writers sync.WaitGroup
		for range 64 {
			writers.Go(func() { l.put("job") })
		}
		if writers.Wait(); syncs.Load() > 2 {
			t.Fatalf("64 writes took %d syncs", syncs.Load())
		}
	})
}

func TestALazyWriteIsSyncedSoonOnItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start, done := open(t, t.TempDir(), Options{}), time.Now(), make(chan error)
		check(t, l.Submit(&Write{Records: records("mark"), Mode: Lazy, Done: func(_ []Pos, err error) { done <- err }}))
		if err := <-done; err != nil || time.Since(start) != lazyDelay {
			t.Fatalf("done after %v: %v", time.Since(start), err)
		}
	})
}

func TestAnUnhurriedWriteSharesTheNextSyncOrSoonHasItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var syncs atomic.Int32
		l, start := open(t, t.TempDir(), Options{OnSync: func(time.Time) { syncs.Add(1) }}), time.Now()
		check(t, l.Submit(&Write{Records: records("first"), Mode: Unhurried, Done: func([]Pos, error) {}}))
		time.Sleep(unhurriedDelay / 2)
		check(t, l.Commit(Write{Records: records("does not put the first off"), Mode: Unhurried}))
		if time.Since(start) != unhurriedDelay {
			t.Fatalf("done after %v", time.Since(start))
		}
		syncs.Store(0)
		copied := make(chan error, 1)
		check(t, l.Submit(&Write{Records: records("copy"), Mode: Unhurried, Done: func(_ []Pos, err error) { copied <- err }}))
		synctest.Wait()
		l.put("job")
		if len(copied) != 1 || syncs.Load() != 1 || time.Since(start) != unhurriedDelay {
			t.Fatalf("%d copies in %d syncs, after %v", len(copied), syncs.Load(), time.Since(start))
		}
		check(t, <-copied)
	})
}

func TestAFailedSyncLeavesNothingButPersistentWrites(t *testing.T) {
	dir := t.TempDir()
	var failing atomic.Bool
	l := open(t, dir, Options{Disk: func(step Step, _ string, do func() error) error {
		if step == StepSync && failing.Load() {
			return syscall.EIO
		}
		return do()
	}})
	l.put("before")
	failing.Store(true)
	check(t, l.Submit(&Write{Records: records("persistent"), Mode: Persistent, Done: func([]Pos, error) {}}))
	for _, mode := range []Mode{Once, Unhurried} {
		if err := l.Commit(Write{Records: records("refused"), Mode: mode}); !errors.Is(err, syscall.EIO) || l.Repair() == nil {
			t.Fatalf("the write gave %v, and the log %v", err, l.Err())
		}
	}
	failing.Store(false)
	for l.Repair() != nil { // a retry that began while the disk failed may still fail
	}
	l.put("after")
	check(t, l.Close())
	open(t, dir, Options{}).want("before", "persistent", "after")
}

func TestTheLastRecordCutAtEveryByte(t *testing.T) {
	source := t.TempDir()
	l := open(t, source, Options{})
	l.put("acknowledged")
	last := l.put(strings.Repeat("torn", 30))[0]
	data, err := os.ReadFile(firstSegment(source))
	check(t, err)
	for kept := range last.Size {
		dir := t.TempDir()
		check(t, os.WriteFile(firstSegment(dir), data[:last.Offset+kept], 0o600))
		l := open(t, dir, Options{})
		torn := bytes.TrimRight(data[last.Offset:][:kept], "\x00") // zeros at the end are not a write
		if l.want("acknowledged"); len(l.report.Damage) > 0 || l.report.TornBytes != int64(len(torn)) {
			t.Fatalf("with %d bytes kept: %+v", kept, l.report)
		}
		l.put("later")
		check(t, l.Close())
		open(t, dir, Options{}).want("acknowledged", "later")
	}
}

func TestZerosWrittenAheadAreNeitherTornNorKept(t *testing.T) {
	source, crashed := t.TempDir(), t.TempDir()
	l := open(t, source, Options{})
	last := l.put("first", "last")[1]
	end := int64(last.Offset + last.Size)
	size := func(dir string) int64 {
		info, err := os.Stat(firstSegment(dir))
		check(t, err)
		return info.Size()
	}
	if size(source) <= end {
		t.Fatalf("nothing was written ahead of byte %d", end)
	}
	check(t, os.CopyFS(crashed, os.DirFS(source)))
	check(t, l.Rotate())

	l = open(t, crashed, Options{})
	l.want("first", "last")
	if aside, _ := os.ReadDir(filepath.Join(crashed, damagedDir)); len(aside) > 0 || len(l.report.Damage) > 0 || l.report.TornBytes > 0 {
		t.Fatalf("reported %+v, and kept %v aside", l.report, aside)
	}
	if size(source) != end || size(crashed) != end {
		t.Fatalf("the sealed segment has %d bytes and the recovered one %d, want %d", size(source), size(crashed), end)
	}
}

func TestClosingOnAFailingDiskLeavesNoDamage(t *testing.T) {
	dir := t.TempDir()
	var failing atomic.Bool
	l := open(t, dir, Options{SegmentSize: 100, Disk: func(step Step, _ string, do func() error) error {
		if failing.Load() && (step == StepSync || step == StepRemove) {
			return syscall.EIO
		}
		return do()
	}})
	l.put("acknowledged")
	failing.Store(true)
	fillsTheSegment := append(NewRecord(0), strings.Repeat("x", 100)...)
	if err := l.Commit(Write{Records: []Record{fillsTheSegment}}); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the write: %v", err)
	}
	if err := l.Close(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("Close: %v", err)
	}
	if report := open(t, dir, Options{}).report; len(report.Damage) > 0 {
		t.Fatalf("reported %+v", report)
	}
}

func TestAFlippedBitCostsOnlyItsRecord(t *testing.T) {
	source := t.TempDir()
	l := open(t, source, Options{})
	payloads := []string{"first", strings.Repeat("m", 109), strings.Repeat("n", 110), "last"}
	positions := l.put(payloads...)
	check(t, l.Close())
	data, err := os.ReadFile(firstSegment(source))
	check(t, err)
	for i, at := range positions {
		for offset := at.Offset; offset < at.Offset+at.Size; offset += 1 + (offset-at.Offset)/20*9 {
			dir := t.TempDir()
			check(t, os.CopyFS(dir, os.DirFS(source)))
			damaged := slices.Clone(data)
			damaged[offset] ^= 1 << (offset % 8)
			check(t, os.WriteFile(firstSegment(dir), damaged, 0o600))
			intact := slices.Delete(slices.Clone(payloads), i, i+1)

			l := open(t, dir, Options{})
			want := []Damage{{File: firstSegment(dir), Offset: int64(at.Offset), Bytes: int64(at.Size), Records: 1}}
			if l.want(intact...); !slices.Equal(l.report.Damage, want) {
				t.Fatalf("byte %d: reported %+v, want %+v", offset, l.report, want)
			}
			aside, _ := filepath.Glob(filepath.Join(dir, damagedDir, "*"))
			if kept, err := os.ReadFile(aside[0]); err != nil || !bytes.Equal(kept, damaged[at.Offset:][:at.Size]) {
				t.Fatalf("byte %d: kept %q aside: %v", offset, kept, err)
			}
			l.put("later")
			check(t, l.Close())
			l = open(t, dir, Options{})
			if l.want(append(intact, "later")...); len(l.report.Damage) > 0 {
				t.Fatalf("byte %d: reported again: %+v", offset, l.report)
			}
		}
	}
}

func TestAHoleInTheLastBatchIsTornNotDamaged(t *testing.T) {
	source, dir := t.TempDir(), t.TempDir()
	l := open(t, source, Options{})
	l.put("acknowledged")
	lost := l.put("never landed", "landed")[0]
	data, err := os.ReadFile(firstSegment(source))
	check(t, err)
	clear(data[lost.Offset:][:lost.Size])
	check(t, os.WriteFile(firstSegment(dir), data, 0o600))
	l = open(t, dir, Options{})
	if l.want("acknowledged", "landed"); len(l.report.Damage) > 0 || l.report.TornBytes != int64(lost.Size) {
		t.Fatalf("reported %+v", l.report)
	}
}

func TestAPayloadCannotPassForARecord(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{})
	first := l.put("first")[0]
	copied, err := os.ReadFile(firstSegment(dir))
	check(t, err)
	at := l.put(string(copied[:first.Size]))[0] // a whole frame, marker and all
	l.put("last")
	check(t, l.Close())
	check(t, Disk(nil).writeAt(firstSegment(dir), []byte{1}, int64(at.Offset)))
	open(t, dir, Options{}).want("first", "last")
}

func TestAMissingSegmentIsReportedOnce(t *testing.T) {
	dir, opts := t.TempDir(), Options{SegmentSize: 60}
	l := open(t, dir, opts)
	for i := range 9 {
		l.put(fmt.Sprint("job ", i))
	}
	check(t, l.Close())
	check(t, os.Remove(newSegment(dir, 4).path))
	for _, lost := range []int{3, 0} {
		l = open(t, dir, opts)
		l.want("job 0", "job 1", "job 2", "job 6", "job 7", "job 8")
		for _, d := range l.report.Damage {
			lost -= d.Records
		}
		if check(t, l.Close()); lost != 0 {
			t.Fatalf("reported %+v", l.report)
		}
	}
}

func TestANewerFrameVersionIsRefused(t *testing.T) {
	dir := t.TempDir()
	frame := patch(marker{}, 1, 0, 0)
	r := Record(frame[1:])
	r[versionAt]++
	sum := r.checksum(1, 0)
	copy(r, []byte{byte(sum), byte(sum >> 8), byte(sum >> 16), byte(sum >> 24)})
	check(t, os.WriteFile(firstSegment(dir), frame, 0o600))
	if _, err := Inspect(dir, Options{}, nil); err == nil || !strings.Contains(err.Error(), "newer relay") {
		t.Fatalf("got %v", err)
	}
}

func FuzzScan(f *testing.F) {
	f.Add(slices.Concat(patch(marker{1}, 1, 0, 30), []byte("junk"), patch(marker{1}, 1, 34, 200)))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, ignore := segment{number: 1}, func(Pos, []byte) error { return nil }
		found, err := s.scan(data, 0, marker{1}, ignore)
		if err != nil {
			return
		}
		// Patches over holes that could have held a frame leave no hole.
		data = slices.Clone(data)
		for _, h := range found.holes {
			if h.size <= headerSize {
				return
			}
			copy(data[h.offset:], patch(found.marker, 1, h.offset, h.size))
		}
		if again, err := s.scan(data, 0, marker{1}, ignore); err != nil || len(again.holes) > 0 || again.frames != found.frames+uint64(len(found.holes)) {
			t.Fatalf("before the patches %+v, after them %+v: %v", found, again, err)
		}
	})
}

func BenchmarkCommit(b *testing.B) {
	l, payload := open(b, b.TempDir(), Options{}), strings.Repeat("x", 1024)
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := l.Commit(Write{Records: records(payload)}); err != nil {
				b.Error(err)
			}
		}
	})
}
