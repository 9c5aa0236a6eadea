package stats

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"relay/internal/job"
)

// These tests run on synctest's clock, which starts at midnight.

func start(t *testing.T, dir string, hasRoom func() bool) (*Counters, *History) {
	counters := NewCounters(metrics.NewSet())
	h := OpenHistory(dir, counters, HistoryOptions{HasRoom: hasRoom, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() { h.Close() })
	return counters, h
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// accepted lists each point as "minute:count".
func accepted(h *History, routes job.RouteSet, since time.Time) string {
	var points []string
	for _, p := range h.Points(routes, since) {
		points = append(points, fmt.Sprintf("%d:%d", p.Time.Minute(), p.Accepted))
	}
	return strings.Join(points, " ")
}

func TestPointsSurviveARestartAndLeaveOutTheTimeBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, midnight := t.TempDir(), time.Now()
		counters, h := start(t, dir, nil)
		counters.Route("mail").Accepted.Add(3)
		pass(2*Step + time.Second)
		counters.Route("sms").Accepted.Add(5)
		h.Close()

		counters, h = start(t, dir, nil) // within the same step
		counters.Route("mail").Accepted.Add(1)
		h.Close()
		pass(3 * Step)
		counters, h = start(t, dir, nil)
		counters.Route("mail").Accepted.Add(7)
		counters.Route("mail").SyncAttempts.NoResponse.Add(2)

		for routes, want := range map[job.RouteSet]string{
			allRoutes:                               "0:3 1:0 2:6 5:7",
			job.OnlyRoutes([]string{"mail"}):        "0:3 1:0 2:1 5:7",
			job.OnlyRoutes([]string{"sms", "none"}): "0:0 1:0 2:5 5:0",
			job.OnlyRoutes(nil):                     "0:0 1:0 2:0 5:0",
		} {
			if got := accepted(h, routes, time.Time{}); got != want {
				t.Errorf("%q: got %s, want %s", routes, got, want)
			}
		}
		if got := accepted(h, allRoutes, midnight.Add(2*Step+time.Second)); got != "2:6 5:7" {
			t.Errorf("since the middle of a step: got %s", got)
		}
		if got := h.Points(allRoutes, time.Now()); got[0].AttemptsFailed != 2 {
			t.Errorf("the latest point is %+v", got)
		}
	})
}

func TestACrashCostsOnlyTheLastSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, image := t.TempDir(), t.TempDir()
		counters, _ := start(t, dir, nil)
		for range 3 {
			counters.Route("mail").Accepted.Add(100)
			pass(2 * sampleInterval)
		}
		if err := os.CopyFS(image, os.DirFS(dir)); err != nil {
			t.Fatal(err)
		}
		if _, h := start(t, image, nil); accepted(h, allRoutes, time.Time{}) != "0:300" {
			t.Errorf("got %s", accepted(h, allRoutes, time.Time{}))
		}
	})
}

func TestDamageCostsOnlyTheStepThatItTouches(t *testing.T) {
	var file []byte
	for minute := range 3 {
		file = append(file, frame(step{start: time.Unix(int64(60*(minute+1)), 0), rows: appendRow(nil, "mail", Counts{Accepted: 9})})...)
	}
	for at := range file {
		damaged := slices.Clone(file)
		damaged[at] ^= 0x10
		cutAndContinued := append(slices.Clone(file[:at]), file[:len(file)/3]...)
		for want, data := range map[int][]byte{2: damaged, -(3*at/len(file) + 1): cutAndContinued} {
			steps := readFrames(data)
			if len(steps) != max(want, -want) {
				t.Fatalf("at byte %d: %d steps, want %d", at, len(steps), max(want, -want))
			}
			for _, s := range steps {
				if sumRows(s.rows, map[string]bool{"mail": true}).Accepted != 9 {
					t.Fatalf("at byte %d: a step was altered", at)
				}
			}
		}
	}
}

func TestAStalledDiskHoldsUpNeitherCountingNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		thaw := make(chan struct{})
		defer close(thaw)
		counters, h := start(t, t.TempDir(), func() bool { <-thaw; return true })
		pass(Step + time.Second)
		counters.Route("mail").Accepted.Inc()
		pass(Step)
		if h.Close(); accepted(h, allRoutes, time.Time{}) != "0:0 1:1 2:0" {
			t.Errorf("got %s", accepted(h, allRoutes, time.Time{}))
		}
	})
}

func TestMemoryAndFilesAreBoundedByAgeAndSize(t *testing.T) {
	var busy []byte
	for n := range 5000 {
		busy = appendRow(busy, fmt.Sprint("customer-", n), Counts{Accepted: 500, Delivered: 500, AttemptsSucceeded: 500})
	}
	for name, rows := range map[string][]byte{"one route": appendRow(nil, "mail", Counts{}), "5,000 busy routes": busy} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			s, kept := loadSeries(dir, "routes"), min(int(Span/Step), maxSeriesBytes/len(rows))
			for range kept + 150 {
				s.put(time.Now(), rows, true)
				if err := s.save(); err != nil {
					t.Fatal(err)
				}
				pass(Step)
			}
			files, _ := filepath.Glob(filepath.Join(dir, "*"))
			if len(s.steps) != kept+1 || len(files) > kept/60+2 || len(loadSeries(dir, "routes").steps) != kept {
				t.Errorf("%s: %d steps in %d files, want %d", name, len(s.steps), len(files), kept+1)
			}
		})
	}
}

func TestTheHistogramReadsAsItIsExposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := metrics.NewSet()
		h := newHistogram(set, "wait_seconds", []float64{.001, 1})
		for _, d := range []time.Duration{time.Millisecond, 2 * time.Millisecond, time.Second, 2 * time.Second} {
			h.UpdateDuration(time.Now().Add(-d))
		}
		var text bytes.Buffer
		set.WritePrometheus(&text)
		const want = "wait_seconds_bucket{le=\"0.001\"} 1\nwait_seconds_bucket{le=\"1\"} 3\nwait_seconds_bucket{le=\"+Inf\"} 4\n" +
			"wait_seconds_sum 3.003\nwait_seconds_count 4\n"
		if got := h.Read().Counts; !slices.Equal(got, []uint64{1, 3, 4}) || text.String() != want {
			t.Errorf("got %v and\n%s", got, &text)
		}
	})
}
