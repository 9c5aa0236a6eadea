package local

import (
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"relay/internal/job"
	"relay/wal"
)

func TestAStartOnAFailingDiskLeavesAMarkedJobThatHasDiedInTheDLQ(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	b := openBench(t, t.TempDir(), Options{disk: func(step wal.Step, path string, do func() error) error {
		if broken.Load() && step == wal.StepWrite && strings.Contains(path, "/"+queueDir+"/") {
			return syscall.EIO
		}
		return do()
	}})
	id := b.put(newJob("mail", ""))
	j := b.next("mail")
	b.MarkAttempt(id, time.Now())
	check(b.logs[inQueue].Flush())
	broken.Store(true) // so the job reaches the DLQ, and stays in the queue's log too
	j.AddAttempt(job.Attempt{StartedAt: time.Now(), StatusCode: 400}, true)
	check(b.Settle(b.ctx, j, job.Settlement{Outcome: job.Die}))

	b = b.reopen()
	broken.Store(false)
	check(b.logs[inQueue].Flush())
	if got := must(b.Get(b.ctx, id)); got.Status != job.Dead || len(got.Attempts) != 1 || got.Attempts[0].StatusCode != http.StatusBadRequest {
		t.Errorf("it is %s, with the attempts %+v", got.Status, got.Attempts)
	}
}
