package wal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"
)

// DefaultSegmentSize is small, since space is freed a segment at a time.
const DefaultSegmentSize = 4 << 20

var (
	// ErrDamaged means that a record's bytes are no longer those written.
	ErrDamaged = errors.New("the record is damaged")
	// ErrClosed is the fate of a write to a closed log.
	ErrClosed = errors.New("the log is closed")
)

// Pos is where a record lies. It is valid until the log is closed or the
// segment is dropped. The zero Pos is nowhere.
type Pos struct {
	Segment uint32 // an ordinal; the oldest segment at Open is 0
	Offset  uint32
	Size    uint32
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

	// writer is a lock that whoever commits holds across I/O, and guards the next
	// three. It is a channel because simulated time stands still for a mutex.
	writer  chan struct{}
	tail    tail
	batch   batch
	written bool

	wake  chan struct{} // a write is urgent
	stop  chan struct{} // closed when closing is set
	timer *time.Timer   // runs hurry
	done  chan struct{} // closed when commitLoop has ended

	mu       sync.Mutex // guards the rest
	waiting  []*Write
	urgent   bool // some write in waiting should wait no longer
	closing  bool
	err      error     // of the last batch
	segments []segment // oldest first; never empty
	first    uint32    // the ordinal of segments[0]
	settled  uint32    // every Done of a record in a segment below this has returned
	bytes    int64
}

// Open visits the intact records in dir, oldest first, repairs the rest and
// makes the log ready to write. What was visited is durable once Open returns.
func Open(dir string, opts Options, visit Visitor) (*Log, Report, error) {
	opts.SegmentSize = cmp.Or(opts.SegmentSize, DefaultSegmentSize)
	if opts.OnSync == nil {
		opts.OnSync = func(time.Time) {}
	}
	if opts.OnFailure == nil {
		opts.OnFailure = func(error) {}
	}
	l := &Log{
		opts: opts, writer: make(chan struct{}, 1),
		wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
	}
	found, err := surveyLog(dir, visit)
	if err == nil {
		err = l.resume(dir, &found)
	}
	if err != nil {
		l.tail.close()
		return nil, Report{}, fmt.Errorf("open the log in %s: %w", dir, err)
	}
	l.timer = time.AfterFunc(lazyDelay, l.hurry)
	go l.commitLoop()
	return l, found.Report, nil
}

func (l *Log) resume(dir string, found *survey) error {
	disk := l.opts.Disk
	if err := disk.MakeDir(dir); err != nil {
		return err
	}
	if err := found.repair(dir, disk); err != nil {
		return err
	}
	if l.segments = found.segments; len(l.segments) == 0 {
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
	if l.tail.segment.size >= l.opts.SegmentSize {
		if err := l.rotate(); err != nil {
			return err
		}
	}
	l.settled = l.tail.ordinal
	return nil
}

// Close commits the writes that are waiting and releases the files.
func (l *Log) Close() error {
	l.mu.Lock()
	if !l.closing {
		l.closing = true
		close(l.stop)
	}
	l.mu.Unlock()
	<-l.done
	return l.Err()
}

// Err returns why the last batch failed, or nil if it did not.
func (l *Log) Err() error {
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

func (l *Log) segment(ordinal uint32) (segment, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ordinal < l.first {
		return segment{}, fs.ErrNotExist
	}
	return l.segments[ordinal-l.first], nil
}

// Read returns the payload at a position. It never waits for the writer.
func (l *Log) Read(at Pos) ([]byte, error) {
	s, frame, err := l.readFrame(at)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w", s.path, err)
	}
	r, size := parseFrame(frame, s.number, int64(at.Offset))
	if size == 0 {
		return nil, fmt.Errorf("%s, offset %d: %w", s.path, at.Offset, ErrDamaged)
	}
	return r.Payload(), nil
}

// SetAside keeps a copy of a record that Read found damaged.
func (l *Log) SetAside(at Pos) error {
	s, frame, err := l.readFrame(at)
	if err != nil {
		return err
	}
	return s.setAside(l.opts.Disk, int64(at.Offset), frame)
}

func (l *Log) readFrame(at Pos) (segment, []byte, error) {
	s, err := l.segment(at.Segment)
	if err != nil {
		return s, nil, err
	}
	frame, err := s.read(int64(at.Offset), int64(at.Size))
	return s, frame, err
}

// Oldest returns the oldest segment's ordinal, and whether it is sealed: it
// takes no more records, and the writers of those it has know their places.
func (l *Log) Oldest() (ordinal uint32, sealed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, l.first < l.settled
}

// ScanOldest visits the intact records of the oldest segment, which is sealed.
func (l *Log) ScanOldest(visit Visitor) error {
	l.mu.Lock()
	s, ordinal := l.segments[0], l.first
	l.mu.Unlock()
	data, err := s.load(bytes.NewBuffer(make([]byte, 0, s.size+bytes.MinRead)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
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
	s := l.segments[0]
	l.mu.Unlock()
	if err := l.opts.Disk.remove(s.path); err != nil {
		return fmt.Errorf("drop a segment: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = l.segments[1:]
	l.first++
	l.bytes -= s.size
	return nil
}
