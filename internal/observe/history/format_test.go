package history

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"relay/internal/job"
)

// fixtureRecords is what testdata/format1 holds. Neither may ever change.
func fixtureRecords() (jobs []*job.Job, statuses []job.Status) {
	failed := call(2, "")
	failed.Route, failed.Mode, failed.Method, failed.Path = "charges", job.Sync, "GET", "/v1?limit=3"
	failed.AddAttempt(job.Attempt{StartedAt: epoch, DurationMs: 10000, Error: "timeout"}, true)
	cancelled := call(3, "")
	cancelled.OrderKey, cancelled.Progress = "customer-7", job.Progress{}
	return []*job.Job{call(1, `{"ok":true}`), failed, cancelled}, []job.Status{job.Delivered, job.Failed, job.Cancelled}
}

func fixture(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "format1", segmentName(0)))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func folderWith(t *testing.T, segment []byte) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, segmentName(0)), segment, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// intact counts the fixture's records in l, and fails if one is altered.
func intact(t *testing.T, l *Log) (count int) {
	t.Helper()
	jobs, statuses := fixtureRecords()
	for i, j := range jobs {
		if got, ok := l.Get(j.ID); ok {
			if count++; !reflect.DeepEqual(got, j.Record(statuses[i])) {
				t.Fatalf("got %+v, want %+v", got, j.Record(statuses[i]))
			}
		}
	}
	return count
}

func TestFormat1StillOpens(t *testing.T) {
	if got := intact(t, open(t, folderWith(t, fixture(t)), Options{Entries: 10})); got != 3 {
		t.Errorf("%d records, want 3", got)
	}
}

// withAttributes is what testdata/format2 holds. Neither may ever change.
func withAttributes() *job.Job {
	j := call(4, "no")
	j.Attributes = job.Attributes{
		Tenant: "acme", Key: strings.Repeat("order-", 50), TraceID: "4bf92f3577b34da6a3ce929d0e0e4736", Endpoint: "shop", EndpointSerial: 7,
		Event: "invoice.paid", Verified: true, ExpiresAt: epoch, DeathCause: "expired",
	}
	j.AddAttempt(job.Attempt{StartedAt: epoch, Error: "timeout"}, true)
	j.UncountAttempt()
	return j
}

func TestFormat2StillOpens(t *testing.T) {
	data, err := os.ReadFile(filepath.Join("testdata", "format2", segmentName(0)))
	if err != nil {
		t.Fatal(err)
	}
	j := withAttributes()
	if got, _ := open(t, folderWith(t, data), Options{Entries: 10}).Get(j.ID); !reflect.DeepEqual(got, j.Record(job.Discarded)) {
		t.Errorf("got %+v, want %+v", got, j.Record(job.Discarded))
	}
}

// An older relay goes by a file's header, so no new record may join an old file.
func TestNewRecordsGoToAFileOfTheirOwnFormat(t *testing.T) {
	dir := folderWith(t, fixture(t))
	l := open(t, dir, Options{Entries: 10})
	l.Add(withAttributes(), job.Discarded)
	l.Close()
	paths, _ := files(t, dir)
	old, _ := os.ReadFile(paths[0])
	added, _ := os.ReadFile(paths[len(paths)-1])
	if !bytes.Equal(old, fixture(t)) || !bytes.HasPrefix(added, fileHeader(formatVersion)) {
		t.Errorf("the files begin with %.16q and %.16q", old, added)
	}
	if l = open(t, dir, Options{Entries: 10}); intact(t, l) != 3 || !has(l, 4) {
		t.Error("a folder of both formats did not open whole")
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	newer := append(fileHeader(formatVersion+1), "what the future holds"...)
	dir := folderWith(t, newer)
	if _, err := Open(dir, Options{Entries: 10}); err == nil || !strings.Contains(err.Error(), "newer relay") {
		t.Errorf("Open: %v", err)
	}
	if after, _ := os.ReadFile(filepath.Join(dir, segmentName(0))); !bytes.Equal(after, newer) {
		t.Error("the file changed")
	}
}

func TestAFileCutAtAnyByteKeepsItsWholeRecordsAndTakesMore(t *testing.T) {
	data := fixture(t)
	for size := range data {
		want := 0
		for end := headerSize; end+recordSize(data[end:]) <= size; end += recordSize(data[end:]) {
			want++
		}
		dir := folderWith(t, data[:size])
		l := open(t, dir, Options{Entries: 10})
		l.Add(call(9, ""), job.Delivered)
		l.Close()
		if l = open(t, dir, Options{Entries: 10}); intact(t, l) != want || !has(l, 9) {
			t.Fatalf("cut at %d: %d old records, want %d; has the new one: %v", size, intact(t, l), want, has(l, 9))
		}
		l.Close()
	}
}

func TestADamagedByteCostsAtMostItsRecord(t *testing.T) {
	data := fixture(t)
	for at := range data {
		damaged := slices.Clone(data)
		damaged[at] ^= 0x40
		want := 2
		if at < headerSize {
			want = 3
		}
		l := open(t, folderWith(t, damaged), Options{Entries: 10})
		if got := intact(t, l); got != want || total(t, l) != want {
			t.Fatalf("damage at %d: %d records, want %d", at, got, want)
		}
		l.Close()
	}
}

func FuzzDecode(f *testing.F) {
	jobs, statuses := fixtureRecords()
	for i, j := range jobs {
		f.Add(appendRecord(nil, 0, j, statuses[i], nil)[frameSize+len(j.ID):])
	}
	f.Add(appendRecord(nil, 0, withAttributes(), job.Discarded, nil)[frameSize+len(job.ID{}):])
	f.Fuzz(func(t *testing.T, fields []byte) {
		j, status, ok := decode(append(make([]byte, len(job.ID{})), fields...))
		if !ok {
			return
		}
		again, _, ok := decode(appendRecord(nil, 0, &j, status, nil)[frameSize:])
		if j.Path = job.MaskPath(j.Path); !ok || !reflect.DeepEqual(again.Record(status), j.Record(status)) {
			t.Errorf("%+v came back as %+v", j, again)
		}
	})
}
