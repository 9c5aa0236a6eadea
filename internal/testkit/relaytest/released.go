package relaytest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// releasedCommit is the latest release, from which the upgrade tests start.
const releasedCommit = "2363ff8"

// Released returns the path of the released relay, which it builds from the
// repository's history, once in a test run. It skips the test where there is no
// such history. If RELAYTEST_RELEASED names a binary, it returns that one.
func Released(t testing.TB) string {
	t.Helper()
	if binary := os.Getenv("RELAYTEST_RELEASED"); binary != "" {
		return binary
	}
	if testing.Short() {
		t.Skip("building the released relay is too slow for -short")
	}
	if out, err := exec.Command("git", "-C", Root(t), "cat-file", "-e", releasedCommit+"^{commit}").CombinedOutput(); err != nil {
		t.Skipf("building the released relay needs a git checkout that has commit %s: %v: %s", releasedCommit, err, out)
	}
	binary, err := buildReleased()
	must(t, err)
	return binary
}

// NewReleased is New for the released relay. To upgrade it, stop it, set its
// Binary to Binary(t), and start it again.
func NewReleased(t testing.TB, config string, env ...string) *Relay {
	t.Helper()
	r := New(t, config, env...)
	r.Binary = Released(t)
	return r
}

var buildReleased = sync.OnceValues(func() (string, error) {
	source := filepath.Join(os.Getenv(buildsVar), "released")
	if err := os.Mkdir(source, 0o700); err != nil {
		return "", err
	}
	archive, binary := source+".tar", filepath.Join(source, "relay")
	for _, cmd := range []*exec.Cmd{
		exec.Command("git", "-C", os.Getenv(rootVar), "archive", "--output", archive, releasedCommit),
		exec.Command("tar", "-xf", archive, "-C", source),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return binary, build(source, binary, false)
})
