package upstream

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

// maxDrainBytes is how much of a job's response is read to save its connection.
const maxDrainBytes = 32 << 10

// excerpt returns the start of the response's body as text without secrets.
func (x *Exchange) excerpt(j *job.Job, mode job.Mode) string {
	if _, whole := x.Whole(); !whole && mode == job.Async {
		// One deadline for the whole read, so that an endless body holds no worker.
		x.deadline = time.Now().Add(min(x.route.Timeout, x.route.StreamIdleTimeout))
		x.watch()
		x.readAhead(maxDrainBytes)
	} else if !whole && x.body.chunks == nil {
		x.readAhead(x.body.source.Buffered()) // a sync caller is not kept waiting for this
	}
	text, cut := x.ahead, !errors.Is(x.body.err, io.EOF)
	if len(text) == 0 {
		return ""
	}
	if encoding := string(x.Header.ContentEncoding()); encoding != "" && !strings.EqualFold(encoding, "identity") {
		var whole bool
		text, whole = decompress(encoding, text)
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
		_, err = fasthttp.WriteUnbrotli(&out, packed)
	}
	return out, err == nil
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
