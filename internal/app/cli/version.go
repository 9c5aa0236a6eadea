package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"
)

func newVersionCommand(version string) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this binary's version",
		Example: "  relay version --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return show(cmd, object{"version": version, "go": runtime.Version(), "platform": platform}, func(w io.Writer) {
				fmt.Fprintf(w, "relay %s (%s, %s)\n", version, runtime.Version(), platform)
			})
		},
	}
}
