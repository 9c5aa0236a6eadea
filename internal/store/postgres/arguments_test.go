package postgres

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEachArgumentHasTheFieldsOfItsSQLType(t *testing.T) {
	structs := map[string]any{
		"job_row": jobRow{}, "arrival_row": arrivalRow{}, "scope_row": scopeRow{}, "key_row": keyRow{}, "want_row": wantRow{},
		"outcome_row": outcomeRow{}, "response_row": responseRow{}, "kill_row": killRow{}, "table_row": tableRow{},
	}
	for _, name := range argumentTypes() {
		if structs[name] == nil {
			t.Fatalf("list the struct for %s here", name)
		}
		var inSQL, inGo []string
		fields := regexp.MustCompile(`CREATE TYPE ` + name + ` AS \(([^;]*)\);`).FindStringSubmatch(functions())[1]
		for field := range strings.SplitSeq(fields, ",") {
			inSQL = append(inSQL, strings.ReplaceAll(strings.Fields(field)[0], "_", ""))
		}
		for _, field := range reflect.VisibleFields(reflect.TypeOf(structs[name])) {
			if field.IsExported() {
				inGo = append(inGo, strings.ToLower(field.Name))
			}
		}
		if !slices.Equal(inGo, inSQL) {
			t.Errorf("%s has the fields\n%v, and its struct\n%v", name, inSQL, inGo)
		}
	}
}
