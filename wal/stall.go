package wal

import "time"

// A write to a frozen volume neither fails nor returns, and nothing can interrupt
// it. So a timer watches each batch. When that fires, the writes that have not
// begun fail, and so do new ones, until the batch is over. The batch's own writes
// hear of their result only then; whoever waits for one has its OnStall, or waits on Stalled.

// Stalled returns a channel that is closed once the log stalls, or is already.
func (l *Log) Stalled() <-chan struct{} { return *l.stalled.Load() }

// IsStalled reports whether a batch has been waiting for the disk for StallAfter.
func (l *Log) IsStalled() bool {
	select {
	case <-l.Stalled():
		return true
	default:
		return false
	}
}

func (l *Log) startWatch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busySince = time.Now()
	l.watchdog.Reset(StallAfter)
}

func (l *Log) endWatch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busySince = (time.Time{})
	if l.IsStalled() {
		l.stalled.Store(new(make(chan struct{})))
	}
}

func (l *Log) checkStall() {
	var failed []*Write
	l.mu.Lock()
	if !l.busySince.IsZero() && time.Since(l.busySince) >= StallAfter && !l.IsStalled() {
		close(*l.stalled.Load())
		failed = l.takeFailed()
		for _, w := range l.batch.writes {
			if w.OnStall != nil {
				w.OnStall()
			}
		}
	}
	l.mu.Unlock()
	for _, w := range failed {
		w.Done(nil, ErrStalled)
	}
}
