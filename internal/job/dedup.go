package job

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"time"
)

// Digest is the first 128 bits of a SHA-256.
type Digest [16]byte

// DigestOf hashes parts so that no two lists of parts read alike.
func DigestOf(parts ...[]byte) Digest {
	h := sha256.New()
	var size [8]byte
	for _, part := range parts {
		binary.BigEndian.PutUint64(size[:], uint64(len(part)))
		h.Write(size[:])
		h.Write(part)
	}
	return Digest(h.Sum(nil))
}

// Dedup is a job's idempotency key as a store knows it. The zero value is no key.
// Stores keep the digests, so how they are made is part of the stored format. A digest
// confirms a guess at what it was made of, so a store that encrypts must hide it.
type Dedup struct {
	Key     Digest // of the idempotency key and all that it belongs to
	Content Digest // of the method, path and body
	// Until ends the key's window. After that the key counts toward no bound, and
	// is held only while its job waits or is in flight.
	Until time.Time
	// Inbound marks the id of a vendor's event. These have a bound of their own,
	// past which the oldest are forgotten and nothing is refused.
	Inbound bool
}

// SerialInKeys is a bit of an EndpointSerial. It makes the serial part of the dedup keys of
// the endpoint's jobs, so that one made again under the same id starts with none. The
// endpoints of formats up to 2 lack it, and so their stored keys still match.
const SerialInKeys = 1 << 62

// NewDedup returns the Dedup of j's Key, whose window ends at until. The key
// belongs to j's partition, event and upstream account. accountHeaders name the
// account besides the usual ones.
func NewDedup(j *Job, accountHeaders []string, until time.Time) Dedup {
	h := j.Header
	scope := [][]byte{[]byte(j.Route), []byte(j.Key), h.Get("Authorization"), h.Get("X-API-Key"), h.Get("Stripe-Account")}
	// A part that is absent adds nothing, so keys stored before it was known still match.
	add := func(name string, value []byte) {
		if len(value) > 0 {
			scope = append(scope, []byte(name), value)
		}
	}
	add(":tenant", []byte(j.Tenant))
	add(":endpoint", []byte(j.Endpoint))
	if j.EndpointSerial&SerialInKeys != 0 {
		add(":serial", binary.BigEndian.AppendUint64(nil, j.EndpointSerial))
	}
	add(":event", []byte(j.Event))
	add("stripe-context", h.Get("Stripe-Context"))
	for _, name := range accountHeaders {
		add(strings.ToLower(name), h.Get(name))
	}
	return Dedup{Key: DigestOf(scope...), Content: DigestOf([]byte(j.Method), []byte(j.Path), j.Body), Until: until}
}

// IsZero reports whether d holds no key.
func (d Dedup) IsZero() bool { return d.Until.IsZero() }
