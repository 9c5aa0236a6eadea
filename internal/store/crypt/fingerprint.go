package crypt

import "encoding/binary"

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

// IDs returns the ids of the keys, which the caller must not change.
func (k *Keyring) IDs() []KeyID {
	if k == nil {
		return nil
	}
	return k.ids
}

func fingerprint(key [KeySize]byte, text string) uint64 {
	return binary.BigEndian.Uint64(derive(key, nil, "relay fingerprint "+text))
}
