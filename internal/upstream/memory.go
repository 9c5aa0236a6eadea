package upstream

import (
	"context"
	"time"
)

// longWait is a wait for room after which an upstream may have given up on relay.
const longWait = time.Second

// Memory keeps what is large in a job's attempt under the dispatcher's budgets.
type Memory interface {
	// LendBody reports whether the job's body is a large one. If so, it takes the body
	// out of the job, and ReadBody is the only way to it.
	LendBody() bool
	// ReadBody is io.Reader's Read, and may wait for room.
	ReadBody(ctx context.Context, p []byte) (int, error)
	// Reserve waits until n more bytes of the response may be held.
	Reserve(ctx context.Context, n int) error
	// Waited returns how long those two have waited so far, a wait under way included.
	Waited() time.Duration
}

// allowForWaits moves the deadline by the time that has gone into waiting for room,
// which is not the upstream's. It reports whether there was any since the last call.
func (x *Exchange) allowForWaits() bool {
	if x.memory == nil {
		return false
	}
	more := x.memory.Waited() - x.waited
	x.waited, x.deadline = x.waited+more, x.deadline.Add(more)
	return more > 0
}

// readKept reads up to size bytes of the body into x.ahead, and reserves the memory
// for all but their start. A body of unknown length takes it step by step, since
// most never come near the limit, and a stream may last for minutes.
func (x *Exchange) readKept(size int) {
	x.readAhead(min(size, maxExcerptSource), true)
	for x.body.err == nil && len(x.ahead) < size {
		next := min(size, 2*len(x.ahead))
		if x.body.length >= 0 {
			next = int(min(int64(size), x.body.length))
		}
		if x.memory != nil {
			if err := x.memory.Reserve(x.context(), next-len(x.ahead)); err != nil {
				x.body.fail(err)
				return
			}
			x.allowForWaits()
		}
		x.ahead = append(make([]byte, 0, next), x.ahead...)
		x.readAhead(next, true)
	}
}
