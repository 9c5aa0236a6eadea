package flow

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"relay/internal/config"
	"relay/internal/job"
)

func mustTry(t *testing.T, g *Gate) Permit {
	t.Helper()
	permit, ok := g.TrySync(false)
	if !ok {
		t.Fatalf("the gate held a call back: %+v", g.State())
	}
	return permit
}

func wantRefusal(t *testing.T, g *Gate, maxWait time.Duration, want Refusal) {
	t.Helper()
	start := time.Now()
	_, err := g.AdmitSync(t.Context(), maxWait, false)
	if got, ok := errors.AsType[*Refusal](err); !ok || *got != want || time.Since(start) != 0 {
		t.Errorf("got %#v after %v, want %+v at once", err, time.Since(start), want)
	}
}

// admitJobs returns a grant and how long it took.
func admitJobs(t *testing.T, g *Gate, n int) (Grant, time.Duration) {
	t.Helper()
	start := time.Now()
	grant, err := g.AdmitJobs(t.Context(), n)
	if err != nil {
		t.Error(err)
	}
	return grant, time.Since(start).Round(time.Millisecond)
}

func wantJobs(t *testing.T, g *Gate, n int, after time.Duration) Grant {
	t.Helper()
	grant, took := admitJobs(t, g, 100)
	if grant.N != n || took != after {
		t.Errorf("granted %d jobs after %v, want %d after %v", grant.N, took, n, after)
	}
	return grant
}

func wantState(t *testing.T, g *Gate, want State) {
	t.Helper()
	if got := g.State(); got != want {
		t.Errorf("state is %+v, want %+v", got, want)
	}
}

func TestAnIdleSpellEarnsOnlyTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(config.Flow{RatePerSecond: 10, Burst: 3})
		for range 2 {
			wantState(t, g, State{Breaker: "closed"})
			wantJobs(t, g, 3, 0)
			wantState(t, g, State{Breaker: "closed", Holding: job.ForLimit})
			wantJobs(t, g, 1, 100*time.Millisecond)
			time.Sleep(time.Hour)
		}
	})
}

func TestALateDispatcherLosesNoThroughput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(config.Flow{RatePerSecond: 5000, Burst: 1})
		wantJobs(t, g, 1, 0)
		total := 0
		for start := time.Now(); time.Since(start) < time.Second; time.Sleep(3 * time.Millisecond) {
			grant, _ := admitJobs(t, g, 100)
			total += grant.N
		}
		if total < 4950 || total > 5000 {
			t.Errorf("%d jobs went in a second at a rate of 5000", total)
		}
	})
}

func TestSyncCallsGoBeforeAJobThatCameFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(config.Flow{RatePerSecond: 1, Burst: 1})
		mustTry(t, g)
		var all sync.WaitGroup
		all.Go(func() { wantJobs(t, g, 1, 4*time.Second) })
		start := time.Now()
		for turn := range 3 {
			synctest.Wait()
			all.Go(func() {
				_, err := g.AdmitSync(t.Context(), time.Minute, false)
				if took := time.Since(start); err != nil || took != time.Duration(turn+1)*time.Second {
					t.Errorf("call %d went after %v: %v", turn, took, err)
				}
			})
		}
		synctest.Wait()
		wantRefusal(t, g, 3*time.Second, Refusal{job.ForLimit, 4 * time.Second})
		all.Wait()
	})
}

func TestACallerWhoLeavesSpendsNoToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(config.Flow{RatePerSecond: 1, Burst: 1})
		mustTry(t, g)
		ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
		defer cancel()
		if _, err := g.AdmitSync(ctx, time.Minute, false); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		wantJobs(t, g, 1, 600*time.Millisecond).Return(1)
		mustTry(t, g)
	})
}

func TestMixedTrafficKeepsToTheRateInEverySpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rate, burst = 90, 5
		g := NewGate(config.Flow{RatePerSecond: rate, Burst: burst})
		var mu sync.Mutex
		var starts []time.Time
		record := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			for range n {
				starts = append(starts, time.Now())
			}
		}
		var all sync.WaitGroup
		for seed := range uint64(4) {
			all.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				for range 400 {
					time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Duration(1+40*seed)*time.Millisecond)))
					if seed == 0 {
						grant, _ := admitJobs(t, g, 32)
						unused := random.IntN(grant.N+1) / 2
						record(grant.N - unused)
						grant.Return(unused)
					} else if _, err := g.AdmitSync(t.Context(), time.Second, false); err == nil {
						record(1)
					}
				}
			})
		}
		all.Wait()
		for i, from := range starts {
			for n, to := range starts[i:min(len(starts), i+200)] {
				if span := to.Sub(from); float64(n+1) > burst+rate*(span+maxLag).Seconds() {
					t.Fatalf("%d attempts started within %v", n+1, span)
				}
			}
		}
	})
}

func TestSharedCooldownHoldsAllTrafficAndEndsWithoutABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(config.Flow{RatePerSecond: 1, Burst: 2, SharedCooldown: true, MaxCooldown: time.Minute})
		mustTry(t, g).Done(503, time.Minute)
		permit := mustTry(t, g)
		queued := make(chan error)
		go func() {
			_, err := g.AdmitSync(t.Context(), 10*time.Second, false)
			queued <- err
		}()
		synctest.Wait()
		permit.Done(429, 1000*time.Hour)
		if _, refused := errors.AsType[*Refusal](<-queued); !refused {
			t.Error("a queued call was not refused when the cooldown put its turn out of reach")
		}
		wantRefusal(t, g, 10*time.Second, Refusal{job.ForLimit, time.Minute})
		wantJobs(t, g, 2, time.Minute)
	})
}

func TestA429HoldsNothingWithoutSharedCooldown(t *testing.T) {
	g := NewGate(config.Flow{BreakerFailures: 1, BreakerCooldown: time.Hour})
	mustTry(t, g).Done(429, time.Hour)
	mustTry(t, g)
}

func TestBreakerOpensOnARunOfFailuresAndProbesOncePerCooldown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(config.Flow{BreakerFailures: 3, BreakerCooldown: time.Minute})
		straggler := mustTry(t, g)
		for _, status := range []int{500, 0, 404, 503, 0, 529} {
			mustTry(t, g).Done(status, 0)
		}
		straggler.Done(200, 0)
		wantState(t, g, State{"open", job.ForBreaker})

		wantJobs(t, g, 1, time.Minute).Permit.Done(500, 0)
		wantJobs(t, g, 1, time.Minute).Permit.Abandon()
		wantJobs(t, g, 1, 0).Return(1)
		probe := mustTry(t, g)
		wantState(t, g, State{"half_open", job.ForBreaker})
		wantRefusal(t, g, time.Hour, Refusal{job.ForBreaker, time.Second})

		time.AfterFunc(2500*time.Millisecond, func() { probe.Done(200, 0) })
		wantJobs(t, g, 100, 2500*time.Millisecond)
		wantState(t, g, State{Breaker: "closed"})
	})
}

func TestRefusedCallsGetTheFirstChanceToProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(config.Flow{BreakerFailures: 1, BreakerCooldown: time.Minute})
		mustTry(t, g).Done(500, 0)
		wantRefusal(t, g, time.Hour, Refusal{job.ForBreaker, time.Minute})
		wantJobs(t, g, 1, 90*time.Second)
	})
}

func TestRetriesStayWithinTheBudgetOfTheLastTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(config.Flow{RetryBudget: 0.2})
		for _, calls := range []int{100, 0} {
			for range calls {
				mustTry(t, g)
			}
			time.Sleep(5 * time.Second)
			retries := 0
			for ; retries < 1000; retries++ {
				if _, err := g.AdmitSync(t.Context(), 0, true); err != nil {
					break
				}
			}
			if _, ok := g.TrySync(true); ok || !g.RulesOutRetry(0, 0) || retries != calls/5+10 {
				t.Errorf("%d calls allowed %d retries", calls, retries)
			}
			time.Sleep(10 * time.Second)
		}
	})
}

func TestARetryIsRuledOutOnlyIfItsBackoffCannotHelp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for status, cfg := range map[int]config.Flow{
			200: {RatePerSecond: 0.1},
			429: {SharedCooldown: true},
			500: {BreakerFailures: 1, BreakerCooldown: 10 * time.Second},
		} {
			g := NewGate(cfg)
			mustTry(t, g).Done(status, 10*time.Second)
			if !g.RulesOutRetry(time.Second, time.Second) || g.RulesOutRetry(10*time.Second, 0) {
				t.Errorf("wrong for %+v", cfg)
			}
		}
	})
}

func TestReloadAppliesToWaitersAndForgetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config.Flow{RatePerSecond: 0.001, Burst: 1, BreakerFailures: 1, BreakerCooldown: time.Hour}
		g := NewGate(cfg)
		mustTry(t, g).Done(500, 0)
		g.Configure(cfg)
		wantState(t, g, State{"open", job.ForBreaker})
		cfg.BreakerFailures = 0
		g.Configure(cfg)
		wantState(t, g, State{"closed", job.ForLimit})

		time.AfterFunc(time.Second, func() { g.Configure(config.Flow{}) })
		wantJobs(t, g, 100, time.Second)
	})
}

func BenchmarkTrySync(b *testing.B) {
	for name, cfg := range map[string]config.Flow{
		"off": {},
		"on":  {RatePerSecond: 1e9, Burst: 1e9, BreakerFailures: 5, RetryBudget: 0.2},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			g := NewGate(cfg)
			for b.Loop() {
				permit, _ := g.TrySync(false)
				permit.Done(200, 0)
			}
		})
	}
}
