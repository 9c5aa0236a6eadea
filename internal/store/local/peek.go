package local

import (
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	"relay/internal/job"
	"relay/internal/store"
)

// A record can only be checked and decrypted whole, even for a look at its first bytes.
// largeLoads bounds the memory of such looks in the process. None lasts while a client reads.
var largeLoads = semaphore.NewWeighted(largeLoadBytes)

const largeLoadBytes = 32 << 20

// startLoad waits until there is room to load a job. There always is for a small one.
func startLoad(ctx context.Context, jobBytes uint32) (done func(), _ error) {
	size := min(int64(jobBytes), largeLoadBytes)
	if size <= maxPooledBytes {
		return func() {}, nil
	}
	if err := largeLoads.Acquire(ctx, size); err != nil {
		return nil, err
	}
	return func() { largeLoads.Release(size) }, nil
}

// Peek implements store.Catalog.
func (s *Store) Peek(ctx context.Context, id job.ID) (_ *store.Stored, bodyBytes int, _ error) {
	e, ok := s.visibleEntry(id)
	if !ok {
		return nil, 0, job.ErrNotFound
	}
	done, err := startLoad(ctx, e.Record.Size)
	if err != nil {
		return nil, 0, unavailable(err)
	}
	defer done()
	j, err := s.Get(ctx, id)
	if err != nil {
		return nil, 0, err
	}
	bodyBytes = len(j.Body)
	if bodyBytes > store.SmallBodyBytes {
		// Copies, since both point into the record.
		j.Header, j.Body = slices.Clone(j.Header), slices.Clone(j.Body[:store.PreviewBytes])
	}
	return j, bodyBytes, nil
}
