//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"
)

type part struct {
	name, title string
	run         func(*bench) error
}

func parts() []part {
	return []part{
		{"ack", "Durable ACKs, route paused", ackPart},
		{"latency", "ACK latency at a steady rate, delivery running", latencyPart},
		{"chores", "ACKs beside other work", choresPart},
		{"trickle", "A drain beside a few new jobs", tricklePart},
		{"sustained", "Jobs accepted and delivered, sustained", sustainedPart},
		{"proxy", "Proxied calls", proxyPart},
		{"tracing", "Proxied calls that are traced", tracingPart},
		{"bodies", "Small and large bodies, and an HTTPS upstream", bodiesPart},
		{"memory", "Resident memory", memoryPart},
		{"bounds", "Memory under strain", boundsPart},
		{"backlog", "A large backlog", backlogPart},
		{"footprint", "Ten times as many small jobs", footprintPart},
		{"dlq", "A large dead letter queue", dlqPart},
		{"search", "Finding one of many dead jobs", searchPart},
		{"tenants", "Tenants", tenantsPart},
		{"levels", "Levels of priority", levelsPart},
		{"replace", "Replacing and cancelling by key", replacePart},
		{"cost", "A budget of tokens", costPart},
		{"idle", "Idle relays on PostgreSQL", idlePart},
		{"batch", "Batches", batchPart},
		{"endpoints", "Webhooks to customers", endpointsPart},
		{"recent", "Recent events", recentPart},
		{"inbound", "Webhooks from vendors", inboundPart},
		{"encryption", "Encryption", encryptionPart},
		{"released", "Beside the released relay", releasedPart},
		{"fleet", "A fleet on PostgreSQL", fleetPart},
		{"river", "Beside River, on PostgreSQL", riverPart},
		{"spool", "The spool, with the database away", spoolPart},
		{"claim", "Claims on PostgreSQL", claimPart},
	}
}

// options are the command line.
type options struct {
	parent     string // of the scratch folder
	binary     string
	released   string // a commit
	profileDir string
	smoke      bool
	rounds     int
	round      time.Duration
	sustain    time.Duration
	jobs       int
}

func main() {
	var o options
	flag.StringVar(&o.parent, "dir", "/var/tmp", "keep data under this `folder`; its disk is the one measured")
	flag.StringVar(&o.binary, "relay", "", "measure this `binary` instead of building one")
	flag.StringVar(&o.released, "released", "2363ff8", "the `commit` that the part released compares with")
	flag.StringVar(&o.profileDir, "profile", "", "write CPU and heap profiles of relay, a pair per round, to this `folder`")
	flag.BoolVar(&o.smoke, "smoke", false, "run tiny rounds, only to see that everything works")
	flag.IntVar(&o.rounds, "rounds", 5, "rounds per subject")
	flag.DurationVar(&o.round, "round", time.Second, "length of a round")
	flag.DurationVar(&o.sustain, "sustain", time.Minute, "length of the sustained run")
	flag.IntVar(&o.jobs, "jobs", 1_000_000, "jobs in the large backlog and DLQ")
	flag.Usage = usage
	flag.Parse()
	if o.smoke {
		o.rounds, o.round, o.sustain, o.jobs = 1, 100*time.Millisecond, time.Second, 5000
	}
	chosen, err := choose(flag.Args())
	if err = errors.Join(err, o.validate()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}

	// Each of the two epoll loops keeps one of the runtime's processors while it waits.
	runtime.GOMAXPROCS(runtime.NumCPU() + 4)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed output then fails a write, and the run ends with its folders removed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err = run(ctx, o, chosen)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "Usage: make bench ARGS=\"[flags] [part...]\"\n\nParts:")
	for _, p := range parts() {
		fmt.Fprintf(os.Stderr, "  %-10s %s\n", p.name, p.title)
	}
	fmt.Fprintln(os.Stderr, "\nFlags:")
	flag.PrintDefaults()
}

func (o options) validate() error {
	switch {
	case o.rounds < 1 || o.round < 10*time.Millisecond || o.sustain < time.Second || o.jobs < 1000 || o.jobs%1000 != 0:
		return errors.New("the least allowed is -rounds 1, -round 10ms, -sustain 1s and -jobs 1000, which goes in thousands")
	case o.binary != "" && o.profileDir != "":
		return errors.New("-profile needs a build of its own: leave out -relay")
	}
	return nil
}

func choose(names []string) ([]part, error) {
	all := parts()
	if len(names) == 0 {
		return all, nil
	}
	var chosen []part
	for _, name := range names {
		i := slices.IndexFunc(all, func(p part) bool { return p.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no part is named %q: -h lists them, and flags go first", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
