package proxy

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
)

// firstInflatedBytes is also about what a gzip reader takes.
const firstInflatedBytes = 32 << 10

// isGzipped reads the Content-Encoding of a batch.
func isGzipped(h *fasthttp.RequestHeader) (bool, error) {
	switch encoding := strings.ToLower(string(h.ContentEncoding())); encoding {
	case "", "identity":
		return false, nil
	case "gzip", "x-gzip":
		return true, nil
	default:
		return false, httpd.NewError(fasthttp.StatusBadRequest, "invalid_header",
			fmt.Sprintf("Content-Encoding: a batch is plain or gzip, not %.40q", encoding))
	}
}

// inflate decompresses a batch, within the limits of a body that arrives plain. The
// loan that holds the compressed bytes grows by the text's capacity.
func (p *Proxy) inflate(compressed []byte, loan *httpd.Loan) (text []byte, err error) {
	limits := &p.Routes.Config().Server
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	for err == nil && int64(len(text)) < limits.MaxBodyBytes {
		if len(text) == cap(text) {
			room := min(max(firstInflatedBytes, 2*len(text)), int(limits.MaxBodyBytes))
			if err := loan.Grow(int64(len(compressed)+room), limits.MaxBufferedBytes); err != nil {
				return text, err
			}
			text = append(make([]byte, 0, room), text...)
		}
		var n int
		n, err = reader.Read(text[len(text):cap(text)])
		text = text[:len(text)+n]
	}
	if err == nil { // the text has reached the limit, and must end there
		_, err = io.CopyN(io.Discard, reader, 1)
	}
	switch {
	case errors.Is(err, io.EOF):
		return text, nil
	case err == nil:
		return text, httpd.NewError(fasthttp.StatusRequestEntityTooLarge, "body_too_large",
			fmt.Sprintf("decompressed, the batch is larger than server.max_body_bytes (%d); split it, or send it with `relay submit`", limits.MaxBodyBytes))
	}
	return text, httpd.NewError(fasthttp.StatusBadRequest, "invalid_request",
		fmt.Sprintf("the batch has Content-Encoding: gzip, but is not whole and valid gzip (%v)", err))
}
