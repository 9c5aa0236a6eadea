package history

import (
	"context"
	"slices"

	"relay/internal/job"
	"relay/internal/store"
)

// Requests is every request relay knows: the Store's jobs and the Log's finished
// ones. It asks the Store first, because a job moves from there to the Log: the
// other order could miss it in both.
type Requests struct {
	Store store.Catalog
	Log   *Log
}

// List returns one page of the requests that f picks, newest first.
func (r Requests) List(ctx context.Context, f job.Filter, p job.Page) (job.Listing, error) {
	stored, err := r.Store.List(ctx, f, p)
	if err != nil {
		return job.Listing{}, err
	}
	logged, err := r.Log.List(ctx, f, p)
	if err != nil {
		return job.Listing{}, err
	}

	// The sort is stable, so of a job that is in both, the Store's record stays.
	items := append(Briefs(stored.Jobs), logged.Items...)
	slices.SortStableFunc(items, func(a, b job.Record) int { return b.ID.Compare(a.ID) })
	both := len(items)
	items = slices.CompactFunc(items, func(a, b job.Record) bool { return a.ID == b.ID })
	both -= len(items)
	if stored.More && len(stored.Jobs) > 0 {
		// Its page is short if jobs left it meanwhile. Older requests from the Log would take the cursor past its next jobs.
		last := stored.Jobs[len(stored.Jobs)-1].ID
		items = slices.DeleteFunc(items, func(r job.Record) bool { return r.ID.Compare(last) < 0 })
	}
	return job.Listing{
		Items: items[:min(len(items), p.Limit)],
		Total: stored.Total + logged.Total - both,
		More:  stored.More || logged.More || len(items) > p.Limit,
	}, nil
}

// Briefs returns the jobs' records as a list shows them.
func Briefs(jobs []*store.Stored) []job.Record {
	records := make([]job.Record, len(jobs))
	for i, j := range jobs {
		records[i] = j.Brief()
	}
	return records
}
