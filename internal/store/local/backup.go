package local

import (
	"archive/tar"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"relay/internal/store"
	"relay/internal/store/datadir"
	"relay/wal"
)

// backupFile is a file of the data folder, as far as it went at one instant.
type backupFile struct {
	name string
	size int64
	link string // keeps it even if compaction drops it, as a descriptor would; but those are few
}

// Backup implements store.Upkeep. The logs only grow at their ends, so their sizes at
// one instant give a copy that is as good as the folder after a crash at that instant.
func (s *Store) Backup(ctx context.Context, archive *tar.Writer) error {
	dir, err := s.folder.MakeTemp()
	if err != nil {
		return unavailable(err)
	}
	defer os.RemoveAll(dir)
	files, err := s.linkFiles(ctx, dir)
	if err != nil {
		return unavailable(err)
	}

	for _, l := range s.logs {
		if err := store.Archive(archive, l.name+"/", 0, nil); err != nil {
			return err
		}
	}
	for _, f := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.archiveFile(archive, f); err != nil {
			return fmt.Errorf("back up %s: %w", f.name, err)
		}
	}
	return nil
}

func (s *Store) archiveFile(archive *tar.Writer, f backupFile) error {
	defer os.Remove(f.link) // lets go of a dropped segment's space
	file, err := os.Open(f.link)
	if err != nil {
		return err
	}
	defer file.Close()
	return store.Archive(archive, f.name, f.size, s.Governor.Reader(file))
}

// linkFiles makes a hard link in dir to each file that a backup takes.
func (s *Store) linkFiles(ctx context.Context, dir string) ([]backupFile, error) {
	select {
	case s.compacting <- struct{}{}: // no segment is dropped until all are linked
		defer func() { <-s.compacting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(diskTimeout):
		return nil, wal.ErrStalled
	}
	format, err := os.Stat(s.folder.Path(datadir.FormatFile))
	if err != nil {
		return nil, err
	}
	files := []backupFile{{name: datadir.FormatFile, size: format.Size()}}
	s.mu.Lock() // no move can go on to its second half meanwhile
	for _, l := range s.logs {
		for _, f := range l.Files() {
			files = append(files, backupFile{name: path.Join(l.name, filepath.Base(f.Path)), size: f.Size})
		}
	}
	s.mu.Unlock()
	for i := range files {
		f := &files[i]
		f.link = filepath.Join(dir, strconv.Itoa(i))
		if err := os.Link(s.folder.Path(f.name), f.link); err != nil {
			return nil, err
		}
	}
	return files, nil
}
