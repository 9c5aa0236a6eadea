//go:build linux

package main

import (
	"cmp"
	"context"
	"time"
)

// tricklePart sees that giving way to intake costs a drain little when there is little intake.
func tricklePart(b *bench) error {
	r, err := b.startRelay(relayOptions{})
	if err != nil {
		return err
	}
	jobs := b.jobs / 10
	var rates [2]sample
	for round := range b.rounds {
		for turn := range 2 {
			i := (round + turn) % 2
			if err := b.fillInBatches(r, "parked", jobs, nil); err != nil {
				return err
			}
			time.Sleep(200 * time.Millisecond) // until relay expects no more
			rate, err := b.drainBeside(r, i == 1)
			if err != nil {
				return err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	got := rates[1].over(rates[0]).median()
	b.note("Drains of %s jobs. The ratio is the median of each round's.", format(jobs))
	b.table("jobs drained a second, alone", "beside one new job a second", "ratio")
	b.row(rates[0], rates[1], ratio(got))
	b.atLeast("a drain beside one new job a second, against a drain alone", got, 0.9, "×")
	return nil
}

// drainBeside is drainParked, with or without a new job as it begins and each second after that.
func (b *bench) drainBeside(r *relay, hasTrickle bool) (float64, error) {
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		var err error
		for hasTrickle && err == nil && ctx.Err() == nil {
			_, err = b.measure(r.subject(jobExchange(kib, "live")), "", load{conns: 1, duration: time.Second, count: 1})
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
		ended <- err
	}()
	rate, err := b.drainParked(r, "")
	cancel()
	return rate, cmp.Or(err, <-ended)
}
