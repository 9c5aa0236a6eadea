package http1

import (
	"context"
	"errors"
	"os"
	"time"
)

const (
	// watchDelay is how long an exchange runs before it can be cancelled. Most end
	// sooner, and so need no context, goroutine or watch on their caller.
	watchDelay = 10 * time.Millisecond
	// deadlineSlack is how late that may begin, and a blocked write end. A busy
	// connection then keeps its two timers for many exchanges.
	deadlineSlack = 30 * time.Millisecond
)

// Caller is whoever waits for an exchange.
type Caller interface {
	// Context ends when the exchange is no longer wanted. It is asked for only
	// once the exchange has to wait.
	Context() context.Context
}

// Memory keeps what is large in an exchange under a budget.
type Memory interface {
	// ReadBody is io.Reader's Read of the request's body, and may wait for room.
	ReadBody(ctx context.Context, p []byte) (int, error)
	// Reserve waits until n more bytes of the response may be held.
	Reserve(ctx context.Context, n int) error
	// Waited returns how long those two have waited so far, a wait under way included.
	Waited() time.Duration
}

// watch ends the waits of one exchange: at its deadline, after a silence, or when its caller leaves.
type watch struct {
	Start    time.Time
	Deadline time.Time // zero for none

	caller      Caller
	memory      Memory          // nil for no budget
	idleTimeout time.Duration   // bounds each read too, if it is set
	waited      time.Duration   // for room; Deadline allows for it
	ctx         context.Context // the caller's, once asked for
	disarm      func() bool     // non-nil once the end of ctx closes the socket
}

// Context returns the caller's.
func (w *watch) Context() context.Context {
	if w.ctx == nil {
		w.ctx = w.caller.Context()
	}
	return w.ctx
}

// IsCancelled reports whether the caller was seen to leave.
func (w *watch) IsCancelled() bool { return w.ctx != nil && w.ctx.Err() != nil }

// Waited returns how long the exchange has waited for room in memory.
func (w *watch) Waited() time.Duration {
	w.allowForWaits()
	return w.waited
}

// arm makes the exchange cancellable, and gives its reads their real deadline.
func (w *watch) arm(s *socket) {
	if w.disarm == nil {
		w.disarm = context.AfterFunc(w.Context(), s.close)
	}
	_ = s.SetReadDeadline(w.Deadline)
}

// allowForWaits moves the deadline by the time that has gone into waiting for room,
// which is not the upstream's. It reports whether there was any since the last call.
func (w *watch) allowForWaits() bool {
	if w.memory == nil {
		return false
	}
	more := w.memory.Waited() - w.waited
	w.waited, w.Deadline = w.waited+more, w.Deadline.Add(more)
	return more > 0
}

// IsTimeout reports whether err says that a deadline has passed.
func IsTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}
