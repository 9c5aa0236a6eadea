package http1

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"relay/internal/httpd/rawio"
)

const (
	// maxInlineBody fits an empty socket buffer, so writing it cannot block. A
	// larger body is written beside the read, since the upstream may answer early.
	maxInlineBody = 16 << 10
	// pieceBytes is how much of a lent body an upload holds while its write is blocked.
	pieceBytes = 64 << 10
	// uploadPoll is how often relay asks whether the upstream has taken the end
	// of a body. The system gives no signal for that.
	uploadPoll = 5 * time.Millisecond
)

// ErrUploadCut says that relay gave up sending a request which the upstream had
// answered with a 2xx.
var ErrUploadCut = errors.New("the upstream answered before it had read the request's body, and did not read the rest in time")

// upload is a request with a large body. A goroutine writes what the socket does not take at once.
type upload struct {
	conn    *conn
	written chan struct{} // closed when the write has ended
	err     error         // of the write; read it after written
	cancel  func()        // ends a wait for a lent body; nil for any other
	state   uploadState
	// overtaken says that the response began first. The upstream may then never
	// read the rest, or read it as another request.
	overtaken bool
}

type uploadState uint8

const (
	sending   uploadState = iota
	received              // the upstream's system has all of it
	abandoned             // the upstream closed the connection first
)

func startUpload(c *conn, head, body []byte) *upload {
	u := &upload{conn: c, written: make(chan struct{})}
	stream, taken := c.stream, 0
	if !c.isTLS() {
		stream = c.Conn // which takes both parts in one system call
		_ = c.raw.Control(func(fd uintptr) { taken = rawio.TryWrite(fd, head, body) })
	}
	if taken == len(head)+len(body) {
		close(u.written)
		return u
	}
	parts := net.Buffers{head[min(taken, len(head)):], body[max(0, taken-len(head)):]}
	_ = c.SetWriteDeadline(time.Time{}) // the read's deadline ends the attempt, and stop then ends this write
	go func() {
		defer close(u.written)
		_, u.err = parts.WriteTo(stream)
	}()
	return u
}

// startUploadFrom sends a lent body piece by piece, so that an upstream that is slow
// to read it does not keep all of it in memory.
func startUploadFrom(ctx context.Context, c *conn, head []byte, memory Memory) *upload {
	ctx, cancel := context.WithCancel(ctx)
	u := &upload{conn: c, written: make(chan struct{}), cancel: cancel}
	_ = c.SetWriteDeadline(time.Time{}) // as in startUpload
	go func() {
		defer close(u.written)
		piece := make([]byte, pieceBytes)
		for _, u.err = c.stream.Write(head); u.err == nil; {
			n, err := memory.ReadBody(ctx, piece)
			switch {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				c.close()
				u.err = net.ErrClosed
			default:
				_, u.err = c.stream.Write(piece[:n])
			}
		}
	}()
	return u
}

func (u *upload) isWriting() bool {
	select {
	case <-u.written:
		return false
	default:
		return true
	}
}

// unacknowledged reports whether written bytes have yet to reach the upstream,
// and whether they no longer can. They are lost if relay hangs up on a response.
func (u *upload) unacknowledged() (pending, reset bool) {
	pending = true // if relay has closed the socket
	_ = u.conn.raw.Control(func(fd uintptr) { pending, reset = rawio.Unacknowledged(fd) })
	return pending, reset
}

// poll brings the state up to date and returns it.
func (u *upload) poll() uploadState {
	if u.state == sending && !u.isWriting() && !errors.Is(u.err, net.ErrClosed) {
		if pending, reset := u.unacknowledged(); u.err != nil || pending && reset {
			u.state = abandoned
		} else if !pending {
			u.state = received
		}
	}
	return u.state
}

// stop ends the goroutine, and reports whether the connection is fit for another request.
func (u *upload) stop() (reusable bool) {
	_ = u.conn.SetWriteDeadline(time.Unix(1, 0))
	if u.cancel != nil {
		u.cancel()
	}
	<-u.written
	return u.state == received && !u.overtaken
}

// FinishUpload waits until the upstream has the whole request or has hung up on
// it. It does nothing after a refusal, when the rest is not wanted.
func (x *Exchange) FinishUpload(deadline time.Time) error {
	u := x.upload
	if u == nil || x.Head.Status/100 != 2 {
		return nil
	}
	for waited := x.waited; u.poll() == sending; {
		x.allowForWaits()
		if !time.Now().Before(deadline.Add(x.waited - waited)) {
			return ErrUploadCut
		}
		var written <-chan struct{}
		if u.isWriting() {
			written = u.written
		}
		select {
		case <-written:
		case <-time.After(uploadPoll):
		case <-x.Context().Done():
			return ErrUploadCut
		}
	}
	return nil
}

// HasUpload reports whether the request's body is large, so that a response may come before its end.
func (x *Exchange) HasUpload() bool { return x.upload != nil }

// IsUploading reports whether the Exchange may still be reading the request's body.
func (x *Exchange) IsUploading() bool { return x.upload != nil && x.upload.isWriting() }

// IsUploadAbandoned reports whether the upstream hung up before it had the whole request.
func (x *Exchange) IsUploadAbandoned() bool { return x.upload != nil && x.upload.state == abandoned }
