package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (person, program *os.File) {
	t.Helper()
	person, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("no pseudo-terminals: %v", err)
	}
	t.Cleanup(func() { person.Close() })
	number, err := unix.IoctlGetInt(int(person.Fd()), unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(person.Fd()), unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return person, program
}

func TestCLIAsksOnATerminalAndActsOnlyOnWhatItCounted(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	first, second := in.kill("mail", "503"), in.kill("mail", "drop")

	discardAll := func(answer string, meanwhile func()) (exitStatus int) {
		person, program := openTerminal(t)
		cmd := exec.CommandContext(t.Context(), relaytest.Binary(t), "dlq", "discard-all", "--server", in.AdminURL)
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = relaytest.Environ(), program, program, program
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		program.Close()
		question, _ := bufio.NewReader(person).ReadString('?')
		wantText(t, question, "discard 2 dead jobs, 1 with an unknown outcome")
		meanwhile()
		fmt.Fprintln(person, answer)
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	}

	if got := discardAll("", func() {}); got != 1 {
		t.Errorf("exit status %d after a bare Enter, want 1", got)
	}
	in.wantListed("/api/v1/dlq", second, first)

	var late string
	if got := discardAll("y", func() { late = in.kill("mail", "503") }); got != 0 {
		t.Errorf("exit status %d after a yes", got)
	}
	in.WaitStatus(first, job.Discarded)
	in.wantListed("/api/v1/dlq", late)
}

// A time alone does not bound the jobs: in a fleet, say, a death can be committed
// after the count with a time from before it.
func TestCLICapsABulkActionAtTheConfirmedCount(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"dlq replay-all", "dlq discard-all", "requests cancel-all"} {
		for _, count := range []int{0, 2} {
			server := relaytest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, `{"time":"2026-01-02T03:04:05Z","count":%d}`, count)
			})
			person, program := openTerminal(t)
			fmt.Fprintln(person, "y")
			cmd := exec.CommandContext(t.Context(), relaytest.Binary(t), append(strings.Fields(command), "--server", server.URL)...)
			cmd.Env, cmd.Stdin = relaytest.Environ(), program
			noError(t, cmd.Run())
			program.Close()

			actions := slices.DeleteFunc(slices.Clone(server.Calls()), func(c relaytest.Call) bool {
				return c.Method != http.MethodPost || strings.Contains(c.Body, `"dry_run":true`)
			})
			if len(actions) != min(count, 1) {
				t.Fatalf("%s, after a count of %d, sent %v", command, count, actions)
			}
			for _, action := range actions {
				wantText(t, action.Body, `"limit":2`, `until":"2026-01-02T03:04:05Z"`)
			}
		}
	}
}

func TestCLIEraseCompletesAnEarlierOneEvenIfNothingMatches(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	other := in.kill("mail", "503")
	_, program := openTerminal(t)
	defer program.Close()
	cmd := exec.CommandContext(t.Context(), in.Binary, "erase", "--tenant", "ana", "--status", "dlq", "--server", in.AdminURL)
	cmd.Env, cmd.Stdin, cmd.Stderr = relaytest.Environ(), program, t.Output()
	out, err := cmd.Output()
	noError(t, err)
	wantText(t, string(out), "Erased 0 requests", "backups")
	in.wantListed("/api/v1/dlq", other)
}

func TestCLIEraseReachesASyncCallInFlightOnceConfirmed(t *testing.T) {
	t.Parallel()
	release := make(chan bool)
	up := relaytest.NewUpstream(t, func(http.ResponseWriter, *http.Request) { <-release })
	r := relaytest.Start(t, up.Route("mail"))
	ended := make(chan error)
	go func() {
		_, err := r.Try("GET", r.URL+"/api/v1/relay/mail", "", "X-Relay-Tenant: ana")
		ended <- err
	}()
	up.WaitCalls(1)
	person, program := openTerminal(t)
	defer program.Close()
	fmt.Fprintln(person, "y")
	cmd := exec.CommandContext(t.Context(), r.Binary, "erase", "--tenant", "ana", "--server", r.AdminURL)
	cmd.Env, cmd.Stdin = relaytest.Environ(), program
	err := cmd.Run()
	close(release)
	noError(t, err)
	noError(t, <-ended)
	wantListed(t, r, "tenant=ana", 0)
}
