package httpd

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"
)

// ErrClientLeft is the cause with which a context from Watch ends when its
// client closes the connection, or its own half of it.
var ErrClientLeft = errors.New("the caller disconnected")

// Watch returns a context that ends with parent, or when the client leaves;
// fasthttp itself notices that only at its next read. No byte is consumed.
// stop must be called before the response ends, so that fasthttp can read again.
func Watch(parent context.Context, client net.Conn) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	done := make(chan struct{})
	c := client.(*conn)
	_ = c.setReadDeadlineNow(time.Time{}) // if the connection is closed, the wait says so
	go func() {
		defer close(done)
		raw, err := c.SyscallConn()
		if err == nil {
			err = raw.Read(hungUp)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			cancel(ErrClientLeft)
		}
	}()
	return ctx, func() {
		_ = c.setReadDeadlineNow(longAgo) // the next Read puts fasthttp's back
		<-done
		cancel(nil)
	}
}

// HasLeft reports whether the client has left by now, which a context from
// Watch may learn a moment later.
func HasLeft(client net.Conn) bool {
	left := true
	if raw, err := client.(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { left = hungUp(fd) })
	}
	return left
}
