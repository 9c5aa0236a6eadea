package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// clientFlags are the root's flags, which may therefore come anywhere on the line.
var clientFlags = []string{"server", "key", "ca-file", "json"}

func newClientFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("client", pflag.ContinueOnError)
	flags.String("server", "", "`URL` or unix:PATH of the admin port to operate (default $RELAY_SERVER, else the local relay's)")
	flags.String("key", "", "admin `KEY` (default $RELAY_API_KEY, else sign in with $RELAY_ADMIN_PASSWORD)")
	flags.String("ca-file", "", "trust the certificates in this PEM `FILE` for an https server (default $RELAY_CA_FILE)")
	flags.Bool("json", false, "print JSON, for scripts")
	return flags
}

// hideFlags leaves those of clientFlags that cmd has no use for out of its help. It
// still takes them, since scripts pass the same flags to every command.
func hideFlags(cmd *cobra.Command, names ...string) *cobra.Command {
	for _, name := range names {
		flag := newClientFlags().Lookup(name)
		flag.Hidden = true
		cmd.Flags().AddFlag(flag) // in place of the root's
	}
	return cmd
}

// ignoreFlags is hideFlags, with a warning for each such flag that is given.
func ignoreFlags(cmd *cobra.Command, names ...string) *cobra.Command {
	cmd.PreRun = func(cmd *cobra.Command, _ []string) { warnOfIgnoredFlags(cmd, names...) }
	return hideFlags(cmd, names...)
}

func warnOfIgnoredFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if cmd.Flag(name).Changed {
			cmd.PrintErrf("relay: warning: --%s has no effect on '%s'\n", name, cmd.CommandPath())
		}
	}
}

// wantArgs admits one argument for each description, and none that is empty.
func wantArgs(what ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != len(what) || slices.Contains(args, "") {
			return fmt.Errorf("%s takes %s: %s", cmd.Name(), counted(len(what), "argument"), strings.Join(what, ", then "))
		}
		return nil
	}
}

func flagText(cmd *cobra.Command, name string) string { return cmd.Flag(name).Value.String() }

func flagIsOn(cmd *cobra.Command, name string) bool { return flagText(cmd, name) == "true" }

// addConfigFlag adds --config, and returns what gives the file's path once the flags are parsed.
func addConfigFlag(cmd *cobra.Command) (path func() string) {
	given := cmd.Flags().String("config", "", "configuration `FILE` (default $RELAY_CONFIG, else ./relay.toml)")
	_ = cmd.MarkFlagFilename("config", "toml") // fails only for a flag that does not exist
	return func() string { return cmp.Or(*given, defaultConfigPath()) }
}

func defaultConfigPath() string { return cmp.Or(os.Getenv("RELAY_CONFIG"), "relay.toml") }
