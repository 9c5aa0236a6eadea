package local

import (
	"bytes"
	"context"
	"errors"

	"relay/internal/job"
	"relay/scheduler"
)

// matchesWhole loads a job of about this size, and reports whether the filter picks it, for its own
// sake or for its response's.
func (s *Store) matchesWhole(ctx context.Context, f *job.Filter, e *scheduler.Entry, size uint32) (bool, error) {
	done, err := startLoad(ctx, size)
	if err != nil {
		return false, err
	}
	defer done()
	it, err := s.load(e)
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
	last, err := s.lastResponse(e.ID)
	if err != nil {
		return false, err
	}
	if last != nil {
		return f.MatchesResponse(last.Header, bytes.NewReader(last.Body), int64(len(last.Body)))
	}
	kept, err := s.Response(ctx, e.ID)
	if errors.Is(err, job.ErrNotKept) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer kept.Body.Close()
	return f.MatchesResponse(kept.Header, kept.Body, kept.Size)
}
