package crypt

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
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

// Fingerprint returns a number by which an index can find text, and which tells
// nothing of the text to anyone without the first key.
func (k *Keyring) Fingerprint(text string) uint64 { return fingerprint(k.keys[0], text) }

// Fingerprints returns the text's Fingerprint under each key.
func (k *Keyring) Fingerprints(text string) (all []uint64) {
	for i := range k.IDs() {
		all = append(all, fingerprint(k.keys[i], text))
	}
	return all
}

func fingerprint(key [KeySize]byte, text string) uint64 {
	return binary.BigEndian.Uint64(derive(key, nil, "relay fingerprint "+text))
}
