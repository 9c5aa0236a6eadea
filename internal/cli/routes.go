package cli

import (
	"context"
	"fmt"
	"io"
	"net/url"

	"github.com/spf13/cobra"
)

func newRoutesCommand() *cobra.Command {
	return newParentCommand("routes", "List, pause and resume routes",
		&cobra.Command{
			Use:     "list",
			Short:   "List the routes, with their backlog",
			Example: "  relay routes list --json",
			Args:    cobra.NoArgs,
			RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
				routes, err := c.routes(cmd.Context())
				if err != nil {
					return err
				}
				return show(cmd, object{"items": routes}, func(w io.Writer) { printRoutes(w, routes) })
			}),
		},
		newRouteAction("pause", "Stop a route's deliveries, across restarts; jobs are still accepted",
			"Paused %s: it accepts jobs and delivers none. Sync calls go on.\n"),
		newRouteAction("resume", "Deliver a paused route's jobs again", "Resumed %s.\n"),
	)
}

func newRouteAction(action, short, doneFormat string) *cobra.Command {
	return &cobra.Command{
		Use:               action + " NAME",
		Short:             short,
		Example:           "  relay routes " + action + " resend-emails",
		Args:              oneArg("a route's name"),
		ValidArgsFunction: completeRoutes,
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			raw, err := c.post(cmd.Context(), "/api/v1/routes/"+url.PathEscape(args[0])+"/"+action, nil, &object{})
			if err != nil {
				return err
			}
			return show(cmd, raw, func(w io.Writer) { fmt.Fprintf(w, doneFormat, printable(args[0])) })
		}),
	}
}

// completeRoutes offers the running relay's routes to the shell, or nothing.
func completeRoutes(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if c, err := newClient(cmd); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), probeTimeout)
		defer cancel()
		routes, _ := c.routes(ctx)
		for _, r := range routes {
			names = append(names, printable(r.Name))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
