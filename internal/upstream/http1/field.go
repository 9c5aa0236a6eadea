package http1

import (
	"bytes"
	"iter"
	"strconv"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"

	"relay/internal/job"
)

// Field is one line of a response's header.
type Field struct {
	Name, Value []byte
	kind        fieldKind
}

// fieldKind picks out the fields that every response is searched for.
type fieldKind uint8

const (
	otherField fieldKind = iota
	contentLength
	transferEncoding
	connection
	keepAlive
	otherHopByHop
	// fasthttp treats these four specially: see Head.CopyTo.
	date
	server
	contentType
	contentEncoding
)

func kindOf(name []byte) fieldKind {
	switch {
	case equalFold(name, fasthttp.HeaderDate):
		return date
	case equalFold(name, fasthttp.HeaderServer):
		return server
	case equalFold(name, fasthttp.HeaderContentType):
		return contentType
	case equalFold(name, fasthttp.HeaderContentLength):
		return contentLength
	case equalFold(name, fasthttp.HeaderContentEncoding):
		return contentEncoding
	case equalFold(name, fasthttp.HeaderConnection):
		return connection
	case equalFold(name, fasthttp.HeaderKeepAlive):
		return keepAlive
	case equalFold(name, fasthttp.HeaderTransferEncoding):
		return transferEncoding
	case job.IsHopByHop(name):
		return otherHopByHop
	}
	return otherField
}

// CopyTo sets the status and the fields of a reply that has none yet.
//
// fasthttp drops a Date that is added to it, and keeps only the last value of
// three other fields. Those are added under a name that it does not recognise,
// with the high bit of the first byte set, and then put right in place.
func (h *Head) CopyTo(dst *fasthttp.ResponseHeader) {
	const disguise = 0x80
	var seen [contentEncoding + 1]bool
	var digits [20]byte
	disguised := 0

	dst.SetStatusCode(h.Status)
	if string(h.reason) != fasthttp.StatusMessage(h.Status) {
		dst.SetStatusMessage(h.reason)
	}
	if h.Status == fasthttp.StatusNotModified && h.length >= 0 { // SetContentLength would leave it out
		dst.AddBytesV(fasthttp.HeaderContentLength, strconv.AppendInt(digits[:0], h.length, 10))
	} else if h.length >= 0 {
		dst.SetContentLength(int(h.length))
	}
	for i := range h.Fields {
		f := &h.Fields[i]
		switch {
		case f.kind == otherField:
			dst.AddBytesKV(f.Name, f.Value)
		case f.kind == date || seen[f.kind]:
			f.Name[0] |= disguise
			dst.AddBytesKV(f.Name, f.Value)
			f.Name[0] &^= disguise
			disguised++
		case f.kind == server:
			dst.SetServerBytes(f.Value)
		case f.kind == contentType:
			dst.SetContentTypeBytes(f.Value)
		default:
			dst.SetContentEncodingBytes(f.Value)
		}
		seen[f.kind] = true
	}
	for name := range dst.All() {
		if name[0]&disguise != 0 {
			name[0] &^= disguise
			disguised--
		}
		if disguised == 0 {
			break
		}
	}
}

func equalFold(text []byte, s string) bool {
	return len(text) == len(s) && (string(text) == s || bytes.EqualFold(text, []byte(s)))
}

// elements yields the parts of a comma-separated list that are not empty.
func elements(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for element := range bytes.SplitSeq(list, []byte(",")) {
			element = trim(element)
			if len(element) > 0 && !yield(element) {
				return
			}
		}
	}
}

// leadingNumber reads the decimal digits at the start of text. The number is -1 if it is too large.
func leadingNumber(text []byte) (number int64, digits int) {
	for ; digits < len(text) && '0' <= text[digits] && text[digits] <= '9'; digits++ {
		if number < 0 || number >= 1e17 {
			number = -1
		} else {
			number = number*10 + int64(text[digits]-'0')
		}
	}
	return number, digits
}

// leadingToken returns the bytes at the start of text that a field's name may hold.
func leadingToken(text []byte) []byte {
	for i, b := range text {
		if !httpguts.IsTokenRune(rune(b)) {
			return text[:i]
		}
	}
	return text
}

func isSpace(b byte) bool { return b == ' ' || b == '\t' }

func trim(text []byte) []byte {
	for len(text) > 0 && isSpace(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

// blankControls turns control characters, which could end a line for the
// caller or make its client refuse the reply, into spaces.
func blankControls(text []byte) []byte {
	for i, b := range text {
		if b < ' ' && b != '\t' || b == 0x7f {
			text[i] = ' '
		}
	}
	return text
}
