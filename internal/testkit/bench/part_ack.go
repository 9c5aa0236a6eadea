//go:build linux

package main

import (
	"encoding/base64"
	"fmt"
	"math"
	"strings"
)

func ackPart(b *bench) error {
	b.note("Redis runs `XADD` with `appendfsync always`, and beanstalkd `put` with `-f 0`.")
	all := map[int]contest{}
	var disk series
	for _, conns := range []int{1, 16, 64} {
		c, err := b.ackContest(conns, kib, b.rounds)
		if err != nil {
			return err
		}
		probe, err := b.probeDisk()
		if err != nil {
			return err
		}
		all[conns], disk = c, append(disk, probe)
	}

	b.table("connections", "subject", "ACKs a second", "p50 ms", "p99 ms", "relay's rate against it")
	b.row(1, "the disk: append and `fdatasync`", disk.rate(), disk.latency(50), disk.latency(99), ratio(all[1].relay().rate().median()/disk.rate().median()))
	for _, conns := range []int{1, 16, 64} {
		b.ackRows(conns, all[conns])
		bound := map[int]float64{1: 1.3, 16: 1.3, 64: 1}[conns]
		b.atLeast(fmt.Sprintf("durable ACKs against Redis, connections: %d", conns), all[conns].against("Redis"), bound, "×")
	}
	b.under("ACK p99 at one connection", all[1].relay().latency(99).median(), 2, " ms")
	b.atLeast("ACK rate at 64 connections against one", all[64].relay().rate().median()/all[1].relay().rate().median(), 10, "×")
	return nil
}

// A contest is the rounds of relay, which comes first, and its peers.
type contest struct {
	subjects []subject
	rounds   []series
}

func (c contest) relay() series { return c.rounds[0] }

// against returns relay's rate as a multiple of the named peer's, or NaN.
func (c contest) against(name string) float64 {
	for i, s := range c.subjects {
		if strings.HasPrefix(s.name, name) {
			return c.relay().rate().median() / c.rounds[i].rate().median()
		}
	}
	return math.NaN()
}

// ackContest starts each subject empty.
func (b *bench) ackContest(conns, size, rounds int) (c contest, err error) {
	err = b.scoped(func() error {
		r, err := b.startRelay(relayOptions{})
		if err != nil {
			return err
		}
		withRedis, err := b.startPeer(redis(), redisExchange(size))
		if err != nil {
			return err
		}
		withBeanstalkd, err := b.startPeer(beanstalkd(), beanstalkExchange(size))
		if err != nil {
			return err
		}
		c.subjects = append(append([]subject{r.subject(jobExchange(size, "parked"))}, withRedis...), withBeanstalkd...)
		c.rounds, err = b.alternate(c.subjects, fmt.Sprintf("jobs-%dB-%dc", size, conns), rounds, b.flatOut(conns, size))
		return err
	})
	return c, err
}

func (b *bench) ackRows(first any, c contest) {
	for i, s := range c.subjects {
		rounds := c.rounds[i]
		b.row(first, s.name, rounds.rate(), rounds.latency(50), rounds.latency(99), ratio(c.against(s.name)))
	}
}

func encryptionPart(b *bench) error {
	b.note("64 connections, route paused.")
	b.table("store", "ACKs a second, encrypted", "in clear", "ratio")
	keys := fmt.Sprintf("\nencryption_keys = [%q]", base64.StdEncoding.EncodeToString(payload(32)))
	return b.onBothStores(func(store string, storage func() string) error {
		var subjects []subject
		for _, extra := range []string{keys, ""} {
			r, err := b.startRelay(relayOptions{storage: storage() + extra})
			if err != nil {
				return err
			}
			subjects = append(subjects, r.subject(jobExchange(kib, "parked")))
		}
		subjects[1].profiler = noProfiler
		// The cost is near the noise of one round, so this takes more of them.
		rounds, err := b.alternate(subjects, "encrypted", 2*b.rounds, b.flatOut(64, kib))
		if err != nil {
			return err
		}
		got := rounds[0].rate().median() / rounds[1].rate().median()
		b.row(store, rounds[0].rate(), rounds[1].rate(), ratio(got))
		b.atLeast("ACKs with encryption against without, on "+store, got, 0.9, "×")
		return nil
	})
}
