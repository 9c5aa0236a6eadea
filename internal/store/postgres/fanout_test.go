package postgres_test

import (
	"errors"
	"testing"

	"relay/internal/job"
)

func TestAFanOutBeingCopiedHoldsUpNoOtherJobAndStillMeetsTheQuota(t *testing.T) {
	t.Parallel()
	o := options(t)
	s, conn := open(t, o), connect(t, o)
	exec(t, conn, `CREATE FUNCTION slow_copy() RETURNS trigger LANGUAGE plpgsql
		AS $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext(current_schema()), -100); RETURN NEW; END $$`)
	exec(t, conn, `CREATE TRIGGER slow_copy BEFORE INSERT OR UPDATE ON payloads FOR EACH ROW WHEN (length(NEW.body) > 1000000) EXECUTE FUNCTION slow_copy()`)
	exec(t, conn, `SELECT pg_advisory_lock(hashtext(current_schema()), -100)`)

	body := make([]byte, job.MaxCopyBytes)
	event, quota := []*job.Job{newJob(""), newJob("")}, job.Quota{RouteBytes: 2*job.MaxCopyBytes + 10_000}
	event[0].Body, event[1].Body = body, body
	result := make(chan error, 1)
	go func() {
		_, err := s.Enqueue(t.Context(), event, quota)
		result <- err
	}()
	eventually(t, "the copying to begin", func() bool {
		return queryOne[bool](t, conn, `SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))`)
	})
	rival := newJob("")
	rival.Body = make([]byte, 20_000)
	_, err := offer(t.Context(), s, rival, quota)
	must(t, err)

	exec(t, conn, `SELECT pg_advisory_unlock_all()`)
	if err := <-result; !errors.Is(err, job.ErrQuota) {
		t.Fatalf("Enqueue = %v, want ErrQuota", err)
	}
	if n := queryOne[int](t, conn, `SELECT count(*) FROM payloads`); n != 1 {
		t.Errorf("%d payloads are stored, want only the rival's", n)
	}
}
