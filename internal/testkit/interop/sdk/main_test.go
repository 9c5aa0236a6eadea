// Package sdk runs vendors' official SDKs through the built relay binary. They
// take minutes to compile the first time, so no other test shares their package.
package sdk

import (
	"testing"

	"relay/internal/testkit/relaytest"
)

func TestMain(m *testing.M) { relaytest.Main(m) }
