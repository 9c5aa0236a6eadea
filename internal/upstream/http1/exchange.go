// Package http1 sends a request and reads its response, in HTTP/1.1 over connections of its own.
//
// The ready-made clients resend requests unasked or cannot be cancelled. Here a
// request is written once, and its Exchange knows whether it was written.
package http1

import (
	"context"
	"errors"
	"time"
)

// Exchange sends requests, one after another, and holds the latest response. For
// each, call Begin, fill in Request, call RoundTrip, and Close.
type Exchange struct {
	// These keep their memory between requests.
	Request  []byte // all that comes before the body
	Head     Head
	Received []byte // the start of the response's body, or all of it

	progress
}

type progress struct {
	watch
	Sent      bool // the upstream may have seen the request
	Truncated bool // ReadUpTo stopped at its limit

	transport *Transport
	conn      *conn
	bodyBytes int     // of the request
	upload    *upload // nil unless the request's body is large
	body      body
}

// Begin starts the clock. The exchange ends after timeout, or at limit unless that is zero. memory may be nil.
func (x *Exchange) Begin(t *Transport, caller Caller, memory Memory, timeout time.Duration, limit time.Time) {
	now := time.Now()
	x.progress = progress{transport: t, watch: watch{Start: now, Deadline: earlier(now.Add(timeout), limit), caller: caller, memory: memory}}
	x.Request, x.Head.Status, x.Received = x.Request[:0], 0, x.Received[:0]
}

// RoundTrip sends Request and a body of size bytes, which is read from Begin's memory if
// it is nil. It returns when the response's head had come, or the failure. If that
// comes after the status line, Head.Status is set.
func (x *Exchange) RoundTrip(to *Address, method string, body []byte, size int) (time.Time, error) {
	x.bodyBytes = size
	if size <= maxInlineBody {
		x.Request = append(x.Request, body...)
	}
	if err := x.send(to, body); err != nil {
		return time.Now(), err
	}
	if err := x.Head.Read(x.conn.reader); err != nil {
		x.body.fail(err)
		return time.Now(), err
	}
	x.body = newBody(x.conn.reader, &x.Head, method)
	if x.upload != nil {
		x.upload.overtaken, _ = x.upload.unacknowledged()
		x.upload.poll()
	}
	now := time.Now()
	x.conn.renew(now, x.Head.keepAlive)
	return now, nil
}

// send writes the request once, on an idle connection that is still alive or else on a new one.
func (x *Exchange) send(to *Address, body []byte) error {
	now, idle := x.Start, &x.transport.idle
	if x.ctx != nil { // there has been a wait since Begin
		now = time.Now()
	}
	for c := idle.get(to.Origin, now); c != nil; c = idle.get(to.Origin, now) {
		x.use(c)
		if x.bodyBytes <= maxInlineBody {
			if err := c.sendIfAlive(x.Request); !errors.Is(err, errStale) {
				x.Sent = true
				return err
			}
		} else if c.isAlive() {
			return x.write(body)
		}
		c.close()
	}
	x.conn = nil
	ctx, cancel := context.WithDeadline(x.Context(), x.Deadline)
	defer cancel()
	c, err := x.transport.dial(ctx, to)
	if err != nil {
		return err
	}
	x.use(c)
	x.arm(c.socket)
	return x.write(body)
}

func (x *Exchange) use(c *conn) {
	x.conn, c.watch = c, &x.watch
	if latest := x.Deadline.Add(deadlineSlack); c.writeBy.Before(x.Deadline) || c.writeBy.After(latest) {
		_ = c.SetWriteDeadline(latest)
	}
	watchAt := x.Start.Add(watchDelay)
	if latest := earlier(watchAt.Add(deadlineSlack), x.Deadline); c.readBy.Before(watchAt) || c.readBy.After(latest) {
		_ = c.SetReadDeadline(latest)
	}
}

func (x *Exchange) write(body []byte) (err error) {
	x.Sent = true
	switch {
	case x.bodyBytes <= maxInlineBody:
		_, err = x.conn.stream.Write(x.Request)
	case body == nil:
		x.upload = startUploadFrom(x.Context(), x.conn, x.Request, x.memory)
	default:
		x.upload = startUpload(x.conn, x.Request, body)
	}
	return err
}

// Close ends the exchange, and keeps its connection for another if that is safe.
func (x *Exchange) Close() {
	c := x.conn
	if c == nil {
		return
	}
	complete := x.ReadArrived()
	// Whatever a refusal's connection still holds of a large body, the upstream may not read it.
	uploaded := x.upload == nil || x.upload.stop() && x.Head.Status/100 == 2
	intact := x.disarm == nil || x.disarm()
	x.conn, x.upload, x.body.source = nil, nil, nil
	if complete && uploaded && intact && x.body.reusable && c.isDrained() {
		x.transport.idle.put(c)
	} else {
		c.close()
	}
}
