// Package cli is relay's command line: the commands that run or check a relay,
// and those that operate one through its admin API.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"relay/internal/api"
	"relay/internal/observe/logwriter"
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
	if log, ok := cmd.ErrOrStderr().(*logwriter.Writer); ok {
		defer log.Close()
	}
	if err == nil {
		return 0
	}
	if errors.Is(err, errLogged) {
		return 1
	}
	cmd.PrintErrf("relay: %s\n", printableLines(err.Error()))
	if _, failed := errors.AsType[failure](err); failed {
		return 1
	}
	cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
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
	addVersionFlag(root, version)
	root.Args = nil // so that cobra suggests a command for a misspelt one
	root.SilenceErrors, root.SilenceUsage = true, true

	root.PersistentFlags().AddFlagSet(newClientFlags())
	offline := func(cmd *cobra.Command) *cobra.Command { return ignoreFlags(cmd, "server", "key", "ca-file") }
	addGroup(root, "Run a relay:",
		hideFlags(newServeCommand(version), clientFlags...), ignoreFlags(newDemoCommand(version), clientFlags...),
		offline(newCheckCommand()), offline(newKeygenCommand()), offline(newVersionCommand(version)))
	addGroup(root, "Operate a running relay:",
		newStatusCommand(), newFleetCommand(), newHistoryCommand(), newSubmitCommand(), newResultsCommand(), newDLQCommand(), newRequestsCommand(),
		newRoutesCommand(), newEndpointsCommand(), newSchedulesCommand(), newReloadCommand(), newHealthCommand())
	addGroup(root, "Look after a running relay's data:",
		newAuditCommand(), newEraseCommand(), newRekeyCommand(), newBackupCommand())
	addGroup(root, "Work on a stopped relay's data folder:",
		offline(newVerifyCommand()), offline(newMigrateCommand()))

	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = knownCommand
	}
	// Left to itself, cobra answers an unknown shell with its help and status 0,
	// which a redirection would save as the script.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = needCommand
	}
	return root
}

// knownCommand admits the words that name a command. Without it, cobra answers
// others with the nearest help that it has, and status 0.
func knownCommand(help *cobra.Command, words []string) error {
	cmd, rest, err := help.Root().Find(words)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("unknown command %q for %q", rest[0], cmd.CommandPath())
	}
	return err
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

func (e failure) Unwrap() error { return e.error }

// errLogged stands for a failure that is in the log already.
var errLogged = errors.New("see the log")

// usageError is wrong usage that only shows once the command runs.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// markFailures makes each command's errors failures, unless they are usage errors.
func markFailures(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			_, isUsage := errors.AsType[usageError](err)
			if err == nil || isUsage || api.Refusal(err).Code == "invalid_request" { // the server is the one judge of filters and options
				return err
			}
			return failure{err}
		}
	}
	for _, child := range cmd.Commands() {
		markFailures(child)
	}
}
