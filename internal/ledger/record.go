package ledger

import (
	"encoding/binary"
	"time"

	"relay/internal/job"
	"relay/wal"
)

// A record's first byte is its kind.
const (
	kindJob      = 1
	kindProgress = 2
	kindEnd      = 3
	kindNote     = 4
)

// The bits of a job record's traits.
const (
	traitSync = 1 << iota
	traitCallback
	traitDedup
)

// Item is a job as a ledger keeps it.
type Item struct {
	*job.Job
	Version uint32 // how often it has moved between ledgers
	// MaxWait bounds how far off Due can be after a restart, whatever became
	// of the clock meanwhile. With none, Due is a time on the wall clock.
	MaxWait time.Duration
}

// Size returns a little more than the job's record takes.
func (it Item) Size() int64 {
	size := 128 + len(it.Route) + len(it.OrderKey) + len(it.Method) + len(it.Path) + len(it.Header) + len(it.Body)
	for _, a := range it.Attempts {
		size += 32 + len(a.Error) + len(a.ResponseBody)
	}
	return int64(size)
}

// record is any record, decoded as far as the index needs. Its slices point
// into the payload, so recovery allocates nothing for it.
type record struct {
	kind byte
	id   job.ID

	seq      uint64
	version  uint32
	route    []byte
	traits   byte
	orderKey []byte
	dedup    job.Dedup
	progress progress

	method, path, header, body []byte

	note    Note
	hasNote bool
}

type progress struct {
	attemptCount   int64
	outcomeUnknown bool
	dueMs          int64
	maxWaitMs      int64
	deadAtMs       int64
	lastStatusCode int64
	attempts       []byte
}

func encodeJob(it Item, seq uint64) wal.Record {
	var traits byte
	if it.Mode == job.Sync {
		traits |= traitSync
	}
	if it.IsCallback {
		traits |= traitCallback
	}
	if !it.Dedup.IsZero() {
		traits |= traitDedup
	}
	r := wal.NewRecord(int(it.Size()))
	r = binary.LittleEndian.AppendUint64(append(r, kindJob), seq)
	r = appendNumber(append(r, it.ID[:]...), it.Version)
	r = appendField(append(appendField(r, it.Route), traits), it.OrderKey)
	if traits&traitDedup != 0 {
		r = appendNumber(append(append(r, it.Dedup.Key[:]...), it.Dedup.Content[:]...), ceilMillis(it.Dedup.Until))
	}
	r = appendProgress(r, it)
	return appendField(appendField(appendField(appendField(r, it.Method), it.Path), it.Header), it.Body)
}

// setSeq fills in the sequence number of an encoded job.
func setSeq(r wal.Record, seq uint64) { binary.LittleEndian.PutUint64(r.Payload()[1:], seq) }

func encodeProgress(it Item) wal.Record {
	return appendProgress(append(append(wal.NewRecord(256), kindProgress), it.ID[:]...), it)
}

func appendProgress(dst []byte, it Item) []byte {
	var unknown byte
	if it.OutcomeUnknown {
		unknown = 1
	}
	dst = append(appendNumber(dst, it.AttemptCount), unknown)
	dst = appendNumber(dst, ceilMillis(it.Due))
	dst = appendNumber(dst, (it.MaxWait + time.Millisecond - 1).Milliseconds())
	dst = appendNumber(dst, millis(it.DeadAt))
	return appendField(appendNumber(dst, it.LastAttempt().StatusCode), encodeAttempts(it.Attempts))
}

func encodeAttempts(attempts []job.Attempt) (dst []byte) {
	for _, a := range attempts {
		dst = appendNumber(appendNumber(dst, a.Number), millis(a.StartedAt))
		dst = appendNumber(appendNumber(dst, a.DurationMs), a.StatusCode)
		dst = appendField(appendField(dst, a.Error), a.ResponseBody)
	}
	return dst
}

func encodeEnd(id job.ID, note *Note) wal.Record {
	r := append(append(wal.NewRecord(1+len(id)), kindEnd), id[:]...)
	if note != nil {
		r = appendNote(r, *note)
	}
	return r
}

func encodeNote(n Note) wal.Record { return appendNote(append(wal.NewRecord(64), kindNote), n) }

func appendNote(dst []byte, n Note) []byte {
	return appendField(appendNumber(append(append(dst, n.Kind), n.Key[:]...), ceilMillis(n.Until)), n.Value)
}

func (rec *record) decode(payload []byte) error {
	r := reader{rest: payload}
	*rec = record{kind: r.byte()}
	switch rec.kind {
	case kindJob:
		var seq [8]byte
		r.fill(seq[:])
		r.fill(rec.id[:])
		rec.seq, rec.version = binary.LittleEndian.Uint64(seq[:]), uint32(r.number())
		rec.route, rec.traits, rec.orderKey = r.field(), r.byte(), r.field()
		if rec.traits&traitDedup != 0 {
			r.fill(rec.dedup.Key[:])
			r.fill(rec.dedup.Content[:])
			rec.dedup.Until = fromMillis(r.number())
		}
		rec.progress.decode(&r)
		rec.method, rec.path, rec.header, rec.body = r.field(), r.field(), r.field(), r.field()
	case kindProgress:
		r.fill(rec.id[:])
		rec.progress.decode(&r)
	case kindEnd:
		r.fill(rec.id[:])
		rec.hasNote = len(r.rest) > 0
	case kindNote:
		rec.hasNote = true
	default:
		return errMalformed
	}
	if rec.hasNote {
		rec.note.Kind = r.byte()
		r.fill(rec.note.Key[:])
		rec.note.Until, rec.note.Value = fromMillis(r.number()), r.field()
	}
	return r.finish()
}

func (p *progress) decode(r *reader) {
	p.attemptCount, p.outcomeUnknown = r.number(), r.byte() != 0
	p.dueMs, p.maxWaitMs, p.deadAtMs = r.number(), r.number(), r.number()
	p.lastStatusCode, p.attempts = r.number(), r.field()
}

// item builds the job of a job record. Its header and body point into the payload.
func (rec *record) item() (Item, error) {
	p := &rec.progress
	j := &job.Job{
		ID: rec.id, Route: string(rec.route), Mode: job.Async,
		Request:  job.Request{Method: string(rec.method), Path: string(rec.path), Header: rec.header, Body: rec.body},
		OrderKey: string(rec.orderKey), Dedup: rec.dedup, IsCallback: rec.traits&traitCallback != 0,
		Progress: job.Progress{
			AttemptCount: int(p.attemptCount), OutcomeUnknown: p.outcomeUnknown,
			Due: fromMillis(p.dueMs), DeadAt: fromMillis(p.deadAtMs),
		},
	}
	if rec.traits&traitSync != 0 {
		j.Mode = job.Sync
	}
	r := reader{rest: p.attempts}
	for len(r.rest) > 0 {
		j.Attempts = append(j.Attempts, job.Attempt{
			Number: int(r.number()), StartedAt: fromMillis(r.number()), DurationMs: r.number(),
			StatusCode: int(r.number()), Error: string(r.field()), ResponseBody: string(r.field()),
		})
	}
	return Item{j, rec.version, time.Duration(p.maxWaitMs) * time.Millisecond}, r.finish()
}
