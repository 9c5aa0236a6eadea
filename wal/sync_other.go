//go:build !linux

package wal

import "os"

// syncData makes f durable. On macOS, Go asks the drive to flush its cache too.
func syncData(f *os.File) error { return f.Sync() }
