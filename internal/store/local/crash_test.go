package local

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/datadir"
	"relay/wal"
)

var soak = flag.Bool("soak", false, "run many more crash histories")

const (
	crashSegmentSize = 1024
	historyLength    = 90
	soakPoints       = 200_000
)

// TestCrash runs random histories. It cuts the power before their I/O steps, recovers
// from what the disk might then hold, and compares with a model.
func TestCrash(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	plainSeeds, faultySeeds, stride := 2, 1, 29
	if *soak {
		plainSeeds, faultySeeds, stride = 1000, 4, 1
	}
	var faults, points atomic.Int64
	t.Cleanup(func() {
		if t.Logf("%d faults, %d crash points", faults.Load(), points.Load()); *soak && points.Load() < soakPoints {
			t.Errorf("a soak is at least %d crash points", soakPoints)
		}
	})
	// Each step in turn fails, stalls or kills the process, be it a write or a read.
	errs := []error{syscall.EIO, syscall.ENOSPC, errKilled, syscall.ENOENT, errStall, syscall.EIO, syscall.EMFILE}
	for seed := 1000; seed < 1000+faultySeeds; seed++ {
		t.Run(fmt.Sprint("after every fault ", seed), func(t *testing.T) {
			t.Parallel()
			for i, at, steps := seed, 1, 1; at <= steps && !t.Failed(); i, at = i+1, at+stride {
				f := fault{at: at, steps: []int{1, 2, 7}[i%3], err: errs[i%len(errs)]}
				if errors.Is(f.err, errKilled) || errors.Is(f.err, errStall) {
					f.steps = 1
				}
				var n int
				steps, n = runHistory(t, seed, f)
				faults.Add(1)
				points.Add(int64(n))
			}
		})
	}
	for seed := range plainSeeds {
		t.Run(fmt.Sprint("at every step ", seed), func(t *testing.T) {
			t.Parallel()
			if points.Load() < soakPoints {
				_, n := runHistory(t, seed, fault{})
				points.Add(int64(n))
			}
		})
	}
}

type crashPoint struct {
	step  int
	files image
	model model
}

// story is one history: a run of random operations, one at a time, beside the store's
// own janitors and in simulated time.
type story struct {
	t      *testing.T
	rng    *rand.Rand
	disk   *crashDisk
	folder *datadir.Folder
	store  *Store
	model  model // guarded by disk.mu
	ranks  int
	points []crashPoint
	rows   sync.Map // of store.Row, by key, as the watcher has heard
	unsure bool     // a call has left the model in doubt about the running store
	stalls int      // that have been dealt with
}

func runHistory(t *testing.T, seed int, f fault) (steps, points int) {
	t.Helper()
	name := fmt.Sprintf("seed %d, fault %+v", seed, f)
	synctest.Test(t, func(t *testing.T) {
		defer func() {
			if t.Failed() {
				t.Log(name)
			}
		}()
		h := &story{t: t, rng: rand.New(rand.NewPCG(uint64(seed), 1)), model: model{jobs: map[job.ID]modelJob{}, paused: []bool{false}, rows: map[string][]string{}}}
		if seed%2 == 1 {
			h.model.keys = []byte{1}
		}
		h.disk = &crashDisk{root: filepath.Join(t.TempDir(), "data"), fault: f, rng: rand.New(rand.NewPCG(uint64(seed), 2))}
		h.disk.onStep = func(step int) {
			if f.steps == 0 || step > f.at && (len(h.points) < f.steps+6 || step%64 == 0) {
				h.points = append(h.points, crashPoint{step, h.disk.cutPower(), h.model.clone()})
			}
		}
		h.disk.reset(image{})
		h.run()
		scratch := filepath.Join(t.TempDir(), "data")
		for _, p := range h.points {
			if err := p.verify(scratch); err != nil {
				t.Fatalf("power lost before step %d: %v", p.step, err)
			}
		}
		steps, points = h.disk.step, len(h.points)
	})
	return steps, points
}

func (p crashPoint) verify(dir string) error {
	p.files.writeTo(dir)
	folder := must(datadir.Open(dir))
	defer folder.Close()
	s, err := Open(folder, Options{segmentSize: crashSegmentSize, disk: skipSyncs, Keys: keyring(p.model.keys...)})
	if err != nil {
		return err
	}
	defer s.Close()
	seen, err := p.model.observe(s)
	if err != nil {
		return err
	}
	return seen.drain(s)
}

func skipSyncs(step wal.Step, _ string, do func() error) error {
	if step == wal.StepSync || step == wal.StepSyncDir {
		return nil
	}
	return do()
}

func (h *story) run() {
	defer h.stop()
	h.start()
	operations := slices.Concat(
		slices.Repeat([]func(){h.enqueue}, 12), slices.Repeat([]func(){h.attempt}, 16),
		slices.Repeat([]func(){h.cancel, h.replay, h.discard, h.replace}, 3), slices.Repeat([]func(){h.kill, h.putRow, h.tick, h.tick, h.erase, h.retry}, 2),
		[]func(){h.fanOut, h.resubmit, h.pause, h.idle, h.restart, h.raceCompaction, h.rekey, h.trim},
	)
	for range historyLength {
		time.Sleep(time.Millisecond)
		operations[h.rng.IntN(len(operations))]()
		if h.outlastStall(); h.wasKilled() || h.unsure {
			h.stop()
			h.start()
		}
	}
}

// with changes the model between two I/O steps.
func (h *story) with(change func(m model)) {
	h.disk.mu.Lock()
	defer h.disk.mu.Unlock()
	change(h.model)
}

func (h *story) wasKilled() (killed bool) {
	h.with(func(model) { killed = h.disk.killed })
	return killed
}

func (h *story) start() {
	for {
		h.folder = must(datadir.Open(h.disk.root))
		h.with(func(model) { h.disk.killed = false })
		before := h.disk.step
		s, err := Open(h.folder, Options{segmentSize: crashSegmentSize, disk: h.disk.run, Keys: keyring(h.model.keys...)})
		h.store = s
		for err == nil && (s.diskError() != nil || hasReplaced(s)) && !h.wasKilled() {
			time.Sleep(janitorInterval)
		}
		if f := h.disk.fault; err != nil && (before >= f.at+f.steps || h.disk.step < f.at) {
			h.t.Fatalf("it does not start on a sound disk: %v", err)
		}
		if err == nil && !h.wasKilled() {
			break
		}
		h.stop()
	}
	h.with(func(model) { h.disk.checking = true })
	seen, err := h.model.observe(h.store)
	if err != nil {
		h.t.Fatalf("after a restart: %v", err)
	}
	h.rows.Clear()
	check(h.store.Watch(context.Background(), modelTable, func(r store.Row) { h.rows.Store(r.Key, r) }))
	h.with(func(model) { h.model, h.disk.checking, h.unsure = seen, false, false })
}

// isStalling reports whether a stall has begun that outlastStall has not dealt with.
func (h *story) isStalling() (stalling bool) {
	h.with(func(model) { stalling = h.disk.stalls > h.stalls })
	return stalling
}

// outlastStall sees that no call hangs on a stall, and that the store recovers from it.
func (h *story) outlastStall() {
	if !h.isStalling() {
		return
	}
	for _, call := range []func(){h.enqueue, h.pause} {
		start := time.Now()
		if call(); time.Since(start) > 10*time.Second {
			h.t.Fatalf("a call waited %v for a stalled disk", time.Since(start))
		}
	}
	if time.Sleep(2 * stallTime); h.store.diskError() != nil {
		h.t.Fatalf("after the stall: %v", h.store.diskError())
	}
	h.stalls, h.unsure = h.stalls+1, true
}

func (h *story) stop() {
	if h.store != nil {
		h.store.closeAndWait()
	}
	h.folder.Close()
	h.store = nil
}

// restart follows a clean stop, a kill or a loss of power.
func (h *story) restart() {
	how := h.rng.IntN(4)
	var files image
	h.with(func(model) { h.disk.killed, files = how > 0, h.disk.cutPower() })
	h.stop()
	if how > 1 {
		h.disk.reset(files)
	}
	h.start()
}
