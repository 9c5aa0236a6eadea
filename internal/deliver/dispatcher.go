// Package deliver takes due jobs from the store, attempts them and settles them.
//
// One dispatcher serves all routes. It hears from the store which partitions have
// due jobs, gives each route's free places to those whose turn it is, claims that
// many jobs in one call, and hands each to a worker. What it holds for a route or
// a partition is made when a job comes due there, and freed when none is left.
package deliver

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"relay/internal/intake"
	"relay/internal/observe/audit"
	"relay/internal/routing"
	"relay/internal/store"
	"relay/internal/store/governor"
	"relay/internal/webhook/endpoint"
	"relay/scheduler"
)

const (
	// Pauses after an error of the store.
	basePause, maxPause = 25 * time.Millisecond, 2 * time.Second
	// An outage repeats a log line thousands of times; the metrics keep the count.
	logInterval = 10 * time.Second
	// shortagePause is how long a place rests after relay lacked the means for its attempt.
	shortagePause = 250 * time.Millisecond
	// settleGrace is how long the store has to take back the jobs whose attempts were cut.
	settleGrace = 2 * time.Second
)

var errShutdown = errors.New("relay shut down before the attempt had ended")

// Options are what a Dispatcher works with.
type Options struct {
	Routes    *routing.Table
	Store     store.Store
	Acceptor  *intake.Acceptor
	Endpoints *endpoint.Registry
	Audit     *audit.Log         // optional
	Governor  *governor.Governor // optional
	Logger    *slog.Logger
	// IsRemote says that claims and outcomes wait for a database: see ahead.go.
	IsRemote bool
}

// Dispatcher delivers the jobs of every route in the table.
type Dispatcher struct {
	Options

	// Three contexts, ended in this order at shutdown. An attempt that ends just
	// as the grace does must still be able to settle.
	dispatching, attempting, settling context.Context
	stopDispatch, cutSettling         context.CancelFunc
	cutAttempts                       context.CancelCauseFunc
	running                           sync.WaitGroup

	isOff       bool // server.deliver = false, as at the start
	inbox       inbox
	tasks       chan *task // unbuffered: a send succeeds only if a worker is idle
	largeJobs   *budget
	responses   *budget
	paces       paces
	deathLogs   sync.Map // of *rate.Sometimes, by route
	storeLog    rate.Sometimes
	leaseLog    rate.Sometimes
	shortageLog rate.Sometimes
	strandedLog rate.Sometimes

	// Only the goroutine of run touches the rest.
	routes   map[string]*route
	active   []*route // those that may be able to start an attempt
	starved  []*route // those that wait for bodies to leave memory
	bodies   int      // bytes of the small jobs in flight
	requests []request
}

// Start begins to deliver.
func Start(o Options) *Dispatcher {
	d := &Dispatcher{
		Options: o, inbox: inbox{posted: make(chan struct{}, 1)}, tasks: make(chan *task),
		isOff:     o.Routes.Config().Server.SkipsDelivery,
		largeJobs: newBudget(maxLargeJobBytes), responses: newBudget(maxResponseBytes),
		storeLog: rate.Sometimes{Interval: logInterval}, leaseLog: rate.Sometimes{Interval: logInterval},
		shortageLog: rate.Sometimes{Interval: logInterval}, strandedLog: rate.Sometimes{Interval: logInterval},
		routes: map[string]*route{}, paces: paces{replays: map[uint64]pace{}},
	}
	d.settling, d.cutSettling = context.WithCancel(context.Background())
	d.attempting, d.cutAttempts = context.WithCancelCause(context.Background())
	d.dispatching, d.stopDispatch = context.WithCancel(context.Background())
	d.running.Go(d.run)
	d.running.Go(d.runUpkeep)
	return d
}

// Reload makes the dispatcher follow the table's present routes.
func (d *Dispatcher) Reload() {
	d.inbox.post(func() {
		for _, r := range d.routes {
			r.releaseAhead(0)
			r.inForce, r.failingQueue = d.Routes.Route(r.name), nil
			for p := range r.levels.All() {
				p.resume()
			}
		}
	})
}

func (d *Dispatcher) run() {
	defer close(d.tasks)
	defer func() {
		for _, r := range d.routes {
			r.releaseAhead(0)
		}
	}()
	retire := time.NewTicker(workerIdleTime)
	defer retire.Stop()
	for failures := 0; d.dispatching.Err() == nil; {
		if len(d.active) == 0 {
			select {
			case <-d.Store.Wake():
			case <-d.inbox.posted:
			case <-retire.C:
				d.retireIdleWorkers()
			case <-d.dispatching.Done():
				return
			}
			// New jobs' callers get their replies first. Attempts that are about to end do so, and their places share one claim.
			runtime.Gosched()
		}
		d.inbox.runAll()
		for _, name := range d.Store.Due() {
			if !d.isOff { // the store is asked even so, or it would hold the names for ever
				d.route(name.Route).markDue(name)
			}
		}
		if err := d.dispatch(); err == nil {
			failures = 0
		} else if d.dispatching.Err() == nil {
			failures++
			d.logStoreError("cannot claim jobs; trying again", err)
			sleep(d.dispatching, scheduler.Backoff(basePause, maxPause, failures))
		}
	}
}

// Drain returns once no job is left that the dispatcher could deliver, or ctx ends.
// It does not wait for the jobs of a paused or missing route.
func (d *Dispatcher) Drain(ctx context.Context) {
	for !d.isOff && !d.isDrained(ctx) && sleep(ctx, 50*time.Millisecond) {
	}
}

func (d *Dispatcher) isDrained(ctx context.Context) bool {
	stats, err := d.Store.Stats(ctx)
	for name, s := range stats {
		if s.Delivering > 0 || s.Pending() > 0 && !s.Paused && d.Routes.Route(name) != nil {
			return false
		}
	}
	return err == nil
}

// Shutdown starts no more attempts and waits for those in flight. When ctx ends
// it cuts them short, and their jobs wait again, with the attempt shown and not counted.
// It gives up on whatever is then still blocked in a disk that does not answer.
func (d *Dispatcher) Shutdown(ctx context.Context) {
	d.stopDispatch()
	stopped, signalStopped := context.WithCancel(context.Background())
	go func() {
		d.running.Wait()
		signalStopped()
	}()
	select {
	case <-stopped.Done():
	case <-ctx.Done():
	}
	d.cutAttempts(errShutdown)
	sleep(stopped, settleGrace)
	d.cutSettling()
	sleep(stopped, settleGrace/4)
}

func (d *Dispatcher) logStoreError(message string, err error) {
	d.storeLog.Do(func() { d.Logger.Error(message, "error", err) })
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// inbox lets other goroutines have something done on the dispatcher's, without waiting for it.
type inbox struct {
	posted chan struct{}
	spare  []func() // the dispatcher's

	mu      sync.Mutex // guards waiting
	waiting []func()
}

func (in *inbox) post(do func()) {
	in.mu.Lock()
	in.waiting = append(in.waiting, do)
	in.mu.Unlock()
	select {
	case in.posted <- struct{}{}:
	default:
	}
}

func (in *inbox) runAll() {
	in.mu.Lock()
	batch := in.waiting
	in.waiting = in.spare
	in.mu.Unlock()
	for _, do := range batch {
		do()
	}
	clear(batch)
	in.spare = batch[:0]
}
