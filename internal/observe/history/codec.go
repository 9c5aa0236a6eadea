package history

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"relay/internal/job"
	"relay/internal/store/codec"
	"relay/internal/store/crypt"
)

const (
	frameSize = 8
	// maxPayload is far above what the limits on headers and attempts allow. It
	// only keeps a damaged length from being believed.
	maxPayload = 1 << 20
)

// The bits of a record's flags. Format 1 has only the first.
const (
	outcomeUnknown = 1 << iota
	hasAttributes
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sealedMode stands in a record's mode if the rest of it is encrypted.
const sealedMode = "sealed"

// sealer encrypts records, one at a time.
type sealer struct {
	keys  *crypt.Keyring
	clear []byte // memory for a record's details
}

// cutSealed splits an encrypted payload into the part in clear, less the mode, and the sealed value.
func cutSealed(payload []byte) (facts, sealed []byte, isSealed bool) {
	r := codec.Reader{Rest: payload}
	r.Fill(make([]byte, len(job.ID{})))
	_, _, _ = r.Field(), r.Field(), r.Number()
	facts = payload[:len(payload)-len(r.Rest)]
	isSealed = string(r.Field()) == sealedMode
	return facts, r.Rest, isSealed
}

// appendRecord appends the record that will lie at stream position pos, encrypted unless s is nil.
func appendRecord(dst []byte, pos uint64, j *job.Job, status job.Status, s *sealer) []byte {
	start := len(dst)
	dst = binary.LittleEndian.AppendUint64(dst, 0) // the frame, filled in below
	dst = append(dst, j.ID[:]...)
	dst = codec.AppendField(dst, j.Route)
	dst = codec.AppendField(dst, status)
	dst = codec.AppendNumber(dst, j.LastAttempt().StatusCode)
	details := len(dst)
	dst = codec.AppendField(dst, j.Mode)
	dst = codec.AppendField(dst, j.Method)
	dst = codec.AppendField(dst, job.MaskPath(j.Path))
	dst = codec.AppendField(dst, j.OrderKey)
	dst = codec.AppendNumber(dst, j.AttemptCount)
	dst = appendFlagsAndAttributes(dst, j)
	dst = codec.AppendAttempts(dst, j.Attempts)
	if s != nil {
		s.clear = append(s.clear[:0], dst[details:]...)
		dst = s.keys.Seal(codec.AppendField(dst[:details], sealedMode), s.clear, dst[start+frameSize:][:len(j.ID)])
	}
	payload := dst[start+frameSize:]
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(payload)))
	binary.LittleEndian.PutUint32(dst[start+4:], crc32.Update(uint32(pos), castagnoli, payload))
	return dst
}

func appendFlagsAndAttributes(dst []byte, j *job.Job) []byte {
	dst = codec.AppendBool(dst, j.OutcomeUnknown)
	var scratch [256]byte // on the stack, and enough for most
	if attributes := codec.AppendAttributes(scratch[:0], &j.Attributes); len(attributes) > 0 {
		dst[len(dst)-1] |= hasAttributes
		dst = codec.AppendField(dst, attributes)
	}
	return dst
}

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

// decodeFacts reads the fields that the index keeps, which come first, and
// returns a reader of the others.
func decodeFacts(payload []byte) (f job.Facts, rest codec.Reader, ok bool) {
	r := codec.Reader{Rest: payload}
	r.Fill(f.ID[:])
	f.Route, f.Status, f.StatusCode = r.Text(), job.Status(r.Text()), int(r.Number())
	return f, r, slices.Contains(job.Statuses(), f.Status)
}

func decode(payload []byte) (j job.Job, status job.Status, ok bool) {
	f, r, ok := decodeFacts(payload)
	j.ID, j.Route, j.Mode = f.ID, f.Route, job.Mode(r.Text())
	j.Method, j.Path, j.OrderKey = r.Text(), r.Text(), r.Text()
	j.AttemptCount = int(r.Number())
	flags := r.Byte()
	if flags&hasAttributes != 0 {
		field := codec.Reader{Rest: r.Field()}
		j.Attributes = field.Attributes()
		ok = ok && field.Finish() == nil
	}
	j.OutcomeUnknown, j.Attempts = flags&outcomeUnknown != 0, r.Attempts()
	return j, f.Status, ok && r.Finish() == nil
}

// recordSize returns the size of the record, known to be good, at the front of b.
func recordSize(b []byte) int { return frameSize + int(binary.LittleEndian.Uint32(b)) }
