package admin

import (
	"context"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd/reading"
)

const (
	// itemBytes is ample for an item of a list, and its JSON.
	itemBytes = 8 << 10
	// searchBytes is for a call that reads or selects any number of jobs.
	searchBytes = 8 << 20
)

func readerOf(c *fasthttp.RequestCtx) reading.Reader {
	return reading.Reader{Call: c, Actor: callerOf(c).Actor}
}

// budgeted has a list, a search or a bulk call wait for the memory that its work takes.
func budgeted(h handler) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		args := c.QueryArgs()
		bytes := itemBytes * min(max(args.GetUintOrZero("limit"), defaultPageSize), maxPageSize)
		if c.IsPost() || len(args.Peek("text"))+len(args.Peek("q")) > 0 {
			bytes += searchBytes
		}
		release, err := readerOf(c).ReserveWork(bytes)
		if err != nil {
			return err
		}
		defer release()
		return h(ctx, c)
	}
}
