//go:build linux

package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const jobsPerTenant = 10

func tenantsPart(b *bench) error {
	b.note("One tenant has %s due jobs on an upstream that answers in %v, and another submits 100 a second for %v. "+
		"Then the upstream answers at once, and a fifth of that backlog is timed. Then the first round is run again, for %v, beside the rest. "+
		"A new relay drains %s tenants with %d jobs each.",
		format(b.jobs), slowAnswer, 10*b.round, 30*b.round, format(b.jobs/jobsPerTenant), jobsPerTenant)
	b.table("store", "the other tenant's wait, p50 ms", "p99 ms", "p99 of its ACKs", "the same three, again",
		"one tenant, jobs a second", "many tenants", "resident MB idle", "at the peak", "after the drain")
	return b.onBothStores(func(store string, storage func() string) error {
		var one oneTenant
		err := b.scoped(func() (err error) {
			one, err = b.besideABacklog(storage())
			return err
		})
		if err != nil {
			return err
		}
		many, err := b.drainManyTenants(storage())
		if err != nil {
			return err
		}
		first, again := one.first, one.again
		b.row(store, first.waits.percentile(50), first.waits.percentile(99), first.acks.percentile(99),
			number(again.waits.percentile(50))+", "+number(again.waits.percentile(99))+", "+number(again.acks.percentile(99)),
			one.rate, many.rate, many.idleMB, many.peakMB, many.afterMB)
		b.under("p99 of a job's wait beside another tenant's backlog, on "+store, first.waits.percentile(99), 50, " ms")
		b.atLeast("the drain of many tenants against one, on "+store, many.rate/one.rate, 0.7, "×")
		b.under("memory still held after that drain, on "+store, many.afterMB-many.idleMB, 30, " MB")
		return nil
	})
}

// oneTenant is how fast a large tenant drains, and what a small one sees beside it. The first
// round follows the fill at once, so a database's files may still be on their way to the disk.
type oneTenant struct {
	rate         float64
	first, again smallRound
}

// smallRound is how long the small tenant's jobs took to start, and before that to be
// acknowledged. An ACK waits for nobody's turn, so it shows what the disk alone costs.
type smallRound struct{ waits, acks durations }

func (b *bench) besideABacklog(storage string) (one oneTenant, _ error) {
	receiver, err := b.startReceiver()
	if err != nil {
		return one, err
	}
	const table = "[routes.shared]\nurl = %q"
	slow, fast := fmt.Sprintf(table, receiver.url+"/slow"), fmt.Sprintf(table, "http://"+b.upstream.addr.String())
	r, err := b.startRelay(relayOptions{storage: storage, tables: slow})
	if err != nil {
		return one, err
	}
	large := func(int) string { return `"X-Relay-Tenant":"large"` }
	if err := cmp.Or(r.pause("shared"), b.fillInBatches(r, "shared", b.jobs, large), r.resume("shared")); err != nil {
		return one, err
	}
	if one.first, err = b.smallTenant(r, receiver, 10*b.round); err != nil {
		return one, err
	}
	if err := cmp.Or(r.pause("shared"), r.reconfigure(slow, fast)); err != nil {
		return one, err
	}
	left, err := b.backlogLeft(r)
	if err != nil {
		return one, err
	}
	if one.rate, err = b.drain(r, "shared", "one", min(left/2, b.jobs/5)); err != nil {
		return one, err
	}
	if err := r.reconfigure(fast, slow); err != nil {
		return one, err
	}
	if one.again, err = b.smallTenant(r, receiver, 30*b.round); err != nil {
		return one, err
	}
	_, err = b.backlogLeft(r)
	return one, err
}

func (b *bench) smallTenant(r *relay, receiver *receiver, duration time.Duration) (smallRound, error) {
	acked := acks{}
	small := exchange{requests: [][]byte{post("/api/v1/jobs/shared", payload(kib), "X-Relay-Tenant: small")}, check: acked.check("")}
	round, err := b.measure(r.subject(small), "fair", load{conns: 16, rate: 100, duration: duration, count: 1 << 20})
	if err != nil {
		return smallRound{}, err
	}
	waits, err := b.waits(receiver, acked)
	return smallRound{waits, round.latencies}, err
}

// backlogLeft fails if the small tenant has had the route to itself.
func (b *bench) backlogLeft(r *relay) (int, error) {
	left, err := r.counts("shared")
	if err == nil && left.Pending == 0 && !b.smoke {
		err = fmt.Errorf("a backlog of %d jobs did not outlast the round", b.jobs)
	}
	return left.Pending, err
}

type tenantsDrain struct{ rate, idleMB, peakMB, afterMB float64 }

func (b *bench) drainManyTenants(storage string) (d tenantsDrain, _ error) {
	r, err := b.startRelay(relayOptions{storage: storage})
	if err != nil {
		return d, err
	}
	if d.idleMB, _, err = r.resident(); err != nil {
		return d, err
	}
	tenant := func(n int) string { return fmt.Sprintf(`"X-Relay-Tenant":"customer-%d"`, n/jobsPerTenant) }
	if err := b.fillInBatches(r, "parked", b.jobs, tenant); err != nil {
		return d, err
	}
	if d.rate, err = b.drain(r, "parked", "many", b.jobs); err != nil {
		return d, err
	}
	time.Sleep(40 * b.round) // relay returns memory to the system once it has been quiet for a while
	d.afterMB, d.peakMB, err = r.resident()
	return d, err
}

func idlePart(b *bench) error {
	const routes = 5000
	pg, err := b.startPostgres()
	if pg == nil {
		return err
	}
	var tables strings.Builder
	for i := range routes {
		fmt.Fprintf(&tables, "[routes.idle-%d]\nurl = \"http://%v\"\n", i, b.upstream.addr)
	}
	if _, err := b.startRelay(relayOptions{storage: postgresStorage(pg, "idle"), tables: tables.String()}); err != nil {
		return err
	}
	conn, err := pgx.Connect(b.ctx, pg.URL)
	if err != nil {
		return err
	}
	defer conn.Close(b.ctx)

	// A backend reports its counts up to ten seconds late, so the start's are waited out.
	var counts [2]int
	waits := [2]time.Duration{12 * b.round, 30 * b.round}
	for i, wait := range waits {
		time.Sleep(wait)
		if err := conn.QueryRow(b.ctx, "SELECT sum(xact_commit + xact_rollback)::bigint FROM pg_stat_database").Scan(&counts[i]); err != nil {
			return err
		}
	}
	rate := float64(counts[1]-counts[0]) / waits[1].Seconds()
	b.note("With %s idle routes, the database made %s transactions a second.", format(routes), number(rate))
	b.under("transactions a second with "+format(routes)+" idle routes", rate, 5, "")
	return nil
}
