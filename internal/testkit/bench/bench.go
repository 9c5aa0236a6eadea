//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// bench is what every part works with.
type bench struct {
	options
	*report
	ctx      context.Context
	dir      string // scratch, removed at the end
	upstream *upstream
	part     string
	cleanups []func()
	profiles int  // how many were written
	pace     pace // of steady rounds
}

func run(ctx context.Context, o options, chosen []part) error {
	dir, err := os.MkdirTemp(o.parent, "relay-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Under root, nginx and PostgreSQL run as other users.
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	b := &bench{options: o, report: &report{out: os.Stdout, unjudged: o.smoke}, ctx: ctx, dir: dir}
	if b.binary == "" {
		if b.binary, err = b.buildRelay(); err != nil {
			return err
		}
	}
	if b.upstream, err = startUpstream(dir); err != nil {
		return fmt.Errorf("start the mock upstream: %w", err)
	}
	defer b.upstream.close()

	b.printMachine()
	var failures []error
	for _, p := range chosen {
		began := time.Now()
		b.part = p.name
		b.heading(p.title)
		if err := b.scoped(func() error { return p.run(b) }); err != nil {
			b.note("This part failed.")
			failures = append(failures, fmt.Errorf("%s: %w", p.name, err))
		}
		if ctx.Err() != nil || b.isClosed {
			return errors.New("interrupted")
		}
		fmt.Fprintf(os.Stderr, "bench: %s took %v\n", p.name, time.Since(began).Round(time.Second))
	}
	b.printTargets()
	return errors.Join(failures...)
}

// scoped runs f, then stops the processes and removes the folders that it made.
func (b *bench) scoped(f func() error) error {
	outer := b.cleanups
	b.cleanups = nil
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
		b.cleanups = outer
	}()
	return f()
}

func (b *bench) atEnd(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

func (b *bench) newDir(name string) (string, error) {
	dir, err := os.MkdirTemp(b.dir, name)
	if err != nil {
		return "", err
	}
	b.atEnd(func() { os.RemoveAll(dir) })
	return dir, os.Chmod(dir, 0o755)
}

// await polls until done says so, fails, or the time is up.
func (b *bench) await(what string, every, limit time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(every) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := b.ctx.Err(); err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up after %v of waiting for %s", limit, what)
}
