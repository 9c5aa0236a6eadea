package governor

import (
	"bytes"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

// governed runs test on a fake clock. Its work takes as long as it is told, and counts
// as so many times the share of the processors that relay may keep busy.
func governed(t *testing.T, test func(g *Governor, work func(d time.Duration, shares float64))) {
	synctest.Test(t, func(*testing.T) {
		var used time.Duration
		test(&Governor{start: time.Now(), cpu: func() time.Duration { return used }}, func(d time.Duration, shares float64) {
			time.Sleep(d)
			used += time.Duration(float64(d) * shares)
		})
	})
}

func took(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func TestWorkRestsOnlyWhileJobsArrive(t *testing.T) {
	governed(t, func(g *Governor, work func(time.Duration, float64)) {
		step := func() time.Duration { work(time.Millisecond, 1.5); return took(g.Rest) }
		for range 100 {
			g.Arrived(1)
			if got := step(); got != 500*time.Microsecond {
				t.Fatalf("a step at one and a half shares rested %v", got)
			}
		}
		time.Sleep(busyFor)
		if got := step(); got != 0 || g.Attempts() != math.MaxInt {
			t.Errorf("with no job arriving, work rested %v and %d attempts may start", got, g.Attempts())
		}
	})
}

func TestWorkWithinItsShareNeverRests(t *testing.T) {
	governed(t, func(g *Governor, work func(time.Duration, float64)) {
		for range 100 {
			g.Arrived(1)
			work(time.Millisecond, 0.9)
			if got := took(g.Rest); got != 0 {
				t.Fatalf("it rested %v", got)
			}
		}
	})
}

func TestNoLoadStarvesOtherWork(t *testing.T) {
	governed(t, func(g *Governor, work func(time.Duration, float64)) {
		for range 100 {
			g.Arrived(0)
			work(10*time.Millisecond, 100)
			if got := took(g.Rest); got != maxRest || g.Attempts() != stepAttempts {
				t.Fatalf("it rested %v, and %d attempts may start", got, g.Attempts())
			}
		}
	})
}

func TestEachJobThatArrivesEarnsAnAttemptWithNoRest(t *testing.T) {
	governed(t, func(g *Governor, work func(time.Duration, float64)) {
		g.Arrived(1000)
		work(time.Millisecond, 100)
		if got := g.Attempts(); got != 1000+stepAttempts {
			t.Errorf("%d attempts may start", got)
		}
		earned, next := took(func() { g.Started(1000) }), took(func() { g.Started(1) })
		if earned != 0 || next != maxRest {
			t.Errorf("the earned attempts rested %v, and the next %v", earned, next)
		}
	})
}

func TestAReaderRestsAfterEachStepAndChangesNothing(t *testing.T) {
	governed(t, func(g *Governor, work func(time.Duration, float64)) {
		g.Arrived(1)
		work(time.Millisecond, 100)
		data := bytes.Repeat([]byte("relay..."), StepBytes/8)
		for want, governor := range map[time.Duration]*Governor{maxRest: g, 0: nil} {
			var got []byte
			rested := took(func() { got, _ = io.ReadAll(governor.Reader(bytes.NewReader(data))) })
			if rested != want || !bytes.Equal(got, data) {
				t.Errorf("it rested %v, want %v, and read %d of %d bytes", rested, want, len(got), len(data))
			}
		}
	})
}
