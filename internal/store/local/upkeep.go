package local

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"relay/internal/datadir"
	"relay/internal/job"
	"relay/internal/store"
	"relay/scheduler"
	"relay/wal"
)

// Erase implements store.Upkeep. A job whose outcome or move is being written is
// erased where that leaves it.
func (s *Store) Erase(ctx context.Context, entries []store.Entry) (erased int, err error) {
	release := s.holdBack(&scheduler.HoldBack{IDs: store.IDs(entries), Erasing: true})
	defer release()
	var left []item
	for _, e := range entries {
		it, _, err := s.get(e.ID)
		if err != nil { // only its dedup key is wanted, and one whose job is gone counts as free
			it = item{Job: &job.Job{ID: e.ID}}
		}
		left = append(left, item{Job: &job.Job{ID: e.ID, Dedup: it.Dedup}})
	}
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		var busy []item
		n := 0
		if err := s.bounded(ctx, func() (err error) {
			n, busy, err = s.eraseIdle(left)
			return err
		}); err != nil {
			return erased, err
		}
		if erased, left = erased+n, busy; len(left) == 0 {
			return erased, nil
		}
		if time.Since(start) > patience {
			return erased, unavailable(wal.ErrStalled)
		}
	}
}

// eraseIdle erases the jobs that no write is under way for, and returns the others.
func (s *Store) eraseIdle(items []item) (erased int, busy []item, err error) {
	var held [scheduler.Areas][]item
	s.mu.Lock()
	for _, it := range items {
		switch slot, e := s.sched.Lookup(it.ID); {
		case e == nil:
		case e.IsResting() || e.IsLeased():
			s.sched.Hold(slot)
			held[e.Area()] = append(held[e.Area()], it)
		default:
			busy = append(busy, it)
		}
	}
	s.unlock()
	for area := range scheduler.Areas {
		if len(held[area]) > 0 && err == nil {
			err = s.endHeld(area, held[area], nil)
		}
		if err != nil {
			s.unhold(area, held[area])
		}
		erased += len(held[area])
	}
	return erased, busy, err
}

// Scrub implements store.Upkeep. It has compaction free every segment that exists now.
func (s *Store) Scrub(ctx context.Context, report store.Report) error {
	var until [len(s.logs)]uint32
	var done, total int64
	for i, l := range s.logs {
		// The flush takes the marks of the jobs that have finished.
		if err := s.bounded(ctx, func() error { return cmp.Or(l.Flush(), l.Rotate()) }); err != nil {
			return err
		}
		oldest, _ := l.Oldest()
		until[i] = l.Newest()
		total += int64(until[i] - oldest)
	}
	for i, l := range s.logs {
		for oldest, _ := l.Oldest(); oldest < until[i]; {
			if err := s.bounded(ctx, func() error {
				s.compacting <- struct{}{}
				defer func() { <-s.compacting }()
				if oldest, _ := l.Oldest(); oldest >= until[i] {
					return nil
				}
				_, err := s.compactOnce(l, true)
				return err
			}); err != nil {
				return err
			}
			before := oldest
			oldest, _ = l.Oldest()
			if done += int64(min(oldest, until[i]) - before); report != nil {
				report(done, total)
			}
		}
	}
	if report != nil {
		report(total, total)
	}
	return nil
}

// Rekey implements store.Upkeep. Compaction encrypts all that it copies with the first key.
func (s *Store) Rekey(ctx context.Context, report store.Report) error { return s.Scrub(ctx, report) }

// backupFile is a file that is open, so that it can be read even after it is dropped.
type backupFile struct {
	*os.File
	name string
	size int64
}

// Backup implements store.Upkeep. The logs only grow at their ends, so their sizes at
// one instant give a copy that is as good as the folder after a crash at that instant.
func (s *Store) Backup(ctx context.Context, archive *tar.Writer) error {
	files, err := s.openFiles(ctx)
	defer func() {
		for _, f := range files {
			f.Close()
		}
	}()
	if err != nil {
		return unavailable(err)
	}
	now := time.Now().Truncate(time.Second) // else it may be rounded up, and tar warns of a time in the future
	for _, l := range s.logs {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: l.name + "/", Mode: 0o700, ModTime: now}); err != nil {
			return err
		}
	}
	for _, f := range files {
		err := cmp.Or(ctx.Err(), archive.WriteHeader(&tar.Header{Name: f.name, Size: f.size, Mode: 0o600, ModTime: now}))
		if err == nil {
			_, err = io.CopyN(archive, s.Priority.Reader(f), f.size)
		}
		if err != nil {
			return fmt.Errorf("back up %s: %w", f.name, err)
		}
		f.Close() // lets go of a dropped segment's space
	}
	return nil
}

func (s *Store) openFiles(ctx context.Context) (files []backupFile, _ error) {
	select {
	case s.compacting <- struct{}{}: // no segment is dropped until all are open
		defer func() { <-s.compacting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(patience):
		return nil, wal.ErrStalled
	}
	format, err := os.Stat(s.folder.Path(datadir.FormatFile))
	if err != nil {
		return nil, err
	}
	wanted := []backupFile{{name: datadir.FormatFile, size: format.Size()}}
	s.mu.Lock() // no move can go on to its second half meanwhile
	for _, l := range s.logs {
		for _, f := range l.Files() {
			wanted = append(wanted, backupFile{name: path.Join(l.name, filepath.Base(f.Path)), size: f.Size})
		}
	}
	s.mu.Unlock()
	for _, f := range wanted {
		if f.File, err = os.Open(s.folder.Path(f.name)); err != nil {
			return files, err
		}
		files = append(files, f)
	}
	return files, nil
}
