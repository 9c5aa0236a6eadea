package postgres

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"relay/internal/job"
)

// where is a WHERE clause and its arguments. No caller's value is ever part of its text.
type where struct {
	sql  string
	args []any
	// isLoose says that the clause picks more than its filter does, so that
	// job.Filter.Matches must have the last word.
	isLoose bool
}

// and returns w with one more condition, in which each ? stands for arg, if there is one.
func (w where) and(condition string, arg ...any) where {
	w.args = append(slices.Clip(w.args), arg...)
	joint := " AND "
	if w.sql == "" {
		joint = " WHERE "
	}
	w.sql += joint + strings.ReplaceAll(condition, "?", "$"+strconv.Itoa(len(w.args)))
	return w
}

// The attempts that version 1 recorded are only in JSON, where no string can hold a bare quote.
const hadFailure = `(had_failure IS TRUE OR (encode(attempts, 'escape') ~ '"error":"[^"]') IS TRUE)`

// matching is the filter in SQL, as far as SQL can tell.
func (c coder) matching(f *job.Filter) where {
	// The statuses are written out so that the planner can match them to a partial index.
	statuses := []string{}
	for _, status := range job.Statuses() {
		if status != job.Failed && f.AllowsStatus(status) {
			statuses = append(statuses, string(status))
		}
	}
	w := where{}.and("status = ANY ('{" + strings.Join(statuses, ",") + "}')")
	if f.Route != "" {
		w = w.and("route = ?", asText(f.Route))
	}
	if f.Routes != "" {
		w = w.and("route = ANY (?)", append([]string{}, f.Routes.Names()...))
	}
	if f.StatusCode != nil {
		if w = w.and("status_code = ?::bigint", *f.StatusCode); *f.StatusCode == 0 {
			w = w.and("(had_failure IS NOT NULL OR attempts IS NOT NULL)")
		}
	}
	w = w.within("created_at", f.Since, f.Until).within("dead_at", f.DeadSince, f.DeadUntil)
	if f.Tenant != "" {
		w = w.and("tenant = ? AND tenant <> ''", []byte(f.Tenant))
	}
	if f.NoTenant {
		w = w.and("tenant = ''")
	}
	if f.Endpoint != "" {
		w = w.and("endpoint = ? AND endpoint <> ''", asText(f.Endpoint))
	}
	if f.TraceID != "" {
		w = w.and("trace_id = ?", []byte(f.TraceID))
	}
	if f.Key != "" {
		w = w.and("key_hash = ANY (?)", c.keyHashes(f.Key))
		w.isLoose = true
	}
	if f.HadFailure {
		w = w.and(hadFailure)
	}
	if f.NoFailure {
		w = w.and("NOT " + hadFailure)
	}
	if !f.ExpiredBy.IsZero() {
		w = w.and("expires_at <= ?", f.ExpiredBy)
	}
	return c.mentioning(w, f)
}

func (w where) within(column string, since, until time.Time) where {
	if !since.IsZero() {
		w = w.and(column+" >= ?", since.Truncate(time.Millisecond))
	}
	if !until.IsZero() {
		w = w.and(column+" < ?", until.Truncate(time.Millisecond))
	}
	return w
}

// mentioning adds Q. Text is left to searchText.
func (c coder) mentioning(w where, f *job.Filter) where {
	if f.Q != "" {
		orSealed := ""
		if c.keys != nil { // a relay with no keys could not search an encrypted job anyway
			orSealed = ` OR coalesce(key_of(attributes), key_of(sealed_attempts), key_of(death_cause)) IS NOT NULL`
			w.isLoose = true
		}
		w = w.and(`(position(? IN id::bytea) > 0 OR position(? IN folded_path) > 0 OR position(? IN folded_error) > 0`+orSealed+`)`, fold(f.Q))
	}
	w.isLoose = w.isLoose || f.Text != ""
	return w
}
