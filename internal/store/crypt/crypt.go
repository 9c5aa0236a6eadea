// Package crypt encrypts what relay stores, with AES-256-GCM.
//
// A sealed value is
//
//	key id   8 bytes   says which of storage.encryption_keys opens it
//	salt     12 bytes  random
//	counter  4 bytes
//	the ciphertext, and GCM's tag of 16 bytes
//
// GCM's random nonces are safe for only 2^32 values under one key. So a configured
// key encrypts nothing itself. A process draws a salt, derives a key from it with
// HKDF, and counts its nonces; before the count can wrap it draws another salt.
package crypt

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// KeySize is the length of a configured key.
	KeySize = 32
	// Overhead is how much longer a sealed value is than its content.
	Overhead = headerSize + tagSize

	idSize, saltSize, counterSize = 8, 12, 4
	prefixSize                    = idSize + saltSize
	headerSize                    = prefixSize + counterSize
	nonceSize, tagSize            = 12, 16
)

// ErrCannotOpen is the error of a value that no key at hand opens. That is never
// damage: the right key may yet be configured.
var ErrCannotOpen = errors.New("cannot decrypt")

// KeyID names a key without revealing it. The zero KeyID stands for no encryption.
type KeyID [idSize]byte

func (id KeyID) String() string { return hex.EncodeToString(id[:]) }

// KeyOf returns the id of the key that sealed a value.
func KeyOf(sealed []byte) (id KeyID) {
	copy(id[:], sealed)
	return id
}

// Keyring holds storage.encryption_keys. The first seals, and all open. It is safe
// for concurrent use. A nil Keyring has no keys, and cannot Seal.
type Keyring struct {
	ids     []KeyID
	keys    [][KeySize]byte
	sealer  atomic.Pointer[sealer]
	derived sync.Map // of cipher.AEAD, by prefix: one for each run of relay whose values were opened
}

// sealer is one derived key, and the count of the nonces used with it.
type sealer struct {
	prefix [prefixSize]byte
	aead   cipher.AEAD
	count  atomic.Uint64
}

// NewKeyring returns a Keyring, or nil if there are no keys.
func NewKeyring(keys [][KeySize]byte) *Keyring {
	if len(keys) == 0 {
		return nil
	}
	k := &Keyring{keys: keys}
	for _, key := range keys {
		k.ids = append(k.ids, KeyID(derive(key, nil, "relay key id")[:idSize]))
	}
	k.sealer.Store(k.newSealer())
	return k
}

// Current returns the id of the key that seals, which is zero for a nil Keyring.
func (k *Keyring) Current() KeyID {
	if k == nil {
		return KeyID{}
	}
	return k.ids[0]
}

// Require returns an error that tells what to do, unless the key is at hand.
func (k *Keyring) Require(id KeyID) error {
	if id == (KeyID{}) || k != nil && slices.Contains(k.ids, id) {
		return nil
	}
	return fmt.Errorf("%w: the data was encrypted with a key (id %v) that storage.encryption_keys lacks; put that key back in the list", ErrCannotOpen, id)
}

// Seal appends the encrypted content to dst, which it must not overlap. The value
// opens only with the same owner, such as a job's id, so it cannot be passed off as another's.
func (k *Keyring) Seal(dst, content, owner []byte) []byte {
	s := k.sealer.Load()
	count := s.count.Add(1)
	for count > math.MaxUint32 {
		k.sealer.CompareAndSwap(s, k.newSealer())
		s = k.sealer.Load()
		count = s.count.Add(1)
	}
	dst = binary.BigEndian.AppendUint32(append(dst, s.prefix[:]...), uint32(count))
	return s.aead.Seal(dst, nonce(dst), content, owner)
}

// Open appends the content of a sealed value to dst, which it must not overlap.
func (k *Keyring) Open(dst, sealed, owner []byte) ([]byte, error) {
	if len(sealed) < Overhead || KeyOf(sealed) == (KeyID{}) {
		return nil, fmt.Errorf("%w: the value is not one that relay encrypted", ErrCannotOpen)
	}
	if err := k.Require(KeyOf(sealed)); err != nil {
		return nil, err
	}
	prefix := [prefixSize]byte(sealed)
	aead, known := k.derived.Load(prefix)
	if !known {
		aead = k.newAEAD(prefix)
	}
	content, err := aead.(cipher.AEAD).Open(dst, nonce(sealed[:headerSize]), sealed[headerSize:], owner)
	if err != nil {
		return nil, fmt.Errorf("%w: the value was altered, or belongs to another record", ErrCannotOpen)
	}
	if !known {
		k.derived.Store(prefix, aead)
	}
	return content, nil
}

// nonce returns the end of a header: part of the salt, and the counter.
func nonce(header []byte) []byte { return header[len(header)-nonceSize:] }

func (k *Keyring) newSealer() *sealer {
	s := new(sealer)
	_, _ = rand.Read(s.prefix[copy(s.prefix[:], k.ids[0][:]):]) // it cannot fail
	s.aead = k.newAEAD(s.prefix)
	return s
}

// newAEAD's errors, and derive's, can come only of a wrong size, and the sizes are constants.
func (k *Keyring) newAEAD(prefix [prefixSize]byte) cipher.AEAD {
	key := k.keys[slices.Index(k.ids, KeyOf(prefix[:]))]
	block, _ := aes.NewCipher(derive(key, prefix[idSize:], "relay record key"))
	aead, _ := cipher.NewGCM(block)
	return aead
}

func derive(key [KeySize]byte, salt []byte, purpose string) []byte {
	derived, _ := hkdf.Key(sha256.New, key[:], salt, purpose, KeySize)
	return derived
}

// IDs returns the ids of the keys, which the caller must not change.
func (k *Keyring) IDs() []KeyID {
	if k == nil {
		return nil
	}
	return k.ids
}
