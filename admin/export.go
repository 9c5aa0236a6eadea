package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

const exportBufferBytes = 32 << 10

// exportDead streams dead jobs through a pipe, so that it holds one record at a
// time. The pipe carries the Store's error to fasthttp, which then drops the
// connection without the last chunk: a cut-off export never looks whole.
func (a *Admin) exportDead(ctx context.Context, c *fasthttp.RequestCtx) error {
	filter, err := parseDeadQuery(c, nil)
	if err != nil {
		return err
	}
	if err := a.checkRoute(ctx, filter.Route); err != nil {
		return err
	}

	pr, pw := io.Pipe()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stream := &exportStream{Reader: bufio.NewReaderSize(pr, exportBufferBytes), pipe: pr, cancel: cancel}
	go func() { // until the export ends or the stream is closed
		err := a.writeExport(ctx, filter, pw)
		if err != nil && ctx.Err() == nil {
			a.opts.Logger.Error("an export of the DLQ was cut off", "err", err)
		}
		pw.CloseWithError(err)
	}()

	// An error before the first byte can still be told in a proper reply.
	if _, err := stream.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		stream.Close()
		return err
	}
	c.SetContentType("application/x-ndjson")
	c.Response.Header.Set("Content-Disposition", `attachment; filename="relay-dlq.jsonl"`)
	c.SetBodyStream(stream, -1)
	return nil
}

func (a *Admin) writeExport(ctx context.Context, f job.Filter, w io.Writer) error {
	buffered := bufio.NewWriterSize(w, exportBufferBytes)
	lines := json.NewEncoder(buffered)
	if err := a.opts.Store.Export(ctx, f, func(r job.Record) error { return lines.Encode(r) }); err != nil {
		return err
	}
	return buffered.Flush()
}

// exportStream is the reply's body. fasthttp closes it however the reply ends.
type exportStream struct {
	*bufio.Reader
	pipe   *io.PipeReader
	cancel context.CancelFunc
}

func (s *exportStream) Close() error {
	s.cancel()
	return s.pipe.Close()
}
