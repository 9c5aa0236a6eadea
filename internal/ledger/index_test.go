package ledger

import (
	"math/rand/v2"
	"testing"

	"relay/internal/job"
)

func TestIndexAgreesWithAMapAsItGrowsAndDrains(t *testing.T) {
	rng, x := rand.New(rand.NewPCG(1, 0)), newIndex()
	var ids []job.ID
	slots := map[job.ID]Slot{}
	for step := range 100_000 {
		if growing := step < 40_000; len(ids) == 0 || (rng.IntN(10) > 0) == growing {
			// Two bytes of suffix, so that many ids share one.
			id := job.ID{byte(step), byte(step >> 8), byte(step >> 16), 14: byte(rng.Uint32()), 15: byte(rng.Uint32())}
			slots[id], _ = x.add(id)
			ids = append(ids, id)
			continue
		}
		i := rng.IntN(len(ids))
		id := ids[i]
		ids[i], ids = ids[len(ids)-1], ids[:len(ids)-1]
		slot, e := x.find(id)
		if e == nil || e.ID != id || slot != slots[id] {
			t.Fatalf("step %d: found %+v in slot %d, want slot %d", step, e, slot, slots[id])
		}
		x.remove(slot)
		if _, e := x.find(id); e != nil || x.len() != len(ids) {
			t.Fatalf("step %d: still there as %+v, among %d", step, e, x.len())
		}
	}
}
