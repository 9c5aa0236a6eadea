// Package deliver takes due jobs from the store, attempts them and settles them.
//
// Each route has a lane of its own: one dispatcher and up to concurrency
// workers. Lanes share nothing, so a route that hangs delays no other.
package deliver

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"relay/internal/job"
	"relay/internal/upstream"
)

// Options are what a Pool works with.
type Options struct {
	Routes  *upstream.Table
	Store   job.Store
	Metrics *metrics.Set
	Logger  *slog.Logger
}

// Pool delivers the jobs of every route in the table.
type Pool struct {
	Options

	// Three contexts, ended in this order at shutdown. An attempt that ends just
	// as the grace does must still be able to settle.
	dispatching, attempting, settling      context.Context
	stopDispatch, cutAttempts, cutSettling context.CancelFunc
	running                                sync.WaitGroup // dispatchers and workers

	mu sync.Mutex // guards lanes, and orders the start of a lane against Shutdown
	// A removed route keeps its lane, so that its attempts in flight still
	// count against its concurrency if it comes back.
	lanes map[string]*lane
}

// settleGrace is how long the store has to take back the jobs whose attempts were cut.
const settleGrace = 2 * time.Second

// Start begins to deliver.
func Start(o Options) *Pool {
	p := &Pool{Options: o, lanes: map[string]*lane{}}
	p.settling, p.cutSettling = context.WithCancel(context.Background())
	p.attempting, p.cutAttempts = context.WithCancel(context.Background())
	p.dispatching, p.stopDispatch = context.WithCancel(context.Background())
	p.Reload()
	return p
}

// Reload makes the pool follow the table's present routes.
func (p *Pool) Reload() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dispatching.Err() != nil {
		return
	}
	for _, l := range p.lanes {
		l.endShift()
	}
	for name := range p.Routes.Config().Routes {
		if p.lanes[name] == nil {
			p.lanes[name] = newLane(p, name)
			p.running.Go(p.lanes[name].run)
		}
	}
}

// Drain returns once no job is left that the pool could deliver, or ctx ends.
// It does not wait for the jobs of a paused or missing route.
func (p *Pool) Drain(ctx context.Context) {
	for !p.isDrained(ctx) && sleep(ctx, 50*time.Millisecond) {
	}
}

func (p *Pool) isDrained(ctx context.Context) bool {
	stats, err := p.Store.Stats(ctx)
	for name, s := range stats {
		if s.Delivering > 0 || s.Pending() > 0 && !s.Paused && p.Routes.Route(name) != nil {
			return false
		}
	}
	return err == nil
}

// Shutdown starts no more attempts and waits for those in flight. When ctx ends
// it cuts them short, and their jobs stay queued with the attempt not counted.
func (p *Pool) Shutdown(ctx context.Context) {
	p.mu.Lock()
	p.stopDispatch()
	p.mu.Unlock()
	defer p.cutAttempts()
	defer p.cutSettling()
	stop := context.AfterFunc(ctx, func() {
		p.cutAttempts()
		sleep(p.settling, settleGrace)
		p.cutSettling()
	})
	defer stop()
	p.running.Wait()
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
