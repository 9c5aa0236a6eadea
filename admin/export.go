package admin

import (
	"bufio"
	"context"
	"io"
	"math"

	"github.com/valyala/fasthttp"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/store"
)

// exportDead streams dead jobs, so that it has one batch in memory at a time.
func (a *Admin) exportDead(ctx context.Context, c *fasthttp.RequestCtx) error {
	var limit int
	filter, err := readDeadFilter(c, options{"limit": limitOption(&limit, math.MaxInt32)})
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
	selection := job.Selection{Filter: filter, Limit: limit}
	entry := auditEntry(c, "export", filter.Route, 0, describe(selection))
	return download(ctx, c, "application/x-ndjson", "relay-dlq.jsonl", func(ctx context.Context, w io.Writer) (err error) {
		defer release()
		entry.Count, err = a.writeExport(ctx, selection, w)
		if err == nil || entry.Count > 0 {
			a.opts.Audit.Record(entry)
		}
		if err != nil && ctx.Err() == nil {
			a.opts.Logger.Error("an export of the DLQ was cut off", "err", err)
		}
		return err
	})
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
	buffered := bufio.NewWriterSize(w, downloadBufferBytes)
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
