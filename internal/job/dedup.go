package job

import (
	"crypto/sha256"
	"encoding/binary"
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

// Dedup is a job's hold on its idempotency key. The zero value holds nothing.
// Stores keep the digests, so how they are made is part of the stored format.
type Dedup struct {
	Key     Digest // of the route, the upstream account and the idempotency key
	Content Digest // of the method, path and body
	Until   time.Time
}

// NewDedup returns the hold that r takes on key until the given time.
func NewDedup(route string, key []byte, r *Request, until time.Time) Dedup {
	h := r.Header
	return Dedup{
		Key:     DigestOf([]byte(route), key, h.Get("Authorization"), h.Get("X-API-Key"), h.Get("Stripe-Account")),
		Content: DigestOf([]byte(r.Method), []byte(r.Path), r.Body),
		Until:   until,
	}
}

// IsZero reports whether d holds no key.
func (d Dedup) IsZero() bool { return d.Until.IsZero() }
