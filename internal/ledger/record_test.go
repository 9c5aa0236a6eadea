package ledger

import (
	"reflect"
	"testing"
	"time"
	"unsafe"

	"relay/internal/job"
	"relay/wal"
)

func fullItem() Item {
	at := time.UnixMilli(1_800_000_000_000).UTC()
	return Item{Version: 3, MaxWait: 90 * time.Second, Job: &job.Job{
		ID: job.ID{1, 2, 3}, Route: "mail", Mode: job.Sync, OrderKey: "user-1", IsCallback: true,
		Request: job.Request{Method: "PUT", Path: "/a?b=c", Header: job.Header("A: b\r\n"), Body: []byte{0xFF, 0}},
		Dedup:   job.Dedup{Key: job.Digest{4}, Content: job.Digest{5}, Until: at.Add(time.Hour)},
		Progress: job.Progress{AttemptCount: 2, OutcomeUnknown: true, Due: at, DeadAt: at.Add(time.Second), Attempts: []job.Attempt{
			{Number: 1, StartedAt: at, DurationMs: 10000, Error: "timeout"},
			{Number: 2, StartedAt: at, DurationMs: 3, StatusCode: 503, ResponseBody: "busy"},
		}},
	}}
}

func decodeItem(t *testing.T, payload []byte) (Item, uint64) {
	t.Helper()
	var rec record
	if err := rec.decode(payload); err != nil {
		t.Fatal(err)
	}
	it, err := rec.item()
	if err != nil {
		t.Fatal(err)
	}
	return it, rec.seq
}

func TestAJobComesBackAsItWasWritten(t *testing.T) {
	if got, seq := decodeItem(t, encodeJob(fullItem(), 7).Payload()); seq != 7 || !reflect.DeepEqual(got, fullItem()) {
		t.Fatalf("got %+v, %+v as number %d", got, got.Job, seq)
	}
}

func TestACutRecordDoesNotDecode(t *testing.T) {
	payload := encodeJob(fullItem(), 7).Payload()
	for n := range payload {
		if new(record).decode(payload[:n]) == nil {
			t.Fatalf("%d of %d bytes decode", n, len(payload))
		}
	}
}

func TestAnEntryIsAsSmallAsItsCommentSays(t *testing.T) {
	if size := unsafe.Sizeof(Entry{}); size != 72 {
		t.Fatalf("an Entry takes %d bytes", size)
	}
}

// FuzzDecode checks that no payload upsets the decoder or the index, and that
// a job which decodes survives the re-encoding that compaction does.
func FuzzDecode(f *testing.F) {
	note := Note{Kind: 1, Key: job.Digest{9}, Until: time.UnixMilli(1 << 42), Value: []byte("value")}
	f.Add(encodeJob(fullItem(), 7).Payload())
	f.Add(encodeProgress(fullItem()).Payload())
	f.Add(encodeEnd(job.ID{1}, &note).Payload())
	f.Add(encodeNote(note).Payload())
	f.Fuzz(func(t *testing.T, payload []byte) {
		var rec record
		if newLedger(Options{}).recover(posOf(payload), payload) != nil || rec.decode(payload) != nil || rec.kind != kindJob {
			return
		}
		it, err := rec.item()
		if err != nil {
			return
		}
		again, seq := decodeItem(t, encodeJob(it, rec.seq).Payload())
		if seq != rec.seq || again.ID != it.ID || again.Route != it.Route || !reflect.DeepEqual(again.Request, it.Request) || len(again.Attempts) != len(it.Attempts) {
			t.Fatalf("%+v came back as %+v", it.Job, again.Job)
		}
	})
}

func posOf(payload []byte) wal.Pos { return wal.Pos{Size: uint32(len(payload))} }
