// Package cli is relay's command line: the commands that run or check a relay,
// and those that operate one through its admin API.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// Main runs the command in args and returns the exit status: 0 done, 1 failed,
// 2 wrong usage. An empty version is taken from the build.
func Main(args []string, version string) int {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" && build.Main.Version != "(devel)" {
		version = build.Main.Version
	}
	root := newRootCommand(cmp.Or(version, "dev"))
	root.SetArgs(args)
	markFailures(root)

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	fmt.Fprintf(os.Stderr, "relay: %s\n", printableLines(err.Error()))
	if _, failed := errors.AsType[failure](err); failed {
		return 1
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

func newRootCommand(version string) *cobra.Command {
	root := newServeCommand(version) // with no command, relay serves
	root.Use = "relay"
	root.Short = "Make an app's outbound HTTP calls reliable"
	root.Long = `relay makes an app's outbound HTTP calls reliable: it proxies calls with retries,
and keeps jobs on disk until they are delivered. With no command, it serves.

Exit status: 0 done, 1 failed, 2 wrong usage.`
	root.Example = `  relay demo                  try it, with a bundled upstream
  relay --config relay.toml   serve
  relay status                see what waits, and why
  relay dlq summary           see what failed`
	root.Version = version
	root.Args = nil // so that cobra suggests a command for a misspelt one
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetVersionTemplate("relay {{.Version}}\n")

	// These are the root's, so that they may come anywhere on the line.
	flags := root.PersistentFlags()
	flags.String("server", "", "`URL` or unix:PATH of the admin port to operate (default $RELAY_SERVER, else the local relay's)")
	flags.String("key", "", "admin `KEY` (default $RELAY_API_KEY, else sign in with $RELAY_ADMIN_PASSWORD)")
	flags.Bool("json", false, "print JSON, for scripts")

	addGroup(root, "Run a relay:",
		newServeCommand(version), newDemoCommand(version), newCheckCommand(), newKeygenCommand(), newVersionCommand(version))
	addGroup(root, "Operate a running relay:",
		newStatusCommand(), newDLQCommand(), newRequestsCommand(), newRoutesCommand(), newReloadCommand(), newHealthCommand())
	addGroup(root, "Work on a stopped relay's data folder:",
		newVerifyCommand(), newMigrateCommand())

	// Left to itself, cobra answers an unknown shell with its help and status 0,
	// which a redirection would save as the script.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = needCommand
	}
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// newParentCommand returns a command that only holds others.
func newParentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name + " COMMAND", Short: short, Args: cobra.NoArgs, RunE: needCommand}
	cmd.AddCommand(children...)
	return cmd
}

func needCommand(parent *cobra.Command, _ []string) error {
	var names []string
	for _, child := range parent.Commands() {
		names = append(names, child.Name())
	}
	return usagef("%s needs one of the commands %s", parent.Name(), strings.Join(names, ", "))
}

// failure is an error of a command that was used rightly. Every other error,
// cobra's own among them, is wrong usage.
type failure struct{ error }

// usageError is wrong usage that only shows once the command runs.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// markFailures makes each command's errors failures, unless they are usage errors.
func markFailures(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			if _, isUsage := errors.AsType[usageError](err); err == nil || isUsage {
				return err
			}
			return failure{err}
		}
	}
	for _, child := range cmd.Commands() {
		markFailures(child)
	}
}

// oneArg admits exactly one argument, which what describes.
func oneArg(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("%s takes one argument: %s", cmd.Name(), what)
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
