package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

// dropHopByHop leaves of a response's header what may be passed on.
func dropHopByHop(h *fasthttp.ResponseHeader) {
	var drop []string
	for name, value := range h.All() {
		if !job.IsHopByHop(name) {
			continue
		}
		if string(name) != fasthttp.HeaderConnection {
			drop = append(drop, string(name))
		} else if !bytes.EqualFold(value, []byte("keep-alive")) { // the usual value names nothing new
			for listed := range strings.SplitSeq(string(value), ",") {
				drop = append(drop, strings.TrimSpace(listed))
			}
		}
	}
	for _, name := range drop {
		h.Del(name)
	}
	h.Del(fasthttp.HeaderConnection)
	h.SetProtocol(nil)
}

// body reads a response's body up to its end, and reports any other end as an error.
type body struct {
	source    *bufio.Reader // nil if there is no response
	length    int           // -1 if it is not known
	left      int           // of a known length
	chunks    io.Reader     // non-nil if it is chunked
	keepAlive bool
	err       error // sticky; io.EOF after the last byte
}

func newBody(source *bufio.Reader, h *fasthttp.ResponseHeader, method string) body {
	b := body{source: source, length: -1, keepAlive: !h.ConnectionClose()}
	switch status, length := h.StatusCode(), h.ContentLength(); {
	case length == 0, method == fasthttp.MethodHead, status == fasthttp.StatusNoContent, status == fasthttp.StatusNotModified:
		b.length, b.err = 0, io.EOF
	case length > 0:
		b.length, b.left = length, length
	case length == -1:
		b.chunks = httputil.NewChunkedReader(source)
	default: // it ends with the connection
		b.keepAlive = false
	}
	return b
}

func (b *body) Read(p []byte) (n int, _ error) {
	switch {
	case b.err != nil:
	case b.chunks != nil:
		if n, b.err = b.chunks.Read(p); errors.Is(b.err, io.EOF) {
			b.skipTrailer()
		}
	case b.length < 0:
		n, b.err = b.source.Read(p)
	default:
		n, b.err = b.source.Read(p[:min(len(p), b.left)])
		if b.left -= n; b.left == 0 {
			b.err = io.EOF
		} else if errors.Is(b.err, io.EOF) {
			b.err = io.ErrUnexpectedEOF
		}
	}
	return n, b.err
}

// skipTrailer reads past the last chunk. The body is whole by now, so a fault
// here costs only the connection.
func (b *body) skipTrailer() {
	for size := 0; size < maxResponseHeaderBytes; {
		line, err := b.source.ReadSlice('\n')
		if err != nil {
			break
		}
		if string(line) == "\r\n" {
			return
		}
		size += len(line)
	}
	b.keepAlive = false
}

// hasArrived reports whether the rest of the body can be read without waiting.
// Chunked data that only looks like its own end makes a reader wait for more.
func (b *body) hasArrived() bool {
	if b.chunks == nil {
		return b.length >= 0 && b.left <= b.source.Buffered()
	}
	buffered, _ := b.source.Peek(b.source.Buffered())
	return bytes.HasSuffix(buffered, []byte("\r\n0\r\n\r\n")) || string(buffered) == "0\r\n\r\n"
}

// readAhead reads the body into x.ahead until that holds size bytes.
func (x *Exchange) readAhead(size int) {
	for x.body.err == nil && len(x.ahead) < size {
		x.ahead = slices.Grow(x.ahead, min(size-len(x.ahead), readBufferBytes))
		n, _ := x.body.Read(x.ahead[len(x.ahead):min(size, cap(x.ahead))])
		x.ahead = x.ahead[:len(x.ahead)+n]
	}
}

// Whole returns the response's body if all of it has arrived. It is valid
// until the next Attempt.
func (x *Exchange) Whole() ([]byte, bool) {
	if x.body.source == nil {
		return nil, false
	}
	if x.body.err == nil && x.body.hasArrived() {
		x.readAhead(len(x.ahead) + x.body.source.Buffered())
	}
	return x.ahead, errors.Is(x.body.err, io.EOF)
}

// Stream returns the response's body, to be read as it arrives, and its length
// or -1. A silence of the route's stream_idle_timeout_ms is an error.
func (x *Exchange) Stream() (io.Reader, int) {
	x.watch()
	x.idleTimeout = x.route.StreamIdleTimeout
	if len(x.ahead) == 0 {
		return &x.body, x.body.length
	}
	return io.MultiReader(bytes.NewReader(x.ahead), &x.body), x.body.length
}
