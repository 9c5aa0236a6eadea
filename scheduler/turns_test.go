package scheduler

import (
	"math/rand/v2"
	"testing"
)

func TestTiesTakeTurns(t *testing.T) {
	var turns Turns[string]
	partitions := map[string]*Turn[string]{}
	for _, name := range []string{"a1", "a2", "a3", "b1"} {
		partitions[name] = new(Turn[string])
		turns.Join(partitions[name], name[:1], name)
		turns.SetReady(partitions[name], true)
	}
	got := ""
	for range 8 {
		name, _ := turns.Next()
		turns.Start(partitions[name])
		turns.End(partitions[name])
		got += name + " "
	}
	if want := "a1 b1 a2 b1 a3 b1 a1 b1 "; got != want {
		t.Errorf("the turns were %q, want %q", got, want)
	}
}

func TestTheNextTurnHasTheFewestInFlight(t *testing.T) {
	const tenants, each = 5, 4
	var (
		turns      Turns[int]
		partitions [tenants * each]*Turn[int]
		ready      [tenants * each]bool
		ofTenant   [tenants]int
	)
	for i := range partitions {
		partitions[i] = new(Turn[int])
		turns.Join(partitions[i], string(rune('a'+i/each)), i)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		if i := random.IntN(len(partitions)); random.IntN(3) == 0 {
			ready[i] = !ready[i]
			turns.SetReady(partitions[i], ready[i])
		} else if partitions[i].InFlight() > 0 {
			turns.End(partitions[i])
			ofTenant[i/each]--
		}
		next, ok := turns.Next()
		for i, p := range partitions {
			fewer := ofTenant[i/each] < ofTenant[next/each] || i/each == next/each && p.InFlight() < partitions[next].InFlight()
			if ready[i] && (!ok || !ready[next] || fewer) {
				t.Fatalf("partition %d was passed over for %d (%v)", i, next, ok)
			}
		}
		if ok && random.IntN(2) == 0 {
			turns.Start(partitions[next])
			ofTenant[next/each]++
		}
	}
}
