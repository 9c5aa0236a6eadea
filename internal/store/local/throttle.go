package local

import (
	"sync/atomic"
	"time"
)

// maxThrottleWait keeps a job from waiting for a compaction that is stuck.
const maxThrottleWait = 2 * time.Second

// throttle ties intake to the progress of a compaction that has fallen behind. The two
// share one writer, where large jobs would otherwise leave garbage many times faster
// than it is freed. Intake slows, but never waits for a whole pass. Store.mu guards it.
type throttle struct {
	on      atomic.Bool // can be read without the lock
	credit  int64       // bytes; a large job leaves a debt
	changed chan struct{}
}

// awaitThrottle waits until so many bytes of new jobs may be written.
func (s *Store) awaitThrottle(bytes int) {
	t := &s.throttle
	if !t.on.Load() {
		return
	}
	timeout := time.After(maxThrottleWait)
	s.mu.Lock()
	defer s.mu.Unlock()
	for late := false; t.on.Load() && t.credit <= 0 && !late; {
		changed := t.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-timeout:
			late = true
		}
		s.mu.Lock()
	}
	if t.on.Load() {
		t.credit -= int64(bytes)
	}
}

// allow limits intake to so many more bytes. Little unused credit is carried over.
func (t *throttle) allow(bytes int64) { t.set(true, min(t.credit, bytes)+bytes) }

func (t *throttle) set(on bool, credit int64) {
	if t.on.Swap(on) {
		close(t.changed)
	}
	t.credit = credit
	if on {
		t.changed = make(chan struct{})
	}
}

// countGarbage brings the next compaction forward once a segment's worth of
// jobs has gone: large ones can pass the disk bound between two ticks. It requires mu.
func (s *Store) countGarbage(bytes int64) {
	s.garbage += bytes
	if s.garbage >= s.segmentSize && s.ctx.Err() == nil {
		s.garbage = 0
		s.compactions.Reset(time.Millisecond)
		if s.isBehind() {
			s.throttle.allow(0)
		}
	}
}

// setThrottle gives intake its share of one round of compaction. A segment takes
// two rounds, to vacate and to drop. A byte let in for every eight copied fits
// well in the quarter of the live data that is left to the bound.
func (s *Store) setThrottle(compacting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if compacting && s.isBehind() {
		s.throttle.allow(s.segmentSize / 16)
	} else {
		s.throttle.set(false, 0)
	}
}
