package postgres_test

import (
	"errors"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/store"
)

func TestJobsAreHeldBackFromAFleetForAsLongAsTheirRelayLives(t *testing.T) {
	t.Parallel()
	o := options(t)
	o.Lease = time.Second
	acting, other, conn := open(t, o), open(t, o), connect(t, o)
	held := enqueue(t, acting, newJob(""))
	_, err := acting.HoldBack(t.Context(), []store.Entry{{ID: held.ID}})
	must(t, err)
	var until time.Time
	must(t, conn.QueryRow(t.Context(), `SELECT until FROM held_back`).Scan(&until))
	eventually(t, "the first term to end", func() (over bool) {
		must(t, conn.QueryRow(t.Context(), `SELECT now() > $1 AND now() < until FROM held_back`, until).Scan(&over))
		return over
	})

	behind := enqueue(t, acting, newJob(""))
	var first []*job.Job
	eventually(t, "a claim", func() bool {
		first, err = claim(t.Context(), other, 1)
		must(t, err)
		return len(first) > 0
	})
	if first[0].ID != behind.ID {
		t.Fatal("the job that is held back was claimed")
	}
	must(t, acting.Close())
	if j := claimOne(t, other); j.ID != held.ID || j.AttemptCount != 0 {
		t.Errorf("claimed %+v", j)
	}
}

func TestAJobLeftUnreadIsWithheldWhilePausedOrHeldBack(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	id := enqueue(t, s, newJob("")).ID
	claims, err := s.Claim(t.Context(), []store.Want{{Partition: mail, N: 1, MaxBytes: 1}})
	must(t, err)
	wantRead := func(when string, j *job.Job, want error) {
		t.Helper()
		if _, err := s.Read(t.Context(), j); !errors.Is(err, want) {
			t.Errorf("%s Read = %v, want %v", when, err, want)
		}
	}
	unread := claims[0].Jobs[0]
	must(t, s.SetPaused(t.Context(), "mail", true))
	wantRead("while paused", unread, job.ErrWithheld)
	wantRead("for a second time while paused", &job.Job{ID: id, Lease: unread.Lease}, nil)
	must(t, s.SetPaused(t.Context(), "mail", false))
	release, err := s.HoldBack(t.Context(), []store.Entry{{ID: id}})
	must(t, err)
	wantRead("while held back", unread, job.ErrWithheld)
	release()
	wantRead("afterwards", unread, nil)
}
