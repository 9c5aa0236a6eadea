package job

import (
	"bytes"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"relay/internal/job/phrase"
)

// Facts is what an index knows of a request without reading it.
type Facts struct {
	ID           ID
	Route        string
	Status       Status
	StatusCode   int
	DeadAtMs     int64 // Unix milliseconds
	DiedOfExpiry bool
}

// AllowsStatus reports whether the filter can pick a request of this status.
func (f *Filter) AllowsStatus(s Status) bool {
	if s != Dead && (!f.DeadSince.IsZero() || !f.DeadUntil.IsZero() || f.Expired != nil && *f.Expired) {
		return false
	}
	return f.Status == "" || f.Status == s || f.Status == Failed && s == Dead
}

// Allows applies the part of the filter that Facts can answer. It is written out, and no
// loop over Filters, since a scan calls it for millions of entries with a lock held.
func (f *Filter) Allows(r Facts) bool {
	return (f.Route == "" || f.Route == r.Route) && f.Routes.Has(r.Route) &&
		(f.StatusCode == nil || *f.StatusCode == r.StatusCode) &&
		(f.Expired == nil || *f.Expired == r.DiedOfExpiry) &&
		f.AllowsStatus(r.Status) &&
		within(r.ID.UnixMilli(), f.Since, f.Until) &&
		within(r.DeadAtMs, f.DeadSince, f.DeadUntil)
}

func within(ms int64, since, until time.Time) bool {
	return (since.IsZero() || ms >= since.UnixMilli()) && (until.IsZero() || ms < until.UnixMilli())
}

// NeedsJob reports whether the filter asks for more than Allows can answer.
func (f *Filter) NeedsJob() bool {
	return f.asksNoResponse() || !f.ExpiredBy.IsZero() ||
		slices.ContainsFunc(Filters, func(d *FilterDef) bool { return !d.Indexed && d.isGiven(f) })
}

// asksNoResponse is for the status code 0, which an index also gives a job that has had no attempt.
func (f *Filter) asksNoResponse() bool { return f.StatusCode != nil && *f.StatusCode == 0 }

// Matches applies the part of the filter that Allows leaves out. A job that does not
// match may still be picked for its stored response: see SearchesResponseOf.
func (f *Filter) Matches(j *Job) bool { return f.matchesExcept("", j) }

func (f *Filter) matchesExcept(name string, j *Job) bool {
	for _, d := range Filters {
		if !d.Indexed && d.isGiven(f) && d.Name != name && !d.match(f, j) {
			return false
		}
	}
	return (!f.asksNoResponse() || len(j.Attempts) > 0) && (f.ExpiredBy.IsZero() || j.HasExpired(f.ExpiredBy))
}

// SearchesResponseOf reports whether the filter picks j if j's stored response holds its Text.
func (f *Filter) SearchesResponseOf(j *Job) bool {
	return f.Text != "" && f.ResponseRoutes.Has(j.Route) && f.matchesExcept("text", j)
}

// MatchesResponse reports whether a stored response holds the filter's Text.
func (f *Filter) MatchesResponse(h Header, body io.Reader, size int64) (bool, error) {
	return responseMentions(phrase.New(f.Text), h, body, size)
}

// QuoteResponse is Job.Quote for a stored response.
func QuoteResponse(text string, h Header, body io.Reader, size int64) (quote string, err error) {
	_, err = responseMentions(phrase.New(text).Quoting(&quote), h, body, size)
	return quote, err
}

func responseMentions(p phrase.Phrase, h Header, body io.Reader, size int64) (bool, error) {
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

func (j *Job) mentions(text string) bool { return j.shows(phrase.New(text)) || j.hasQueryValue(text) }

// Quote returns what surrounds the first place at which the filter Text finds text, masked and decoded, or "".
func (j *Job) Quote(text string) (quote string) {
	if !j.shows(phrase.New(text).Quoting(&quote)) && j.hasQueryValue(text) {
		return MaskPath(j.Path)
	}
	return quote
}

// shows looks in all that the job's record shows. It masks before it decodes, so that
// a secret is searched in no encoding: a search could guess it piece by piece.
func (j *Job) shows(p phrase.Phrase) bool {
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

// hasQueryValue lets an erasure reach an address in a query, though a record masks it. The text
// must be all of the value and too long to guess, under a name that suggests no credential.
func (r *Request) hasQueryValue(text string) bool {
	const shortest = 10
	_, query, _ := strings.Cut(r.Path, "?")
	for param := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(param, "=")
		decoded, _ := url.QueryUnescape(value) // empty if it is malformed
		if len(text) >= shortest && (strings.EqualFold(decoded, text) || strings.EqualFold(value, text)) && !IsSecretHeader(name) {
			return true
		}
	}
	return false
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
	shown := h.Masked()
	return slices.ContainsFunc(slices.Sorted(maps.Keys(shown)), func(name string) bool { return p.InAny(name + ": " + shown[name]) })
}

// IsEncoded reports whether h says that its body is compressed, or in some other coding.
func (h Header) IsEncoded() bool { return h.format().Encoding != "" }

func (h Header) format() (f phrase.Format) {
	for name, value := range h.All() {
		switch {
		case isNamed(name, "Content-Type"):
			f.Type = string(value)
		case isNamed(name, "Content-Encoding"):
			f.Encoding += string(value) + ","
		}
	}
	if kind := strings.ToLower(f.Type); strings.HasPrefix(kind, "application/gzip") || strings.HasPrefix(kind, "application/x-gzip") {
		f.Encoding = "gzip," + f.Encoding
	}
	return f
}
