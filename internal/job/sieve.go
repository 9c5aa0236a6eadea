package job

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Sieve spares a search for text the decoding of most jobs that cannot match. It looks
// at a job's stored bytes, in which each of its texts must appear as it is, unless they
// show signs of an encoding. Only Filter.Matches can say that a job does match. One
// goroutine at a time may use a Sieve.
type Sieve struct {
	texts  []sieveText
	folded []byte
}

// Signs, in lower case, that text may be hidden from a plain look at stored bytes.
var (
	escapeSigns  = []string{"%", `\u`, "&"}                                       // anywhere
	packingSigns = []string{"content-encoding", "multipart/", "/gzip", "/x-gzip"} // in a header
)

// sieveText is what must be in a job for one text to be found there.
type sieveText struct {
	whole   []byte     // in lower case, as an id would hold it
	run     []byte     // its longest run of ASCII that masking cannot have made, folded
	letters [][][]byte // for its first few other letters that have no accent, each way of writing them
}

// NewSieve returns the Sieve for f's Q and Text.
func NewSieve(f *Filter) *Sieve {
	s := new(Sieve)
	for _, text := range []string{f.Q, f.Text} {
		if text != "" && norm.NFC.IsNormalString(text) { // else even its ASCII may be stored otherwise
			s.texts = append(s.texts, newSieveText(strings.ToLower(text)))
		}
	}
	return s
}

func newSieveText(text string) sieveText {
	t := sieveText{whole: []byte(text)}
	// A record shows "***" for a secret, and joins repeated fields with ", ". JSON writes
	// the other characters with escapes that are too common to be among escapeSigns.
	endsRun := func(r rune) bool { return r >= utf8.RuneSelf || r < ' ' || strings.ContainsRune(`*, "\/`, r) }
	for run := range strings.FieldsFuncSeq(text, endsRun) {
		if len(run) > len(t.run) {
			t.run = fold(nil, []byte(run))
		}
	}
	for _, r := range text {
		if r < utf8.RuneSelf || r == utf8.RuneError || len(t.letters) == 4 || !norm.NFD.IsNormalString(string(r)) {
			continue
		}
		forms := [][]byte{utf8.AppendRune(nil, r)}
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			forms = append(forms, utf8.AppendRune(nil, other))
		}
		for _, form := range forms {
			if letter, _ := utf8.DecodeRune(form); letter <= unicode.MaxLatin1 {
				forms = append(forms, []byte{byte(letter)})
			}
		}
		t.letters = append(t.letters, forms)
	}
	return t
}

// Passes reports false only if the job cannot match. content holds all its texts but its id and order key.
func (s *Sieve) Passes(id ID, orderKey, header, content []byte) bool {
	for i := range s.texts {
		t := &s.texts[i]
		s.folded = id.Append(s.folded[:0])
		if !bytes.Contains(s.folded, t.whole) && !s.mayHold(t, content) && !s.mayHold(t, orderKey) && !s.isPacked(header) {
			return false
		}
	}
	return true
}

func (s *Sieve) mayHold(t *sieveText, stored []byte) bool {
	if len(stored) == 0 {
		return false
	}
	if holdsAny(stored, escapeSigns...) {
		return true
	}
	for _, forms := range t.letters {
		if !slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Contains(stored, form) }) {
			return false
		}
	}
	s.folded = fold(s.folded, stored)
	// Two letters outside ASCII have their lower case within it: a dotted I, whole or not, and the Kelvin sign.
	return bytes.Contains(s.folded, t.run) || holdsAny(stored, "\u0130", "I\u0307", "i\u0307", "\u212A")
}

func (s *Sieve) isPacked(header []byte) bool {
	s.folded = fold(s.folded, header)
	return holdsAny(s.folded, packingSigns...)
}

func holdsAny(text []byte, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return bytes.Contains(text, []byte(part)) })
}

// fold returns text, in dst's memory, with the bit set in every byte that tells lower
// case from upper. That makes more bytes equal than letters, which a Sieve can afford.
func fold(dst, text []byte) []byte {
	dst = slices.Grow(dst[:0], len(text))[:len(text)]
	i := 0
	for ; i+8 <= len(text); i += 8 {
		binary.LittleEndian.PutUint64(dst[i:], binary.LittleEndian.Uint64(text[i:])|0x2020202020202020)
	}
	for ; i < len(text); i++ {
		dst[i] = text[i] | 0x20
	}
	return dst
}
