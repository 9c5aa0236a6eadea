package phrase

import (
	"bytes"
	"encoding/hex"
	"html"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// escapeMarks are the characters with which an escape begins.
const escapeMarks = `%\&`

func hasEscapeMark(text []byte) bool {
	for i := range len(escapeMarks) { // bytes.ContainsAny takes ten times as long
		if bytes.IndexByte(text, escapeMarks[i]) >= 0 {
			return true
		}
	}
	return false
}

// appendUnescaped appends text with one layer of escapes undone. What only looks like the
// start of an escape stays as it is, where the standard decoders would give up on the text.
func appendUnescaped(dst, text []byte) []byte {
	plain := 0 // where the text begins that is yet to be appended
	for i := 0; i < len(text); i++ {
		var appendEscape func(dst, text []byte) ([]byte, int)
		switch text[i] {
		case '%':
			appendEscape = appendPercent
		case '\\':
			appendEscape = appendBackslash
		case '&':
			appendEscape = appendEntity
		default:
			continue
		}
		var used int
		dst, used = appendEscape(append(dst, text[plain:i]...), text[i:])
		plain = i + used
		i = max(i, plain-1)
	}
	return append(dst, text[plain:]...)
}

// appendPercent and the next two append what the escape at the start of text stands for,
// and return its length, which is 0 if it is none.
func appendPercent(dst, text []byte) ([]byte, int) {
	var b [1]byte
	if !readHex(b[:], text[1:]) {
		return dst, 0
	}
	return append(dst, b[0]), len("%40")
}

func appendBackslash(dst, text []byte) ([]byte, int) {
	const letters, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	const unitLength = len(`\u0040`)
	if unit, ok := readCodeUnit(text); ok {
		if !utf16.IsSurrogate(unit) {
			return utf8.AppendRune(dst, unit), unitLength
		}
		second, _ := readCodeUnit(text[unitLength:])
		if r := utf16.DecodeRune(unit, second); r != utf8.RuneError {
			return utf8.AppendRune(dst, r), 2 * unitLength
		}
	}
	if len(text) > 1 {
		if i := strings.IndexByte(letters, text[1]); i >= 0 {
			return append(dst, meanings[i]), 2
		}
	}
	return dst, 0
}

func appendEntity(dst, text []byte) ([]byte, int) {
	const longest = len("&CounterClockwiseContourIntegral;")
	end := bytes.IndexByte(text[:min(len(text), longest)], ';')
	// Without this check, the "&copy" of "&copy=1;" would be read as a sign.
	if end < 0 || bytes.ContainsAny(text[1:end], "= "+escapeMarks) {
		return dst, 0
	}
	return append(dst, html.UnescapeString(string(text[:end+1]))...), end + 1
}

// readCodeUnit reads JSON's \uXXXX at the start of text.
func readCodeUnit(text []byte) (rune, bool) {
	var b [2]byte
	digits, isUnit := bytes.CutPrefix(text, []byte(`\u`))
	if !isUnit || !readHex(b[:], digits) {
		return 0, false
	}
	return rune(b[0])<<8 | rune(b[1]), true
}

// readHex fills dst from the digits at the start of text.
func readHex(dst, text []byte) bool {
	n, _ := hex.Decode(dst, text[:min(len(text), 2*len(dst))])
	return n == len(dst)
}
