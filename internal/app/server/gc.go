package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	minHeadroom = 24 << 20
	// The runtime lets the heap reach 4 MB × percent/100 however little is live,
	// so a larger percent than this would overshoot minHeadroom.
	maxPercent = 100 * minHeadroom / (4 << 20)
	// A collection still visits each block of a heap that it need not scan.
	minPercent = 3
	// headroomPerSecond is the bytes of headroom for each processor second that a collection takes.
	headroomPerSecond = 2 << 30
)

// gcPacer gives the heap headroom by what a collection costs; see gcPercent.
// Go's default, as much again as is live, suits relay at neither end: a tiny
// heap is collected hundreds of times a second, and the entries of a million
// jobs, which have no pointers and cost nothing to scan, take twice their size.
type gcPacer struct {
	mu      sync.Mutex
	stopped bool
	spent   float64 // processor seconds, on all collections so far
}

// paceGC starts a pacer, unless the user has set GOGC.
func paceGC() (stop func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	p := new(gcPacer)
	before := debug.SetGCPercent(maxPercent)
	p.adjust()
	done := make(chan struct{})
	go releaseWhenQuiet(done)
	return func() {
		close(done)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stopped = true
		debug.SetGCPercent(before)
	}
}

// adjust runs after each collection. A ticker would be too slow for recovery,
// when the live heap grows tenfold between two cycles.
func (p *gcPacer) adjust() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return
	}
	// The runtime takes its percent of the sum of the first three.
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"},
		{Name: "/gc/scan/total:bytes"}, {Name: "/gc/gogc:percent"}, {Name: "/cpu/classes/gc/total:cpu-seconds"},
	}
	metrics.Read(samples)
	live, spent := samples[0].Value.Uint64()+samples[1].Value.Uint64()+samples[2].Value.Uint64(), samples[5].Value.Float64()
	want := gcPercent(live, samples[3].Value.Uint64(), spent-p.spent)
	p.spent = spent
	// Setting it stops the world, so a small drift is left alone.
	if have := int(samples[4].Value.Uint64()); 10*max(want-have, have-want) > have {
		debug.SetGCPercent(want)
	}
	// The next collection frees this object, and so calls adjust again.
	runtime.AddCleanup(new(*byte), (*gcPacer).adjust, p)
}

// gcPercent leaves headroom by the seconds that the last collection took: many small
// objects, such as tenants', take far longer than one array of their size. A busy machine
// stretches those seconds, so the headroom is at most twice what there is to scan, and at
// most what is live. It is no less than minHeadroom or minPercent.
func gcPercent(live, scannable uint64, seconds float64) int {
	headroom := max(minHeadroom, min(uint64(seconds*headroomPerSecond), 2*scannable, live))
	return int(min(maxPercent, max(minPercent, 100*headroom/max(1, live))))
}

// releaseWhenQuiet returns memory to the system once a burst of work is over. Left
// to itself, the runtime would collect only minutes later, and return it slowly.
func releaseWhenQuiet(done <-chan struct{}) {
	const (
		interval   = 10 * time.Second
		quietBytes = 2 << 20 // allocated in an interval
	)
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var looked, released uint64 // what had been allocated at the last look, and the last release
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
		case <-done:
			return
		}
		metrics.Read(allocated)
		total := allocated[0].Value.Uint64()
		if total-looked < quietBytes && total-released > minHeadroom {
			runtime.GC() // what a sync.Pool holds outlasts one collection
			debug.FreeOSMemory()
			released = total
		}
		looked = total
	}
}
