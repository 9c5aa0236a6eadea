package server

import (
	"runtime"
	"runtime/metrics"
	"testing"

	"relay/internal/testkit/relaytest"
)

func currentGCPercent() int {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

func TestThePacerFollowsTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	before := currentGCPercent()
	stop := paceGC()
	wantPercent := func(what string, holds func(percent int) bool) {
		t.Helper()
		relaytest.Eventually(t, what, func() bool { runtime.GC(); return holds(currentGCPercent()) })
	}
	index := make([]byte, 200<<20)
	wantPercent("a small part of a large heap without pointers", func(percent int) bool { return percent < 20 })
	runtime.KeepAlive(index)
	wantPercent("several times a small heap", func(percent int) bool { return percent > 200 })
	stop()
	wantPercent("the setting from before", func(percent int) bool { return percent == before })
}

func TestHeadroomFollowsWhatACollectionCosts(t *testing.T) {
	for _, c := range []struct {
		liveMB, scannableMB uint64
		seconds             float64
		percent             int
	}{
		{0, 0, 0, maxPercent}, {24, 24, 1, 100}, {240, 2, 1, 10}, {8000, 2, 1, minPercent},
		{1000, 100, 1, 20}, {1000, 900, 1, 100}, {1024, 900, 0.25, 50}, {240, 100, 0.01, 10},
	} {
		if got := gcPercent(c.liveMB<<20, c.scannableMB<<20, c.seconds); got != c.percent {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestThePacerLeavesGOGCAlone(t *testing.T) {
	t.Setenv("GOGC", "100")
	before := currentGCPercent()
	defer paceGC()()
	if got := currentGCPercent(); got != before {
		t.Errorf("the percent went from %d to %d", before, got)
	}
}
