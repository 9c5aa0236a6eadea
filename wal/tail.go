package wal

import (
	"os"
	"reflect"
	"slices"
	"time"

	tidwall "github.com/tidwall/wal"
)

// tail is the writing end of a log. Only the log's writer uses it.
//
// The library writes; syncing is done here, through a second descriptor. The
// library gives no word when it starts a segment, so tail follows its rule:
// a frame that brings the file to SegmentSize is the file's last.
type tail struct {
	*Options
	dir    string
	marker marker

	segment segment // the newest; its size counts only synced bytes
	ordinal uint32  // of segment

	lib    *tidwall.Log // nil from a failure until reopen succeeds
	opened uint32       // the ordinal of the newest segment when lib was opened
	file   *os.File
	next   uint64 // the library's number for the next frame
	zeroed int64  // the file holds zeros from its last frame up to here
	zeros  []byte
	buffer []byte // see reuseBuffer
	batch  tidwall.Batch
}

// segmentsPerOpen bounds the library's list of segments. It is never told of those
// that are dropped, and forgets them only by being opened again.
const segmentsPerOpen = 64

func (t *tail) needsReopen() bool { return t.lib == nil || t.ordinal-t.opened >= segmentsPerOpen }

// reopen cuts the log back to what is known to be synced, and opens it there.
// It serves at the start and after any failure, when the page cache may hold
// bytes that the disk does not, and a second fsync would falsely succeed.
func (t *tail) reopen() error {
	t.close()
	segments, err := listSegments(t.Disk, t.dir)
	if err != nil {
		return err
	}
	for _, s := range slices.Backward(segments) {
		if s.number > t.segment.number {
			if err := t.Disk.remove(s.path); err != nil {
				return err
			}
		}
	}
	if err := t.Disk.SyncDir(t.dir); err != nil {
		return err
	}
	if err := t.trim(); err != nil {
		return err
	}
	return t.open(t.segment)
}

// trim cuts off whatever follows the last synced frame.
func (t *tail) trim() error {
	if err := t.Disk.truncate(t.segment.path, t.segment.size); err != nil {
		return err
	}
	return t.Disk.sync(StepSync, t.segment.path)
}

// open hands the directory, whose newest segment is s, to the library.
func (t *tail) open(s segment) (err error) {
	t.opened = t.ordinal
	err = t.Disk.run(StepOpen, t.dir, func() (err error) {
		t.lib, err = tidwall.Open(t.dir, &tidwall.Options{
			NoSync: true, SegmentSize: int(t.SegmentSize), SegmentCacheSize: 1,
			AllowEmpty: true, DirPerms: dirPerms, FilePerms: filePerms,
		})
		return err
	})
	if err != nil {
		return err
	}
	last, err := t.lib.LastIndex()
	if err != nil {
		return err
	}
	t.next = last + 1
	return t.follow(s)
}

// follow points the syncing descriptor at s.
func (t *tail) follow(s segment) (err error) {
	t.file.Close()
	t.zeroed = s.size
	t.file, err = t.Disk.open(s.path, os.O_WRONLY)
	return err
}

// rotate starts a new segment before the library would.
func (t *tail) rotate() error {
	fresh := newSegment(t.dir, t.next)
	t.close()
	if err := t.trim(); err != nil {
		return err
	}
	if err := t.Disk.WriteFile(fresh.path, nil); err != nil {
		return err
	}
	if err := t.open(fresh); err != nil {
		return err
	}
	t.segment = fresh
	t.ordinal++
	return nil
}

// append writes and syncs the records, and sets at[i] to the position of each. It
// skips nil records. It returns the segments that it filled.
func (t *tail) append(records []Record, at []Pos) (sealed []segment, err error) {
	s, synced := t.segment, t.segment.size
	next := t.next
	for i, r := range records {
		if r == nil {
			continue
		}
		r.stamp(t.marker, s.number, s.size, synced)
		at[i] = Pos{t.ordinal + uint32(len(sealed)), uint32(s.size), uint32(r.Size())}
		next++
		s.size += r.Size()
		if s.size >= t.SegmentSize {
			sealed = append(sealed, s)
			s, synced = newSegment(t.dir, next), 0
		}
	}
	if next == t.next {
		return nil, nil
	}
	if len(sealed) == 0 && s.size > t.zeroed {
		t.zeroAhead(s.size)
	}
	if err := t.Disk.run(StepWrite, t.segment.path, func() error { return t.write(records, at) }); err != nil {
		return nil, err
	}
	if err := t.sync(s, len(sealed) > 0); err != nil {
		return nil, err
	}
	t.segment, t.next = s, next
	t.ordinal += uint32(len(sealed))
	return sealed, nil
}

// write hands the library the stamped records, one segment's at a time. The library
// syncs each segment that it fills before it creates the next.
func (t *tail) write(records []Record, at []Pos) error {
	t.batch.Clear()
	next := t.next
	for i, r := range records {
		if r == nil {
			continue
		}
		t.batch.Write(next, r)
		next++
		if int64(at[i].Offset)+r.Size() < t.SegmentSize {
			continue
		}
		if err := t.lib.WriteBatch(&t.batch); err != nil {
			return err
		}
		_ = t.lib.ClearCache() // of the sealed segment, which is never read through the library
		t.reuseBuffer()
	}
	return t.lib.WriteBatch(&t.batch)
}

// reuseBuffer gives the library's copy of a new, empty segment the memory that the last one had.
// The library grows each copy from nothing, which allocates five times a segment's size
// and holds up a batch for milliseconds. It has no option for this, hence the reflection.
func (t *tail) reuseBuffer() {
	if t.buffer == nil {
		t.buffer = make([]byte, 0, t.SegmentSize+t.SegmentSize/16) // the last frame goes past the size
	}
	segments := reflect.ValueOf(t.lib).Elem().FieldByName("segments")
	held := (*[]byte)(segments.Index(segments.Len() - 1).Elem().FieldByName("ebuf").Addr().UnsafePointer())
	*held = t.buffer
}

// zeroAhead extends the file with zeros past end, where the batch at hand will
// end. Batches that only overwrite them change neither the file's size nor its
// block map, which spares each sync a second write and a wait for it.
func (t *tail) zeroAhead(end int64) {
	step := t.SegmentSize / 16
	if end-t.segment.size > step/4 { // too few such batches would share the cost
		return
	}
	t.zeroed = min(end+step, t.SegmentSize)
	if t.zeros == nil {
		t.zeros = make([]byte, step)
	}
	// The zeros are only for speed, and the batch's own write meets any fault.
	_ = t.Disk.run(StepWrite, t.segment.path, func() error {
		_, err := t.file.WriteAt(t.zeros[:t.zeroed-end], end)
		return err
	})
}

func (t *tail) sync(s segment, isNew bool) error {
	defer t.OnSync(time.Now())
	if isNew {
		if err := t.follow(s); err != nil {
			return err
		}
	}
	if err := t.Disk.run(StepSync, s.path, func() error { return syncData(t.file) }); err != nil {
		return err
	}
	if isNew {
		return t.Disk.SyncDir(t.dir)
	}
	return nil
}

// close lets go of the files. All that matters is synced or will be cut off,
// so errors here say nothing.
func (t *tail) close() {
	if t.lib != nil {
		t.lib.Close()
		t.file.Close()
		t.lib, t.file = nil, nil
	}
}
