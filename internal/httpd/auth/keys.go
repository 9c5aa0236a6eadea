package auth

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

const (
	keyPrefix  = "sr_live_"
	cookieName = "relay_session"
	// cookieSuffixLength is that of the "_" and hex digits by which a relay's own
	// cookie differs from cookieName.
	cookieSuffixLength = 9
)

// NewKey returns a new API key, and the digest that admits it in relay.toml.
// The key is 256 random bits, which is why an unsalted fast hash is enough.
func NewKey() (key, sha256Hex string) {
	var secret [32]byte
	rand.Read(secret[:])
	key = keyPrefix + hex.EncodeToString(secret[:])
	digest := sha256.Sum256([]byte(key))
	return key, hex.EncodeToString(digest[:])
}

// Strip returns a header field's value less relay's own credentials, and
// whether anything is left to keep. It never writes to value.
func Strip(name, value []byte) (kept []byte, keep bool) {
	if keyIn(name, value) != nil {
		return nil, false
	}
	if !isNamed(name, "Cookie") || !bytes.Contains(value, []byte(cookieName)) {
		return value, true
	}
	var others [][]byte
	for cookie := range bytes.SplitSeq(value, []byte(";")) {
		if sessionIn(cookie) == nil {
			others = append(others, cookie)
		}
	}
	kept = bytes.TrimLeft(bytes.Join(others, []byte(";")), "; \t")
	return kept, len(kept) > 0
}

// keyIn returns the relay key that a header field holds, or nil. Checking and
// stripping both go by it, so no key can be accepted and yet forwarded.
func keyIn(name, value []byte) []byte {
	const scheme = "Bearer"
	value = bytes.TrimSpace(value)
	switch {
	case isNamed(name, "X-API-Key"):
	case isNamed(name, "Authorization") && len(value) > len(scheme) && isNamed(value[:len(scheme)], scheme):
		value = bytes.TrimSpace(value[len(scheme):])
	default:
		return nil
	}
	if !bytes.HasPrefix(value, []byte(keyPrefix)) {
		return nil
	}
	return value
}

// sessionIn returns the token, perhaps empty, if cookie is any relay's, or else nil.
func sessionIn(cookie []byte) []byte {
	name, token, _ := bytes.Cut(cookie, []byte("="))
	suffix, found := bytes.CutPrefix(bytes.TrimSpace(name), []byte(cookieName))
	if !found || len(suffix) > 0 && (len(suffix) != cookieSuffixLength || string(bytes.TrimRight(suffix, "0123456789abcdef")) != "_") {
		return nil
	}
	return append([]byte{}, bytes.TrimSpace(token)...)
}

func isNamed(field []byte, name string) bool {
	return len(field) == len(name) && bytes.EqualFold(field, []byte(name))
}
