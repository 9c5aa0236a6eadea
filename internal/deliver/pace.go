package deliver

import (
	"maps"
	"sync"
	"time"

	"relay/internal/job"
)

// paceLag is how late a replayed job may start without slowing those after it.
const paceLag = 50 * time.Millisecond

// paces keeps replays to their rates. A replay staggers its jobs' due times, which
// is enough until a pause, an outage or a restart lets many come due together.
// Then one goes, and the others are staggered again.
type paces struct {
	mu      sync.Mutex // guards replays
	replays map[uint64]pace
}

type pace struct {
	next time.Time // when the replay's next job may start
	end  time.Time // just past the last due time given to a job that came early
}

// wait returns how much longer the job must wait for its replay's rate. If that
// is 0, the job counts as started.
func (ps *paces) wait(j *job.Job) time.Duration {
	if j.Pace.Interval == 0 || j.AttemptCount > 0 {
		return 0
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	now, p := time.Now(), ps.replays[j.Pace.Replay]
	var wait time.Duration
	if now.Before(p.next) {
		due := later(p.next, p.end)
		wait, p.end = min(due.Sub(now), job.MaxDelay), due.Add(j.Pace.Interval)
	} else {
		p.next = later(p.next, now.Add(-paceLag)).Add(j.Pace.Interval)
	}
	ps.replays[j.Pace.Replay] = p
	return wait
}

// forgetIdle frees the replays that hold no job back.
func (ps *paces) forgetIdle() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	now := time.Now().Add(-paceLag)
	maps.DeleteFunc(ps.replays, func(_ uint64, p pace) bool { return later(p.next, p.end).Before(now) })
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
