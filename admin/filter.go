package admin

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd/auth"
	"relay/internal/job"
)

const (
	defaultPageSize = 50
	maxPageSize     = 1000
)

func filterNames() string {
	var names []string
	for _, d := range job.Filters {
		names = append(names, d.Name)
	}
	return strings.Join(names, ", ")
}

// setFilter applies one filter, from a query or from the body of a bulk call.
func setFilter(f *job.Filter, name, value string) error {
	d := job.FilterNamed(name)
	if d == nil {
		return invalid("%.40q is not known here; the filters are %s", name, filterNames())
	}
	if err := d.Set(f, value); err != nil {
		return invalid("%v", err)
	}
	return nil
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
		*limit, err = strconv.Atoi(value)
		if err != nil || *limit < 1 || *limit > most {
			return invalid("limit %.40q must be a whole number from 1 to %d", value, most)
		}
		return nil
	}
}

// filterOption is for a call that takes only some of the filters.
func filterOption(f *job.Filter, name string) func(string) error {
	return func(value string) error { return setFilter(f, name, value) }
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
		switch d := job.FilterNamed(name); {
		case value == "" && (d == nil || !d.TakesEmpty):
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
