package job

import (
	"bytes"
	"io"
	"strings"

	"relay/internal/job/phrase"
)

// NeedsJob reports whether the filter asks for more than Allows can answer.
func (f *Filter) NeedsJob() bool {
	return f.Tenant != "" || f.NoTenant || f.Endpoint != "" || f.Key != "" || f.TraceID != "" ||
		f.StatusCode != nil && *f.StatusCode == 0 || f.HadFailure || f.NoFailure || !f.ExpiredBy.IsZero() || f.Q != "" || f.Text != ""
}

// Matches applies the part of the filter that Allows leaves out. A job that does not
// match may still be picked for its stored response: see SearchesResponseOf.
func (f *Filter) Matches(j *Job) bool {
	return f.matchesBesidesText(j) && (f.Text == "" || j.mentions(phrase.New(f.Text)))
}

func (f *Filter) matchesBesidesText(j *Job) bool {
	return (f.Tenant == "" || f.Tenant == j.Tenant) &&
		(!f.NoTenant || j.Tenant == "") &&
		(f.Endpoint == "" || f.Endpoint == j.Endpoint) &&
		(f.Key == "" || f.Key == j.Key) &&
		(f.TraceID == "" || f.TraceID == j.TraceID) &&
		(f.StatusCode == nil || *f.StatusCode != 0 || len(j.Attempts) > 0) && // "no response" takes an attempt
		(!f.HadFailure || j.HadFailure()) &&
		(!f.NoFailure || !j.HadFailure()) &&
		(f.ExpiredBy.IsZero() || j.HasExpired(f.ExpiredBy)) &&
		(f.Q == "" || j.summaryMentions(strings.ToLower(f.Q)))
}

// SearchesResponseOf reports whether the filter picks j if j's stored response holds its Text.
func (f *Filter) SearchesResponseOf(j *Job) bool {
	return f.Text != "" && f.ResponseRoutes.Has(j.Route) && f.matchesBesidesText(j)
}

// MatchesResponse reports whether a stored response holds the filter's Text.
func (f *Filter) MatchesResponse(h Header, body io.Reader, size int64) (bool, error) {
	p := phrase.New(f.Text)
	if h.mentions(p) {
		return true, nil
	}
	return p.InBody(h.format(), body, size)
}

// summaryMentions looks for lower-case text in the id, the masked path and the last error.
func (j *Job) summaryMentions(text string) bool {
	for _, part := range [...]string{j.ID.String(), MaskPath(j.Path), j.LastError()} {
		if strings.Contains(strings.ToLower(part), text) {
			return true
		}
	}
	return false
}

// mentions looks in all that the job's record shows. It masks before it decodes, so that
// a secret is searched in no encoding: a search could guess it piece by piece.
func (j *Job) mentions(p phrase.Phrase) bool {
	if p.InAny(j.ID.String(), MaskPath(j.Path), j.DeathCause, j.Key, j.OrderKey, j.TraceID, j.Tenant, j.Endpoint, j.Event) {
		return true
	}
	for _, a := range j.Attempts {
		if p.InAny(a.Error, a.ResponseBody) {
			return true
		}
	}
	return j.bodyMentions(p) || j.Header.mentions(p)
}

func (r *Request) bodyMentions(p phrase.Phrase) bool {
	format := r.Header.format()
	if !format.IsPacked() {
		return p.In(r.Body)
	}
	found, _ := p.InBody(format, bytes.NewReader(r.Body), int64(len(r.Body))) // reading memory cannot fail
	return found
}

func (h Header) mentions(p phrase.Phrase) bool {
	for name, value := range h.Masked() {
		if p.InAny(name + ": " + value) {
			return true
		}
	}
	return false
}

func (h Header) format() (f phrase.Format) {
	for name, value := range h.All() {
		switch {
		case isNamed(name, "Content-Type"):
			f.Type = string(value)
		case isNamed(name, "Content-Encoding"):
			f.Encoding += string(value) + ","
		}
	}
	return f
}
