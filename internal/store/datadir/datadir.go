// Package datadir owns relay's data folder as a whole: its format version, its
// lock, and the disk space held back for the day the disk is full.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"relay/wal"
)

// Format is the version of the folder's layout and of the logs in it.
const Format = 3

const (
	// FormatFile is the name of the file that says which format a folder has.
	FormatFile = "FORMAT"
	tempPrefix = "TEMP-"
	formatLine = "relay data format %d\n"
)

// Folder is a data folder that this process has locked.
type Folder struct {
	dir         string
	lock        *os.File
	staysLocked atomic.Bool

	shortage atomic.Pointer[error]

	reserveMu sync.Mutex // guards the reserve file and promised
	promised  int64
}

// Open locks dir, making it a data folder if it is not one yet. A folder of a
// newer format is refused untouched.
func Open(dir string) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = create(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	return lock(dir, unix.LOCK_EX, func(f *Folder) error {
		err := f.checkFormat()
		if errors.Is(err, fs.ErrNotExist) {
			err = wal.Disk(nil).WriteFile(f.Path(FormatFile), fmt.Appendf(nil, formatLine, Format))
		}
		if err != nil {
			return err
		}
		return f.removeTemps()
	})
}

// MakeTemp makes a directory in the folder, and returns its path. If a crash keeps the
// caller from removing it, the next Open does.
func (f *Folder) MakeTemp() (string, error) { return os.MkdirTemp(f.dir, tempPrefix) }

func (f *Folder) removeTemps() error {
	names, err := fs.Glob(os.DirFS(f.dir), tempPrefix+"*")
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(f.Path(name)))
	}
	return err
}

// OpenReadOnly keeps any relay out of an existing data folder, and changes nothing in it.
func OpenReadOnly(dir string) (*Folder, error) {
	return lock(dir, unix.LOCK_SH, func(f *Folder) error {
		err := f.checkFormat()
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is not a relay data folder: it has no %s file", dir, FormatFile)
		}
		return err
	})
}

// create makes dir and any missing parents, each durably.
func create(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := create(filepath.Dir(dir)); err != nil {
		return err
	}
	return wal.Disk(nil).MakeDir(dir)
}

// lock locks the directory itself, and keeps it unless check fails. The kernel lets go when
// the process dies, so there is no stale lock to clear and no process id to mistake.
func lock(dir string, how int, check func(*Folder) error) (*Folder, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("open the data folder: %w", err)
	}
	f := &Folder{dir: dir, lock: file}
	err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		err = fmt.Errorf("the data folder %s is in use by another relay process: stop that one, or use another storage.dir", dir)
	case err != nil:
		err = fmt.Errorf("lock the data folder %s: %w", dir, err)
	default:
		err = check(f)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return f, nil
}

func (f *Folder) checkFormat() error {
	text, err := os.ReadFile(f.Path(FormatFile))
	if err != nil {
		return fmt.Errorf("read the data folder's format: %w", err)
	}
	if strings.Trim(string(text), "\x00") == "" {
		return fs.ErrNotExist // the power failed as the folder was being made
	}
	var version int
	if _, err := fmt.Sscanf(string(text), formatLine, &version); err != nil || version < 1 {
		return fmt.Errorf("%s should read like %q: restore it from a backup", f.Path(FormatFile), fmt.Sprintf(formatLine, Format))
	}
	if version > Format {
		return fmt.Errorf("the data folder %s has format %d, and this relay reads up to format %d: run a newer relay", f.dir, version, Format)
	}
	return nil
}

// Path returns the path of a name in the folder.
func (f *Folder) Path(name string) string { return filepath.Join(f.dir, name) }

// Upgrade makes older relays refuse the folder. It must precede any write that they
// could not read. One digit changes in place, which is atomic and needs no free space.
func (f *Folder) Upgrade(disk wal.Disk) error {
	if err := disk.Overwrite(f.Path(FormatFile), fmt.Appendf(nil, formatLine, Format), 0); err != nil {
		return fmt.Errorf("upgrade the data folder's format: %w", err)
	}
	return nil
}

// StayLocked leaves the lock to the end of the process, since a write to the folder
// is stuck and may yet go through.
func (f *Folder) StayLocked() { f.staysLocked.Store(true) }

// Close releases the lock.
func (f *Folder) Close() error {
	if f.staysLocked.Load() {
		return nil
	}
	return f.lock.Close()
}
