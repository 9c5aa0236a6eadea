package dlq

import (
	"encoding/binary"
	"slices"
	"testing"

	"relay/internal/store"
)

func TestCollectorReturnsEachJobOnceOldestFirst(t *testing.T) {
	for _, n := range []int{0, 1, blockEntries / 2, blockEntries/2 + 1, 2*blockEntries + 7} {
		want := make([]store.Entry, n)
		for i := range want {
			binary.BigEndian.PutUint64(want[i].ID[:], uint64(i+1))
			want[i].Size = 100
		}
		var found collector
		for _, e := range slices.Backward(want) {
			found.add(store.Entry{ID: e.ID}) // as the request log knows it
			found.add(e)
		}
		if got := found.oldest(0); !slices.Equal(got, want) {
			t.Errorf("%d jobs gave %d entries, or the wrong ones", n, len(got))
		}
		if got := found.oldest(3); !slices.Equal(got, want[:min(n, 3)]) {
			t.Errorf("the oldest three of %d jobs are %v", n, got)
		}
	}
}
