package scheduler

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestWheelAgreesWithASortedList(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		span := func() uint64 { return rng.Uint64N(1 << rng.IntN(40)) }
		var wheel Wheel
		var list []timed
		var now uint64
		for i := range uint32(1500) {
			switch rng.IntN(50) {
			default:
				due := now + span()
				wheel.Add(due, Ticket{Slot: i})
				list = append(list, timed{max(due, now+1), Ticket{Slot: i}})
			case 0:
				isVoid := func(t Ticket) bool { return t.Slot%7 == i%7 }
				wheel.Purge(isVoid)
				list = slices.DeleteFunc(list, func(t timed) bool { return isVoid(t.ticket) })
			case 1, 2, 3, 4, 5, 6, 7, 8:
				slices.SortStableFunc(list, func(a, b timed) int { return cmp.Compare(a.due, b.due) })
				if next, ok := wheel.Next(); ok != (len(list) > 0) || ok && (next > list[0].due || next <= now) {
					t.Fatalf("seed %d: at %d, Next is %d, %v", seed, now, next, ok)
				}
				now += span() >> 6
				var got, want []Ticket
				wheel.Advance(now, func(t Ticket) { got = append(got, t) })
				for ; len(list) > 0 && list[0].due <= now; list = list[1:] {
					want = append(want, list[0].ticket)
				}
				if !slices.Equal(got, want) || wheel.Len() != len(list) {
					t.Fatalf("seed %d: at %d fired %v, want %v; %d left, want %d", seed, now, got, want, wheel.Len(), len(list))
				}
			}
		}
	}
}

func TestFreshAndReturningJobsTakeTurns(t *testing.T) {
	var r Ready
	for _, slot := range []uint32{10, 11, 12, 13, 1, 2} {
		r.Push(Ticket{Slot: slot}, slot >= 10)
	}
	var got []uint32
	for ticket, ok := r.Pop(); ok; ticket, ok = r.Pop() {
		got = append(got, ticket.Slot)
	}
	if want := []uint32{1, 10, 2, 11, 12, 13}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestLanesAgreeWithLists(t *testing.T) {
	rng, lanes := rand.New(rand.NewPCG(1, 0)), NewLanes()
	var lists [3][]uint32
	for slot := range uint32(3000) {
		k := rng.IntN(len(lists))
		key, list := LaneKey{byte(k)}, &lists[k]
		if len(*list) == 0 || rng.IntN(100) < 48 {
			lanes.Join(key, slot)
			*list = append(*list, slot)
		} else {
			i := rng.IntN(len(*list))
			next, ok := lanes.Leave(key, (*list)[i])
			*list = slices.Delete(*list, i, i+1)
			if ok != (i == 0 && len(*list) > 0) || ok && next != (*list)[0] {
				t.Fatalf("leaving place %d unblocked %d, %v; left: %v", i, next, ok, *list)
			}
		}
		for i, slot := range *list {
			if lanes.IsBlocked(slot) != (i > 0) {
				t.Fatalf("place %d of %v: blocked is %v", i, *list, i == 0)
			}
		}
	}
}

func TestCeilingDoublesUpToItsLimit(t *testing.T) {
	const base, limit = 100 * time.Millisecond, 10 * time.Second
	for attempt, want := range map[int]time.Duration{
		1: 2 * base, 2: 4 * base, 6: 64 * base, 7: limit, 31: limit, 37: limit, 64: limit, 1000: limit, math.MaxInt32: limit,
	} {
		if got := Ceiling(base, limit, attempt); got != want {
			t.Errorf("attempt %d: ceiling %v, want %v", attempt, got, want)
		}
		if got := Backoff(base, limit, attempt); got < 0 || got > want {
			t.Errorf("attempt %d: waits %v", attempt, got)
		}
	}
}

func TestBackoffIsUniformOverItsWholeRange(t *testing.T) {
	const draws, bins, ceiling = 100_000, 20, 8 * time.Second
	var counts [bins]float64
	for range draws {
		counts[Backoff(time.Second, time.Minute, 3)*bins/(ceiling+1)]++
	}
	var chiSquared float64
	for _, n := range counts {
		chiSquared += (n - draws/bins) * (n - draws/bins) / (draws / bins)
	}
	// With 19 degrees of freedom, a uniform source passes 100 less than once in 10^12 runs.
	if chiSquared > 100 {
		t.Fatalf("chi-squared is %.0f for %v", chiSquared, counts)
	}
}

func BenchmarkWheel(b *testing.B) {
	var wheel Wheel
	b.ReportAllocs()
	for now := uint64(0); b.Loop(); now++ {
		wheel.Add(now+rand.Uint64N(900_000), Ticket{})
		wheel.Advance(now, func(Ticket) {})
	}
}
