package httpd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// firstBodyBytes is the most that a Content-Length is taken on trust. Beyond
	// it memory follows the bytes that arrive, so a stalled client holds little.
	firstBodyBytes = 128 << 10

	// SmallBodyBytes is how much of a body ReadBody takes without room in the port's
	// budget, so that no number of large bodies can crowd out the usual ones.
	SmallBodyBytes = 64 << 10
	// portBodiesBytes is that budget. One body may go beyond it, or several that
	// had each arrived in part would wait for one another.
	portBodiesBytes = 64 << 20
	// portBodiesWait is how long a body waits for room in it. Not every vendor
	// sends a refused event again, and GitHub waits ten seconds for its reply.
	portBodiesWait = 8 * time.Second
)

// ReadBody returns the request's whole body, of at most limit bytes, which counts against
// the port's own budget until the handler returns. If it returns false, it has replied.
func ReadBody(ctx *fasthttp.RequestCtx, limit int64) ([]byte, bool) {
	return ReadBodyInto(ctx, nil, limit, "")
}

// ReadBodyInto is ReadBody that uses buf's memory if that is enough. setting names
// the limit in the configuration, if it is there.
func ReadBodyInto(ctx *fasthttp.RequestCtx, buf []byte, limit int64, setting string) ([]byte, bool) {
	var budget *Budget // a request that no Server has read has arrived whole, and needs none
	c, isServed := ctx.Conn().(*conn)
	if isServed {
		budget = &c.server.bodies
	}
	body, err := budget.read(ctx, buf, limit, c.takePortRoom)
	return body, endRead(ctx, err, limit, setting)
}

// takePortRoom gives the request's body room to grow to size.
func (c *conn) takePortRoom(size int64) error {
	if size <= SmallBodyBytes {
		return nil
	}
	budget, more := &c.server.bodies, size-SmallBodyBytes-c.portRoom
	end := time.Now().Add(portBodiesWait)
	for !budget.tryTake(more, portBodiesBytes+c.portRoom+more) { // it is enough that the others fit
		if time.Now().After(end) || c.state.Load() == evicted {
			return NewError(fasthttp.StatusServiceUnavailable, "buffers_full", "too many large requests are arriving at once; retry shortly")
		}
		budget.cutStalled()
		time.Sleep(roomInterval)
	}
	c.portRoom += more
	return nil
}

// Read is ReadBodyInto for a body that the Loan holds, of a Budget of totalLimit bytes.
func (l *Loan) Read(ctx *fasthttp.RequestCtx, buf []byte, limit, totalLimit int64) ([]byte, bool) {
	body, err := l.Budget.read(ctx, buf, limit, func(size int64) error { return l.Grow(size, totalLimit) })
	l.Set(int64(len(body)))
	return body, endRead(ctx, err, limit, "server.max_body_bytes")
}

// endRead reports whether the body was read, and otherwise replies.
func endRead(ctx *fasthttp.RequestCtx, err error, limit int64, setting string) bool {
	switch refusal, refused := errors.AsType[*Error](err); {
	case err == nil:
		_ = ctx.Request.CloseBodyStream() // tells finish that nothing is left to read
		return true
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		message := fmt.Sprintf("the body is larger than the limit of %d bytes; send less", limit)
		if setting != "" {
			message += ", or raise " + setting
		}
		Fail(ctx, fasthttp.StatusRequestEntityTooLarge, "body_too_large", message)
	case refused:
		refusal.Send(ctx)
	default:
		failRead(ctx, err)
	}
	return false
}

// read returns the body, or nil with an error. It calls makeRoom before the body grows to a size.
func (b *Budget) read(ctx *fasthttp.RequestCtx, buf []byte, limit int64, makeRoom func(size int64) error) ([]byte, error) {
	switch declared := int64(ctx.Request.Header.ContentLength()); { // negative if chunked
	case !ctx.Request.IsBodyStream():
		return buf[:0], nil
	case declared > limit:
		return nil, fasthttp.ErrBodyTooLarge
	case declared >= 0 && declared <= prefetchBytes: // fasthttp has read it all
		body := withRoom(buf[:0], declared)[:declared]
		_, err := io.ReadFull(ctx.RequestBodyStream(), body)
		if err := cmp.Or(err, makeRoom(declared)); err != nil {
			return nil, err
		}
		return body, nil
	}
	c := ctx.Conn().(*conn)
	state := c.state.Load()
	c.setState(receiving) // or slow senders could hold all the port's connections
	body, err := b.receive(ctx, buf[:0], limit, makeRoom)
	if !c.setState(state) {
		return nil, c.server.connections.full()
	}
	return body, err
}

// receive reads a body in steps that grow.
func (b *Budget) receive(ctx *fasthttp.RequestCtx, body []byte, limit int64, makeRoom func(size int64) error) ([]byte, error) {
	c, stream := ctx.Conn().(*conn), ctx.RequestBodyStream()
	declared := int64(ctx.Request.Header.ContentLength())
	most, size := declared, min(declared, firstBodyBytes)
	if declared < 0 {
		most, size = limit, min(limit, prefetchBytes)
	}
	c.stalledAt.Store(time.Now().Add(stallTime).UnixNano())
	for {
		asked := time.Now()
		if err := makeRoom(size); err != nil {
			return nil, err
		}
		c.credit(time.Since(asked)) // that wait was not the sender's doing

		var err error
		body = withRoom(body, size)
		b.addSender(c)
		body, err = c.fill(body, size, stream)
		if err == nil && size == most {
			err = expectEnd(stream)
		}
		switch wasCut := b.removeSender(c); {
		case wasCut:
			return nil, NewError(fasthttp.StatusServiceUnavailable, "buffers_full",
				"the body arrived slowly while other requests needed its room in memory; send it again without pauses")
		case errors.Is(err, io.EOF) && int64(len(body)) < declared:
			return nil, io.ErrUnexpectedEOF // fasthttp takes a cut-off body for a whole one
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil:
			return nil, err
		}
		switch {
		case declared < 0:
			size = min(most, 2*size)
		case 8*size < declared:
			size *= 4 // few steps leave little garbage
		default:
			size = declared
		}
		// A client that gets this far has earned more time.
		doublings := max(1, size/int64(len(body))/2)
		_ = c.SetReadDeadline(time.Now().Add(time.Duration(doublings) * readTimeout))
	}
}

func withRoom(body []byte, size int64) []byte {
	if int64(cap(body)) >= size {
		return body
	}
	return append(make([]byte, 0, size), body...)
}

// fill reads until body has this size, or the stream gives an error.
func (c *conn) fill(body []byte, size int64, stream io.Reader) ([]byte, error) {
	for int64(len(body)) < size {
		n, err := stream.Read(body[len(body):size])
		body = body[:len(body)+n]
		if err != nil {
			return body, err
		}
		c.credit(time.Duration(n) * time.Second / minBytesPerSecond)
	}
	return body, nil
}

// expectEnd returns io.EOF if a body that has reached its limit ends there.
func expectEnd(stream io.Reader) error {
	n, err := io.CopyN(io.Discard, stream, 1)
	if n > 0 {
		return fasthttp.ErrBodyTooLarge
	}
	return err
}
