package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"relay/internal/testkit/relaytest"
)

func TestVerifyGivesNoCountForALogThatIsMissing(t *testing.T) {
	t.Parallel()
	r := relaytest.Start(t, relaytest.NewUpstream(t, nil).Route("mail"))
	r.Submit("mail", "", inAnHour)
	r.Stop()
	noError(t, os.RemoveAll(filepath.Join(r.DataDir, "queue")))
	wantExit(t, r.CLI("verify"), 1, "missing  unknown")
}
