package postgres

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"relay/internal/crypt"
	"relay/internal/job"
)

// Most responses are one piece, so that comes with the job and takes no query of its own.
var jobsWithResponses = `SELECT ` + jobColumns + `, path, header, body, response_header IS NOT NULL,
		coalesce(response_serial, 0), coalesce(response_size, 0), response_header, substring(response_body FOR ` + strconv.Itoa(pieceBytes+crypt.Overhead) + `)
	FROM jobs LEFT JOIN payloads USING (id)
	LEFT JOIN (SELECT id, serial, size, header, body FROM responses) r (id, response_serial, response_size, response_header, response_body) USING (id)`

// searchText is search for a filter that has a Text. It takes in the last response of a job
// that waits for a retry, which is not shown yet, but which an erasure must reach.
func (s *Store) searchText(ctx context.Context, f *job.Filter, w where, yield func(*storedJob)) error {
	w = s.mayHold(w, f.Text)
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

var (
	// searched is all the text of a job that a filter looks in.
	searched = joined("body", "header", "attempts", "attributes", "order_key", "folded_path", "folded_error", "id::bytea", "response_header", "response_body")
	headers  = joined("header", "response_header")
)

func joined(columns ...string) string {
	return `(coalesce(` + strings.Join(columns, `, '') || coalesce(`) + `, ''))`
}

// lowered is a bytea as text, with its ASCII letters in lower case and its other bytes escaped.
func lowered(bytes string) string { return `lower(encode(` + bytes + `, 'escape') COLLATE "C")` }

// mayHold narrows w to the jobs that are worth sending to the relay: those that hold a
// part of the text as it is, and those in which it may be encoded or encrypted.
func (c coder) mayHold(w where, text string) where {
	run := longestRun(strings.ToLower(text), caseless+"abcdefghijklmnopqrstuvwxyz")
	if run == "" {
		return w
	}
	var escapes [][]byte
	for _, pattern := range containing(job.EscapeSigns...) {
		escapes = append(escapes, []byte(pattern))
	}
	// Folding the case takes most of a search's time, so a test that needs none goes first.
	plain := searched + ` LIKE ` + w.param([]byte(containing(longestRun(text, caseless))[0])) +
		` AND ` + lowered(searched) + ` LIKE ANY (` + w.param(foldedPatterns(run)) + `)`
	escaped := searched + ` LIKE ANY (` + w.param(escapes) + `)`
	packed := lowered(headers) + ` LIKE ANY (` + w.param(containing(job.PackingSigns...)) + `)`
	return w.and(`(` + plain + ` OR ` + escaped + ` OR ` + packed + c.orSealed("attributes", "sealed_attempts", "death_cause", "response_header") + `)`)
}

// Neither masking nor the JSON of attempts adds or changes these characters, or letters.
const caseless = "0123456789-_.@+/"

// longestRun returns the longest part of text that has only the given characters.
func longestRun(text, characters string) (longest string) {
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !strings.ContainsRune(characters, r) }) {
		if len(run) > len(longest) {
			longest = run
		}
	}
	return longest
}

var likeQuoter = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// containing returns, for each part, the LIKE pattern of a value that holds it.
func containing(parts ...string) (patterns []string) {
	for _, part := range parts {
		patterns = append(patterns, "%"+likeQuoter.Replace(part)+"%")
	}
	return patterns
}

// foldedPatterns returns LIKE patterns, one of which matches lowered bytes that hold the run in any case.
func foldedPatterns(run string) []string {
	parts := []string{run}
	// Two characters beyond ASCII have a lower case within it: the Kelvin sign and the dotted I.
	for letter, escaped := range map[string]string{"k": `\342\204\252`, "i": `\304\260`} {
		if strings.Contains(run, letter) {
			parts = append(parts, escaped)
		}
	}
	return containing(parts...)
}
