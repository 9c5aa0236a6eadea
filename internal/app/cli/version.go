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

// addVersionFlag stands in for cobra's own, whose wording only a template can change. With
// text/template in use the linker keeps every exported method, which is megabytes of them.
func addVersionFlag(root *cobra.Command, version string) {
	isAsked, run := root.Flags().BoolP("version", "v", false, "print this binary's version"), root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if !*isAsked {
			return run(cmd, args)
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "relay", version)
		return err
	}
}
