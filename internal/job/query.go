package job

import (
	"slices"
	"strings"
	"time"
)

// Filter picks requests. A zero field picks all. Each range of time includes
// its start and excludes its end.
type Filter struct {
	Route                string
	Routes               RouteSet // those that the caller may see
	Status               Status   // Failed picks Dead too
	StatusCode           *int     // of the last attempt; 0 is no response
	Since, Until         time.Time
	DeadSince, DeadUntil time.Time // either one picks only dead jobs

	// Matches applies the rest.
	Tenant, Endpoint string
	NoTenant         bool
	Key, TraceID     string
	HadFailure       bool
	NoFailure        bool
	ExpiredBy        time.Time // picks the jobs whose ExpiresAt is no later
	Q                string    // in the id, the masked path or the last error, in any case
	Text             string    // in anything that a record shows, or a stored response, as package phrase finds it
	// ResponseRoutes are those whose stored responses Text is sought in. A response is not
	// masked, so a caller who may not read it may not search it either.
	ResponseRoutes RouteSet
}

// RouteSet is a set of routes' names. The zero RouteSet holds every name. It is a
// string, of names between commas, so that Filters can be compared.
type RouteSet string

// OnlyRoutes returns the set of these names, which may be none.
func OnlyRoutes(names []string) RouteSet { return RouteSet("," + strings.Join(names, ",") + ",") }

// Has reports whether the route is in the set.
func (s RouteSet) Has(route string) bool {
	return s == "" || route != "" && !strings.Contains(route, ",") && strings.Contains(string(s), ","+route+",")
}

// Names lists a set that is not the zero one.
func (s RouteSet) Names() []string {
	return strings.FieldsFunc(string(s), func(r rune) bool { return r == ',' })
}

// Facts is what an index knows of a request without reading it.
type Facts struct {
	ID         ID
	Route      string
	Status     Status
	StatusCode int
	DeadAtMs   int64 // Unix milliseconds
}

// AllowsStatus reports whether the filter can pick a request of this status.
func (f *Filter) AllowsStatus(s Status) bool {
	if s != Dead && (!f.DeadSince.IsZero() || !f.DeadUntil.IsZero()) {
		return false
	}
	return f.Status == "" || f.Status == s || f.Status == Failed && s == Dead
}

// Allows applies the part of the filter that Facts can answer.
func (f *Filter) Allows(r Facts) bool {
	return (f.Route == "" || f.Route == r.Route) && f.Routes.Has(r.Route) &&
		(f.StatusCode == nil || *f.StatusCode == r.StatusCode) &&
		f.AllowsStatus(r.Status) &&
		within(r.ID.UnixMilli(), f.Since, f.Until) &&
		within(r.DeadAtMs, f.DeadSince, f.DeadUntil)
}

func within(ms int64, since, until time.Time) bool {
	return (since.IsZero() || ms >= since.UnixMilli()) && (until.IsZero() || ms < until.UnixMilli())
}

// Page asks for the newest Limit requests whose ids come before Before, or
// the newest of all if Before is zero.
type Page struct {
	Before ID
	Limit  int
}

// Listing is one page of brief records, newest first.
type Listing struct {
	Items []Record
	Total int  // all that the filter picks, on any page
	More  bool // there is a later page
}

// Pager picks a page from ids offered in any order, in memory bounded by the
// page's size. It is fastest when newer ids come first.
type Pager struct {
	Page
	ids     []ID
	floor   ID // no id at or below it can be on the page
	total   int
	inRange int
}

// Offer counts an id that the filter picked.
func (p *Pager) Offer(id ID) {
	p.total++
	if !p.Before.IsZero() && id.Compare(p.Before) >= 0 {
		return
	}
	p.inRange++
	if id.Compare(p.floor) <= 0 {
		return
	}
	if p.ids = append(p.ids, id); len(p.ids) > 2*p.Limit {
		p.trim()
	}
}

// Result returns the page's ids, newest first, and a Listing that lacks only their records.
func (p *Pager) Result() ([]ID, Listing) {
	p.trim()
	return p.ids, Listing{Items: make([]Record, 0, len(p.ids)), Total: p.total, More: p.inRange > p.Limit}
}

func (p *Pager) trim() {
	slices.SortFunc(p.ids, func(a, b ID) int { return b.Compare(a) })
	if p.ids = slices.Compact(p.ids); len(p.ids) > p.Limit {
		p.ids, p.floor = p.ids[:p.Limit], p.ids[p.Limit]
	}
}

// Selection picks the jobs of a bulk action: the oldest Limit (0 is all)
// of those that pass the filter and, unless IDs is nil, are among IDs.
type Selection struct {
	Filter
	IDs   []ID
	Limit int
}

// Group counts the dead jobs of one route that last got one status code.
type Group struct {
	Route          string `json:"route"`
	StatusCode     int    `json:"status_code"`
	Count          int    `json:"count"`
	OutcomeUnknown int    `json:"outcome_unknown"` // how many of Count
}
