package wal

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncData makes f's content and size durable. It spares the disk the
// timestamps that fsync would write as well.
func syncData(f *os.File) error {
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd())))
}
