// Package logwriter writes relay's log without ever holding relay up. A pipe that
// nobody reads, a closed one or a full disk costs lines of the log, and nothing else.
package logwriter

import (
	"bytes"
	"io"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

const (
	// maxQueuedBytes is how much may wait behind the write that is under way.
	maxQueuedBytes = 2 << 20
	// closeTimeout is how long Close waits for the queued lines to be written.
	closeTimeout = time.Second
)

// Writer queues lines, and writes them in order from a goroutine of its own. It is
// safe for concurrent use.
type Writer struct {
	dropped *metrics.Counter
	done    chan struct{} // closed when the goroutine has ended

	mu      sync.Mutex
	changed sync.Cond // signals a change of queued or closed
	queued  []byte    // guarded by mu
	closed  bool      // guarded by mu
}

// New starts a Writer to dst, which counts the lines that it loses in set.
func New(dst io.Writer, set *metrics.Set) *Writer {
	w := &Writer{dropped: set.NewCounter("relay_log_dropped_lines_total"), done: make(chan struct{})}
	w.changed.L = &w.mu
	go w.drain(dst)
	return w
}

// Write queues whole lines, or drops them if the queue is full. It never blocks or fails.
func (w *Writer) Write(lines []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || len(w.queued)+len(lines) > maxQueuedBytes {
		w.drop(lines)
	} else {
		w.queued = append(w.queued, lines...)
		w.changed.Signal()
	}
	return len(lines), nil
}

// Close waits until the queued lines are written, or for a second at most.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	w.changed.Signal()
	w.mu.Unlock()
	select {
	case <-w.done:
	case <-time.After(closeTimeout):
	}
}

func (w *Writer) drain(dst io.Writer) {
	defer close(w.done)
	midLine := false // a failed write left part of a line, which the next must not continue
	for lines := w.take(); len(lines) > 0; lines = w.take() {
		if midLine {
			if _, err := io.WriteString(dst, "\n"); err != nil {
				w.drop(lines)
				continue
			}
		}
		n, err := dst.Write(lines)
		midLine = err != nil && n > 0 && lines[n-1] != '\n'
		w.drop(lines[n:])
	}
}

// take waits for lines and empties the queue. It returns none once w is closed and empty.
func (w *Writer) take() (lines []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queued) == 0 && !w.closed {
		w.changed.Wait()
	}
	lines, w.queued = w.queued, nil
	return lines
}

func (w *Writer) drop(lines []byte) { w.dropped.Add(bytes.Count(lines, []byte("\n"))) }
