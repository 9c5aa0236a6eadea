package job

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/oklog/ulid/v2"
)

// ID is a ULID, written in lower case. Ids sort by the time of their making.
type ID [16]byte

// NewID returns an id for a request that arrived at now. The first twelve bits
// after the timestamp hold the fraction of the millisecond, which orders ids
// without a shared counter, so no lock is taken and no clock step can stall it.
func NewID(now time.Time) ID {
	fraction := uint64(now.Nanosecond()%1e6) << 12 / 1e6
	var id ID
	binary.BigEndian.PutUint64(id[:8], uint64(now.UnixMilli())<<16|fraction<<4|rand.Uint64N(16))
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

// ParseID reads an id in any case.
func ParseID(s string) (ID, error) {
	id, err := ulid.ParseStrict(s)
	if err != nil {
		return ID{}, fmt.Errorf("%.40q is not an id: an id is a ULID of 26 letters and digits", s)
	}
	return ID(id), nil
}

// Time returns when the id was made, which is its request's created_at.
func (id ID) Time() time.Time { return time.UnixMilli(id.UnixMilli()).UTC() }

// UnixMilli is Time in milliseconds since the epoch.
func (id ID) UnixMilli() int64 { return int64(binary.BigEndian.Uint64(id[:8]) >> 16) }

// Compare orders ids, oldest first.
func (id ID) Compare(other ID) int { return bytes.Compare(id[:], other[:]) }

// IsZero reports whether id is the zero value, which names no request.
func (id ID) IsZero() bool { return id == ID{} }

// Append appends the id's 26 characters to dst.
func (id ID) Append(dst []byte) []byte {
	var text [ulid.EncodedSize]byte
	_ = ulid.ULID(id).MarshalTextTo(text[:]) // fails only on a buffer of another size
	for i := range text {
		text[i] |= 0x20 // lowers letters; digits have the bit already
	}
	return append(dst, text[:]...)
}

func (id ID) String() string { return string(id.Append(make([]byte, 0, ulid.EncodedSize))) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return id.Append(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}
