package governor

import (
	"bytes"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func took(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func TestWorkKeepsOnePaceWhileJobsArriveAndOnlyThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New()
		for range 100 {
			g.Arrived(0)
			if got := took(g.Rest); got != rest || g.Attempts() != stepAttempts {
				t.Fatalf("it rested %v, and %d attempts may start", got, g.Attempts())
			}
		}
		time.Sleep(busyFor)
		if got := took(g.Rest); got != 0 || g.Attempts() != math.MaxInt {
			t.Errorf("with no job arriving, work rested %v and %d attempts may start", got, g.Attempts())
		}
	})
}

func TestEachJobThatArrivesEarnsAnAttemptWithNoRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New()
		for _, batches := range [][]int{{100, 100, 100, 100}, {10 * maxEarned}} {
			jobs := 0
			for _, batch := range batches {
				g.Arrived(batch)
				jobs += batch
			}
			if got := g.Attempts(); got != jobs+stepAttempts {
				t.Errorf("after batches of %v, %d attempts may start", batches, got)
			}
			earned, next := took(func() { g.Started(jobs) }), took(func() { g.Started(1) })
			if earned != 0 || next != rest {
				t.Errorf("the earned attempts rested %v, and the next %v", earned, next)
			}
		}
	})
}

func TestABacklogSavesUpFewAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New()
		for range 100_000 {
			g.Arrived(1)
		}
		if got := g.Attempts(); got != maxEarned+stepAttempts {
			t.Errorf("%d attempts may start", got)
		}
	})
}

func TestAReaderRestsAfterEachStepAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New()
		g.Arrived(1)
		data := bytes.Repeat([]byte("relay..."), StepBytes/8)
		for want, governor := range map[time.Duration]*Governor{rest: g, 0: nil} {
			var got []byte
			rested := took(func() { got, _ = io.ReadAll(governor.Reader(bytes.NewReader(data))) })
			if rested != want || !bytes.Equal(got, data) {
				t.Errorf("it rested %v, want %v, and read %d of %d bytes", rested, want, len(got), len(data))
			}
		}
	})
}
