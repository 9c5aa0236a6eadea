package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxFilterBytes bounds a filter's value.
const MaxFilterBytes = 1024

// FilterKind is the type of a filter's value in JSON and on the command line.
type FilterKind int

const (
	TextFilter FilterKind = iota
	TimeFilter
	CodeFilter
	BoolFilter
)

// filterField is where a Filter has one filter's value.
type filterField struct {
	Kind    FilterKind
	Value   func(*Filter) any
	isGiven func(*Filter) bool
	set     func(*Filter, string) error
}

func field[T comparable](kind FilterKind, parse func(string) (T, error), at func(*Filter) *T) filterField {
	var none T
	return filterField{
		Kind:    kind,
		Value:   func(f *Filter) any { return *at(f) },
		isGiven: func(f *Filter) bool { return *at(f) != none },
		set: func(f *Filter, text string) (err error) {
			*at(f), err = parse(text)
			return err
		},
	}
}

var tenantField = filterField{
	Value:   func(f *Filter) any { return f.Tenant },
	isGiven: func(f *Filter) bool { return f.Tenant != "" || f.NoTenant },
	set: func(f *Filter, name string) error {
		f.Tenant, f.NoTenant = name, name == ""
		return nil
	},
}

// Set gives f a caller's value for the filter. The error is for that caller.
func (d *FilterDef) Set(f *Filter, text string) error {
	if len(text) > MaxFilterBytes || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%q must be UTF-8 text of at most %d bytes", d.Name, MaxFilterBytes)
	}
	if err := d.set(f, text); err != nil {
		return fmt.Errorf("%s %.40q %w", d.Name, text, err)
	}
	return cmp.Or(checkRange("", f.Since, f.Until), checkRange("dead_", f.DeadSince, f.DeadUntil), checkRange("failed_", f.FailedSince, f.FailedUntil))
}

// checkRange refuses a range that ends before it begins, whose empty result would read as good news.
func checkRange(prefix string, since, until time.Time) error {
	if !until.IsZero() && since.After(until) {
		return fmt.Errorf("%[1]ssince is later than %[1]suntil; give the earlier time as %[1]ssince", prefix)
	}
	return nil
}

func asGiven(text string) (string, error)     { return text, nil }
func inLowerCase(text string) (string, error) { return strings.ToLower(text), nil }

func parseStatus(text string) (Status, error) {
	if status := Status(strings.ToLower(text)); slices.Contains(Statuses(), status) {
		return status, nil
	}
	return "", fmt.Errorf("is not one of %v", Statuses())
}

func parseStatusCode(text string) (*int, error) {
	code, err := strconv.Atoi(text)
	if err != nil || code != 0 && (code < 100 || code > 999) {
		return nil, errors.New("must be an HTTP status such as 503, or 0 for no response")
	}
	return &code, nil
}

func parseIDValue(text string) (ID, error) {
	id, err := ParseID(text)
	if err != nil || id.IsZero() {
		return id, errors.New("must be a request's id, a ULID of 26 letters and digits")
	}
	return id, nil
}

func parseBool(text string) (*bool, error) {
	if text != "true" && text != "false" {
		return nil, errors.New("must be true or false")
	}
	return new(text == "true"), nil
}

// ParseTime reads a caller's time. It never returns the zero one, which to a Filter is no bound at all.
func ParseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, errors.New("must be an RFC 3339 time such as 2026-01-02T03:04:05Z (in a URL, write + as %2B)")
	}
	if t.IsZero() {
		t = t.Add(time.Nanosecond)
	}
	return t, nil
}
