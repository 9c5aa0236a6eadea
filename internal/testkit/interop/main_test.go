// Package interop tests the built relay binary against other people's software.
// It is a module of its own, to keep that software out of the product's go.mod.
package interop

import (
	"testing"

	"relay/internal/testkit/relaytest"
)

func TestMain(m *testing.M) { relaytest.Main(m) }
