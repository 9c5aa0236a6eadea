package phrase

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/klauspost/compress/zstd"
	brrr "github.com/molecule-man/go-brrr"
)

// These bound what a body made to be a bomb can cost.
const (
	maxCodings       = 2
	maxPartsDepth    = 3
	maxZstdWindow    = 8 << 20 // all that RFC 9659 allows in HTTP
	maxRatio         = 1100    // a little more than gzip can reach
	minUnpackedBytes = 1 << 20
	maxUnpackedBytes = 256 << 20
)

// decoders has a token for each body that is being decompressed in the process. A few bytes of
// Brotli can ask for a window of 16 MiB.
var decoders = make(chan struct{}, 2)

// Format is what a message's header says of its body.
type Format struct {
	Type     string // its Content-Type
	Encoding string // its Content-Encoding, with repeated fields joined by commas
}

// IsPacked reports whether such a body may hold text that In cannot see.
func (f Format) IsPacked() bool { return f.Encoding != "" || isMultipart(f.Type) }

func isMultipart(contentType string) bool {
	const prefix = "multipart/"
	return len(contentType) > len(prefix) && strings.EqualFold(contentType[:len(prefix)], prefix)
}

// InBody reports whether a body of about this size holds the phrase, as it is or unpacked.
// The error is body's own: one that is cut off or mislabelled is searched as far as it can be.
func (p Phrase) InBody(f Format, body io.Reader, size int64) (bool, error) {
	if f.Encoding != "" {
		decoders <- struct{}{}
		defer func() { <-decoders }()
	}
	outer := layer{
		contentType: f.Type,
		codings:     strings.Fields(strings.ReplaceAll(strings.ToLower(f.Encoding), ",", " ")),
		limit:       min(minUnpackedBytes+maxRatio*size, maxUnpackedBytes),
	}
	return p.inLayer(outer, body)
}

// layer describes a body, or what has been unpacked of one.
type layer struct {
	contentType string
	codings     []string // still to be undone, in the order in which they were applied
	limit       int64    // on what undoing each may give
	depth       int      // how many multipart bodies it lies in
}

// inLayer searches a layer's own bytes and, in the same pass, what is packed in them.
func (p Phrase) inLayer(l layer, body io.Reader) (bool, error) {
	own := &scanningReader{from: body, scanner: p.newScanner()}
	var inside bool
	switch {
	case len(l.codings) > 0 && len(l.codings) <= maxCodings:
		inside = p.inCompressed(l, own)
	case isMultipart(l.contentType) && l.depth < maxPartsDepth:
		inside = p.inParts(l, own)
	}
	if !inside {
		_, _ = io.Copy(io.Discard, own) // own keeps the error
	}
	if found := own.scanner.finish(); found || inside || errors.Is(own.err, io.EOF) {
		return found || inside, nil
	}
	return false, own.err
}

func (p Phrase) inCompressed(l layer, packed io.Reader) bool {
	last := len(l.codings) - 1
	unpacked, err := decompress(l.codings[last], packed)
	if err != nil {
		return false
	}
	defer unpacked.Close()
	l.codings = l.codings[:last]
	found, _ := p.inLayer(l, io.LimitReader(unpacked, l.limit))
	return found
}

func decompress(coding string, packed io.Reader) (io.ReadCloser, error) {
	switch coding {
	case "gzip", "x-gzip":
		return gzip.NewReader(packed)
	case "deflate":
		// Some senders leave zlib's header out. Its first byte names the method, 8.
		buffered := bufio.NewReader(packed)
		if first, err := buffered.Peek(1); err == nil && first[0]&0x0f != 8 {
			return flate.NewReader(buffered), nil
		}
		return zlib.NewReader(buffered)
	case "br":
		return brrr.NewReader(packed), nil
	case "zstd":
		d, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	}
	return io.NopCloser(packed), nil // such as "identity"
}

func (p Phrase) inParts(l layer, body io.Reader) bool {
	_, params, _ := mime.ParseMediaType(l.contentType) // without a boundary there is no first part
	parts := multipart.NewReader(body, params["boundary"])
	for {
		part, err := parts.NextPart() // which undoes quoted-printable
		if err != nil {
			return false
		}
		var content io.Reader = part
		if strings.EqualFold(part.Header.Get("Content-Transfer-Encoding"), "base64") {
			content = base64.NewDecoder(base64.StdEncoding, part)
		}
		inner := layer{contentType: part.Header.Get("Content-Type"), depth: l.depth + 1}
		if found, _ := p.inLayer(inner, content); found {
			return true
		}
	}
}

// scanningReader scans all that is read through it, and ends early if that holds the phrase.
type scanningReader struct {
	from    io.Reader
	scanner *scanner
	err     error // from's, which a decoder would take for a fault in its input
}

func (r *scanningReader) Read(dst []byte) (n int, _ error) {
	if r.scanner.found {
		return 0, io.EOF
	}
	if r.err == nil {
		n, r.err = r.from.Read(dst)
		r.scanner.scan(dst[:n])
	}
	return n, r.err
}
