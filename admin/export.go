package admin

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"

	"github.com/valyala/fasthttp"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/store"
)

const exportBufferBytes = 32 << 10

// exportDead streams dead jobs through a pipe, so that it holds one record at a
// time. The pipe carries the Store's error to fasthttp, which then drops the
// connection without the last chunk: a cut-off export never looks whole.
func (a *Admin) exportDead(ctx context.Context, c *fasthttp.RequestCtx) error {
	var limit int
	filter, err := parseDeadQuery(c, options{"limit": limitOption(&limit, math.MaxInt32)})
	if err != nil {
		return err
	}
	if err := a.checkRoute(ctx, filter.Route); err != nil {
		return err
	}

	release, err := a.reserveExport(ctx, c, filter.Route)
	if err != nil {
		return err
	}
	// This comes second, so that exports which wait for slow ones hold up no list.
	endSearch, err := readerOf(c).ReserveWork(searchBytes)
	if err != nil {
		release()
		return err
	}
	defer endSearch()
	pr, pw := io.Pipe()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stream := &exportStream{Reader: bufio.NewReaderSize(pr, exportBufferBytes), pipe: pr, cancel: cancel}
	selection := job.Selection{Filter: filter, Limit: limit}
	entry := auditEntry(c, "export", filter.Route, 0, describe(selection))
	go func() { // until the export ends or the stream is closed
		defer release()
		count, err := a.writeExport(ctx, selection, pw)
		if entry.Count = count; err == nil || count > 0 {
			a.opts.Audit.Record(entry)
		}
		if err != nil && ctx.Err() == nil {
			a.opts.Logger.Error("an export of the DLQ was cut off", "err", err)
		}
		pw.CloseWithError(err)
	}()

	// The search is over by the first byte, and its error can still be told in a
	// proper reply. From then on, a caller who leaves makes the next write fail.
	_, err = whileCallerWaits(ctx, c, func(ctx context.Context) ([]byte, error) {
		defer context.AfterFunc(ctx, cancel)()
		return stream.Peek(1)
	})
	if err != nil && !errors.Is(err, io.EOF) {
		stream.Close()
		return err
	}
	c.SetContentType("application/x-ndjson")
	c.Response.Header.Set("Content-Disposition", `attachment; filename="relay-dlq.jsonl"`)
	c.SetBodyStream(stream, -1)
	return nil
}

// reserveExport waits for the memory that an export holds while its client reads: an entry
// for each dead job that it may select, and a batch of jobs, whose last may be of any size.
func (a *Admin) reserveExport(ctx context.Context, c *fasthttp.RequestCtx, route string) (release func(), _ error) {
	const entryBytes, batchBytes = 64, 1 << 20
	stats, err := a.opts.Store.Stats(ctx)
	if err != nil {
		return nil, err
	}
	cfg := a.opts.Routes.Config()
	largest := cfg.Server.MaxBodyBytes
	if cfg.Inbound.Listen != "" {
		largest = max(largest, cfg.Inbound.MaxBodyBytes)
	}
	bytes := batchBytes + int(largest)
	for name, s := range stats {
		if route == "" || route == name {
			bytes += s.Dead * entryBytes
		}
	}
	return readerOf(c).ReserveReply(bytes)
}

func (a *Admin) writeExport(ctx context.Context, s job.Selection, w io.Writer) (count int, err error) {
	buffered := bufio.NewWriterSize(w, exportBufferBytes)
	err = dlq.Export(ctx, a.opts.Store, s, func(j *store.Stored) error {
		count++
		head := *j
		head.Body = nil // or the record would hold a copy
		return head.Record().WriteWithRequest(buffered, &j.Job)
	})
	if err != nil {
		return count, err
	}
	return count, buffered.Flush()
}

// exportStream is the reply's body. fasthttp closes it however the reply ends.
type exportStream struct {
	*bufio.Reader
	pipe   *io.PipeReader
	cancel context.CancelFunc
}

// SupportsBodyWriteTo has fasthttp send the whole buffer at a time, not 4 KiB.
func (*exportStream) SupportsBodyWriteTo() bool { return true }

func (s *exportStream) Close() error {
	s.cancel()
	return s.pipe.Close()
}
