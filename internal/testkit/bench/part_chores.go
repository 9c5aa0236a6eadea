//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// A chore is work that must give way to intake.
type chore struct {
	name, label string
	// run works until ctx ends, or nothing is left to do.
	run func(ctx context.Context) error
	// done returns how much has been done so far, in unit.
	done    func() (float64, error)
	unit    string  // empty if that cannot be told
	minRate float64 // a second; 0 for no target
}

func choresPart(b *bench) error {
	r, err := b.startRelay(relayOptions{admin: "allow_backup = true"})
	if err != nil {
		return err
	}
	live := r.subject(jobExchange(kib, "live"))
	if err := b.findPace(live); err != nil {
		return err
	}
	b.upstream.down.Store(true)
	err = cmp.Or(b.fillInBatches(r, "flaky", b.jobs, nil), b.awaitEmpty(r, "flaky"), b.fillInBatches(r, "parked", b.jobs, nil))
	if b.upstream.down.Store(false); err != nil {
		return err
	}
	// These rounds come first, since the compaction that a chore leaves behind would slow them.
	callers := []*callers{{name: "at " + format(steadyRate) + " a second", load: b.steady()}, {name: "of one caller", load: b.flatOut(1, kib)}}
	for _, from := range callers {
		rounds, err := b.alternate([]subject{live}, "", b.rounds, from.load)
		if err != nil {
			return err
		}
		from.alone = rounds[0]
	}

	b.note("relay holds %[1]s waiting and %[1]s dead jobs, and takes and delivers jobs on another route: %s a second, %v, or one after another.",
		format(b.jobs), format(steadyRate), b.pace)
	b.table("ACKs", "during", "its work, a second", "rounds on time", "p50 ms", "p99 ms", "slowest ms")
	for _, from := range callers {
		b.choreRow(from, "no other work", "", from.alone)
	}
	for _, c := range []chore{searchChore(r), backupChore(r), drainChore(r), replayChore(r)} {
		for _, from := range callers {
			if err := b.judgeChore(live, from, c); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

// callers are a load, and its rounds beside no chore.
type callers struct {
	name string
	load
	alone series
}

func (b *bench) choreRow(from *callers, name, work string, s series) {
	b.row(from.name, name, work, s.onTime(), s.latency(50), s.latency(99), s.pooled().percentile(100))
}

func (b *bench) judgeChore(s subject, from *callers, c chore) error {
	with, rate, err := b.beside(s, from.load, c)
	if err != nil {
		return err
	}
	work := ""
	if c.unit != "" {
		work = number(rate) + " " + c.unit
	}
	b.choreRow(from, c.name, work, with)
	if 2*len(with) <= b.rounds { // it ended too soon to judge
		with = nil
	}
	for _, p := range []float64{50, 99} {
		b.under(fmt.Sprintf("ACK p%v %s during %s, against none", p, from.name, c.name), with.judged(p)/from.alone.baseline(p), 2, "×")
	}
	if c.minRate > 0 {
		b.atLeast(c.unit+" a second meanwhile", rate, c.minRate, "")
	}
	return nil
}

// beside returns the rounds of s during a chore, and how much of that was done a second.
func (b *bench) beside(s subject, l load, c chore) (with series, rate float64, _ error) {
	before, err := c.done()
	if err != nil {
		return nil, 0, err
	}
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	began, ended := time.Now(), make(chan error, 1)
	go func() { ended <- c.run(ctx) }()
	for range b.rounds {
		round, err := b.measure(s, c.label, l)
		if err != nil {
			return nil, 0, err
		} else if len(ended) > 0 { // a round in which the chore ended would flatter it
			break
		}
		with = append(with, round)
	}
	after, err := c.done()
	rate = (after - before) / time.Since(began).Seconds()
	cancel()
	return with, rate, cmp.Or(err, <-ended)
}

func drainChore(r *relay) chore {
	return chore{name: "a drain", label: "drain", unit: "jobs", minRate: 5000,
		run: func(ctx context.Context) error {
			counts, err := routeCounts{Pending: 1}, r.resume("parked")
			for ; err == nil && ctx.Err() == nil && counts.Pending > 0; time.Sleep(100 * time.Millisecond) {
				counts, err = r.counts("parked")
			}
			return cmp.Or(err, r.pause("parked"))
		},
		done: func() (float64, error) {
			counts, err := r.counts("parked")
			return -float64(counts.Pending), err
		},
	}
}

func replayChore(r *relay) chore {
	return chore{name: "a bulk replay", label: "replay", unit: "jobs",
		run: func(ctx context.Context) error {
			return r.stream(ctx, http.MethodPost, "/api/v1/dlq/replay", `{"route":"flaky"}`, io.Discard)
		},
		done: func() (float64, error) {
			counts, err := r.counts("flaky")
			return -float64(counts.DLQ), err
		},
	}
}

// searchChore has no rate: nothing shows how far a search has come, and one can outlast the rounds.
func searchChore(r *relay) chore {
	return chore{name: "a text search", label: "search",
		run: func(ctx context.Context) (err error) {
			for err == nil && ctx.Err() == nil {
				err = r.stream(ctx, http.MethodGet, "/api/v1/dlq?text=nobody@example.com", "", io.Discard)
			}
			return err
		},
		done: func() (float64, error) { return 0, nil },
	}
}

func backupChore(r *relay) chore {
	var archives byteCounter
	return chore{name: "a backup", label: "backup", unit: "MB",
		run: func(ctx context.Context) (err error) {
			for err == nil && ctx.Err() == nil {
				err = r.stream(ctx, http.MethodGet, "/api/v1/backup", "", &archives)
			}
			return err
		},
		done: func() (float64, error) { return float64(archives.Load()) / 1e6, nil },
	}
}

type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

// stream copies the body of the admin port's 200 to w. The end of ctx ends it with no error.
func (r *relay) stream(ctx context.Context, method, path, body string, w io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+r.admin.String()+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%s %s: %s", method, path, resp.Status)
		}
		_, err = io.Copy(w, resp.Body)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}
