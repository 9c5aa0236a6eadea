package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"relay/internal/api"
)

// startProgress shows describe's text and the time so far on standard error,
// until stop is called. A terminal gets one line that changes; anything else
// gets a new line now and then. Quick work shows nothing.
func startProgress(cmd *cobra.Command, describe func() string) (stop func()) {
	const clearLine = "\r\x1b[K"
	w, began := cmd.ErrOrStderr(), time.Now()
	interval, format, last := 5*time.Second, "%s (%s)\n", ""
	if isTerminal(w) {
		interval, format, last = time.Second, clearLine+"%s (%s)", clearLine
	}

	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		tick := time.NewTicker(interval)
		defer tick.Stop()
		for ending := ""; ; ending = last {
			select {
			case <-tick.C:
				fmt.Fprintf(w, format, printable(describe()), roughly(time.Since(began)))
			case <-done:
				fmt.Fprint(w, ending)
				return
			}
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}

// postWithProgress makes the call of a long action. describe may ask the server how far it has got.
func (c *client) postWithProgress(cmd *cobra.Command, path string, body object, v any, describe func(context.Context) string) (json.RawMessage, error) {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer startProgress(cmd, func() string { return describe(ctx) })()
	defer cancel() // first, since stopping the progress waits for describe
	return c.Call(ctx, api.Post(path, body), v)
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
