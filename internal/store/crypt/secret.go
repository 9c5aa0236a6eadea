package crypt

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
)

// DigestSecret keys the digests that an index has to find. It is random and is itself
// stored encrypted, so they stay the same when storage.encryption_keys changes.
type DigestSecret []byte

// NewDigestSecret returns a random one.
func NewDigestSecret() DigestSecret {
	s := make(DigestSecret, KeySize)
	_, _ = rand.Read(s) // it cannot fail
	return s
}

// Keyed returns what stands for a digest, and confirms no guess to anyone without the
// secret. With a nil secret that is the digest itself.
func (s DigestSecret) Keyed(digest [16]byte) [16]byte {
	if s == nil {
		return digest
	}
	mac := hmac.New(sha256.New, s)
	mac.Write(bytes.Clone(digest[:])) // the copy keeps digest off the heap when there is no secret
	return [16]byte(mac.Sum(nil))
}
