package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"
)

func TestOnlyLongWorkShowsProgressAndALogGetsPlainLines(t *testing.T) {
	for work, want := range map[time.Duration]string{
		4 * time.Second:  "",
		11 * time.Second: "Working (5s)\nWorking (10s)\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			var shown strings.Builder
			cmd := new(cobra.Command)
			cmd.SetErr(&shown)
			stop := startProgress(cmd, func() string { return "Working" })
			time.Sleep(work)
			stop()
			if shown.String() != want {
				t.Errorf("after %v: %q, want %q", work, shown.String(), want)
			}
		})
	}
}
