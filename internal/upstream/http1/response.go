package http1

import (
	"io"
	"slices"
	"time"
)

const (
	// StartBytes is how much of a body is held outside any budget. It is more than is
	// shown of one, because a decoder may need that before it yields anything.
	StartBytes = 32 << 10
	// maxGathered is the longest body that Gather tries to read in one piece.
	maxGathered = 128 << 10
)

// Err returns how the response's body has ended: io.EOF if properly, and nil if it has not.
func (x *Exchange) Err() error { return x.body.err }

// IsComplete reports whether the body has been read to its proper end.
func (x *Exchange) IsComplete() bool { return x.body.err == io.EOF } //nolint:errorlint // it is never wrapped

// Length returns that of the body, or -1 if it is not known.
func (x *Exchange) Length() int { return int(x.body.length) }

// Prolong gives the rest of the body until deadline, which may be zero, and makes a silence an error.
func (x *Exchange) Prolong(deadline time.Time, silence time.Duration) {
	x.Deadline, x.idleTimeout = deadline, silence
	x.arm(x.conn.socket)
}

// Read reads the body past Received, as it arrives.
func (x *Exchange) Read(p []byte) (int, error) { return x.body.Read(p) }

// receive reads the body into Received until that holds size bytes. Without
// wait it takes only what has already been read from the connection.
func (x *Exchange) receive(size int, wait bool) {
	for x.body.err == nil && len(x.Received) < size {
		held := len(x.Received)
		if held == cap(x.Received) {
			x.Received = slices.Grow(x.Received, min(size-held, max(held, readBufferBytes)))
		}
		n, _ := x.body.read(x.Received[held:min(size, cap(x.Received))], wait)
		if n == 0 {
			return
		}
		x.Received = x.Received[:held+n]
	}
}

// ReadArrived adds to Received what needs no system call, and reports whether that completes the body.
func (x *Exchange) ReadArrived() (complete bool) {
	if x.body.source == nil {
		return false
	}
	x.receive(len(x.Received)+x.body.source.Buffered(), false)
	return x.IsComplete()
}

// Gather is ReadArrived with all that the system holds of a body of moderate length. That
// is often the whole of it, which then needs no watch and goes on in one piece.
func (x *Exchange) Gather() (complete bool) {
	uploading := x.upload != nil && x.upload.poll() == sending // then the body's end must wait for the upload's
	if x.body.err == nil && x.body.length >= 0 && x.body.length <= maxGathered && !uploading {
		x.conn.mode = arrivedOnly
		x.receive(x.Length(), true)
		x.conn.mode = untilDeadline
		if IsTimeout(x.body.err) { // the rest has yet to arrive
			x.body.err = nil
		}
	}
	return x.IsComplete()
}

// AwaitStart gives the first size bytes of the body a moment to be Received. The rest can still be read.
func (x *Exchange) AwaitStart(size int) {
	if x.ReadArrived() || x.body.source == nil {
		return
	}
	x.arm(x.conn.socket)
	_ = x.conn.SetReadDeadline(time.Now().Add(watchDelay))
	for source := x.body.source; x.body.err == nil && len(x.Received) < size; x.ReadArrived() {
		if _, err := source.Peek(source.Buffered() + 1); err != nil {
			return
		}
	}
}

// ReadUpTo reads the body to its end or to limit, and counts the bytes. Received
// then holds all of that with keep, and otherwise its start.
func (x *Exchange) ReadUpTo(limit int, keep bool) (read int64) {
	if x.Head.isCut && x.body.err == nil { // the close did not end an empty body: it came before the body
		x.body.fail(io.EOF)
	}
	size := limit + 1 // the byte that tells a body of just the limit from a longer one
	x.receive(min(size, StartBytes), true)
	if keep {
		x.receiveReserved(size)
	}
	read = int64(len(x.Received))
	if x.body.err == nil {
		n, _ := io.CopyN(io.Discard, &x.body, int64(size)-read)
		read += n
	}
	if read > int64(limit) {
		x.Received, x.Truncated = x.Received[:min(len(x.Received), limit)], true
		if x.upload != nil && x.Head.Status/100 == 2 {
			// An upstream that answers as it reads would stop reading if relay did.
			_, _ = io.CopyN(io.Discard, &x.body, 2*int64(x.bodyBytes))
		}
	}
	return read
}

// receiveReserved is receive within the memory's budget. A body of unknown length takes
// it step by step, since most never come near the limit, and a stream may last for minutes.
func (x *Exchange) receiveReserved(size int) {
	for x.body.err == nil && len(x.Received) < size {
		next := min(size, 2*len(x.Received))
		if x.body.length >= 0 {
			next = int(min(int64(size), x.body.length))
		}
		if x.memory != nil {
			if err := x.memory.Reserve(x.Context(), next-len(x.Received)); err != nil {
				x.body.fail(err)
				return
			}
			x.allowForWaits()
		}
		x.Received = append(make([]byte, 0, next), x.Received...)
		x.receive(next, true)
	}
}
