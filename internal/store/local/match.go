package local

import (
	"context"
	"errors"

	"relay/internal/job"
)

// matchesWhole loads a candidate, and reports whether the filter picks it, for its own
// sake or for its response's.
func (w *searcher) matchesWhole(ctx context.Context, c *candidate) (bool, error) {
	done, err := startLoad(ctx, c.Size)
	if err != nil {
		return false, err
	}
	defer done()
	f := &w.filter
	it, err := w.follow(c)
	switch {
	case err != nil:
		return false, err
	case f.Matches(it.Job):
		return true, nil
	case !f.SearchesResponseOf(it.Job):
		return false, nil
	}
	kept, err := w.anyResponse(c.ID) // an erasure must reach one that is not shown yet, too
	if errors.Is(err, job.ErrNotKept) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer kept.Body.Close()
	return f.MatchesResponse(kept.Header, kept.Body, kept.Size)
}
