package upstream

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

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
		var ok bool
		if text, ok = decompress(encoding, text); !ok {
			// Bytes that cannot be read cannot be cleared of secrets either.
			return fmt.Sprintf("(not kept: relay could not decode the Content-Encoding %.20q)", encoding)
		}
	}
	if len(text) > job.MaxResponseBytes {
		text, cut = text[:job.MaxResponseBytes], true
	}
	return x.scrub(j, string(text), cut)
}

// decompress returns just over what an attempt keeps, from a body that may be cut off.
func decompress(encoding string, packed []byte) (text []byte, ok bool) {
	var r io.Reader
	var err error
	switch strings.ToLower(encoding) {
	case "gzip", "x-gzip":
		r, err = gzip.NewReader(bytes.NewReader(packed))
	case "deflate":
		r, err = zlib.NewReader(bytes.NewReader(packed))
	default:
		return nil, false
	}
	if err != nil {
		return nil, false
	}
	text, err = io.ReadAll(io.LimitReader(r, job.MaxResponseBytes+1))
	return text, err == nil || len(text) > 0
}
