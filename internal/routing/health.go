package routing

import (
	"sync"
	"sync/atomic"
	"time"
)

// What Route.Health reports.
const (
	Idle     = "idle"
	OK       = "ok"
	Degraded = "degraded"
	Failing  = "failing"
)

const (
	healthStep  = 2 * time.Second
	healthSteps = int64(time.Minute/healthStep) + 1 // a minute, and the step under way
)

// health counts the outcomes of a route's attempts over the last minute.
type health struct {
	start     time.Time
	steps     [healthSteps]healthCounts // a ring, indexed by a step's number
	resetting sync.Mutex                // held while a slot of the ring passes to a later step
	lastError atomic.Pointer[string]
}

type healthCounts struct{ step, succeeded, failed atomic.Int64 }

func (h *health) stepAt(now time.Time) int64 { return int64(now.Sub(h.start) / healthStep) }

// at returns the counts of the step that now lies in.
func (h *health) at(now time.Time) *healthCounts {
	step := h.stepAt(now)
	counts := &h.steps[step%healthSteps]
	if counts.step.Load() < step {
		h.resetting.Lock()
		defer h.resetting.Unlock()
		if counts.step.Load() < step {
			counts.succeeded.Store(0)
			counts.failed.Store(0)
			counts.step.Store(step)
		}
	}
	return counts
}

func (h *health) succeed(now time.Time) { h.at(now).succeeded.Add(1) }

func (h *health) fail(now time.Time, cause string) {
	h.lastError.Store(&cause)
	h.at(now).failed.Add(1)
}

func (h *health) status(now time.Time) string {
	var succeeded, failed int64
	for i := range h.steps {
		if counts := &h.steps[i]; h.stepAt(now)-counts.step.Load() < healthSteps {
			succeeded += counts.succeeded.Load()
			failed += counts.failed.Load()
		}
	}
	switch {
	case failed > succeeded:
		return Failing
	case failed > 0:
		return Degraded
	case succeeded > 0:
		return OK
	}
	return Idle
}

// Health sums up the last minute's attempts, of jobs and sync calls alike: Idle
// with none, Failing if most failed, Degraded if some did, or else OK. lastError
// is that of the latest failed attempt, however long ago, and holds no secrets.
func (r *Route) Health() (status, lastError string) {
	if cause := r.health.lastError.Load(); cause != nil {
		lastError = *cause
	}
	return r.health.status(time.Now()), lastError
}
