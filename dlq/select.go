package dlq

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"relay/internal/job"
	"relay/internal/store"
)

// A bulk action works in batches of about this size. That bounds its memory, the
// length of a transaction, and how long it holds up the syncs that new jobs share.
const (
	batchBytes = 512 << 10
	batchJobs  = 1024
)

// Select returns the selected jobs that have one of the statuses, oldest first.
func Select(ctx context.Context, c store.Catalog, s job.Selection, statuses ...job.Status) ([]store.Entry, error) {
	var found collector
	for _, status := range statuses {
		if !s.AllowsStatus(status) {
			continue
		}
		narrowed := s
		narrowed.Status = status
		if err := c.Scan(ctx, narrowed, found.add); err != nil {
			return nil, err
		}
	}
	return found.oldest(s.Limit), nil
}

// collector keeps what a scan finds, in blocks. One growing slice would allocate
// five times what a million entries need.
type collector struct {
	full [][]store.Entry
	last []store.Entry
}

const blockEntries = 4096

func (c *collector) add(e store.Entry) {
	if len(c.last) == blockEntries {
		c.full, c.last = append(c.full, c.last), make([]store.Entry, 0, blockEntries)
	}
	c.last = append(c.last, e)
}

// oldest returns the first limit entries by age, or all if that is 0. Of a job that
// was found twice it keeps the larger entry: the request log's have no size.
func (c *collector) oldest(limit int) []store.Entry {
	entries := make([]store.Entry, 0, len(c.full)*blockEntries+len(c.last))
	for _, block := range append(c.full, c.last) {
		entries = append(entries, block...)
		runtime.Gosched() // Go cannot interrupt a copy, and a collection that waits for one stops all of relay
	}
	slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Or(a.ID.Compare(b.ID), cmp.Compare(b.Size, a.Size)) })
	entries = slices.CompactFunc(entries, func(a, b store.Entry) bool { return a.ID == b.ID })
	if limit > 0 {
		return entries[:min(len(entries), limit)]
	}
	return entries
}

// onDead hands act the dead jobs that are selected now, a batch at a time, and sums
// what it returns. With an error, the sum says how far it got.
func onDead(ctx context.Context, c store.Catalog, s job.Selection, act action) (int, error) {
	entries, err := Select(ctx, c, s, job.Dead)
	if err != nil {
		return 0, err
	}
	return act.on(ctx, entries)
}

// holdingBack runs an action that ends waiting jobs, and sees that none of them is sent meanwhile.
func holdingBack(ctx context.Context, c store.Catalog, entries []store.Entry, act action) (int, error) {
	if len(entries) > 1 {
		release, err := c.HoldBack(ctx, entries)
		if err != nil {
			return 0, err
		}
		defer release()
	}
	return act.on(ctx, entries)
}

// An action handles one batch, and counts the jobs that it has handled, even with an error.
type action func(batch []store.Entry) (int, error)

func (act action) on(ctx context.Context, entries []store.Entry) (done int, _ error) {
	for len(entries) > 0 {
		if err := ctx.Err(); err != nil {
			return done, err
		}
		batch := firstBatch(entries)
		n, err := act(batch)
		done += n
		if err != nil {
			return done, err
		}
		entries = entries[len(batch):]
	}
	return done, nil
}

func firstBatch(entries []store.Entry) []store.Entry {
	n := 0
	for bytes := 0; n < min(len(entries), batchJobs) && bytes < batchBytes; n++ {
		bytes += int(entries[n].Size)
	}
	return entries[:n]
}
