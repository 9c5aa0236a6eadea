package deliver

import (
	"context"
	"net"
	"net/http"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"relay/internal/job"
	"relay/internal/routing/flow"
	"relay/internal/store"
	"relay/internal/testkit/relaytest"
)

func TestAnIdleRouteHoldsNoTokenProbeOrWorker(t *testing.T) {
	up := relaytest.NewUpstream(t, relaytest.Statuses(503))
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, up.Route("a", "breaker_failures = 1", "max_attempts = 1", "rate_per_second = 1"))
		r.enqueue("a", 1)
		time.Sleep(2 * time.Minute)
		if permit, ok := r.Routes.Route("a").Gate.TryCall(flow.Call{}); !ok || !permit.IsProbe() {
			t.Error("a sync call could not take the probe")
		}
		var stacks strings.Builder
		check(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		if !strings.Contains(stacks.String(), "(*Dispatcher).run+") || strings.Contains(stacks.String(), "(*Dispatcher).hand") {
			t.Errorf("want a dispatcher and no worker:\n%s", &stacks)
		}
	})
}

func TestAHangingRouteDelaysNoOther(t *testing.T) {
	stuck, healthy := relaytest.NewUpstream(t, relaytest.Hang), relaytest.NewUpstream(t, nil)
	r := newRig(t, stuck.Route("stuck", "timeout_ms = 600000")+healthy.Route("healthy"))
	r.enqueue("stuck", 1000)
	stuck.WaitCalls(32)
	r.enqueue("healthy", 1)
	healthy.WaitCalls(1)
	if s := r.stats("stuck"); s.Delivering != 32 || s.Due != 968 {
		t.Errorf("%+v", s)
	}
}

func TestConcurrencyHoldsAcrossReloads(t *testing.T) {
	finish := make(chan struct{})
	up, other := relaytest.NewUpstream(t, func(_ http.ResponseWriter, req *http.Request) {
		select {
		case <-finish:
		case <-req.Context().Done():
		}
	}), relaytest.NewUpstream(t, nil)
	with := func(concurrency string) string {
		return up.Route("a", "timeout_ms = 600000", "concurrency = "+concurrency) + other.Route("b")
	}
	r := newRig(t, with("4"))
	// A job through another route gives a wrong claim on this one time to show.
	wantInFlight := func(n int) {
		t.Helper()
		calls := len(other.Calls())
		r.enqueue("b", 1)
		other.WaitCalls(calls + 1)
		relaytest.Eventually(t, "the attempts in flight", func() bool { return r.stats("a").Delivering == n })
	}
	r.enqueue("a", 20)
	wantInFlight(4)
	r.reload(other.Route("b"))
	r.reload(with("4"))
	wantInFlight(4)
	r.reload(with("6"))
	wantInFlight(6)
	r.reload(with("2"))
	for range 5 {
		finish <- struct{}{}
	}
	wantInFlight(2)
	if calls := up.WaitCalls(7); len(calls) != 7 {
		t.Errorf("the upstream got %d calls, want 7", len(calls))
	}
}

// faultyStore fails its claims while broken is set.
type faultyStore struct {
	store.Store
	broken atomic.Bool
	claims atomic.Int64
}

func (s *faultyStore) Claim(ctx context.Context, wants []store.Want) ([]store.Claimed, error) {
	if s.claims.Add(1); s.broken.Load() {
		return nil, job.ErrUnavailable
	}
	return s.Store.Claim(ctx, wants)
}

func TestAFailingStoreIsRetriedGentlyAndLoggedSparingly(t *testing.T) {
	up := relaytest.NewUpstream(t, nil)
	synctest.Test(t, func(t *testing.T) {
		faulty := new(faultyStore)
		faulty.broken.Store(true)
		r := newRig(t, up.Route("a"), func(s store.Store) store.Store { faulty.Store = s; return faulty })
		r.enqueue("a", 1)
		time.Sleep(time.Minute)
		synctest.Wait()
		if lines := strings.Count(r.log.String(), "storage is unavailable"); faulty.claims.Load() > 150 || lines < 1 || lines > 7 {
			t.Errorf("%d claims and %d log lines in a minute", faulty.claims.Load(), lines)
		}
		faulty.broken.Store(false)
		time.Sleep(2 * maxPause)
		if len(r.records()) != 1 {
			t.Error("the job did not go once the store was back")
		}
	})
}

func TestSmallBodiesInFlightAreBoundedAndLeaveRoomForOtherRoutes(t *testing.T) {
	const size = alwaysSmall - 1<<10
	stuck, healthy := hangWithoutReading(t), relaytest.NewUpstream(t, nil)
	r := newRig(t, "[routes.stuck]\nconcurrency = 900\ntimeout_ms = 600000\nurl = \""+stuck+"\"\n"+healthy.Route("healthy"))
	body := make([]byte, size)
	r.enqueue("stuck", 900, func(j *job.Job) { j.Body = body })
	relaytest.Eventually(t, "half of the bound to be in flight", func() bool { return r.stats("stuck").Delivering >= maxSmallJobBytes/2/size })
	r.enqueue("healthy", 1, func(j *job.Job) { j.Body = body })
	healthy.WaitCalls(1)
	if s := r.stats("stuck"); s.Delivering > (maxSmallJobBytes/2+store.MaxClaimBytes)/size+1 {
		t.Errorf("%+v", s)
	}
}

// hangWithoutReading returns the URL of a listener that never accepts.
func hangWithoutReading(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	return "http://" + listener.Addr().String()
}

func TestWhileJobsArriveADrainStarvesNoRoute(t *testing.T) {
	up := relaytest.NewUpstream(t, nil)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, up.Route("large", "concurrency = 64")+up.Route("small"))
		for route, n := range map[string]int{"large": 600, "small": 20} {
			check(t, r.Store.SetPaused(t.Context(), route, true))
			r.enqueue(route, n)
		}
		r.Governor.Started(620) // these jobs came long ago, and have earned nothing
		check(t, r.Store.SetPaused(t.Context(), "large", false))
		check(t, r.Store.SetPaused(t.Context(), "small", false))
		for range 90 {
			r.Governor.Arrived(0)
			time.Sleep(time.Millisecond)
		}
		records := r.records()
		if len(records) != 620 || records[619].Route != "large" || !r.Governor.IsBusy() {
			t.Errorf("%d of 620 jobs went, or the small route's waited for the large one's", len(records))
		}
	})
}

func TestAJobThatIsClaimedAsAttemptsAreCutIsReleasedUntried(t *testing.T) {
	r := newRig(t, relaytest.NewUpstream(t, nil).Route("a"))
	r.cutAttempts(errShutdown)
	if s, mayGo := r.prepare(&task{job: &job.Job{Route: "a"}, inForce: r.Routes.Route("a")}); mayGo || s.Outcome != job.Release || s.Wait != 0 {
		t.Errorf("it may go: %v, and else is settled with %+v", mayGo, s)
	}
}
