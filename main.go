// Command relay is a sidecar that makes an app's outbound HTTP calls reliable.
package main

import (
	"os"

	"relay/internal/app/cli"
)

// version is set by a release build, with -ldflags "-X main.version=...".
var version string

func main() { os.Exit(cli.Main(os.Args[1:], version)) }
