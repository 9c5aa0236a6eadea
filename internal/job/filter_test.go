package job

import (
	"cmp"
	"reflect"
	"slices"
	"testing"
)

func TestEveryFieldOfAFilterHasOneRow(t *testing.T) {
	samples := map[FilterKind]string{TextFilter: "dlq", TimeFilter: "2026-01-02T03:04:05Z", CodeFilter: "0", BoolFilter: "false"}
	all := Filter{Routes: "set", ResponseRoutes: "by relay", ExpiredBy: ID{1}.Time()}
	for _, d := range Filters {
		var f Filter
		sample := samples[d.Kind]
		if d.Name == "resend_of" {
			sample = ID{1}.String()
		}
		if err := d.Set(&f, sample); err != nil {
			t.Fatal(err)
		}
		if given := slices.Collect(f.Given()); !slices.Equal(given, []*FilterDef{d}) {
			t.Errorf("setting %s gives %d filters", d.Name, len(given))
		}
		if d.Indexed == (d.match != nil) {
			t.Errorf("%s must either be Indexed or have a match", d.Name)
		}
		_ = d.Set(&all, sample)
	}
	all.NoTenant = true
	for field, value := range reflect.ValueOf(all).Fields() {
		if value.IsZero() {
			t.Errorf("no row of Filters sets %s", field.Name)
		}
	}
}

func TestARangeOfTimeMayNotEndBeforeItBegins(t *testing.T) {
	const early, late = "2026-01-02T03:04:05Z", "2026-01-02T03:04:06Z"
	for _, prefix := range []string{"", "dead_", "failed_"} {
		since, until := FilterNamed(prefix+"since"), FilterNamed(prefix+"until")
		var f Filter
		if err := cmp.Or(since.Set(&f, early), until.Set(&f, late), since.Set(&f, late)); err != nil {
			t.Error(err)
		}
		if until.Set(&f, early) == nil || since.Set(&f, late) == nil {
			t.Errorf("%s may be later than %s", since.Name, until.Name)
		}
	}
}
