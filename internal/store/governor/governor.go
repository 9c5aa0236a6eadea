// Package governor puts the intake of jobs before relay's other work.
//
// Go treats all goroutines alike, and looks at its sockets only when it has
// nothing else to run. So a drain or a search that keeps every processor busy makes a
// new job wait for milliseconds. While jobs arrive, such work goes in short steps, and
// rests between them for long enough to keep relay to half of its processors. A rest
// has a limit, so the work goes on however busy intake is.
package governor

import (
	"io"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// StepBytes is how much data other work handles between two rests.
	StepBytes = 64 << 10
	// stepAttempts is how many attempts start between two rests, beyond those that are earned.
	stepAttempts = 16
	// maxEarned lets delivery catch up after a burst. It is small beside an outage's backlog.
	maxEarned = 16384

	// busyFor is how long after a job has arrived more are expected.
	busyFor = 100 * time.Millisecond
	maxRest = time.Millisecond
	// maxSaved is how much unused time can be spent at once.
	maxSaved = 200 * time.Microsecond
)

// Governor tells other work when to rest. The nil Governor never does.
type Governor struct {
	start     time.Time
	cpu       func() time.Duration // that relay has used, divided by the processors that it may keep busy
	busyUntil atomic.Int64         // since start
	earned    atomic.Int64         // attempts

	mu         sync.Mutex // guards what follows
	checkedAt  time.Duration
	checkedCPU time.Duration
	debt       time.Duration // of rest; below zero, time that was saved
}

// New returns a Governor of this process.
func New() *Governor {
	processors := time.Duration(runtime.GOMAXPROCS(0))
	return &Governor{start: time.Now(), cpu: func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
		return time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) * 2 / processors
	}}
}

// Arrived notes that so many jobs have been submitted. Each earns an attempt that needs
// no rest, so giving way never makes the sum of the backlogs grow.
func (g *Governor) Arrived(jobs int) {
	if g == nil {
		return
	}
	g.busyUntil.Store(int64(time.Since(g.start) + busyFor))
	if g.earned.Load() < maxEarned {
		g.earned.Add(int64(jobs))
	}
}

// IsBusy reports whether jobs are arriving.
func (g *Governor) IsBusy() bool { return g != nil && int64(time.Since(g.start)) < g.busyUntil.Load() }

// Rest is called between two steps, with no lock held that intake needs.
func (g *Governor) Rest() {
	if g.IsBusy() {
		time.Sleep(g.owed())
	}
}

// owed returns how long a rest must be for the processors' time since the last one to fit their share.
func (g *Governor) owed() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, cpu := time.Since(g.start), g.cpu()
	g.debt = min(maxRest, max(-maxSaved, g.debt+(cpu-g.checkedCPU)-(now-g.checkedAt)))
	g.checkedAt, g.checkedCPU = now, cpu
	return g.debt
}

// Attempts returns how many attempts may start before the next call of Started.
func (g *Governor) Attempts() int {
	if !g.IsBusy() {
		return math.MaxInt
	}
	return stepAttempts + int(g.earned.Load())
}

// Started notes that so many attempts have begun, and rests unless they were earned.
func (g *Governor) Started(attempts int) {
	if g == nil {
		return
	}
	earned := min(g.earned.Load(), int64(attempts))
	g.earned.Add(-earned)
	if earned < int64(attempts) {
		g.Rest()
	}
}

// Steps divides one goroutine's work into steps.
type Steps struct {
	governor *Governor
	bytes    int
}

// Steps begins a piece of work. The zero Steps never rests.
func (g *Governor) Steps() Steps { return Steps{governor: g} }

// Did notes that so many bytes have been handled, and rests if that ends a step.
func (s *Steps) Did(bytes int) {
	s.bytes += bytes
	if s.bytes >= StepBytes {
		s.bytes = 0
		s.governor.Rest()
	}
}

// Reader returns a reader of r that rests between steps.
func (g *Governor) Reader(r io.Reader) io.Reader { return &reader{r, g.Steps()} }

type reader struct {
	from  io.Reader
	steps Steps
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.steps.Did(n)
	return n, err
}
