package local

import (
	"bytes"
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
	// The last response of a job that waits for a retry is not shown yet, but an erasure must
	// reach it. It is sought first, since it moves from there to the job's side.
	last, err := w.lastResponse(c.ID)
	if err != nil {
		return false, err
	}
	if last != nil {
		return f.MatchesResponse(last.Header, bytes.NewReader(last.Body), int64(len(last.Body)))
	}
	kept, err := w.Response(ctx, c.ID)
	if errors.Is(err, job.ErrNotKept) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer kept.Body.Close()
	return f.MatchesResponse(kept.Header, kept.Body, kept.Size)
}
