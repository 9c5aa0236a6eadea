package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/upstream/http1"
)

// A stream copies through a small buffer until a read fills it, so that a
// thousand slow event streams cost little and a download still goes in big steps.
const (
	smallCopyBytes = 2 << 10
	largeCopyBytes = 64 << 10
)

// stream is a response body that fasthttp writes after the handler has returned.
type stream struct {
	start  []byte    // what had arrived by then
	rest   io.Reader // nil if that was all
	call   *call
	direct bool       // write to the socket itself
	status job.Status // of the call, if the body goes through whole
}

// stream passes on a response that is large or still arriving. If that goes on after
// the handler, the stream's Close ends the call.
func (c *call) stream() {
	rest, length := c.attempt.Stream()
	if !c.attempt.IsUploading() {
		c.releaseBody() // no retry can follow
		if rest != nil {
			c.bodyBuffer = nil // the stream may last long
		}
	}
	// fasthttp flushes each chunk, but would buffer a body of known length.
	s := &stream{start: c.attempt.Received, rest: rest, call: c, direct: length >= 0, status: c.ending}
	c.ending = job.Cancelled // until the caller has had it all
	if length < 0 && !c.ctx.Request.Header.IsHTTP11() {
		s.writeUntilClose()
		return
	}
	c.ctx.Response.ImmediateHeaderFlush = true
	c.ctx.Response.SetBodyStream(s, length)
	c.isStreaming = true
}

// writeUntilClose serves an HTTP/1.0 caller, who cannot read chunks.
func (s *stream) writeUntilClose() {
	ctx := s.call.ctx
	s.call.closeWithoutReply()
	ctx.SetConnectionClose()
	_, err := ctx.Conn().Write(ctx.Response.Header.Header())
	if err == nil {
		_, err = s.WriteTo(ctx.Conn())
	}
	if err != nil {
		httpd.Cut(ctx.Conn())
	}
}

// Read is never called, but fasthttp asks for an io.Reader.
func (*stream) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

// SupportsBodyWriteTo makes fasthttp use WriteTo.
func (*stream) SupportsBodyWriteTo() bool { return true }

// WriteTo copies the body. After an error fasthttp closes the connection short
// of the body's end, so the caller cannot take a part for the whole.
func (s *stream) WriteTo(w io.Writer) (written int64, _ error) {
	c, client := s.call, s.call.ctx.Conn()
	if s.direct {
		w = client // the header has been flushed
	}
	defer context.AfterFunc(c.proxy.alive, func() { httpd.Cut(client) })()

	var buf []byte
	var err error
	for part := s.start; ; {
		if len(part) > 0 {
			if _, err := w.Write(part); err != nil {
				return written, s.broke(err, true)
			}
			written += int64(len(part))
		}
		switch {
		case s.rest == nil || errors.Is(err, io.EOF):
			c.ending = s.status
			return written, nil
		case err != nil:
			return written, s.broke(err, c.waiting.Err() != nil)
		case buf == nil:
			buf = make([]byte, smallCopyBytes)
		case len(part) == len(buf) && len(buf) < largeCopyBytes:
			large := c.proxy.copyBuffers.Get().(*[largeCopyBytes]byte)
			defer c.proxy.copyBuffers.Put(large)
			buf = large[:]
		}
		var n int
		n, err = s.rest.Read(buf)
		part = buf[:n]
	}
}

// broke notes in the call's last attempt why its body was cut short.
func (s *stream) broke(err error, atCaller bool) error {
	c := s.call
	attempt := &c.job.Attempts[len(c.job.Attempts)-1]
	c.ending = job.Failed
	switch {
	case c.proxy.alive.Err() != nil:
		attempt.Error = errAborted.Error()
	case atCaller:
		c.ending, attempt.Error = job.Cancelled, httpd.ErrClientLeft.Error()
	case errors.Is(err, http1.ErrUploadCut):
		attempt.Error, c.job.OutcomeUnknown = err.Error(), true
	case errors.Is(err, os.ErrDeadlineExceeded):
		attempt.Error = fmt.Sprintf("the response body was silent for %v, the route's stream_idle_timeout_ms", c.route.StreamIdleTimeout)
	default:
		attempt.Error = "the upstream broke off its response body"
	}
	return err
}

// Close is called once, whether or not the body was written.
func (s *stream) Close() error {
	s.call.log()
	s.call.release()
	return nil
}
