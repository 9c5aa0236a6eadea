package history

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"

	"relay/internal/job"
)

const (
	frameSize = 8
	// maxPayload is far above what the limits on headers and attempts allow. It
	// only keeps a damaged length from being believed.
	maxPayload = 1 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// appendRecord appends the record that will lie at stream position pos.
func appendRecord(dst []byte, pos uint64, j *job.Job, status job.Status) []byte {
	start := len(dst)
	dst = binary.LittleEndian.AppendUint64(dst, 0) // the frame, filled in below
	dst = append(dst, j.ID[:]...)
	dst = appendText(dst, j.Route)
	dst = appendText(dst, string(status))
	dst = appendInt(dst, j.LastAttempt().StatusCode)
	dst = appendText(dst, string(j.Mode))
	dst = appendText(dst, j.Method)
	dst = appendText(dst, job.MaskPath(j.Path))
	dst = appendText(dst, j.OrderKey)
	dst = appendInt(dst, j.AttemptCount)
	unknown := 0
	if j.OutcomeUnknown {
		unknown = 1
	}
	dst = appendInt(dst, unknown)
	dst = appendInt(dst, len(j.Attempts))
	for i := range j.Attempts {
		a := &j.Attempts[i]
		dst = appendInt(dst, a.Number)
		dst = appendInt(dst, a.StartedAt.UnixMilli())
		dst = appendInt(dst, a.DurationMs)
		dst = appendInt(dst, a.StatusCode)
		dst = appendText(dst, a.Error)
		dst = appendText(dst, a.ResponseBody)
	}
	payload := dst[start+frameSize:]
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(payload)))
	binary.LittleEndian.PutUint32(dst[start+4:], crc32.Update(uint32(pos), castagnoli, payload))
	return dst
}

func appendInt[T int | int64](dst []byte, n T) []byte { return binary.AppendVarint(dst, int64(n)) }

func appendText(dst []byte, s string) []byte { return append(appendInt(dst, len(s)), s...) }

// unframe returns the payload of the record at the front of b, which lies at
// stream position pos, if that record is whole and unaltered.
func unframe(b []byte, pos uint64) (payload []byte, ok bool) {
	if len(b) < frameSize {
		return nil, false
	}
	size := int(binary.LittleEndian.Uint32(b))
	if size < len(job.ID{}) || size > min(maxPayload, len(b)-frameSize) {
		return nil, false
	}
	payload = b[frameSize : frameSize+size]
	return payload, binary.LittleEndian.Uint32(b[4:]) == crc32.Update(uint32(pos), castagnoli, payload)
}

// decoder reads the fields of a payload. Past the first bad one it yields zeros.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) int64() int64 {
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.rest, d.bad = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) int() int { return int(d.int64()) }

func (d *decoder) text() string {
	n := d.int()
	if n < 0 || n > len(d.rest) {
		d.rest, d.bad = nil, true
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

// decodeFacts reads the fields that the index keeps, which come first, and
// returns a decoder of the others.
func decodeFacts(payload []byte) (job.Facts, decoder) {
	d := decoder{rest: payload[len(job.ID{}):]}
	f := job.Facts{ID: job.ID(payload), Route: d.text(), Status: job.Status(d.text()), StatusCode: d.int()}
	d.bad = d.bad || !slices.Contains(job.Statuses(), f.Status)
	return f, d
}

func decode(payload []byte) (j job.Job, status job.Status, ok bool) {
	f, d := decodeFacts(payload)
	j.ID, j.Route = f.ID, f.Route
	j.Mode = job.Mode(d.text())
	j.Method = d.text()
	j.Path = d.text()
	j.OrderKey = d.text()
	j.AttemptCount = d.int()
	j.OutcomeUnknown = d.int() != 0
	for n := d.int(); n > 0 && !d.bad; n-- {
		j.Attempts = append(j.Attempts, job.Attempt{
			Number:       d.int(),
			StartedAt:    time.UnixMilli(d.int64()).UTC(),
			DurationMs:   d.int64(),
			StatusCode:   d.int(),
			Error:        d.text(),
			ResponseBody: d.text(),
		})
	}
	return j, f.Status, !d.bad
}

// recordSize returns the size of the record, known to be good, at the front of b.
func recordSize(b []byte) int { return frameSize + int(binary.LittleEndian.Uint32(b)) }
