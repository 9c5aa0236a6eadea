package admin

import (
	"encoding/json"
	"slices"
	"strings"

	"relay/internal/job"
)

// bulk is the body of a bulk replay or discard.
type bulk struct {
	job.Selection
	replay      job.Replay
	all, dryRun bool
}

// set reads a field that both actions take. Whatever the Store would take for
// "no bound" is refused: it is usually a script's unset variable.
func (b *bulk) set(name string, value json.RawMessage) error {
	switch name {
	case "all":
		return decodeField(name, value, &b.all, "true or false")
	case "dry_run":
		return decodeField(name, value, &b.dryRun, "true or false")
	case "limit":
		if json.Unmarshal(value, &b.Limit) != nil || b.Limit < 1 {
			return invalid("limit must be a whole number from 1; for no limit, leave it out")
		}
		return nil
	case "ids":
		if json.Unmarshal(value, &b.IDs) != nil || len(b.IDs) == 0 || slices.Contains(b.IDs, job.ID{}) { // a null leaves the zero id
			return invalid("ids must be a list of one or more ids, each a ULID of 26 letters and digits")
		}
		return nil
	case "status_code":
		if err := decodeField(name, value, new(int), "a number without quotes, such as 503, or 0 for no response"); err != nil {
			return err
		}
		return setFilter(&b.Filter, name, string(value))
	}
	if !slices.Contains(filterNames(), name) {
		return invalid("%.40q is not known here; the fields are %s, ids, limit, dry_run and all, and for a replay rate_per_second and headers",
			name, strings.Join(filterNames(), ", "))
	}
	var text string
	if json.Unmarshal(value, &text) != nil || text == "" {
		return invalid("%s must be a string that is not empty; for no filter, leave it out", name)
	}
	return setFilter(&b.Filter, name, text)
}

func (b *bulk) setForReplay(name string, value json.RawMessage) error {
	switch name {
	case "headers":
		return decodeHeaders(value, &b.replay.Edit)
	case "rate_per_second":
		if json.Unmarshal(value, &b.replay.RatePerSecond) != nil || b.replay.RatePerSecond <= 0 {
			return invalid("rate_per_second must be a number above 0; to replay all at once, leave it out")
		}
		return nil
	}
	return b.set(name, value)
}

// isNarrowed reports whether anything tells some dead jobs from others. Neither
// a status nor a limit does.
func (b *bulk) isNarrowed() bool {
	return b.IDs != nil || b.Filter != job.Filter{Status: b.Status}
}
