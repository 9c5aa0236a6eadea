package deliver

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/time/rate"

	"relay/internal/flow"
	"relay/internal/job"
	"relay/internal/upstream"
	"relay/scheduler"
)

const (
	maxBatch = 256
	// shiftLength bounds how long workers outlive the load that needed them.
	shiftLength = 30 * time.Second

	// Pauses after an error of the store.
	basePause, maxPause = 25 * time.Millisecond, 2 * time.Second
	logInterval         = 10 * time.Second
)

// lane delivers one route's jobs.
type lane struct {
	pool            *Pool
	name            string
	delivered, dead *metrics.Counter

	// An outage repeats these thousands of times; the metrics keep the count.
	storeLog, deathLog rate.Sometimes

	busy  atomic.Int64  // jobs claimed and not yet settled; only the dispatcher adds
	freed chan struct{} // holds a token if busy fell since the dispatcher last looked

	mu          sync.Mutex // guards cancelShift
	cancelShift context.CancelFunc
}

// shift is a stretch of a lane's work under one configuration. Workers are
// started as the load needs them and go home when the shift ends, so a delivery
// costs no new goroutine and an idle route keeps none.
type shift struct {
	*lane
	route   *upstream.Route
	tasks   chan task
	workers int
	clock   *time.Timer // runs from the first worker's start
}

type task struct {
	job    *job.Job
	permit flow.Permit
}

func newLane(p *Pool, name string) *lane {
	return &lane{
		pool: p, name: name,
		delivered:   p.Metrics.GetOrCreateCounter(fmt.Sprintf("relay_jobs_delivered_total{route=%q}", name)),
		dead:        p.Metrics.GetOrCreateCounter(fmt.Sprintf("relay_jobs_dead_total{route=%q}", name)),
		storeLog:    rate.Sometimes{Interval: logInterval},
		deathLog:    rate.Sometimes{Interval: logInterval},
		freed:       make(chan struct{}, 1),
		cancelShift: func() {},
	}
}

// run is the dispatcher.
func (l *lane) run() {
	for l.pool.dispatching.Err() == nil {
		// The shift begins before the route is read, so no reload falls between.
		ctx := l.beginShift()
		if route := l.pool.Routes.Route(l.name); route != nil {
			s := shift{lane: l, route: route, tasks: make(chan task, min(route.Concurrency, maxBatch))}
			s.run(ctx)
		}
		<-ctx.Done()
	}
}

func (l *lane) beginShift() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithCancel(l.pool.dispatching)
	l.cancelShift = cancel
	return ctx
}

func (l *lane) endShift() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cancelShift()
}

func (s *shift) run(ctx context.Context) {
	failures := 0
	for ctx.Err() == nil {
		if err := s.dispatch(ctx); err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			failures++
			s.logStoreError("cannot claim jobs; trying again", err)
			sleep(ctx, scheduler.Backoff(basePause, maxPause, failures))
		}
	}
	close(s.tasks)
	if s.clock != nil {
		s.clock.Stop()
	}
}

// dispatch hands out one batch. It asks for permits only once there is a slot
// and a job, so an idle route holds no token and not the breaker's probe; and it
// claims last, so a job that is held back still shows as waiting.
func (s *shift) dispatch(ctx context.Context) error {
	for s.free() <= 0 {
		select {
		case <-s.freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := s.pool.Store.Await(ctx, s.name); err != nil {
		return err
	}
	grant, err := s.route.Gate.AdmitJobs(ctx, min(s.free(), maxBatch))
	if err != nil {
		return err
	}
	// Not under ctx: a claim cut short by a reload could strand its leases.
	jobs, err := s.pool.Store.Claim(s.pool.attempting, s.name, grant.N)
	grant.Return(grant.N - len(jobs))
	for _, j := range jobs {
		if int(s.busy.Add(1)) > s.workers {
			s.hire()
		}
		s.tasks <- task{j, grant.Permit}
	}
	return err
}

func (s *shift) free() int { return s.route.Concurrency - int(s.busy.Load()) }

func (s *shift) hire() {
	if s.workers++; s.clock == nil {
		s.clock = time.AfterFunc(shiftLength, s.endShift)
	}
	s.pool.running.Go(func() {
		for t := range s.tasks {
			s.deliver(t.job, t.permit)
			s.busy.Add(-1)
			select {
			case s.freed <- struct{}{}:
			default:
			}
		}
	})
}

func (l *lane) logStoreError(message string, err error) {
	l.storeLog.Do(func() { l.pool.Logger.Error(message, "route", l.name, "error", err) })
}
