package crypt

import (
	"bytes"
	"errors"
	"math"
	"testing"
)

func ring(keys ...byte) *Keyring {
	var all [][KeySize]byte
	for _, key := range keys {
		all = append(all, [KeySize]byte{key})
	}
	return NewKeyring(all)
}

func TestAValueOpensOnlyWithItsKeyAndOwner(t *testing.T) {
	content, owner := []byte("card 4242"), []byte("job 1")
	sealed := ring(1).Seal([]byte("head"), content, owner)[len("head"):]
	if bytes.Contains(sealed, content) || len(sealed) != len(content)+Overhead || KeyOf(sealed) != ring(1, 2).Current() {
		t.Fatalf("sealed as %q", sealed)
	}
	if got, err := ring(2, 1).Open(nil, sealed, owner); err != nil || !bytes.Equal(got, content) {
		t.Errorf("after a rotation: %q, %v", got, err)
	}
	refuses := func(k *Keyring, sealed, owner []byte) {
		t.Helper()
		if got, err := k.Open(nil, sealed, owner); !errors.Is(err, ErrCannotOpen) {
			t.Errorf("opened %q as %q: %v", sealed, got, err)
		}
	}
	refuses(ring(2), sealed, owner)
	refuses(ring(), sealed, owner)
	refuses(ring(1), sealed, []byte("job 2"))
	refuses(ring(), make([]byte, 100), owner)
	for i := range sealed {
		altered := bytes.Clone(sealed)
		altered[i] ^= 1
		refuses(ring(1), altered, owner)
		refuses(ring(1), sealed[:i], owner)
	}
}

func TestNoNonceIsUsedTwiceWhenTheCounterRunsOut(t *testing.T) {
	k, seen := ring(1), map[[headerSize]byte]bool{}
	for i := range 6 {
		if i == 2 {
			k.sealer.Load().count.Store(math.MaxUint32 - 1)
		}
		sealed := k.Seal(nil, []byte("x"), nil)
		if got, err := k.Open(nil, sealed, nil); err != nil || string(got) != "x" || seen[[headerSize]byte(sealed)] {
			t.Fatalf("value %d: %x opened as %q: %v", i, sealed, got, err)
		}
		seen[[headerSize]byte(sealed)] = true
	}
}
