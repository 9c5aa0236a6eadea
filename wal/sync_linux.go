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

// preallocate claims blocks past f's end without changing its size, so that a
// sync has no allocation to record. A failure shows in the write that follows.
func preallocate(f *os.File, offset, size int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, size)
}
