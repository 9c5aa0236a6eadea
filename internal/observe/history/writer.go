package history

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// run is the one goroutine that changes the files.
func (l *Log) run() {
	defer close(l.stopped)
	defer l.closeFile()
	tick := time.NewTicker(flushInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-l.wake:
		case step := <-l.steps:
			step()
		case <-l.stop:
			l.flush()
			return
		}
		l.flush()
	}
}

// flush writes what is pending, unless the disk is full.
func (l *Log) flush() {
	if l.opts.HasRoom == nil || l.opts.HasRoom() {
		_ = l.writePending()
	} else {
		l.prune()
	}
}

// writePending logs a failure itself.
func (l *Log) writePending() (err error) {
	defer l.prune()
	l.mu.Lock()
	batch, spare := l.pending, l.writing.bytes
	if cap(spare) > 4*flushBytes {
		spare = nil // give back what a burst or a stall took
	}
	l.writing, l.pending = batch, span{batch.end(), spare[:0]}
	l.mu.Unlock()
	if len(batch.bytes) == 0 {
		l.rewriting = false
		return nil
	}

	err = l.write(batch)
	l.mu.Lock()
	l.writing.bytes = l.writing.bytes[:0]
	switch {
	case err == nil:
		l.segments[len(l.segments)-1].end = batch.end()
	case l.rewriting && l.pending.start == batch.end():
		l.pending = span{batch.start, slices.Concat(batch.bytes, l.pending.bytes)}
	default:
		l.index.forget(batch.start, batch.end())
	}
	l.mu.Unlock()
	if err == nil && l.rewriting {
		l.rewriting = false
		err = l.file.Sync()
	}

	switch {
	case err != nil && !l.failing:
		l.opts.Logger.Warn("cannot write the request log; finished requests go unlisted, and no job is affected", "err", err)
	case err == nil && l.failing:
		l.opts.Logger.Info("the request log is being written again")
	}
	l.failing = err != nil
	return err
}

func (l *Log) write(batch span) error {
	if l.file != nil {
		if last := l.segments[len(l.segments)-1]; last.end != batch.start || last.end-last.start >= segmentBytes {
			l.closeFile()
		}
	}
	if l.file == nil {
		return l.startSegment(batch)
	}
	_, err := l.file.Write(batch.bytes)
	if err != nil {
		l.closeFile() // nothing may follow a torn record: its position would be wrong
	}
	return err
}

// startSegment writes batch to a new file, or leaves no file behind.
func (l *Log) startSegment(batch span) error {
	// Not MkdirAll: if the data folder has been moved, a new one must not take its place.
	if err := os.Mkdir(l.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	file, err := os.OpenFile(l.path(batch.start), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(fileHeader(formatVersion)); err == nil {
		_, err = file.Write(batch.bytes)
	}
	if err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	l.file = file
	l.mu.Lock()
	l.segments = append(l.segments, segment{batch.start, batch.start})
	l.mu.Unlock()
	return nil
}

func (l *Log) closeFile() {
	if l.file != nil {
		l.file.Close()
		l.file = nil
	}
}

// prune deletes the oldest segments while no entry needs them or the log is too large.
func (l *Log) prune() {
	budget := max(minDiskBytes, uint64(l.opts.Entries)*diskBytesPerEntry)
	var total uint64
	for _, s := range l.segments {
		total += s.end - s.start
	}
	for len(l.segments) > 0 && !l.rewriting {
		oldest := l.segments[0]
		l.mu.Lock()
		keep := total <= budget && l.index.needs(oldest.end)
		if !keep {
			l.index.evictBefore(oldest.end)
			l.segments = l.segments[1:]
		}
		l.mu.Unlock()
		if keep {
			return
		}
		if len(l.segments) == 0 {
			l.closeFile()
		}
		total -= oldest.end - oldest.start
		if err := os.Remove(l.path(oldest.start)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			l.opts.Logger.Warn("cannot delete an old file of the request log", "err", err)
		}
	}
}
