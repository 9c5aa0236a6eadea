package deliver

import (
	"context"
	"time"

	"relay/internal/job"
	"relay/internal/routing"
	"relay/internal/upstream"
	"relay/internal/webhook/endpoint"
)

const (
	// workerIdleTime bounds how long workers outlive the load that needed them.
	workerIdleTime = 30 * time.Second
	// slowAttempt is when an attempt is marked in the store, so that a crash leaves a
	// trace of it. Marking every attempt would cost each job a second write.
	slowAttempt = time.Second
)

// task is a claimed job with its place.
type task struct {
	place
	job     *job.Job
	inForce *routing.Route     // as configured when the place was given
	bytes   int                // of the body, if the claim read it
	to      *endpoint.Endpoint // nil unless isForEndpoint
	memory  *memory            // nil unless the job is large or its response is kept

	claimedAt  time.Time
	isWithheld bool // it is to be released untried
	wasQuick   bool // see quickAttempt

	isUnproven              bool // its endpoint was not known to work
	isConclusive, succeeded bool // of an attempt to an endpoint
}

func (t *task) isForEndpoint() bool { return t.job.Endpoint != "" && t.inForce.Endpoints != nil }

// worker does one task after another.
type worker struct {
	*Dispatcher
	sender upstream.Attempt

	// The attempt under way, and the timer that marks it once it is slow.
	id      job.ID
	started time.Time
	slow    *time.Timer
	marked  chan func()
	unmark  func() // nil unless an attempt of the job at hand has been marked
}

// Context implements http1.Caller.
func (w *worker) Context() context.Context { return w.attempting }

// hand gives a task to an idle worker, or else to a new one. Reusing workers spares
// each attempt a timer, and the growth of a new goroutine's stack.
func (d *Dispatcher) hand(t *task) {
	select {
	case d.tasks <- t:
	default:
		d.running.Go(func() {
			w := &worker{Dispatcher: d, marked: make(chan func())}
			for ; t != nil; t = <-d.tasks {
				done := t
				w.deliver(done)
				done.job = nil // an idle worker must not keep a body in memory
				d.inbox.post(func() { d.finish(done) })
			}
		})
	}
}

// watch has the attempt that begins now marked if it turns out slow.
func (w *worker) watch(id job.ID) {
	w.id, w.started = id, time.Now()
	if w.slow == nil {
		w.slow = time.AfterFunc(slowAttempt, func() { w.marked <- w.Store.MarkAttempt(w.id, w.started) })
	} else {
		w.slow.Reset(slowAttempt)
	}
}

// unwatch follows the attempt.
func (w *worker) unwatch() {
	if !w.slow.Stop() {
		w.unmark = <-w.marked
	}
}

// removeMark follows the job's settlement.
func (w *worker) removeMark() {
	if w.unmark != nil {
		w.unmark()
		w.unmark = nil
	}
}

func (d *Dispatcher) retireIdleWorkers() {
	for {
		select {
		case d.tasks <- nil:
		default:
			return
		}
	}
}
