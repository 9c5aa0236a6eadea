package admin

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd/auth"
	"relay/internal/job"
)

const (
	defaultPageSize = 50
	maxPageSize     = 1000
	maxFilterBytes  = 1024
)

func filterNames() []string {
	return []string{"route", "status", "status_code", "since", "until", "dead_since", "dead_until",
		"tenant", "endpoint", "key", "trace_id", "had_failure", "q", "text"}
}

// setFilter applies one filter, from a query or from the body of a bulk call.
func setFilter(f *job.Filter, name, value string) (err error) {
	if len(value) > maxFilterBytes || !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
		return invalid("%.40q must be UTF-8 text of at most %d bytes", name, maxFilterBytes)
	}
	switch name {
	case "route":
		f.Route = value
	case "status":
		if f.Status = job.Status(strings.ToLower(value)); !slices.Contains(job.Statuses(), f.Status) {
			return invalid("status %.40q is not one of %v", value, job.Statuses())
		}
	case "status_code":
		code, err := strconv.Atoi(value)
		if err != nil || code != 0 && (code < 100 || code > 999) {
			return invalid("status_code %.40q must be an HTTP status such as 503, or 0 for no response", value)
		}
		f.StatusCode = &code
	case "since":
		f.Since, err = parseTime(name, value)
	case "until":
		f.Until, err = parseTime(name, value)
	case "dead_since":
		f.DeadSince, err = parseTime(name, value)
	case "dead_until":
		f.DeadUntil, err = parseTime(name, value)
	case "tenant":
		f.Tenant, f.NoTenant = value, value == ""
	case "endpoint":
		f.Endpoint = value
	case "key":
		f.Key = value
	case "trace_id":
		f.TraceID = strings.ToLower(value)
	case "had_failure":
		if value != "true" && value != "false" {
			return invalid("had_failure %.40q must be true or false", value)
		}
		f.HadFailure, f.NoFailure = value == "true", value == "false"
	case "q":
		f.Q = value
	case "text":
		f.Text = value
	default:
		return invalid("%.40q is not known here; the filters are %s", name, strings.Join(filterNames(), ", "))
	}
	return err
}

func parseTime(name, value string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, value)
	if err != nil {
		return t, invalid("%s %.40q must be an RFC 3339 time such as 2026-01-02T03:04:05Z (in a URL, write + as %%2B)", name, value)
	}
	if t.IsZero() {
		t = t.Add(time.Nanosecond) // to a Filter the zero time is no bound at all
	}
	return t, nil
}

// options are the parameters of a URL that a call knows, each with what reads its value.
type options map[string]func(value string) error

func pageOptions(p *job.Page) options {
	return options{
		"limit": limitOption(&p.Limit, maxPageSize),
		"cursor": func(value string) (err error) {
			if p.Before, err = job.ParseID(value); err != nil {
				return invalid("cursor %.40q is not a next_cursor that relay gave", value)
			}
			return nil
		},
	}
}

func limitOption(limit *int, most int) func(string) error {
	return func(value string) (err error) {
		if *limit, err = strconv.Atoi(value); err != nil || *limit < 1 || *limit > most {
			return invalid("limit %.40q must be a whole number from 1 to %d", value, most)
		}
		return nil
	}
}

// readQuery reads a URL's parameters: the known ones, and into f the filters, unless
// f is nil. It confines f to the caller's routes.
//
// An empty value is no value, as a form's blank field is. But an empty tenant is a value: an app
// that lists the requests of a customer whose name it lacks must not be given everyone's.
func readQuery(c *fasthttp.RequestCtx, f *job.Filter, known options) (err error) {
	seen := map[string]bool{}
	for rawName, rawValue := range c.QueryArgs().All() {
		name, value := string(rawName), string(rawValue)
		switch {
		case value == "" && name != "tenant":
			continue
		case seen[name]:
			err = invalid("%.40q is given twice; it takes one value", name)
		case known[name] != nil:
			err = known[name](value)
		case f != nil:
			err = setFilter(f, name, value)
		default:
			err = invalid("%.40q is not known here; this call takes %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		if err != nil {
			return err
		}
		seen[name] = true
	}
	if f != nil {
		confine(f, callerOf(c))
	}
	return nil
}

// confine keeps a filter that has been read to what the caller may see.
func confine(f *job.Filter, caller *auth.Caller) {
	f.Routes = caller.AdminRoutes
	if f.Text != "" {
		f.ResponseRoutes = caller.ResponseRoutes()
	}
}

// parseDeadQuery reads the query of a call on the DLQ.
func parseDeadQuery(c *fasthttp.RequestCtx, known options) (f job.Filter, err error) {
	if err = readQuery(c, &f, known); err == nil {
		err = narrowToDead(&f)
	}
	return f, err
}

func narrowToDead(f *job.Filter) error {
	if !f.AllowsStatus(job.Dead) {
		return invalid("no job in the DLQ has status %s; leave status out", f.Status)
	}
	f.Status = job.Dead
	return nil
}
