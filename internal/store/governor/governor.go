// Package governor puts the intake of jobs before relay's other work.
//
// Go treats all goroutines alike, and looks at its sockets only when it has
// nothing else to run. So a drain or a search that keeps every processor busy makes a
// new job wait for milliseconds. What delays the job is the length of a step of that work, and not
// its share of the processors. So while jobs arrive, it keeps a fixed pace: a short step, then a
// rest. That also lets it go on however busy intake is.
package governor

import (
	"io"
	"math"
	"sync/atomic"
	"time"
)

const (
	// StepBytes is how much data other work handles between two rests.
	StepBytes = 64 << 10
	// WriteBytes is that for an operator's changes, whose syncs new jobs share or wait behind.
	WriteBytes = 16 << 10
	// stepAttempts is how many attempts start between two rests, beyond those that are earned.
	stepAttempts = 9
	// maxEarned lets delivery keep up with batches that arrive together. More would only make a step long.
	maxEarned = 1024

	rest = time.Millisecond
	// busyFor is how long after a job has arrived more are expected.
	busyFor = 25 * time.Millisecond
)

// Governor tells other work when to rest. The nil Governor never does.
type Governor struct {
	start     time.Time
	busyUntil atomic.Int64 // since start
	earned    atomic.Int64 // attempts
}

// New returns a Governor to which no job has arrived.
func New() *Governor { return &Governor{start: time.Now()} }

// Arrived notes that so many jobs have been submitted. Unless maxEarned are saved up, each
// earns an attempt that needs no rest. So delivery keeps up with a steady intake.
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
		time.Sleep(rest)
	}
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
