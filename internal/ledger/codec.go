package ledger

import (
	"encoding/binary"
	"errors"
	"time"
)

var errMalformed = errors.New("a record has a valid checksum but cannot be decoded")

func appendField[T ~string | ~[]byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func appendNumber[T int | int64 | uint32](dst []byte, n T) []byte {
	return binary.AppendVarint(dst, int64(n))
}

// millis returns t in Unix milliseconds, or 0 for the zero time.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// ceilMillis is millis rounded up, for a time before which nothing may happen.
func ceilMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Add(time.Millisecond - 1).UnixMilli()
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// reader takes values off the front of a record. After the first that is not
// there it returns zero values, so that a decoder checks once, at its end.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) fill(dst []byte) { copy(dst, r.take(uint64(len(dst)))) }

func (r *reader) byte() byte {
	var b [1]byte
	r.fill(b[:])
	return b[0]
}

func (r *reader) uvarint() uint64 {
	n, width := binary.Uvarint(r.rest)
	if width <= 0 {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[width:]
	return n
}

func (r *reader) number() int64 {
	zigzag := r.uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (r *reader) field() []byte { return r.take(r.uvarint()) }

func (r *reader) finish() error {
	if r.failed || len(r.rest) > 0 {
		return errMalformed
	}
	return nil
}
