// Package reading bounds the memory that it takes to answer reads of records, lists, exports
// and kept responses. Its budgets are the process's, since memory is: both ports share them.
//
// Work and replies have a budget each. A client decides how long its reply is held, and
// must not be able to stop others' lists and searches by being slow.
package reading

import (
	"bytes"
	"io"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
)

const (
	// freeBytes is the largest reply that is not counted, and so never waits. A connection's
	// own buffers are about as large.
	freeBytes = 64 << 10
	maxWait   = 30 * time.Second
)

var (
	work    = newBudget(128 << 20)
	replies = newBudget(192 << 20)

	errNoRoom = httpd.NewError(fasthttp.StatusServiceUnavailable, "buffers_full",
		"large reads that are under way, or whose callers are slow to take them, have all the memory that this key can get; retry shortly")
)

// Reader is a call that reads. All calls with the same Actor have one share of each budget.
type Reader struct {
	Call  *fasthttp.RequestCtx
	Actor string
}

// ReserveWork waits for the memory to find and gather a reply.
func (r Reader) ReserveWork(bytes int) (release func(), _ error) {
	return r.reserve(work, bytes, maxWait)
}

// ReserveReply waits for memory that will be held for as long as the client takes to read.
func (r Reader) ReserveReply(bytes int) (release func(), _ error) {
	if bytes <= freeBytes {
		return func() {}, nil
	}
	return r.reserve(replies, bytes, maxWait)
}

func (r Reader) reserve(b *budget, bytes int, wait time.Duration) (release func(), _ error) {
	release, ok := b.take(r.Actor, bytes, wait)
	if !ok {
		return nil, errNoRoom
	}
	return release, nil
}

// CountReply counts the reply that has been set until it is sent. It does not wait for
// room, since the reply would be in memory meanwhile.
func (r Reader) CountReply() error {
	if r.Call.Response.IsBodyStream() || len(r.Call.Response.Body()) <= freeBytes {
		return nil
	}
	body := r.Call.Response.Body()
	release, err := r.reserve(replies, len(body), 0)
	if err != nil {
		return err
	}
	r.Call.SetBodyStream(Releasing(io.NopCloser(bytes.NewReader(body)), release), len(body))
	return nil
}

// Releasing returns a reply's body that calls release once fasthttp has closed it, as it
// does however the reply ends.
func Releasing(body io.ReadCloser, release func()) io.ReadCloser { return releasing{body, release} }

type releasing struct {
	io.ReadCloser
	release func()
}

func (r releasing) Close() error {
	defer r.release()
	return r.ReadCloser.Close()
}
