package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"relay/internal/testkit/relaytest"
)

// No systemd runs in the tests, so this reads the units.
func TestNoUnitLetsSystemdGiveUp(t *testing.T) {
	t.Parallel()
	for file, want := range map[string][2]string{
		"relay.service":      {"[Unit]", "StartLimitIntervalSec=0"},
		"relay.socket":       {"[Socket]", "TriggerLimitIntervalSec=0"},
		"relay-admin.socket": {"[Socket]", "TriggerLimitIntervalSec=0"},
	} {
		unit, err := os.ReadFile(filepath.Join(relaytest.Root(t), "deploy", "systemd", file))
		noError(t, err)
		_, section, _ := strings.Cut(string(unit), want[0])
		section, _, _ = strings.Cut(section, "\n[")
		if !strings.Contains(section, "\n"+want[1]+"\n") {
			t.Errorf("%s lacks %s in %s", file, want[1], want[0])
		}
	}
}
