//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"runtime"
	"slices"
)

func proxyPart(b *bench) error {
	b.note("Each call is a POST whose body comes back. nginx, HAProxy and Caddy log nothing, and each has as many workers as did best in a trial. Caddy is in no target.")
	var many, one contest
	err := b.scoped(func() (err error) {
		if many.subjects, err = b.startProxies(kib, false); err != nil {
			return err
		}
		if many.rounds, err = b.alternate(many.subjects, "64c", b.rounds, b.flatOut(64, kib)); err != nil {
			return err
		}
		direct := subject{name: "no proxy", addrs: []netip.AddrPort{b.upstream.addr}, exchange: echoExchange(kib)}
		one.subjects = append(slices.Clip(many.subjects), direct)
		l := b.flatOut(1, kib)
		l.duration /= 2
		one.rounds, err = b.alternate(one.subjects, "1c", b.rounds, l)
		return err
	})
	if err != nil {
		return err
	}

	b.proxyTable("connections")
	b.proxyRows(64, many)
	b.table("one connection", "p50 µs", "p99 µs", "added at p50, µs")
	floor := one.rounds[len(one.rounds)-1].latency(50).median()
	for i, s := range one.subjects {
		p50, p99 := one.rounds[i].latency(50).median(), one.rounds[i].latency(99).median()
		b.row(s.name, 1000*p50, 1000*p99, 1000*(p50-floor))
	}
	b.judgeCalls(sizeName(kib), many, 0.85)
	return nil
}

// judgeCalls sets a contest at 64 connections against its target.
func (b *bench) judgeCalls(body string, c contest, bound float64) {
	measure := fmt.Sprintf("proxied calls (%s) at 64 connections, against the faster of nginx and HAProxy", body)
	b.atLeast(measure, min(c.against("nginx"), c.against("HAProxy")), bound, "×")
}

func bodiesPart(b *bench) error {
	rounds := min(b.rounds, 3)
	b.note("Connections: 64. Rounds: %d.", rounds)
	sizes := []int{100, 100 * kib}
	acks := make([]contest, len(sizes))
	for i, size := range sizes {
		var err error
		if acks[i], err = b.ackContest(64, size, rounds); err != nil {
			return err
		}
	}
	b.table("body", "subject", "ACKs a second", "p50 ms", "p99 ms", "relay's rate against it")
	for i, size := range sizes {
		b.ackRows(sizeName(size), acks[i])
	}

	cases := []struct {
		name, label string
		size        int
		https       bool
		target      float64 // 0 for none
		contest
	}{
		{name: "100 B", label: "calls-100B", size: 100},
		{name: "100 KiB", label: "calls-100KiB", size: 100 * kib, target: 0.8},
		{name: "1 KiB, HTTPS", label: "calls-https", size: kib, https: true, target: 1.1},
	}
	for i := range cases {
		c := &cases[i]
		err := b.scoped(func() (err error) {
			if c.subjects, err = b.startProxies(c.size, c.https); err != nil {
				return err
			}
			c.rounds, err = b.alternate(c.subjects, c.label, rounds, b.flatOut(64, min(c.size, kib)))
			return err
		})
		if err != nil {
			return err
		}
	}
	b.proxyTable("body")
	for _, c := range cases {
		b.proxyRows(c.name, c.contest)
		if c.target > 0 {
			b.judgeCalls(c.name, c.contest, c.target)
		}
	}
	return nil
}

func (b *bench) startProxies(size int, https bool) ([]subject, error) {
	r, err := b.startRelay(relayOptions{https: https})
	if err != nil {
		return nil, err
	}
	subjects := []subject{r.subject(echoExchange(size))}
	for _, with := range []func(workers int) peer{
		func(workers int) peer { return nginx(b.upstream, https, workers) },
		func(workers int) peer { return haproxy(b.upstream, https, workers, size) },
		func(workers int) peer { return caddy(b.upstream, https, workers) },
	} {
		started, err := b.startAtItsBest(size, with)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, started...)
	}
	return subjects, nil
}

// startAtItsBest tries a proxy with one worker and with one per core, since
// either can win when the cores are shared, and returns the faster.
func (b *bench) startAtItsBest(size int, with func(workers int) peer) ([]subject, error) {
	var variants []subject
	for _, workers := range slices.Compact([]int{1, min(runtime.NumCPU(), 16)}) {
		started, err := b.startPeer(with(workers), echoExchange(size))
		if len(started) == 0 || err != nil {
			return nil, err
		}
		started[0].name += fmt.Sprintf(", workers: %d", workers)
		variants = append(variants, started...)
	}
	trial := b.flatOut(64, min(size, kib))
	trial.duration /= 4
	rounds, err := b.alternate(variants, "", min(b.rounds, 3), trial)
	if err != nil {
		return nil, err
	}
	if last := len(variants) - 1; rounds[last].rate().median() > rounds[0].rate().median() {
		return variants[last:], nil
	}
	return variants[:1], nil
}

func (b *bench) proxyTable(first string) {
	b.table(first, "subject", "calls a second", "p99 ms", "CPU µs a call", "relay's rate against it")
}

func (b *bench) proxyRows(first any, c contest) {
	for i, s := range c.subjects {
		rounds := c.rounds[i]
		b.row(first, s.name, rounds.rate(), rounds.latency(99), rounds.cpuPerCall(), ratio(c.against(s.name)))
	}
}
