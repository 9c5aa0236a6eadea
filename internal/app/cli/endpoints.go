package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// endpointReply has the fields of the replies to all calls on one endpoint.
type endpointReply struct {
	ID             string            `json:"id"`
	URL            string            `json:"url"`
	Tenant         string            `json:"tenant"`
	Events         []string          `json:"events"`
	Headers        map[string]string `json:"headers"`
	RatePerSecond  float64           `json:"rate_per_second"`
	Status         string            `json:"status"`
	DisabledReason string            `json:"disabled_reason"`
	LastSuccessAt  *time.Time        `json:"last_success_at"`
	FailingSince   *time.Time        `json:"failing_since"`
	Pending        int               `json:"pending"`
	Dead           int               `json:"dlq"`

	Secret    string `json:"secret"`
	Cancelled int    `json:"count"` // by a delete
}

func newEndpointsCommand() *cobra.Command {
	return newParentCommand("endpoints", "Manage customers' webhook endpoints",
		newEndpointListCommand(),
		endpointCall{http.MethodGet, "", printEndpoint}.command("get", "Show an endpoint, without its secret"),
		newEndpointPutCommand(),
		endpointCall{http.MethodDelete, "", func(w io.Writer, _ []string, e endpointReply) {
			fmt.Fprintf(w, "Deleted the endpoint, and cancelled %s.\n", counted(e.Cancelled, "waiting job"))
		}}.command("delete", "Delete an endpoint and its waiting jobs, for good"),
		endpointCall{http.MethodPost, "/disable", func(w io.Writer, _ []string, e endpointReply) {
			fmt.Fprintf(w, "Disabled %s. Its waiting and later jobs go to the DLQ.\n", printable(e.ID))
		}}.command("disable", "Send an endpoint's jobs to the DLQ, with no attempt"),
		endpointCall{http.MethodPost, "/enable", func(w io.Writer, args []string, _ endpointReply) {
			fmt.Fprintf(w, "Enabled %s. To send what it missed: relay dlq replay-all --route %s --endpoint %[1]s\n", printable(args[1]), printable(args[0]))
		}}.command("enable", "Deliver to a disabled endpoint again"),
		endpointCall{http.MethodGet, "/secret", printSecret}.command("secret", "Print an endpoint's signing secret"),
		newRotateSecretCommand(),
	)
}

// endpointCall is a call on one endpoint, and how its reply is shown.
type endpointCall struct {
	method, suffix string
	print          func(w io.Writer, args []string, e endpointReply)
}

// command returns the command that makes the call. Its flags, if it is given any, make the body.
func (call endpointCall) command(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name + " ROUTE ID", Short: short, Example: "  relay endpoints " + name + " hooks acme-billing",
		Args: wantArgs("a route's name", "an endpoint's id"), ValidArgsFunction: completeRoutes,
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			body := fields(cmd)
			if err := setHeaders(cmd, body); err != nil {
				return err
			}
			var e endpointReply
			raw, err := c.call(cmd.Context(), call.method, endpointsPath(args[0])+"/"+url.PathEscape(args[1])+call.suffix, body, &e)
			if err != nil {
				return err
			}
			return show(cmd, raw, func(w io.Writer) { call.print(w, args, e) })
		}),
	}
}

func newEndpointPutCommand() *cobra.Command {
	cmd := endpointCall{http.MethodPut, "", printEndpoint}.command("put", "Create an endpoint, or replace all but its secret and status")
	cmd.Example += " --url https://acme.example/hooks --tenant acme --events 'invoice.*'"
	flags := cmd.Flags()
	flags.String("url", "", "where to deliver: a `URL` at a public address, or in the route's allow_networks")
	flags.String("tenant", "", "the `TENANT` whose events it gets; it cannot be changed")
	flags.StringSlice("events", nil, "only these `EVENTS`, separated by commas, each a name or such as invoice.* (default all)")
	flags.String("secret", "", "sign with this `SECRET` (default a new one, which is printed)")
	flags.Float64("rate-per-second", 0, "send it at most `N` requests a second")
	markFields(cmd, "url", "tenant", "events", "secret", "rate-per-second")
	flags.StringArrayP("header", "H", nil, "add a header to its requests, as `'NAME: VALUE'`; may be repeated")
	_ = cmd.MarkFlagRequired("url") // fails only for a flag that does not exist
	return cmd
}

func newRotateSecretCommand() *cobra.Command {
	cmd := endpointCall{http.MethodPost, "/rotate-secret", printSecret}.command("rotate-secret", "Give an endpoint a new signing secret, and print it")
	cmd.Example += " --overlap 48h"
	cmd.Flags().Duration("overlap", 24*time.Hour, "sign with the old secret too for this `TIME`; 0 ends it at once")
	markFields(cmd, "overlap")
	return cmd
}

func newEndpointListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list ROUTE", Short: "List a route's endpoints, with their backlog",
		Example: "  relay endpoints list hooks --status disabled",
		Args:    wantArgs("a route's name"), ValidArgsFunction: completeRoutes,
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			var p page[endpointReply]
			raw, err := c.get(cmd.Context(), endpointsPath(args[0])+query(cmd), &p)
			if err != nil {
				return err
			}
			return show(cmd, raw, func(w io.Writer) {
				p.print(w, []any{"ID", "TENANT", "STATUS", "URL", "PENDING", "DLQ", "LAST SUCCESS", "FAILING SINCE"}, func(e endpointReply) []any {
					return []any{e.ID, shorten(e.Tenant, 30), e.state(), shorten(e.URL, 50), e.Pending, e.Dead, timestamp(e.LastSuccessAt), timestamp(e.FailingSince)}
				})
			})
		}),
	}
	cmd.Flags().String("tenant", "", "only this `TENANT`; '' picks those that have none")
	cmd.Flags().String("status", "", "only this `STATUS`: enabled or disabled")
	cmd.Flags().StringP("q", "q", "", "only those with this `TEXT` in the id, tenant or URL")
	markFields(cmd, "tenant", "status", "q")
	addPageFlags(cmd)
	return cmd
}

func endpointsPath(route string) string { return "/api/v1/endpoints/" + url.PathEscape(route) }

func (e endpointReply) state() string { return qualified(e.Status, e.DisabledReason) }

func printEndpoint(w io.Writer, _ []string, e endpointReply) {
	events, rate := "all", ""
	if len(e.Events) > 0 {
		events = strings.Join(e.Events, ", ")
	}
	if e.RatePerSecond > 0 {
		rate = fmt.Sprint(e.RatePerSecond, " a second")
	}
	printPairs(w, [][2]string{
		{"ID", e.ID},
		{"URL", e.URL},
		{"Tenant", e.Tenant},
		{"Events", events},
		{"Rate limit", rate},
		{"Status", e.state()},
		{"Jobs", fmt.Sprintf("%d pending, %d in the DLQ", e.Pending, e.Dead)},
		{"Last success", timestamp(e.LastSuccessAt)},
		{"Failing since", timestamp(e.FailingSince)},
		{"Secret", e.Secret},
	})
	printHeaders(w, e.Headers)
}

func printSecret(w io.Writer, _ []string, e endpointReply) { fmt.Fprintln(w, printable(e.Secret)) }
