package wal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	filePerms = 0o600
	dirPerms  = 0o700
)

// Step names a kind of change to the files.
type Step string

const (
	StepWrite     Step = "write"
	StepOverwrite Step = "overwrite"
	StepSync      Step = "sync"
	StepSyncDir   Step = "sync directory"
	StepTruncate  Step = "truncate"
	StepRemove    Step = "remove"
)

// Disk stands between a log and each change to its files, and makes the change
// by calling do. Tests use one to fail a step or to see what is synced. The
// nil Disk just makes the change.
type Disk func(step Step, path string, do func() error) error

func (d Disk) run(step Step, path string, do func() error) error {
	if d == nil {
		return do()
	}
	return d(step, path, do)
}

// SyncDir makes the names in a directory durable.
func (d Disk) SyncDir(dir string) error { return d.sync(StepSyncDir, dir) }

// MakeDir creates a directory if need be, and makes its name durable.
func (d Disk) MakeDir(dir string) error {
	if err := d.run(StepWrite, dir, func() error { return os.MkdirAll(dir, dirPerms) }); err != nil {
		return err
	}
	return d.SyncDir(filepath.Dir(dir))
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

func (d Disk) sync(step Step, path string) error {
	return d.run(step, path, func() error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		return f.Sync()
	})
}

func (d Disk) writeAt(path string, data []byte, offset int64) error {
	return d.run(StepOverwrite, path, func() error {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = f.WriteAt(data, offset)
		return errors.Join(err, f.Close())
	})
}

func (d Disk) truncate(path string, size int64) error {
	return d.run(StepTruncate, path, func() error { return os.Truncate(path, size) })
}

// remove deletes a file durably. It may be called again after a failure.
func (d Disk) remove(path string) error {
	err := d.run(StepRemove, path, func() error { return os.Remove(path) })
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.SyncDir(filepath.Dir(path))
}
