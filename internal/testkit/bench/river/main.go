// River runs one round of the benchmark's part of that name on the River job queue, which is a
// library. It is a module of its own, to keep River out of relay's go.mod.
//
// It inserts jobs from many callers with no worker running, then has workers POST them all,
// and prints the two rates, in jobs a second. The body of a job is read from standard input.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"golang.org/x/sync/errgroup"
)

type round struct {
	database, upstream       string
	jobs, callers, workers   int
	callerConns, workerConns int
}

func main() {
	var r round
	flag.StringVar(&r.database, "database", "", "the `URL` of PostgreSQL")
	flag.IntVar(&r.callerConns, "caller-conns", 4, "the size of the callers' pool")
	flag.IntVar(&r.workerConns, "worker-conns", 4, "the size of the workers' pool")
	flag.StringVar(&r.upstream, "upstream", "", "the `URL` that workers POST to")
	flag.IntVar(&r.jobs, "jobs", 1000, "jobs to insert and deliver")
	flag.IntVar(&r.callers, "callers", 64, "inserts at once")
	flag.IntVar(&r.workers, "workers", 32, "deliveries at once")
	flag.Parse()
	if err := r.run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func (r round) run(ctx context.Context) error {
	body, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	accepted, err := r.accept(ctx, string(body))
	if err != nil {
		return fmt.Errorf("insert: %w", err)
	}
	drained, err := r.drain(ctx)
	if err != nil {
		return fmt.Errorf("deliver: %w", err)
	}
	fmt.Println(accepted, drained)
	return nil
}

func (r round) accept(ctx context.Context, body string) (perSecond float64, _ error) {
	pool, err := r.connect(ctx, r.callerConns)
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{})
	if err != nil {
		return 0, err
	}
	return r.rate(func() error {
		var callers errgroup.Group
		callers.SetLimit(r.callers)
		for range r.jobs {
			callers.Go(func() error {
				_, err := client.Insert(ctx, post{Body: body}, nil)
				return err
			})
		}
		return callers.Wait()
	})
}

func (r round) drain(ctx context.Context) (perSecond float64, _ error) {
	pool, err := r.connect(ctx, r.workerConns)
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	worker := &poster{
		url: r.upstream, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: r.workers}},
		goal: int64(r.jobs), done: make(chan struct{}),
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, worker)
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: r.workers}}, Workers: workers,
		FetchCooldown: time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return 0, err
	}
	if err := client.Start(ctx); err != nil {
		return 0, err
	}
	perSecond, err = r.rate(worker.await)
	return perSecond, errors.Join(err, client.Stop(ctx))
}

// connect creates River's tables, and opens all of the pool's connections, so that no round pays for them.
func (r round) connect(ctx context.Context, conns int) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(r.database)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(conns)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	for range conns {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
	}
	return pool, nil
}

func (r round) rate(doAll func() error) (float64, error) {
	began := time.Now()
	err := doAll()
	return float64(r.jobs) / time.Since(began).Seconds(), err
}

// post is a job.
type post struct {
	Body string `json:"body"`
}

func (post) Kind() string { return "post" }

// poster is the worker of all jobs.
type poster struct {
	river.WorkerDefaults[post]
	url       string
	client    *http.Client
	goal      int64
	delivered atomic.Int64
	done      chan struct{} // closed when delivered reaches goal
}

func (p *poster) Work(ctx context.Context, job *river.Job[post]) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, strings.NewReader(job.Args.Body))
	if err != nil {
		return err
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return err
	}
	if p.delivered.Add(1) == p.goal {
		close(p.done)
	}
	return nil
}

func (p *poster) await() error {
	select {
	case <-p.done:
		return nil
	case <-time.After(5 * time.Minute):
		return errors.New("the jobs were not all delivered within five minutes")
	}
}
