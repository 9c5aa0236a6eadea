package wal

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"
)

const (
	// maxBatchBytes ends a batch, so that buffers stay small. No timer does:
	// what arrives during one sync is the next batch.
	maxBatchBytes = 2 << 20
	// lazyDelay is how long a Lazy write waits for another to share a sync with.
	lazyDelay = 5 * time.Millisecond
	// retryDelay spaces the tries of Persistent writes while the disk fails.
	retryDelay = 100 * time.Millisecond
)

// Write is a request to append records. Writes are committed in the order
// submitted, but for those that have a Recheck.
type Write struct {
	Records []Record

	// Done is told the records' places once they are synced, or that the write
	// failed. Unless the disk failed twice over, a failed write left nothing.
	// Done is called by the writer, in the log's order, and must not
	// wait or keep at.
	Done func(at []Pos, err error)

	// Lazy lets the write wait a few milliseconds for a sync that is needed anyway.
	Lazy bool
	// Attended promises a call of Attend right after Submit.
	Attended bool
	// Persistent keeps the write first in line through failures, until Close.
	Persistent bool

	// Recheck says at the last moment whether record i should still be written;
	// if not, its place is the zero Pos. Such a write leads its batch, so every
	// record before it in the log has had its Done.
	Recheck func(i int) bool

	rotate bool
}

// Submit queues w and returns at once. The log owns w until its Done, which is
// not called if Submit fails.
func (l *Log) Submit(w *Write) error {
	l.mu.Lock()
	if l.closing {
		l.mu.Unlock()
		return ErrClosed
	}
	if w.Recheck != nil {
		l.waiting = slices.Insert(l.waiting, 0, w)
	} else {
		l.waiting = append(l.waiting, w)
	}
	wake := !w.Lazy && !w.Attended && !l.urgent
	l.urgent = l.urgent || !w.Lazy
	if w.Lazy && len(l.waiting) == 1 {
		l.timer.Reset(lazyDelay)
	}
	l.mu.Unlock()
	if wake {
		l.signal()
	}
	return nil
}

// Attend follows the Submit of an Attended write. If no batch is being
// committed, the caller commits one itself, which saves a lone writer two
// switches of goroutine. Whatever is left goes to the log's own goroutine.
func (l *Log) Attend() {
	select {
	case l.writer <- struct{}{}:
		defer crashOnPanic()
		if l.take() {
			l.commit()
		}
		l.letGo()
	default: // the holder looks for more work after it has let go
	}
}

// crashOnPanic puts a panic out of reach of the caller's recover. The log cannot
// go on from half a commit, and a restart is better than writers that wait for ever.
func crashOnPanic() {
	if cause := recover(); cause != nil {
		go panic(fmt.Sprintf("%v\n\n%s", cause, debug.Stack()))
		select {}
	}
}

// letGo unlocks the writer, and passes on what came too late for its last batch.
func (l *Log) letGo() {
	<-l.writer
	l.mu.Lock()
	urgent := l.urgent
	l.mu.Unlock()
	if urgent {
		l.signal()
	}
}

// hurry is what the timer runs: it ends the wait of Lazy and Persistent writes.
func (l *Log) hurry() {
	l.mu.Lock()
	l.urgent = len(l.waiting) > 0
	urgent := l.urgent
	l.mu.Unlock()
	if urgent {
		l.signal()
	}
}

// Commit submits w and waits for its Done, which may be nil.
func (l *Log) Commit(w Write) error {
	result, done := make(chan error, 1), w.Done
	w.Done = func(at []Pos, err error) {
		if done != nil {
			done(at, err)
		}
		result <- err
	}
	if err := l.Submit(&w); err != nil {
		return err
	}
	return <-result
}

// Flush commits every write submitted so far.
func (l *Log) Flush() error { return l.Commit(Write{}) }

// Rotate seals the newest segment, unless it is empty.
func (l *Log) Rotate() error { return l.Commit(Write{rotate: true}) }

// Heal returns nil once no failed write can be left on the disk, and writing works.
func (l *Log) Heal() error {
	if l.Err() == nil {
		return nil
	}
	return l.Flush()
}

func (l *Log) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// batch is the writer's scratch space.
type batch struct {
	writes  []*Write
	records []Record
	at      []Pos
}

// commitLoop commits the writes that nobody attends to.
func (l *Log) commitLoop() {
	defer close(l.done)
	for {
		select {
		case <-l.wake:
		case <-l.stop:
			l.finish()
			return
		}
		l.writer <- struct{}{}
		// Goroutines that are about to submit go first, and share the sync.
		for runtime.Gosched(); l.take(); runtime.Gosched() {
			l.commit()
		}
		l.letGo()
	}
}

// take moves the next batch into l.batch, if one is called for. It requires
// l.writer, as does all that follows but finish.
func (l *Log) take() bool {
	b := &l.batch
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 || !l.urgent && !l.closing {
		return false
	}
	n := 0
	for size := 0; n < len(l.waiting) && size < maxBatchBytes; n++ {
		if n > 0 && l.waiting[n].Recheck != nil {
			break
		}
		for _, r := range l.waiting[n].Records {
			size += len(r)
		}
	}
	b.writes = append(b.writes[:0], l.waiting[:n]...)
	l.waiting = slices.Delete(l.waiting, 0, n)
	l.urgent = len(l.waiting) > 0
	return true
}

func (l *Log) commit() {
	b := &l.batch
	l.written = true
	defer func() {
		clear(b.writes)
		clear(b.records)
	}()
	if err := l.write(b); err != nil {
		l.fail(b.writes, err)
		return
	}
	at := b.at
	for _, w := range b.writes {
		n := len(w.Records)
		w.Done(at[:n], nil)
		at = at[n:]
	}
	if l.settled != l.tail.ordinal { // only the writer changes it
		l.settle()
	}
}

func (l *Log) settle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settled = l.tail.ordinal
}

// write makes b's records durable and readable.
func (l *Log) write(b *batch) error {
	if l.tail.lib == nil {
		if err := l.tail.reopen(); err != nil {
			return err
		}
	}
	b.records = b.records[:0]
	for _, w := range b.writes {
		if w.rotate && l.tail.segment.size > 0 {
			if err := l.rotate(); err != nil {
				return err
			}
			l.settle()
		}
		for i, r := range w.Records {
			if w.Recheck != nil && !w.Recheck(i) {
				r = nil
			}
			b.records = append(b.records, r)
		}
	}
	if l.err != nil { // only a write shows that writing works again
		b.records = append(b.records, newCheckpoint())
	}
	b.at = append(b.at[:0], make([]Pos, len(b.records))...)
	sealed, err := l.tail.append(b.records, b.at)
	if err != nil {
		return err
	}
	l.publish(sealed...)
	return nil
}

func (l *Log) rotate() error {
	sealed := l.tail.segment
	if err := l.tail.rotate(); err != nil {
		return err
	}
	l.publish(sealed)
	return nil
}

// publish shows readers the tail's progress.
func (l *Log) publish(sealed ...segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.segments) - 1
	l.bytes -= l.segments[last].size
	l.segments = append(append(l.segments[:last], sealed...), l.tail.segment)
	for _, s := range l.segments[last:] {
		l.bytes += s.size
	}
	l.err = nil
}

// fail ends the batch's writes and all that wait behind them, but for
// Persistent ones. It first tries to take their bytes off the disk.
func (l *Log) fail(writes []*Write, err error) {
	l.opts.OnFailure(err)
	if l.tail.lib != nil && l.tail.reopen() != nil {
		l.tail.close()
	}
	var failed, kept []*Write
	l.mu.Lock()
	for _, w := range slices.Concat(writes, l.waiting) {
		if w.Persistent && !l.closing {
			kept = append(kept, w)
		} else {
			failed = append(failed, w)
		}
	}
	l.waiting, l.urgent, l.err = kept, false, err
	l.timer.Reset(retryDelay)
	l.mu.Unlock()
	for _, w := range failed {
		w.Done(nil, err)
	}
}

// finish commits what is left, then a checkpoint if anything was written.
func (l *Log) finish() {
	l.writer <- struct{}{} // for good
	for l.take() {
		l.commit()
	}
	if l.written {
		l.batch.writes = []*Write{{Records: []Record{newCheckpoint()}, Done: func([]Pos, error) {}}}
		l.commit()
		if l.tail.lib != nil { // else a failed batch may have left a newer segment, which must go first
			_ = l.tail.trim() // the next Open would do it too
		}
	}
	l.tail.close()
	l.timer.Stop()
}
