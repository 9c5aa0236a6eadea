package wal

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// DefaultSegmentSize is small, since space is freed a segment at a time.
const DefaultSegmentSize = 4 << 20

var (
	// ErrDamaged means that all of a record's bytes were read, and failed their
	// checksum. A failure to open or read a file is never ErrDamaged.
	ErrDamaged = errors.New("the record is damaged")
	// ErrStalled means that a write or a sync has not returned for StallAfter.
	ErrStalled = fmt.Errorf("the disk has not finished a write for %v", StallAfter)
	// ErrClosed is the error of a write to a closed log.
	ErrClosed = errors.New("the log is closed")
)

// Pos is where a record lies. It is valid until the log is closed or the
// segment is dropped. The zero Pos is nowhere.
type Pos struct {
	Segment uint32 // an ordinal; the oldest segment at Open is 0
	Offset  uint32
	Size    uint32
}

// Compare orders positions as the log does.
func (p Pos) Compare(other Pos) int {
	return cmp.Or(cmp.Compare(p.Segment, other.Segment), cmp.Compare(p.Offset, other.Offset))
}

// Visitor is shown a record. The payload is valid only during the call.
type Visitor func(at Pos, payload []byte) error

// Options adjusts a log. Every field is optional.
type Options struct {
	SegmentSize int64
	Disk        Disk
	OnSync      func(started time.Time)
	// OnFailure hears of a failed batch before its writers do.
	OnFailure func(error)
}

// Log is an open log. Its methods are safe for concurrent use, except that one
// goroutine at a time may scan and drop the oldest segment.
type Log struct {
	opts Options

	// Only the writer uses the next three.
	tail    tail
	batch   batch
	written bool

	wake  chan struct{} // a write is urgent
	stop  chan struct{} // closed when closing is set
	timer *time.Timer   // runs endDelay
	done  chan struct{} // closed when commitLoop has ended

	readers readers

	watchdog *time.Timer                   // runs checkStall
	stalled  atomic.Pointer[chan struct{}] // see Stalled; replaced with mu held

	mu        sync.Mutex // guards the rest
	busySince time.Time  // zero unless a batch is being written
	waiting   []*Write
	urgent    bool // some write in waiting should wait no longer
	closing   bool
	err       error     // of the last batch
	segments  []segment // oldest first; never empty
	first     uint32    // the ordinal of segments[0]
	reported  uint32    // every Done of a record in a segment below this has returned
	bytes     int64
}

// Open repairs what the survey found not to be intact, and makes the log ready
// to write. What was visited is durable once Open returns.
func (s *Survey) Open() (*Log, error) {
	l := &Log{opts: s.opts, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	l.opts.SegmentSize = cmp.Or(l.opts.SegmentSize, DefaultSegmentSize)
	if l.opts.OnSync == nil {
		l.opts.OnSync = func(time.Time) {}
	}
	if l.opts.OnFailure == nil {
		l.opts.OnFailure = func(error) {}
	}
	if err := l.resume(s); err != nil {
		l.tail.close()
		return nil, fmt.Errorf("open the log in %s: %w", s.dir, err)
	}
	l.stalled.Store(new(make(chan struct{})))
	l.timer, l.watchdog = time.AfterFunc(lazyDelay, l.endDelay), time.AfterFunc(StallAfter, l.checkStall)
	go l.commitLoop()
	return l, nil
}

func (l *Log) resume(found *Survey) error {
	dir, disk := found.dir, l.opts.Disk
	if found.isNew { // this fails if it was only away for a moment, and holds records that were not read
		if err := disk.makeNewDir(dir); err != nil {
			return err
		}
	}
	if err := disk.SyncDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := found.repair(disk); err != nil {
		return err
	}
	l.segments = found.segments
	if len(l.segments) == 0 {
		l.segments = []segment{newSegment(dir, 1)}
		if err := disk.WriteFile(l.segments[0].path, nil); err != nil {
			return err
		}
	}
	for _, s := range l.segments {
		l.bytes += s.size
	}
	last := len(l.segments) - 1
	l.tail = tail{Options: &l.opts, dir: dir, marker: found.marker, segment: l.segments[last], ordinal: uint32(last)}
	if err := l.tail.reopen(); err != nil {
		return err
	}
	if err := l.resetBounds(found.saved); err != nil {
		return err
	}
	if l.tail.segment.size >= l.opts.SegmentSize {
		if err := l.rotate(); err != nil {
			return err
		}
	}
	l.reported = l.tail.ordinal
	return nil
}

// Close commits the writes that are waiting and releases the files. It waits
// for as long as the disk takes.
func (l *Log) Close() error {
	l.mu.Lock()
	if !l.closing {
		l.closing = true
		close(l.stop)
	}
	l.mu.Unlock()
	<-l.done
	for ordinal := range uint32(len(l.readers)) {
		l.readers.replace(ordinal, nil)
	}
	return l.Err()
}

// Err returns ErrStalled, or why the last batch failed, or nil.
func (l *Log) Err() error {
	if l.IsStalled() {
		return ErrStalled
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Bytes returns the size of all segments.
func (l *Log) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes
}

// Oldest returns the oldest segment's ordinal, and whether it is sealed: it
// takes no more records, and the writers of those it has know their positions.
func (l *Log) Oldest() (ordinal uint32, sealed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, l.first < l.reported
}

// Newest returns the ordinal of the segment that takes new records.
func (l *Log) Newest() uint32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first + uint32(len(l.segments)) - 1
}

// scanBuffers spares compaction a segment's worth of garbage for each scan.
var scanBuffers = sync.Pool{New: func() any { return new([]byte) }}

// ScanOldest visits the intact records of the oldest segment, which is sealed.
func (l *Log) ScanOldest(visit Visitor) error {
	l.mu.Lock()
	s, ordinal := l.segments[0], l.first
	l.mu.Unlock()
	buffer := scanBuffers.Get().(*[]byte)
	defer scanBuffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], int(s.size))
	data, err := s.read(l.opts.Disk, 0, (*buffer)[:s.size])
	if err != nil {
		return err
	}
	_, err = s.scan(data, ordinal, l.tail.marker, visit)
	return err
}

// DropOldest deletes the oldest segment, which is sealed. The deletion is
// durable before the next can begin, or a crash could bring back a record
// without the later one that ended it.
//
// The library's TruncateFront is not used: it rewrites a segment, which needs
// free space and moves records.
func (l *Log) DropOldest() error {
	l.mu.Lock()
	s, next := l.segments[0], l.segments[1]
	l.mu.Unlock()
	err := l.opts.Disk.Overwrite(l.markerPath(), encodeBound(next.number), oldestAt) // or the segment would count as lost
	if err == nil {
		err = l.opts.Disk.remove(s.path)
	}
	if err != nil {
		return fmt.Errorf("drop a segment: %w", err)
	}
	l.mu.Lock()
	dropped := l.first
	l.segments = l.segments[1:]
	l.first++
	l.bytes -= s.size
	l.mu.Unlock()
	l.readers.replace(dropped, nil) // this frees the file's space, which can wait for the disk
	return nil
}
