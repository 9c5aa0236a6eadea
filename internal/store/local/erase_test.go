package local

import (
	"context"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"relay/dlq"
	"relay/internal/job"
	"relay/wal"
)

type emptyLog struct{}

func (emptyLog) Scan(context.Context, job.Filter, func(*job.Job)) error { return nil }
func (emptyLog) Forget([]job.ID)                                        {}

func TestAnErasureThatFailsCountsWhatItRemoved(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	b := openBench(t, t.TempDir(), Options{disk: func(step wal.Step, path string, do func() error) error {
		if broken.Load() && step == wal.StepSync && strings.Contains(path, "/"+dlqDir) {
			return syscall.EIO
		}
		return do()
	}})
	for range 3 {
		b.put(newJob("mail", ""))
	}
	b.settle("mail", job.Settlement{Outcome: job.Die})
	eraser := dlq.Eraser{Store: b, Log: emptyLog{}}
	entries := must(eraser.Select(b.ctx, job.Selection{}))
	broken.Store(true)

	n, err := eraser.Erase(b.ctx, job.Selection{}, entries, func(int64, int64) {})
	if left := must(eraser.Select(b.ctx, job.Selection{})); err == nil || n != 2 || len(left) != 1 {
		t.Errorf("it counts %d, with the error %v, and %d are left", n, err, len(left))
	}
}
