package proxy

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
	"relay/internal/httpd/auth"
	"relay/internal/httpd/reading"
	"relay/internal/job"
	"relay/internal/observe/history"
	"relay/internal/store"
)

const maxWait = time.Minute

// serveResult answers GET /api/v1/jobs/ID and GET /api/v1/jobs/ID/response, unless
// name is a route's instead.
func (p *Proxy) serveResult(ctx *fasthttp.RequestCtx, name, rest string) (served bool) {
	part, _, _ := strings.Cut(rest, "?")
	id, err := job.ParseID(name)
	if part != "" && part != "/response" || err != nil && p.Routes.Route(name) != nil {
		return false
	}
	if !p.Guard.AllowAnyOrSession(ctx) {
		return true
	}
	if err != nil {
		httpd.Fail(ctx, fasthttp.StatusNotFound, "unknown_id", err.Error())
		return true
	}
	right := auth.ReadJob
	if part != "" {
		right = auth.ReadResponse
	}
	record, caller := p.awaitRecord(ctx, id, right)
	if caller == nil {
		return true
	}
	switch reader := (reading.Reader{Call: ctx, Actor: caller.Actor}); {
	case right == auth.ReadJob:
		err = reader.Send(context.WithoutCancel(p.alive), record)
	case !hasEnded(record.Status):
		err = httpd.NewError(fasthttp.StatusConflict, "not_finished",
			fmt.Sprintf("the job is %s; ask again, with ?wait_ms=%d to wait for its end", record.Status, maxWait.Milliseconds()))
	default:
		err = p.sendResponse(reader, id)
	}
	if err != nil {
		httpd.FailStore(ctx, err)
	}
	return true
}

func hasEnded(s job.Status) bool { return s.IsFinished() || s == job.Dead }

// awaitRecord returns a job's record once the job has ended, or wait_ms is up. If it
// returns no caller, it has replied.
func (p *Proxy) awaitRecord(ctx *fasthttp.RequestCtx, id job.ID, right auth.Right) (*reading.Record, *auth.Caller) {
	var wait time.Duration
	if args := ctx.QueryArgs(); args.Has("wait_ms") {
		ms, err := strconv.ParseUint(string(args.Peek("wait_ms")), 10, 64)
		if err != nil || ms > uint64(maxWait.Milliseconds()) {
			httpd.Fail(ctx, fasthttp.StatusBadRequest, "invalid_request",
				fmt.Sprintf("wait_ms must be a whole number from 0 to %d; to wait longer, ask again", maxWait.Milliseconds()))
			return nil, nil
		}
		wait = time.Duration(ms) * time.Millisecond
	}
	record, caller := p.readRecord(ctx, id, right)
	if caller == nil || wait == 0 || hasEnded(record.Status) {
		return record, caller
	}

	// The record may hold the job's body, so a waiting caller keeps no reference to it.
	watched, unwatch := httpd.Watch(p.alive, ctx.Conn())
	defer unwatch()
	waiting, stop := context.WithDeadline(watched, ctx.Time().Add(wait))
	defer stop()
	portClosing := ctx.Done()
	go func() {
		select {
		case <-portClosing:
			stop()
		case <-waiting.Done():
		}
	}()
	if err := p.Store.Await(waiting, id); err != nil && waiting.Err() == nil {
		httpd.FailStore(ctx, err)
		return nil, nil
	}
	return p.readRecord(ctx, id, right)
}

// readRecord returns a job's record to a caller who has the right on its route. If it
// returns no caller, it has replied.
func (p *Proxy) readRecord(ctx *fasthttp.RequestCtx, id job.ID, right auth.Right) (*reading.Record, *auth.Caller) {
	record, err := reading.Find(context.WithoutCancel(p.alive), history.Requests{Store: p.Store, Log: p.History}, id)
	if err != nil {
		httpd.FailStore(ctx, err)
		return nil, nil
	}
	return record, p.Guard.Admit(ctx, right, record.Route)
}

// sendResponse replies with the response that is kept with a job.
func (p *Proxy) sendResponse(reader reading.Reader, id job.ID) error {
	kept, err := p.Store.Response(p.alive, id)
	if err != nil {
		return err
	}
	release, err := reader.ReserveReply(int(min(kept.Size, store.ResponsePieceBytes)))
	if err != nil {
		kept.Body.Close()
		return err
	}
	kept.Body = reading.Releasing(kept.Body, release)
	sendKept(reader.Call, kept)
	return nil
}

// sendKept replies with an upstream's response. It comes from relay's own origin,
// where the UI is signed in, so it may set no cookie and a browser must not run it.
func sendKept(ctx *fasthttp.RequestCtx, kept *store.ResponseStream) {
	h := &ctx.Response.Header
	if date := kept.Header.Get(fasthttp.HeaderDate); date != nil {
		// fasthttp ignores a Date that is set, but keeps one that it has parsed.
		_ = h.Read(bufio.NewReader(bytes.NewReader(fmt.Appendf(nil, "HTTP/1.1 204 \r\nDate: %s\r\n\r\n", date))))
	}
	var encodings [][]byte // fasthttp keeps just one field of this name
	for name, value := range kept.Header.All() {
		switch {
		case !job.IsForwarded(name), bytes.EqualFold(name, []byte(fasthttp.HeaderSetCookie)):
		case bytes.EqualFold(name, []byte(fasthttp.HeaderContentSecurityPolicy)), bytes.EqualFold(name, []byte(fasthttp.HeaderXContentTypeOptions)):
			// These are replaced below. To delete a field later would reorder the others.
		case bytes.EqualFold(name, []byte(fasthttp.HeaderContentEncoding)):
			encodings = append(encodings, value)
		default:
			h.AddBytesKV(name, value)
		}
	}
	h.SetContentEncodingBytes(bytes.Join(encodings, []byte(", ")))
	h.Set(fasthttp.HeaderContentSecurityPolicy, "sandbox")
	h.Set(fasthttp.HeaderXContentTypeOptions, "nosniff")
	if kept.Truncated {
		h.Set("X-Relay-Truncated", "true")
	}
	ctx.SetStatusCode(kept.Status)
	ctx.SetBodyStream(kept.Body, int(kept.Size))
}
