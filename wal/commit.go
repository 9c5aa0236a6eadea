package wal

import (
	"runtime"
	"slices"
	"time"
)

const (
	// StallAfter is how long a batch may take before the log counts as stalled.
	StallAfter = 7 * time.Second

	// maxBatchBytes ends a batch, so that buffers stay small. No timer does:
	// what arrives during one sync is the next batch.
	maxBatchBytes = 2 << 20
	// lazyDelay is how long a Lazy write waits for another to share a sync with.
	lazyDelay = 5 * time.Millisecond
	// unhurriedDelay is that for an Unhurried write, whose submitter waits too.
	unhurriedDelay = time.Millisecond
	// retryDelay spaces the tries of Persistent writes while the disk fails.
	retryDelay = 100 * time.Millisecond
)

// Mode says how a write waits for the disk.
type Mode uint8

const (
	// Once is written at once, and fails if the disk fails or is stalled.
	Once Mode = iota
	// Unhurried is Once, but waits a moment for a sync that is needed anyway. So no
	// write that arrives just after it has two syncs to wait for.
	Unhurried
	// Persistent is written at once, and stays first in line through failures, until Close.
	Persistent
	// Lazy is Persistent, but waits a few milliseconds for a sync that is needed anyway.
	Lazy
)

func (m Mode) isRetried() bool { return m == Persistent || m == Lazy }

// Write is a request to append records. Writes are committed in the order
// submitted, but for those that have a Recheck.
type Write struct {
	Records []Record
	Mode    Mode

	// Done is told the records' positions once they are synced, or that the write
	// failed. Unless the disk failed twice over, a failed write left nothing.
	// Successes are told in the log's order. Done must not wait, or keep at.
	Done func(at []Pos, err error)

	// OnStall, if set, is called if the log stalls in this write. Done still follows,
	// once the disk answers. OnStall must not wait, or call the log.
	OnStall func()
	// Recheck says at the last moment whether record i should still be written;
	// if not, its position is the zero Pos. Such a write leads its batch, so every
	// record before it in the log has had its Done.
	Recheck func(i int) bool

	rotate bool
}

// Submit queues w and returns at once. The log owns w until its Done, which is
// not called if Submit fails.
func (l *Log) Submit(w *Write) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closing:
		return ErrClosed
	case !w.Mode.isRetried() && l.IsStalled():
		return ErrStalled
	case w.Recheck != nil:
		l.waiting = slices.Insert(l.waiting, 0, w)
	default:
		l.waiting = append(l.waiting, w)
	}
	switch {
	case w.Mode == Unhurried:
		if !slices.ContainsFunc(l.waiting, func(other *Write) bool { return other != w && other.Mode == Unhurried }) {
			l.timer.Reset(unhurriedDelay)
		}
	case w.Mode != Lazy:
		l.wakeWriter()
	case len(l.waiting) == 1:
		l.timer.Reset(lazyDelay)
	}
	return nil
}

// wakeWriter has all waiting writes committed without delay. It requires mu.
func (l *Log) wakeWriter() {
	if l.urgent || len(l.waiting) == 0 {
		return
	}
	l.urgent = true
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// endDelay is what the timer runs: it ends the wait of Unhurried, Lazy and retried writes.
func (l *Log) endDelay() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wakeWriter()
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

// Repair returns nil once no failed write can be left on the disk, and writing works.
func (l *Log) Repair() error {
	if l.Err() == nil {
		return nil
	}
	return l.Flush()
}

// batch is the writer's scratch space.
type batch struct {
	writes  []*Write
	records []Record
	at      []Pos
}

// commitLoop is the writer: the one goroutine that touches the tail. No caller
// ever makes a write or a sync itself, so none can be trapped in one.
func (l *Log) commitLoop() {
	defer close(l.done)
	for {
		select {
		case <-l.wake:
		case <-l.stop:
			l.finish()
			return
		}
		// Goroutines that are about to submit go first, and share the sync.
		for runtime.Gosched(); l.take(); runtime.Gosched() {
			l.commit()
		}
	}
}

// take moves the next batch into l.batch, if one is called for.
func (l *Log) take() bool {
	b := &l.batch
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 || !l.urgent && !l.closing {
		l.urgent = false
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
	defer clear(b.writes)
	l.startWatch()
	err := l.write(b)
	clear(b.records)
	if err != nil {
		l.fail(b.writes, err)
		return
	}
	l.endWatch()
	at := b.at
	for _, w := range b.writes {
		n := len(w.Records)
		w.Done(at[:n], nil)
		at = at[n:]
	}
	if l.reported != l.tail.ordinal { // only the writer changes it
		l.noteReported()
	}
}

func (l *Log) noteReported() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reported = l.tail.ordinal
}

// write makes b's records durable and readable.
func (l *Log) write(b *batch) error {
	if l.tail.needsReopen() {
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
			l.noteReported()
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
	if len(sealed) > 0 {
		l.noteNewest()
	}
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

// fail ends the batch's writes and all that wait behind them, but for those that
// are to be retried. It first tries to take their bytes off the disk.
func (l *Log) fail(writes []*Write, err error) {
	l.opts.OnFailure(err)
	if l.tail.lib != nil && l.tail.reopen() != nil {
		l.tail.close()
	}
	l.mu.Lock()
	l.waiting, l.urgent, l.err = slices.Concat(writes, l.waiting), false, err
	failed := l.takeFailed()
	l.timer.Reset(retryDelay)
	l.mu.Unlock()
	l.endWatch()
	for _, w := range failed {
		w.Done(nil, err)
	}
}

// takeFailed removes the waiting writes that a failure ends. It requires mu.
func (l *Log) takeFailed() (failed []*Write) {
	l.waiting = slices.DeleteFunc(l.waiting, func(w *Write) bool {
		ends := !w.Mode.isRetried() || l.closing
		if ends {
			failed = append(failed, w)
		}
		return ends
	})
	return failed
}

// finish commits what is left, then a checkpoint if anything was written.
func (l *Log) finish() {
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
	l.watchdog.Stop()
}
