package local

import (
	"encoding/binary"
	"sync"
	"time"

	"relay/internal/job"
	"relay/internal/store/codec"
	"relay/internal/store/crypt"
	"relay/scheduler"
	"relay/wal"
)

// A record's first byte is its kind. docs/internals/storage.md has the layouts.
const (
	kindJob            = 1
	kindProgress       = 2
	kindEnd            = 3
	kindNote           = 4
	kindSealedProgress = 5
	kindResponse       = 6
)

// The bits of a job record's traits.
const (
	traitSync = 1 << iota
	traitCallback
	traitDedup
	traitEventID     // its dedup key is a vendor's
	traitFormat2     // it has the fields that format 2 added
	traitSealed      // its content is encrypted
	traitResponse    // a response record was written with it
	traitSealedDedup // the digests of its dedup key end its encrypted content
)

// item is a job as a log keeps it.
type item struct {
	*job.Job
	seq     uint64 // the order of acceptance; known only of a job that was read
	version uint32 // how often it has moved between logs
	// maxWait bounds how far off Due can be after a restart, whatever became of the
	// clock meanwhile. With none, Due is a time on the wall clock.
	maxWait     time.Duration
	keptUntil   time.Time
	isRecent    bool // as in job.Settlement; known only of a job that is to be written
	hasResponse bool
	response    *job.Response // to be written with it
}

// area returns where the item belongs.
func (it *item) area() scheduler.Area {
	switch {
	case it.isRecent:
		return inRecent
	case !it.keptUntil.IsZero():
		return inKept
	case !it.DeadAt.IsZero():
		return inDLQ
	}
	return inQueue
}

// size returns more than the job's record takes.
func (it *item) size() int {
	size := 384 + len(it.Route) + len(it.OrderKey) + len(it.Method) + len(it.Path) + len(it.Header) + len(it.Body) +
		2*(len(it.Tenant)+len(it.Endpoint)) + len(it.Key) + len(it.TraceID) + len(it.Event) + len(it.DeathCause)
	for i := range it.Attempts {
		size += 32 + len(it.Attempts[i].Error) + len(it.Attempts[i].ResponseBody)
	}
	return size
}

// progress is the part of job.Progress that the scheduler needs, so it is never encrypted.
type progress struct {
	attemptCount               int64
	outcomeUnknown             bool
	dueMs, maxWaitMs, deadAtMs int64
	lastStatusCode             int64
}

func (it *item) progress() progress {
	return progress{
		int64(it.AttemptCount), it.OutcomeUnknown, codec.CeilMillis(it.Due), (it.maxWait + time.Millisecond - 1).Milliseconds(),
		codec.Millis(it.DeadAt), int64(it.LastAttempt().StatusCode),
	}
}

func (p progress) append(dst []byte) []byte {
	dst = codec.AppendBool(codec.AppendNumber(dst, p.attemptCount), p.outcomeUnknown)
	dst = codec.AppendNumber(codec.AppendNumber(dst, p.dueMs), p.maxWaitMs)
	return codec.AppendNumber(codec.AppendNumber(dst, p.deadAtMs), p.lastStatusCode)
}

func readProgress(r *codec.Reader) progress {
	return progress{r.Number(), r.Byte() != 0, r.Number(), r.Number(), r.Number(), r.Number()}
}

// inArea returns what the scheduler makes of the progress of a job in the area.
func (p progress) inArea(area scheduler.Area, keptUntilMs int64) scheduler.Progress {
	return scheduler.Progress{
		AtMs:   [...]int64{inQueue: p.dueMs, inDLQ: p.deadAtMs, inKept: keptUntilMs, inRecent: keptUntilMs}[area],
		IsWait: area == inQueue && p.maxWaitMs > 0 && p.dueMs != 0,
		Tried:  p.attemptCount > 0, OutcomeUnknown: p.outcomeUnknown, StatusCode: int(p.lastStatusCode),
	}
}

func bit(trait byte, on bool) byte {
	if on {
		return trait
	}
	return 0
}

// appendJob makes a job record. Its sequence number is left to setSeq.
func appendJob(r wal.Record, it *item, keys *crypt.Keyring) wal.Record {
	traits := traitFormat2 | bit(traitSync, it.Mode == job.Sync) | bit(traitCallback, it.IsCallback) | bit(traitDedup, !it.Dedup.IsZero()) |
		bit(traitEventID, it.Dedup.Inbound) | bit(traitSealed, keys != nil) | bit(traitResponse, it.hasResponse) |
		bit(traitSealedDedup, keys != nil && !it.Dedup.IsZero())
	r = binary.LittleEndian.AppendUint64(append(r, kindJob), 0)
	r = codec.AppendNumber(append(r, it.ID[:]...), it.version)
	r = codec.AppendField(append(codec.AppendField(r, it.Route), traits), it.OrderKey)
	if traits&traitDedup != 0 {
		if keys == nil {
			r = appendDigests(r, &it.Dedup)
		}
		r = codec.AppendNumber(r, codec.CeilMillis(it.Dedup.Until))
	}
	r = codec.AppendField(codec.AppendField(r, it.Tenant), it.Endpoint)
	r = codec.AppendNumber(codec.AppendNumber(r, codec.Millis(it.ExpiresAt)), codec.CeilMillis(it.keptUntil))
	r = it.progress().append(r)
	if keys == nil {
		return appendContent(r, it.Job)
	}
	plain := plainBuffers.Get().(*[]byte)
	*plain = appendContent((*plain)[:0], it.Job)
	if traits&traitSealedDedup != 0 {
		*plain = appendDigests(*plain, &it.Dedup)
	}
	r = keys.Seal(r, *plain, it.ID[:])
	if cap(*plain) <= maxPooledBytes {
		plainBuffers.Put(plain)
	}
	return r
}

func appendDigests(dst []byte, d *job.Dedup) []byte {
	return append(append(dst, d.Key[:]...), d.Content[:]...)
}

func readDigests(r *codec.Reader, d *job.Dedup) {
	r.Fill(d.Key[:])
	r.Fill(d.Content[:])
}

const maxPooledBytes = 256 << 10

var plainBuffers = sync.Pool{New: func() any { return new([]byte) }}

func appendContent(dst []byte, j *job.Job) []byte {
	var scratch [256]byte
	dst = codec.AppendField(dst, codec.AppendAttempts(scratch[:0], j.Attempts))
	dst = codec.AppendField(codec.AppendField(dst, j.Method), j.Path)
	dst = codec.AppendField(codec.AppendField(dst, j.Header), j.Body)
	return codec.AppendField(dst, codec.AppendAttributes(scratch[:0], &j.Attributes))
}

// setSeq fills in the sequence number of a job or response record.
func setSeq(r wal.Record, seq uint64) wal.Record {
	binary.LittleEndian.PutUint64(r.Payload()[1:], seq)
	return r
}

func encodeProgress(it *item, keys *crypt.Keyring) wal.Record {
	content, kind := codec.AppendField(nil, codec.AppendAttempts(nil, it.Attempts)), byte(kindProgress)
	if it.BoundTo != "" {
		content = codec.AppendField(content, it.BoundTo)
	}
	if keys != nil {
		content, kind = keys.Seal(nil, content, it.ID[:]), kindSealedProgress
	}
	return append(it.progress().append(append(append(wal.NewRecord(64+len(content)), kind), it.ID[:]...)), content...)
}

// encodeEnd makes an end record, with n unless that is the zero note.
func encodeEnd(id job.ID, n note) wal.Record {
	r := append(append(wal.NewRecord(1+len(id)+2*len(n.value)), kindEnd), id[:]...)
	if n.kind != 0 {
		r = n.append(r)
	}
	return r
}

// record is any record, decoded as far as needs no key. Its slices point into the payload.
type record struct {
	kind byte
	id   job.ID

	seq                               uint64
	version                           uint32
	traits                            byte
	route, orderKey, tenant, endpoint []byte
	dedup                             job.Dedup
	expiresMs, keptUntilMs            int64
	progress                          progress

	sealed  bool
	content []byte // see open, and openResponse
	note    note   // of kind 0 if it has none

	// Set by open.
	attempts, method, path, header, body, attributes []byte

	boundTo     []byte // a progress record's, which replaces that attribute
	hasProgress bool   // one has been laid over this job record
}

func (rec *record) decode(payload []byte) error {
	r := codec.Reader{Rest: payload}
	*rec = record{kind: r.Byte()}
	if rec.kind == kindJob || rec.kind == kindResponse {
		var seq [8]byte
		r.Fill(seq[:])
		rec.seq = binary.LittleEndian.Uint64(seq[:])
	}
	if rec.kind != kindNote {
		r.Fill(rec.id[:])
	}
	switch rec.kind {
	case kindJob:
		rec.decodeJob(&r)
	case kindProgress, kindSealedProgress:
		rec.progress, rec.sealed, rec.kind = readProgress(&r), rec.kind == kindSealedProgress, kindProgress
	case kindResponse:
		rec.sealed = r.Byte() != 0
	case kindEnd, kindNote:
		if rec.kind == kindEnd && len(r.Rest) == 0 {
			return r.Finish()
		}
		return rec.note.read(&r)
	default:
		return codec.ErrMalformed
	}
	rec.content, r.Rest = r.Rest, nil
	return r.Finish()
}

func (rec *record) decodeJob(r *codec.Reader) {
	rec.version, rec.route, rec.traits, rec.orderKey = uint32(r.Number()), r.Field(), r.Byte(), r.Field()
	if rec.traits&traitDedup != 0 {
		if rec.traits&traitSealedDedup == 0 {
			readDigests(r, &rec.dedup)
		}
		rec.dedup.Until, rec.dedup.Inbound = codec.FromMillis(r.Number()), rec.traits&traitEventID != 0
	}
	if rec.traits&traitFormat2 != 0 {
		rec.tenant, rec.endpoint, rec.expiresMs, rec.keptUntilMs = r.Field(), r.Field(), r.Number(), r.Number()
	}
	rec.progress, rec.sealed = readProgress(r), rec.traits&traitSealed != 0
}

// keyID names the key that the record needs. It is zero for one in clear.
func (rec *record) keyID() crypt.KeyID {
	switch {
	case rec.note.kind == noteSealed:
		return crypt.KeyOf(rec.note.value)
	case rec.note.kind == noteRow:
		if _, sealed, rest := splitRow(rec.note); sealed {
			return crypt.KeyOf(rest)
		}
		return crypt.KeyID{}
	case rec.note.kind == noteResponse:
		var inner record
		_ = inner.decode(rec.note.value) // one that fails is not sealed, and reading it tells why
		return inner.keyID()
	case !rec.sealed:
		return crypt.KeyID{}
	case rec.kind == kindResponse:
		return crypt.KeyOf((&codec.Reader{Rest: rec.content}).Field())
	}
	return crypt.KeyOf(rec.content)
}

// isUnder reports whether the record is as it would be written with these keys.
func (rec *record) isUnder(keys *crypt.Keyring) bool {
	hasPlainDigests := rec.traits&(traitDedup|traitSealedDedup) == traitDedup
	return rec.keyID() == keys.Current() && (keys == nil || !hasPlainDigests)
}

// open decodes the content of a job or progress record, decrypting it into *buf if need be.
func (rec *record) open(keys *crypt.Keyring, buf *[]byte) error {
	if rec.sealed {
		id := rec.id // keeps rec off the heap
		plain, err := keys.Open((*buf)[:0], rec.content, id[:])
		if err != nil {
			return err
		}
		*buf, rec.content, rec.sealed = plain, plain, false
	}
	r := codec.Reader{Rest: rec.content}
	rec.attempts = r.Field()
	if rec.kind == kindJob {
		rec.method, rec.path, rec.header, rec.body = r.Field(), r.Field(), r.Field(), r.Field()
	} else if len(r.Rest) > 0 {
		rec.boundTo = r.Field()
	}
	if rec.traits&traitFormat2 != 0 {
		rec.attributes = r.Field()
	}
	if rec.traits&traitSealedDedup != 0 {
		readDigests(&r, &rec.dedup)
	}
	return r.Finish()
}

// readAttributes returns those of an opened job record.
func (rec *record) readAttributes() (job.Attributes, error) {
	if rec.traits&traitFormat2 == 0 {
		return job.Attributes{Key: string(job.Header(rec.header).Get(job.IdempotencyKey))}, nil
	}
	r := codec.Reader{Rest: rec.attributes}
	attributes := r.Attributes()
	return attributes, r.Finish()
}

// item builds the job of an opened job record. Its header and body point into the content.
func (rec *record) item() (it item, err error) {
	p := &rec.progress
	j := &job.Job{
		ID: rec.id, Route: string(rec.route), Mode: job.Async,
		Request:  job.Request{Method: string(rec.method), Path: string(rec.path), Header: rec.header, Body: rec.body},
		OrderKey: string(rec.orderKey), Dedup: rec.dedup, IsCallback: rec.traits&traitCallback != 0,
		Progress: job.Progress{
			AttemptCount: int(p.attemptCount), OutcomeUnknown: p.outcomeUnknown,
			Due: codec.FromMillis(p.dueMs), DeadAt: codec.FromMillis(p.deadAtMs),
		},
	}
	if rec.traits&traitSync != 0 {
		j.Mode = job.Sync
	}
	if j.Attributes, err = rec.readAttributes(); err != nil {
		return it, err
	}
	if rec.hasProgress {
		j.BoundTo = string(rec.boundTo)
	}
	r := codec.Reader{Rest: rec.attempts}
	j.Attempts = r.Attempts()
	return item{
		Job: j, seq: rec.seq, version: rec.version, maxWait: time.Duration(p.maxWaitMs) * time.Millisecond,
		keptUntil: codec.FromMillis(rec.keptUntilMs), hasResponse: rec.traits&traitResponse != 0,
	}, r.Finish()
}

// limitWait brings a due time forward that a clock set back has put too far off.
func (p *progress) limitWait() {
	if p.maxWaitMs > 0 {
		p.dueMs = min(p.dueMs, codec.CeilMillis(time.Now())+p.maxWaitMs)
	}
}
