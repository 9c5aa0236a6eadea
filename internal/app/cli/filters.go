package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"relay/internal/api"
	"relay/internal/job"
)

// fieldAnnotation marks a flag that stands for a field of the API, and holds its name.
const fieldAnnotation = "field"

var shorthands = map[string]string{"q": "q"}

// addFilterFlags adds a flag for each of the API's filters.
func addFilterFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, d := range job.Filters {
		name := cmp.Or(d.Flag, strings.ReplaceAll(d.Name, "_", "-"))
		switch d.Kind {
		case job.TextFilter:
			flags.StringP(name, shorthands[name], "", d.Help)
		case job.TimeFilter:
			flags.Var(new(moment), name, d.Help+": RFC 3339, or an age such as 30m")
		case job.CodeFilter:
			flags.Int(name, 0, d.Help)
		case job.BoolFilter:
			flags.Bool(name, false, d.Help)
		}
		markField(cmd, name, d.Name)
	}

	var statuses []cobra.Completion
	for _, status := range job.Statuses() {
		statuses = append(statuses, string(status))
	}
	// These fail only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("route", completeRoutes)
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(statuses, cobra.ShellCompDirectiveNoFileComp))
}

func markFields(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		markField(cmd, name, strings.ReplaceAll(name, "-", "_"))
	}
}

func markField(cmd *cobra.Command, flag, field string) {
	cmd.Flag(flag).Annotations = map[string][]string{fieldAnnotation: {field}}
}

// fields returns the marked flags that were given. An empty or zero one is
// passed on too, for the server to refuse: it must not come to mean "all".
func fields(cmd *cobra.Command) object {
	given := object{}
	flags := cmd.Flags()
	flags.Visit(func(f *pflag.Flag) {
		for _, name := range f.Annotations[fieldAnnotation] {
			switch f.Value.Type() { // and so no getter can fail
			case "int":
				given[name], _ = flags.GetInt(f.Name)
			case "bool":
				given[name], _ = flags.GetBool(f.Name)
			case "duration":
				d, _ := flags.GetDuration(f.Name)
				given[name+"_ms"] = d.Milliseconds()
			case "float64":
				given[name], _ = flags.GetFloat64(f.Name)
			case "stringSlice":
				given[name], _ = flags.GetStringSlice(f.Name)
			default:
				given[name] = f.Value.String()
			}
		}
	})
	return given
}

// query returns fields as the end of a URL.
func query(cmd *cobra.Command) string {
	values := url.Values{}
	for name, value := range fields(cmd) {
		values.Set(name, fmt.Sprint(value))
	}
	return "?" + values.Encode()
}

// checkRoute explains an empty result that is due to a misspelt --route, which
// would otherwise read as good news.
func (c *client) checkRoute(cmd *cobra.Command) error {
	name := flagText(cmd, "route")
	if name == "" {
		return nil
	}
	routes, err := c.Routes(cmd.Context())
	if err != nil || slices.ContainsFunc(routes, func(r api.Route) bool { return r.Name == name }) {
		return err
	}
	return fmt.Errorf("no route is named %q; 'relay status' lists them", name)
}

// moment is a flag that takes a time or an age, and holds RFC 3339.
type moment string

func (m *moment) Set(text string) error {
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		text = time.Now().Add(-age).UTC().Format(time.RFC3339Nano)
	} else if _, err := time.Parse(time.RFC3339, text); err != nil {
		return fmt.Errorf("want a time such as %s, or an age such as 30m or 48h", time.Now().UTC().Format(time.RFC3339))
	}
	*m = moment(text)
	return nil
}

func (m *moment) String() string { return string(*m) }

func (m *moment) Type() string { return "time" }
