package scheduler

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"relay/internal/job"
)

func TestTiesTakeTurns(t *testing.T) {
	var turns Turns[string]
	partitions := map[string]*Turn[string]{}
	for _, name := range []string{"a1", "a2", "a3", "b1"} {
		partitions[name] = new(Turn[string])
		turns.Join(partitions[name], job.Partition{Tenant: name[:1], Endpoint: name}, name)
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
		turns.Join(partitions[i], job.Partition{Tenant: strconv.Itoa(i / each), Endpoint: strconv.Itoa(i)}, i)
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

func TestTenantsThatLeaveABusyRouteLeaveNoRoomBehind(t *testing.T) {
	var turns Turns[int]
	partitions := make([]Turn[int], 20_000)
	for i := range partitions {
		turns.Join(&partitions[i], job.Partition{Tenant: strconv.Itoa(i)}, i)
		turns.SetReady(&partitions[i], true)
	}
	const stays = 7
	for i := range turns.All() {
		if i != stays {
			turns.SetReady(&partitions[i], false)
			turns.Leave(&partitions[i])
		}
	}
	if next, _ := turns.Next(); next != stays || turns.Find(job.Partition{Tenant: "7"}) != stays || turns.Find(job.Partition{Tenant: "8"}) != 0 {
		t.Errorf("the next turn is partition %d's, and %d are left", next, len(turns.partitions.m))
	}
	if room := max(turns.partitions.peak, turns.tenants.peak, cap(turns.ready)); room > 256 {
		t.Errorf("room for %d is left", room)
	}
}
