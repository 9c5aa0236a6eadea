//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"relay/internal/testkit/pgtest"
)

const (
	riverCallers       = 64
	defaultConcurrency = 32
)

// queueRates are a job queue's rates in each round.
type queueRates struct{ accepted, drained sample }

func riverPart(b *bench) error {
	pg, err := b.startPostgres()
	if pg == nil {
		return err
	}
	binary := filepath.Join(b.dir, "river")
	if out, err := exec.CommandContext(b.ctx, "go", "build", "-C", "internal/testkit/bench/river", "-o", binary).CombinedOutput(); err != nil {
		return fmt.Errorf("build the program that runs River: %w\n%s", err, out)
	}
	r, err := b.startOnPostgres(pg, "relay")
	if err != nil {
		return err
	}
	jobs := b.jobs / 50
	pools, err := b.bestRiverPools(binary, pg, jobs/4)
	if err != nil {
		return err
	}
	if err := b.relayRound(r, jobs/4, new(queueRates)); err != nil { // a warm-up, as those trials were River's
		return err
	}
	var ours, theirs queueRates
	for range b.rounds {
		if err := cmp.Or(b.relayRound(r, jobs, &ours), b.riverRound(binary, pg, pools, jobs, &theirs)); err != nil {
			return err
		}
	}

	b.note("In each round %d callers store %s jobs, which %d workers then POST. River is called as a library, with no HTTP before it. "+
		"Its fetch cooldown is 1 ms, and its callers have %d connections and its workers %d, which did best in a trial. The ratio is the median of each round's.",
		riverCallers, format(jobs), defaultConcurrency, pools.callers, pools.workers)
	b.table("jobs a second", "relay", "River", "ratio")
	compare := func(what string, ours, theirs sample, bound float64) {
		got := ours.over(theirs).median()
		b.row(what, ours, theirs, ratio(got))
		b.atLeast("jobs "+what+" on PostgreSQL, against River", got, bound, "×")
	}
	compare("accepted", ours.accepted, theirs.accepted, 4)
	compare("drained", ours.drained, theirs.drained, 1.5)
	return nil
}

func (b *bench) relayRound(r *relay, jobs int, rates *queueRates) error {
	acks, err := b.measure(r.subject(jobExchange(kib, "parked")), "ack", load{conns: riverCallers, duration: 10 * stallLimit, count: jobs})
	if err != nil {
		return err
	}
	drained, err := b.drainParked(r, "drain")
	rates.accepted, rates.drained = append(rates.accepted, acks.perSecond()), append(rates.drained, drained)
	return err
}

// riverPools are how many connections River's callers have, and its workers.
type riverPools struct{ callers, workers int }

// bestRiverPools returns the sizes with which River is fastest.
func (b *bench) bestRiverPools(binary string, pg *pgtest.Server, jobs int) (riverPools, error) {
	sizes := []int{4, 16, 64}
	var trials queueRates
	for _, size := range sizes {
		if err := b.riverRound(binary, pg, riverPools{size, size}, jobs, &trials); err != nil {
			return riverPools{}, err
		}
	}
	best := func(rates sample) int { return sizes[slices.Index(rates, slices.Max(rates))] }
	return riverPools{best(trials.accepted), best(trials.drained)}, nil
}

func (b *bench) riverRound(binary string, pg *pgtest.Server, pools riverPools, jobs int, rates *queueRates) error {
	cmd := exec.CommandContext(b.ctx, binary, "-database", pg.URL, "-upstream", fmt.Sprintf("http://%v/jobs", b.upstream.addr),
		"-caller-conns", strconv.Itoa(pools.callers), "-worker-conns", strconv.Itoa(pools.workers),
		"-jobs", strconv.Itoa(jobs), "-callers", strconv.Itoa(riverCallers), "-workers", strconv.Itoa(defaultConcurrency))
	cmd.Stdin, cmd.Env = bytes.NewReader(payload(kib)), []string{}
	out, err := cmd.CombinedOutput()
	var accepted, drained float64
	_, scanErr := fmt.Sscan(string(out), &accepted, &drained)
	if err := cmp.Or(err, scanErr); err != nil {
		return fmt.Errorf("run River: %w: %s", err, out)
	}
	rates.accepted, rates.drained = append(rates.accepted, accepted), append(rates.drained, drained)
	return nil
}
