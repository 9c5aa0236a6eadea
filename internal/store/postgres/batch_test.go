package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"relay/internal/job"
)

// heldBatcher is a batcher whose every write waits for the test to give its result.
type heldBatcher struct {
	*batcher[int]
	store   *Store
	written [][]int
	results chan error
}

func withHeldBatcher(t *testing.T, linger func([]int) time.Duration, test func(*testing.T, *heldBatcher)) {
	synctest.Test(t, func(t *testing.T) {
		h := &heldBatcher{store: &Store{opts: Options{Timeout: 4 * time.Second}}, results: make(chan error)}
		h.store.life, h.store.stop = context.WithCancel(context.Background())
		h.batcher = startBatcher(h.store, func(items []int) error {
			h.written = append(h.written, slices.Clone(items))
			return <-h.results
		}, linger)
		test(t, h)
		h.store.stop()
		h.store.running.Wait()
	})
}

// call returns once the call has gone as far as it can.
func (h *heldBatcher) call(ctx context.Context, item, bytes int) <-chan error {
	result := make(chan error, 1)
	go func() { result <- h.do(ctx, item, bytes) }()
	synctest.Wait()
	return result
}

func (h *heldBatcher) endWrite(err error) {
	h.results <- err
	synctest.Wait()
}

func (h *heldBatcher) wantWritten(t *testing.T, want string) {
	t.Helper()
	if got := fmt.Sprint(h.written); got != want {
		t.Errorf("the batches were %s, not %s", got, want)
	}
}

func wantResults(t *testing.T, want error, calls ...<-chan error) {
	t.Helper()
	for i, call := range calls {
		if got := <-call; !errors.Is(got, want) {
			t.Errorf("call %d returned %v, not %v", i, got, want)
		}
	}
}

func TestCallsThatArriveDuringAWriteShareTheNext(t *testing.T) {
	withHeldBatcher(t, nil, func(t *testing.T, h *heldBatcher) {
		ctx, failure := t.Context(), errors.New("refused")
		first, second, large, fourth := h.call(ctx, 1, 0), h.call(ctx, 2, 0), h.call(ctx, 3, maxBatchBytes), h.call(ctx, 4, 0)
		for _, err := range []error{nil, failure, nil} {
			h.endWrite(err)
		}
		wantResults(t, nil, first, fourth)
		wantResults(t, failure, second, large)
		h.wantWritten(t, "[[1] [2 3] [4]]")
	})
}

func TestABatchHasABoundOnItsCalls(t *testing.T) {
	withHeldBatcher(t, nil, func(t *testing.T, h *heldBatcher) {
		for i := range maxBatch + 2 {
			h.call(t.Context(), i, 0)
		}
		for range 3 {
			h.endWrite(nil)
		}
		if len(h.written[1]) != maxBatch || len(h.written[2]) != 1 {
			t.Errorf("the batches had %d and %d calls", len(h.written[1]), len(h.written[2]))
		}
	})
}

func TestACallCanBeAbandonedOnlyBeforeItsWrite(t *testing.T) {
	withHeldBatcher(t, nil, func(t *testing.T, h *heldBatcher) {
		ctx, cancel := context.WithCancel(t.Context())
		begun, alone := h.call(ctx, 1, 0), h.call(ctx, 2, maxBatchBytes)
		beside, stays := h.call(ctx, 3, 0), h.call(t.Context(), 4, 0)
		cancel()
		wantResults(t, context.Canceled, alone, beside)
		if synctest.Wait(); len(begun) > 0 {
			t.Fatal("a call returned while its bytes were being written")
		}
		h.endWrite(nil)
		h.endWrite(nil)
		wantResults(t, nil, begun, stays)
		h.wantWritten(t, "[[1] [4]]")
	})
}

func TestCallsBehindAStuckWriteAreRefusedAndNeverWritten(t *testing.T) {
	withHeldBatcher(t, nil, func(t *testing.T, h *heldBatcher) {
		stuck, start := h.call(t.Context(), 1, 0), time.Now()
		wantResults(t, job.ErrUnavailable, h.call(t.Context(), 2, 0), h.call(t.Context(), 3, 0))
		if waited := time.Since(start); waited != h.maxWait {
			t.Errorf("they waited %v", waited)
		}
		atClose := h.call(t.Context(), 4, 0)
		h.store.stop()
		wantResults(t, errClosed, h.call(t.Context(), 5, 0))
		h.endWrite(nil)
		wantResults(t, nil, stuck)
		wantResults(t, errClosed, atClose)
		h.wantWritten(t, "[[1]]")
	})
}

func TestABatchLingersForAsLongAsItIsTold(t *testing.T) {
	linger := func(items []int) time.Duration { return time.Duration(2-len(items)) * time.Second }
	withHeldBatcher(t, linger, func(t *testing.T, h *heldBatcher) {
		first := h.call(t.Context(), 1, 0)
		h.wantWritten(t, "[]")
		second := h.call(t.Context(), 2, 0)
		h.endWrite(nil)
		wantResults(t, nil, first, second)
		h.wantWritten(t, "[[1 2]]")
	})
}
