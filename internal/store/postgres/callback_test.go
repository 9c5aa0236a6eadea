package postgres_test

import (
	"errors"
	"testing"
	"time"

	"relay/internal/job"
)

func TestAJobThatIsDeadFromTheStartIsStoredWithItsCallback(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	for name, body := range map[string][]byte{"small": []byte("hi"), "shared": make([]byte, job.MaxCopyBytes/2+1)} {
		pair := func() []*job.Job {
			live, dead := newJob(name+" live"), newJob(name)
			live.Body, dead.Body, dead.DeadAt, dead.Callback = body, body, time.Now(), job.NewCallback("told", "report")
			return []*job.Job{live, dead}
		}
		refused, first, repeat := pair(), pair(), pair()
		if _, err := s.Enqueue(t.Context(), refused, job.Quota{TotalBytes: 1}); !errors.Is(err, job.ErrQuota) {
			t.Fatalf("%s: Enqueue past the quota = %v", name, err)
		}
		for _, jobs := range [][]*job.Job{first, repeat} {
			_, err := s.Enqueue(t.Context(), jobs, job.Quota{})
			must(t, err)
		}
		if got, err := s.Get(t.Context(), first[1].Callback.ID); err != nil || string(got.Body) != `"report"` || got.Status != job.Queued {
			t.Errorf("%s: the callback is %+v (%v)", name, got, err)
		}
		for _, unstored := range []*job.Job{refused[1], repeat[1]} {
			if _, err := s.Get(t.Context(), unstored.Callback.ID); !errors.Is(err, job.ErrNotFound) {
				t.Errorf("%s: the callback of a job that was not stored: %v", name, err)
			}
		}
	}
}
