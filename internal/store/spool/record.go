package spool

import (
	"cmp"
	"encoding/binary"
	"slices"

	"relay/internal/job"
	"relay/internal/store/codec"
	"relay/internal/store/crypt"
	"relay/wal"
)

// A record's first byte is its kind. docs/internals/storage.md has the layouts.
const (
	kindJob = 1
	kindEnd = 2 // the ids of jobs that have been moved or erased
)

const idSize = len(job.ID{})

// jobRecord is a job's record, decoded as far as needs no key. content points into the payload.
type jobRecord struct {
	seq       uint64
	spool, id job.ID
	route     string
	sealed    bool
	content   []byte
}

// encodeJob leaves the sequence number to setSeq.
func encodeJob(spool job.ID, j *job.Job, keys *crypt.Keyring) wal.Record {
	size := 256 + len(j.Path) + len(j.Header) + len(j.Body)
	r := binary.LittleEndian.AppendUint64(append(wal.NewRecord(size), kindJob), 0)
	r = append(append(r, spool[:]...), j.ID[:]...)
	r = codec.AppendBool(codec.AppendField(r, j.Route), keys != nil)
	if keys == nil {
		return appendContent(r, j)
	}
	return keys.Seal(r, appendContent(make([]byte, 0, size), j), j.ID[:])
}

func setSeq(r wal.Record, seq uint64) { binary.LittleEndian.PutUint64(r.Payload()[1:], seq) }

func appendContent(dst []byte, j *job.Job) []byte {
	dst = codec.AppendBool(dst, j.Mode == job.Sync)
	dst = codec.AppendField(codec.AppendField(dst, j.Method), j.Path)
	dst = codec.AppendField(codec.AppendField(dst, j.Header), j.Body)
	dst = codec.AppendField(dst, j.OrderKey)
	dst = append(append(dst, j.Dedup.Key[:]...), j.Dedup.Content[:]...)
	dst = codec.AppendBool(codec.AppendNumber(dst, codec.CeilMillis(j.Dedup.Until)), j.Dedup.Inbound)
	dst = codec.AppendBool(codec.AppendNumber(dst, j.AttemptCount), j.OutcomeUnknown)
	dst = codec.AppendNumber(codec.AppendNumber(dst, codec.CeilMillis(j.Due)), codec.Millis(j.DeadAt))
	dst = codec.AppendField(dst, codec.AppendAttempts(nil, j.Attempts))
	return codec.AppendAttributes(dst, &j.Attributes)
}

func decodeJob(payload []byte) (rec jobRecord, err error) {
	r := codec.Reader{Rest: payload}
	if r.Byte() != kindJob {
		return rec, codec.ErrMalformed
	}
	var seq [8]byte
	r.Fill(seq[:])
	r.Fill(rec.spool[:])
	r.Fill(rec.id[:])
	rec.seq, rec.route, rec.sealed = binary.LittleEndian.Uint64(seq[:]), r.Text(), r.Byte() != 0
	rec.content, r.Rest = r.Rest, nil
	return rec, r.Finish()
}

// keyID names the key that the record needs. It is zero for one in clear.
func (rec jobRecord) keyID() crypt.KeyID {
	if !rec.sealed {
		return crypt.KeyID{}
	}
	return crypt.KeyOf(rec.content)
}

func (rec jobRecord) open(keys *crypt.Keyring) (_ *job.Job, err error) {
	r := codec.Reader{Rest: rec.content}
	if rec.sealed {
		r.Rest, err = keys.Open(nil, rec.content, rec.id[:])
		if err != nil {
			return nil, err
		}
	}
	j := &job.Job{ID: rec.id, Route: rec.route, Mode: job.Async}
	if r.Byte() != 0 {
		j.Mode = job.Sync
	}
	j.Request = job.Request{Method: r.Text(), Path: r.Text(), Header: r.Field(), Body: r.Field()}
	j.OrderKey = r.Text()
	r.Fill(j.Dedup.Key[:])
	r.Fill(j.Dedup.Content[:])
	j.Dedup.Until, j.Dedup.Inbound = codec.FromMillis(r.Number()), r.Byte() != 0
	j.AttemptCount, j.OutcomeUnknown = int(r.Number()), r.Byte() != 0
	j.Due, j.DeadAt = codec.FromMillis(r.Number()), codec.FromMillis(r.Number())
	attempts := codec.Reader{Rest: r.Field()}
	j.Attempts, j.Attributes = attempts.Attempts(), r.Attributes()
	return j, cmp.Or(attempts.Finish(), r.Finish())
}

func encodeEnd(ids []job.ID) wal.Record {
	r := append(wal.NewRecord(1+len(ids)*idSize), kindEnd)
	for _, id := range ids {
		r = append(r, id[:]...)
	}
	return r
}

// decodeEnd reports whether the payload is that of an end record.
func decodeEnd(payload []byte) (ids []job.ID, ok bool) {
	if len(payload)%idSize != 1 || payload[0] != kindEnd {
		return nil, false
	}
	for id := range slices.Chunk(payload[1:], idSize) {
		ids = append(ids, job.ID(id))
	}
	return ids, true
}
