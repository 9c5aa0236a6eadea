package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
)

const maxHeadBytes = 64 << 10

// None of these quotes the response, which may hold secrets.
var (
	errNotHTTP   = errors.New("the upstream's answer is not valid HTTP/1.1; check the scheme and port of the url")
	errLargeHead = errors.New("the upstream's response headers are larger than 64 KiB")
	errBadLength = errors.New("the upstream's Content-Length is not a number")
)

// Head is a response's status line and header.
//
// Real servers stray from the standard, so Head reads what curl reads, which is
// more than fasthttp or net/http do. The price of any doubt about where the
// response ends is its connection: reusable is false, so that no byte of this
// response can be taken for the next.
type Head struct {
	Status int     // 0 until the status line of a final response has been read
	Fields []Field // in order; less Content-Length and the hop-by-hop ones

	reason    []byte
	length    int64 // from Content-Length; -1 if there is none, or chunks override it
	chunked   bool
	isCut     bool // the connection closed where a field or the empty line was due
	reusable  bool
	keepAlive time.Duration // how long the server keeps the connection if idle; -1 if it does not say

	text []byte // the lines that reason and Fields point into
}

// Read reads the head of the final response, past any 1xx.
func (h *Head) Read(r *bufio.Reader) error {
	*h = Head{Fields: h.Fields[:0], text: h.text[:0], length: -1, keepAlive: -1, reusable: true}
	for ; ; h.Fields, h.text = h.Fields[:0], h.text[:0] {
		line, err := h.readLine(r)
		for blanks := 0; err == nil && len(line) == 0 && blanks < 4; blanks++ { // some servers end a body with a line break too many
			line, err = h.readLine(r)
		}
		if err != nil {
			return err
		}
		version, status, reason := parseStatusLine(line)
		switch {
		case status < fasthttp.StatusContinue, status == fasthttp.StatusSwitchingProtocols:
			return errNotHTTP
		case status >= fasthttp.StatusOK:
			h.Status, h.reason = status, reason
		}
		if err := h.readFields(r); err != nil {
			h.reusable = false
			return err
		}
		if h.Status != 0 {
			return h.interpret(string(version) == "1.1")
		}
	}
}

// readLine appends a line to h.text and returns it, without its CRLF or LF.
func (h *Head) readLine(r *bufio.Reader) ([]byte, error) {
	start := len(h.text)
	for {
		part, err := r.ReadSlice('\n')
		h.text = append(h.text, part...)
		switch {
		case len(h.text) > maxHeadBytes:
			return nil, errLargeHead
		case err == nil:
			line := h.text[start : len(h.text)-1]
			if cr := bytes.IndexByte(line, '\r'); cr >= 0 && cr == len(line)-1 {
				return line[:cr], nil
			}
			h.reusable = false // a lone LF or CR, which ends a line for some and not for others
			return bytes.TrimSuffix(line, []byte("\r")), nil
		case errors.Is(err, io.EOF) && len(h.text) > start:
			return nil, io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}

// parseStatusLine returns a status of 0 if line is not one.
func parseStatusLine(line []byte) (version []byte, status int, reason []byte) {
	const prefix = "HTTP/"
	space := bytes.IndexByte(line, ' ')
	if space <= len(prefix) || !equalFold(line[:len(prefix)], prefix) {
		return nil, 0, nil
	}
	rest := trim(line[space:])
	code, digits := leadingNumber(rest)
	if digits != 3 {
		return nil, 0, nil
	}
	return line[len(prefix):space], int(code), blankControls(trim(rest[digits:]))
}

// readFields reads up to the empty line.
func (h *Head) readFields(r *bufio.Reader) error {
	for canFold := false; ; {
		line, err := h.readLine(r)
		switch {
		case errors.Is(err, io.EOF) && h.Status != 0: // a script that prints a few lines and exits
			h.isCut, h.reusable = true, false
			return nil
		case err != nil || len(line) == 0:
			return err
		case canFold && isSpace(line[0]):
			last := &h.Fields[len(h.Fields)-1]
			if folded := blankControls(trim(line)); len(folded) > 0 {
				// There is room: a value is followed by its own line's end, and then by this line.
				last.Value = trim(append(append(last.Value, ' '), folded...))
			}
			h.reusable = false
			continue
		}
		name := leadingToken(line)
		rest := trim(line[len(name):])
		isField := len(name) > 0 && len(rest) > 0 && rest[0] == ':'
		canFold = isField && line[len(name)] == ':'
		if !canFold {
			h.reusable = false
		}
		if isField {
			h.Fields = append(h.Fields, Field{name, blankControls(trim(rest[1:])), kindOf(name)})
		}
	}
}

// interpret takes from the fields how the body is framed and what may become of
// the connection, and leaves those that are for the caller.
func (h *Head) interpret(isHTTP11 bool) (err error) {
	var codings, listed [][]byte
	hasEncoding, persists := false, isHTTP11
	kept := h.Fields[:0]
	for _, f := range h.Fields {
		switch f.kind {
		case contentLength:
			if !h.setLength(f.Value) {
				err = errBadLength
			}
		case transferEncoding:
			h.reusable = h.reusable && isHTTP11 && !hasEncoding && equalFold(f.Value, "chunked")
			hasEncoding = true
			for coding := range elements(f.Value) {
				if equalFold(coding, "chunked") {
					h.chunked = true // once, however often it is named: proxies repeat the field, not the chunking
				} else if !equalFold(coding, "identity") {
					codings = append(codings, coding)
				}
			}
		case connection:
			for option := range elements(f.Value) {
				switch {
				case equalFold(option, "keep-alive"):
					persists = true
				case equalFold(option, "close"):
					h.reusable = false
				default:
					listed = append(listed, option)
				}
			}
		case keepAlive:
			h.setKeepAlive(f.Value)
		case otherHopByHop:
		default:
			kept = append(kept, f)
		}
	}
	h.Fields = kept
	if listed != nil {
		h.dropAll(listed)
	}
	for _, coding := range codings { // relay does not undo these, so the caller has to know of them
		h.Fields = append(h.Fields, Field{[]byte(fasthttp.HeaderContentEncoding), coding, contentEncoding})
	}
	if err != nil || !persists || hasEncoding && h.length >= 0 {
		h.reusable = false
	}
	if h.chunked {
		h.length, err = -1, nil
	}
	return err
}

// dropAll removes the fields with these names. A head has room for thousands of
// both, so it does not compare each with each.
func (h *Head) dropAll(names [][]byte) {
	dropped := make(map[string]bool)
	for _, name := range names {
		dropped[string(bytes.ToLower(name))] = true
	}
	h.Fields = slices.DeleteFunc(h.Fields, func(f Field) bool { return dropped[string(bytes.ToLower(f.Name))] })
}

// setLength takes a Content-Length. As in curl, the last of several counts.
func (h *Head) setLength(value []byte) (ok bool) {
	length, digits := leadingNumber(bytes.TrimPrefix(value, []byte("+")))
	if digits != len(value) || length < 0 || h.length >= 0 {
		h.reusable = false
	}
	h.length = length
	return digits > 0
}

func (h *Head) setKeepAlive(value []byte) {
	for parameter := range elements(value) {
		name, text, _ := bytes.Cut(parameter, []byte("="))
		if seconds, digits := leadingNumber(bytes.Trim(text, ` "`)); equalFold(trim(name), "timeout") && digits > 0 && digits < 9 {
			h.keepAlive = time.Duration(seconds) * time.Second
		}
	}
}

// Get returns the first value of a field, or "".
func (h *Head) Get(name string) string {
	for _, f := range h.Fields {
		if equalFold(f.Name, name) {
			return string(f.Value)
		}
	}
	return ""
}

// Drop keeps the fields of this name from CopyTo. To delete them from the copy would
// disorder repeated fields, since fasthttp swaps its last one in.
func (h *Head) Drop(name string) {
	h.Fields = slices.DeleteFunc(h.Fields, func(f Field) bool { return equalFold(f.Name, name) })
}

// ContentEncoding lists the codings that were applied to the body.
func (h *Head) ContentEncoding() string {
	var codings []string
	for _, f := range h.Fields {
		if f.kind == contentEncoding && len(f.Value) > 0 && !equalFold(f.Value, "identity") {
			codings = append(codings, string(f.Value))
		}
	}
	return strings.Join(codings, ", ")
}
