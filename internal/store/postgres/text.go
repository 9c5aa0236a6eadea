package postgres

import (
	"context"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
	"relay/internal/store/crypt"
)

// Most responses are one piece, so that comes with the job and takes no query of its own.
var jobsWithResponses = `SELECT ` + jobColumns + `, path, header, body, response_header IS NOT NULL,
		coalesce(response_serial, 0), coalesce(response_size, 0), response_header, substring(response_body FOR ` + strconv.Itoa(pieceBytes+crypt.Overhead) + `)
	FROM jobs LEFT JOIN payloads USING (id)
	LEFT JOIN (SELECT id, serial, size, header, body FROM responses) r (id, response_serial, response_size, response_header, response_body) USING (id)`

// searchWhole is search on whole jobs. For a Text it takes in the last response of a job
// that waits for a retry, which is not shown yet, but which an erasure must reach.
//
// The relay does all the matching. SQL could rule a job out only after several passes over
// its body for signs of an encoding, and those cost the database more than sending it does.
func (s *Store) searchWhole(ctx context.Context, f *job.Filter, w where, yield func(*storedJob)) error {
	return s.each(ctx, s.browse, "search", func(r pgx.CollectableRow) error {
		var header []byte
		body := responseReader{s: s}
		j, err := s.scanJob(r, &body.serial, &body.size, &header, &body.prefetched)
		if err != nil {
			return err
		}
		found := j.fault == nil && f.Matches(&j.Job)
		if !found && j.fault == nil && j.HasResponse && f.SearchesResponseOf(&j.Job) {
			body.id, body.isSealed = j.ID.String(), isSealed(header)
			found, err = s.responseMatches(f, header, &body)
		}
		if found {
			yield(j)
		}
		return err
	}, jobsWithResponses+w.sql, w.args...)
}

// responseMatches passes over a response that goes meanwhile, or that this relay has no key for.
func (s *Store) responseMatches(f *job.Filter, boxedHeader []byte, body *responseReader) (found bool, err error) {
	header, err := s.unbox(boxedHeader, body.id, "response")
	if err == nil {
		found, err = f.MatchesResponse(header, body, body.size)
	}
	if errors.Is(err, job.ErrNotKept) || errors.Is(err, crypt.ErrCannotOpen) {
		return false, nil
	}
	return found, err
}
