package deliver

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/testkit/relaytest"
)

const commitTime = 4 * time.Millisecond

// remoteStore takes a commit's time for each claim and outcome. Its barriers stop outcomes, and jobs that have a place.
type remoteStore struct {
	store.Store
	settling, starting barrier
	leased, mostLeased atomic.Int64
}

// barrier is closed or open. Unlike a mutex, it lets a bubble's clock run on.
type barrier struct{ opened atomic.Pointer[chan struct{}] }

func (b *barrier) close() (open func()) {
	opened := make(chan struct{})
	b.opened.Store(&opened)
	return sync.OnceFunc(func() { close(opened) })
}

func (b *barrier) pass() {
	if opened := b.opened.Load(); opened != nil {
		<-*opened
	}
}

func (s *remoteStore) Claim(ctx context.Context, wants []store.Want) ([]store.Claimed, error) {
	claims, err := s.Store.Claim(ctx, wants)
	for _, claim := range claims {
		s.mostLeased.Store(max(s.mostLeased.Load(), s.leased.Add(int64(len(claim.Jobs)))))
	}
	time.Sleep(commitTime)
	return claims, err
}

func (s *remoteStore) HoldsLease(j *job.Job) bool {
	s.starting.pass()
	return s.Store.HoldsLease(j)
}

func (s *remoteStore) Settle(ctx context.Context, j *job.Job, how job.Settlement) error {
	time.Sleep(commitTime)
	s.settling.pass()
	defer s.leased.Add(-1)
	return s.Store.Settle(ctx, j, how)
}

const remotePlaces, remoteJobs = 8, 400

// startRemoteDrain returns once the drain is well under way.
func startRemoteDrain(t *testing.T, up *relaytest.Upstream, settings ...string) (*rig, *remoteStore) {
	remote := new(remoteStore)
	r := newRig(t, up.Route("a", append(settings, "concurrency = 8")...), func(s store.Store) store.Store { remote.Store = s; return remote })
	r.enqueue("a", remoteJobs)
	time.Sleep(10*commitTime + commitTime/2)
	return r, remote
}

func (r *rig) wantEachSentOnce(up *relaytest.Upstream) {
	r.t.Helper()
	time.Sleep(time.Minute)
	for _, record := range r.records() {
		if len(record.Attempts) != 1 {
			r.t.Fatalf("a job has the attempts %+v", record.Attempts)
		}
	}
	if len(r.records()) != remoteJobs || len(up.Calls()) != remoteJobs {
		r.t.Errorf("%d of %d jobs were delivered, by %d calls", len(r.records()), remoteJobs, len(up.Calls()))
	}
}

func TestQuickAttemptsWaitForNeitherCommit(t *testing.T) {
	up := relaytest.NewUpstream(t, nil)
	synctest.Test(t, func(t *testing.T) {
		r, _ := startRemoteDrain(t, up)
		time.Sleep((remoteJobs/remotePlaces - 5) * commitTime)
		if got := len(r.records()); got != remoteJobs {
			t.Errorf("%d of %d jobs went in the time of a claim for each round of places", got, remoteJobs)
		}
		r.wantEachSentOnce(up)
	})
}

func TestOutcomesThatCannotBeCommittedStopTheRoute(t *testing.T) {
	for setting, bound := range map[string]int64{"": 3 * remotePlaces, "rate_per_second = 1000000": 2 * remotePlaces} {
		up := relaytest.NewUpstream(t, nil)
		synctest.Test(t, func(t *testing.T) {
			r, remote := startRemoteDrain(t, up, setting)
			open := remote.settling.close()
			time.Sleep(time.Minute)
			if most := remote.mostLeased.Load(); most < 2*remotePlaces || most > bound {
				t.Errorf("with %q, %d jobs were leased at once; want at most %d", setting, most, bound)
			}
			open()
			r.wantEachSentOnce(up)
		})
	}
}

func TestJobsThatWereClaimedAheadAreReleasedUntried(t *testing.T) {
	for name, befall := range map[string]func(r *rig, up *relaytest.Upstream){
		"attempts turn slow": func(*rig, *relaytest.Upstream) { time.Sleep(maxAheadWait) },
		"a reload":           func(r *rig, up *relaytest.Upstream) { r.reload(up.Route("a", "concurrency = 8")) },
		"a shutdown":         func(r *rig, _ *relaytest.Upstream) { r.stopDispatch() },
	} {
		t.Run(name, func(t *testing.T) {
			up := relaytest.NewUpstream(t, nil)
			synctest.Test(t, func(t *testing.T) {
				r, remote := startRemoteDrain(t, up)
				open := remote.starting.close()
				defer open()
				time.Sleep(5 * commitTime)
				if got := r.stats("a").Delivering; got <= remotePlaces {
					t.Fatalf("only %d jobs are claimed", got)
				}
				sent := len(up.Calls())
				befall(r, up)
				time.Sleep(5 * commitTime)
				if got := r.stats("a").Delivering; got != remotePlaces || len(up.Calls()) != sent {
					t.Errorf("%d jobs are claimed, and %d were sent with no place", got, len(up.Calls())-sent)
				}
				open()
				if r.dispatching.Err() == nil {
					r.wantEachSentOnce(up)
				}
			})
		})
	}
}

func TestAPauseStopsTheJobsThatWereClaimedAhead(t *testing.T) {
	up := relaytest.NewUpstream(t, nil)
	synctest.Test(t, func(t *testing.T) {
		r, remote := startRemoteDrain(t, up)
		open := remote.starting.close()
		time.Sleep(5 * commitTime)
		sent := len(up.Calls())
		check(t, r.Store.SetPaused(t.Context(), "a", true))
		open()
		time.Sleep(time.Minute)
		if got := len(up.Calls()) - sent; got != remotePlaces {
			t.Errorf("%d jobs were sent after the pause, and %d had a place", got, remotePlaces)
		}
		check(t, r.Store.SetPaused(t.Context(), "a", false))
		r.wantEachSentOnce(up)
	})
}
