package wal

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	filePerms = 0o600
	dirPerms  = 0o700
)

// Step names a kind of access to the files.
type Step string

const (
	StepOpen      Step = "open"
	StepRead      Step = "read"
	StepWrite     Step = "write"
	StepOverwrite Step = "overwrite"
	StepSync      Step = "sync"
	StepSyncDir   Step = "sync directory"
	StepTruncate  Step = "truncate"
	StepRemove    Step = "remove"
)

// Disk stands between a log and each access to its files, which it makes by
// calling do. Tests use one to fail a step or to see what is synced. The nil Disk
// just calls do.
type Disk func(step Step, path string, do func() error) error

func (d Disk) run(step Step, path string, do func() error) error {
	if d == nil {
		return do()
	}
	return d(step, path, do)
}

// SyncDir makes the names in a directory durable.
func (d Disk) SyncDir(dir string) error { return d.sync(StepSyncDir, dir) }

// MakeDir creates a directory if need be, and makes its name durable. It never
// creates the parent, whose absence means that the data has been moved.
func (d Disk) MakeDir(dir string) error {
	if err := d.makeNewDir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.SyncDir(filepath.Dir(dir))
}

func (d Disk) makeNewDir(dir string) error {
	return d.run(StepWrite, dir, func() error { return os.Mkdir(dir, dirPerms) })
}

// WriteFile creates or replaces a file, durably but not atomically.
func (d Disk) WriteFile(path string, data []byte) error {
	if err := d.run(StepWrite, path, func() error { return os.WriteFile(path, data, filePerms) }); err != nil {
		return err
	}
	if err := d.sync(StepSync, path); err != nil {
		return err
	}
	return d.SyncDir(filepath.Dir(path))
}

func (d Disk) open(path string, flag int) (f *os.File, err error) {
	err = d.run(StepOpen, path, func() (err error) {
		f, err = os.OpenFile(path, flag, 0)
		return err
	})
	return f, err
}

// onFile opens a file, and uses it as one step.
func (d Disk) onFile(step Step, path string, flag int, use func(*os.File) error) error {
	return d.run(step, path, func() error {
		f, err := os.OpenFile(path, flag, 0)
		if err != nil {
			return err
		}
		return cmp.Or(use(f), f.Close())
	})
}

func (d Disk) sync(step Step, path string) error {
	return d.onFile(step, path, os.O_RDONLY, (*os.File).Sync)
}

// Overwrite replaces some bytes of a file, durably.
func (d Disk) Overwrite(path string, data []byte, offset int64) error {
	if err := d.writeAt(path, data, offset); err != nil {
		return err
	}
	return d.sync(StepSync, path)
}

func (d Disk) writeAt(path string, data []byte, offset int64) error {
	return d.onFile(StepOverwrite, path, os.O_WRONLY, func(f *os.File) error {
		_, err := f.WriteAt(data, offset)
		return err
	})
}

func (d Disk) truncate(path string, size int64) error {
	return d.run(StepTruncate, path, func() error { return os.Truncate(path, size) })
}

// remove deletes a file durably. It may be called again after a failure. It goes
// through the open directory, so "no such file" cannot mean that the directory was
// renamed for a moment, with the file still in it.
func (d Disk) remove(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	err = d.run(StepRemove, path, func() error {
		if err := unix.Unlinkat(int(dir.Fd()), filepath.Base(path), 0); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	if err != nil {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return d.run(StepSyncDir, dir.Name(), dir.Sync)
}
