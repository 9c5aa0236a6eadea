package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

// maxExcerptSource is how much of a body is held for its excerpt. It is more
// than the excerpt, because a decoder may need that before it yields anything.
const maxExcerptSource = 32 << 10

// AwaitExcerpt gives the start of a failed sync call's response a moment to
// arrive, for when the attempt is recorded before the body is read, or instead.
// Whole and Stream still give the full body afterwards.
func (x *Exchange) AwaitExcerpt() {
	if _, whole := x.Whole(); whole || x.body.source == nil {
		return
	}
	x.watch()
	_ = x.conn.socket.SetReadDeadline(time.Now().Add(watchDelay))
	for source := x.body.source; x.body.err == nil && len(x.ahead) < job.MaxResponseBytes; x.Whole() {
		if _, err := source.Peek(source.Buffered() + 1); err != nil {
			return
		}
	}
}

// RecordFailure adds to a sync call's latest attempt, if that failed, the start
// of its response as far as it has been read.
func (x *Exchange) RecordFailure(j *job.Job) {
	if x.failed && x.status != 0 && x.status == j.LastAttempt().StatusCode {
		x.recordExcerpt(j)
	}
}

func (x *Exchange) recordExcerpt(j *job.Job) {
	j.Attempts[len(j.Attempts)-1].ResponseBody = job.Clip(x.excerpt(j), job.MaxResponseBytes)
}

// excerpt returns the start of the response's body as text without secrets.
func (x *Exchange) excerpt(j *job.Job) string {
	text, cut := x.ahead, !x.body.isComplete() || x.truncated
	if len(text) == 0 {
		return ""
	}
	if encoding := x.head.contentEncoding(); encoding != "" {
		var whole bool
		text, whole = decompress(encoding, text[:min(len(text), maxExcerptSource)])
		if cut = !whole; cut && len(text) == 0 {
			// Bytes that cannot be read cannot be cleared of secrets either.
			return fmt.Sprintf("(not kept: relay could not decode the Content-Encoding %.20q)", encoding)
		}
	}
	if len(text) > job.MaxResponseBytes {
		text, cut = text[:job.MaxResponseBytes], true
	}
	return x.scrub(j, string(text), cut)
}

// contentEncoding lists the codings that were applied to the body.
func (h *head) contentEncoding() string {
	var codings []string
	for _, f := range h.fields {
		if f.kind == contentEncoding && len(f.value) > 0 && !equalFold(f.value, "identity") {
			codings = append(codings, string(f.value))
		}
	}
	return strings.Join(codings, ", ")
}

// decompress returns as much as an attempt keeps, from a body that may be
// cut off. zstd is left out: a few bytes of it can demand a window of 512 MB.
func decompress(encoding string, packed []byte) (text []byte, whole bool) {
	var out capped
	err := errors.ErrUnsupported
	switch strings.ToLower(encoding) {
	case "gzip", "x-gzip":
		_, err = fasthttp.WriteGunzip(&out, packed)
	case "deflate":
		_, err = fasthttp.WriteInflate(&out, packed)
	case "br":
		_, err = fasthttp.WriteUnbrotli(&out, narrowWindow(packed))
	}
	return out, err == nil
}

// narrowWindow returns a Brotli stream that asks for a window of at most 256 KiB. A
// decoder fills its whole window before it yields a byte, and a few bytes can ask for
// 16 MiB. The stream's start decodes the same, since nothing in it can refer further back.
func narrowWindow(packed []byte) []byte {
	// In the first four bits, a one and then n from 1 to 7 ask for 2^(17+n) bytes (RFC 7932, 9.1).
	const smallest = 0b0011
	if packed[0]&1 == 0 || packed[0]&0b1110 == 0 {
		return packed
	}
	narrow := bytes.Clone(packed)
	narrow[0] = narrow[0]&^0b1111 | smallest
	return narrow
}

// capped is a buffer that fails once it holds all that an attempt keeps.
type capped []byte

func (c *capped) Write(p []byte) (int, error) {
	n := min(len(p), job.MaxResponseBytes-len(*c))
	if *c = append(*c, p[:n]...); n < len(p) {
		return n, io.ErrShortWrite
	}
	return n, nil
}
