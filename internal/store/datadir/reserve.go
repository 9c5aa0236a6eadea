package datadir

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The reserve is a file of zeros. Freeing space takes space: a delivery or a
// discard must be recorded, and compaction copies before it deletes. When the
// disk fills, the reserve is deleted to make that room, and new jobs are
// refused until it fits again. Watching the free space would not do, since
// another program can take that at any moment.
const reserveFile = "RESERVE"

// IsFull reports whether err means that the disk, or the user's quota on it, is full.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// HasRoom reports whether the disk may be used for more than freeing space.
func (f *Folder) HasRoom() bool { return f.Shortage() == nil }

// Shortage says why there is no room, or returns nil.
func (f *Folder) Shortage() error {
	if err := f.shortage.Load(); err != nil {
		return *err
	}
	return nil
}

// free returns how many more bytes the disk will take, less those promised.
func (f *Folder) free() (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(f.dir, &stat); err != nil {
		return 0, fmt.Errorf("read the free space of %s: %w", f.dir, err)
	}
	return int64(stat.Bavail*uint64(stat.Bsize)) - f.promised, nil
}

// WithRoom runs write, which takes about so many bytes, if they are free, and
// gives up the reserve if they are not. During a shortage the write must also
// leave keep bytes. Writes that run at once cannot count on the same room.
func (f *Folder) WithRoom(bytes, keep int64, write func() error) error {
	if err := f.promise(bytes, keep); err != nil {
		return err
	}
	defer func() {
		f.reserveMu.Lock()
		defer f.reserveMu.Unlock()
		f.promised -= bytes
	}()
	return write()
}

func (f *Folder) promise(bytes, keep int64) error {
	f.reserveMu.Lock()
	defer f.reserveMu.Unlock()
	free, err := f.free()
	if err == nil && free < bytes && f.HasRoom() {
		f.release(unix.ENOSPC)
		free, err = f.free()
	}
	if err != nil {
		return err
	}
	if !f.HasRoom() && free < bytes+keep {
		return f.Shortage()
	}
	f.promised += bytes
	return nil
}

// Release gives up the reserve, because a write failed with cause.
func (f *Folder) Release(cause error) {
	f.reserveMu.Lock()
	defer f.reserveMu.Unlock()
	f.release(cause)
}

func (f *Folder) release(cause error) {
	var errno unix.Errno
	if errors.As(cause, &errno) {
		cause = errno // a caller has no use for the path
	}
	if IsFull(cause) {
		cause = fmt.Errorf("the disk is full (%w): free some space, or discard dead jobs", cause)
	}
	f.shortage.Store(&cause)
	os.Remove(f.Path(reserveFile))
}

// Reserve holds back size bytes, and ends a shortage if it can. It wants an
// eighth more to be free, so that a shortage does not end only to begin again.
func (f *Folder) Reserve(size int64) {
	f.reserveMu.Lock()
	defer f.reserveMu.Unlock()
	var held int64
	if info, err := os.Stat(f.Path(reserveFile)); err == nil {
		held = info.Size()
	}
	if held == size {
		return
	}
	free, err := f.free()
	if err == nil && held < size && free+held < size+size/8 {
		err = unix.ENOSPC
	}
	if err == nil {
		err = resize(f.Path(reserveFile), held, size)
	}
	if err != nil {
		f.release(err)
		return
	}
	f.shortage.Store(nil)
}

func resize(path string, from, to int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	zeros := make([]byte, 64<<10)
	for at := from; at < to && err == nil; at += int64(len(zeros)) {
		_, err = file.WriteAt(zeros, at)
	}
	if err == nil {
		err = file.Truncate(to)
	}
	return errors.Join(err, file.Close())
}
