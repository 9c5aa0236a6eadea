package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

// No read waits for the writer.

func (l *Log) segment(ordinal uint32) (segment, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ordinal < l.first {
		return segment{}, fs.ErrNotExist
	}
	return l.segments[ordinal-l.first], nil
}

// Read returns the payload at a position.
func (l *Log) Read(at Pos) ([]byte, error) {
	s, frame, err := l.readFrames(at, nil)
	if err != nil {
		return nil, err
	}
	r, size := parseFrame(frame, s.number, int64(at.Offset))
	if size == 0 {
		return nil, s.damagedAt(at)
	}
	return r.Payload(), nil
}

func (s segment) damagedAt(at Pos) error {
	return fmt.Errorf("segment %s, offset %d: %w", filepath.Base(s.path), at.Offset, ErrDamaged)
}

// readFrames returns the bytes at a position, in buf if they fit.
func (l *Log) readFrames(at Pos, buf []byte) (segment, []byte, error) {
	s, err := l.segment(at.Segment)
	if err != nil {
		return s, buf, err
	}
	frames := slices.Grow(buf[:0], int(at.Size))[:at.Size]
	if l.opts.Disk == nil { // spares each claim the allocation of a closure
		return s, frames, l.readAt(s, at, frames)
	}
	return s, frames, l.opts.Disk(StepRead, s.path, func() error { return l.readAt(s, at, frames) })
}

// SetAside reads a damaged record again and saves its bytes in damaged/. Only if it
// returns nil is the damage certain, and the record safe to give up.
func (l *Log) SetAside(at Pos) error {
	s, frame, err := l.readFrames(at, nil)
	if err != nil {
		return err
	}
	if _, size := parseFrame(frame, s.number, int64(at.Offset)); size > 0 {
		return errors.New("a record failed its checksum once, and passed it when read again")
	}
	return s.setAside(l.opts.Disk, int64(at.Offset), frame)
}

// ReadEach visits the records at many positions, in order, and reads neighbours
// in one call. It passes over those that it cannot read; Read tells why. It uses
// buf, and returns it for the next call.
func (l *Log) ReadEach(at []Pos, buf []byte, visit func(i int, payload []byte)) []byte {
	const maxGap, maxRun = 8 << 10, 256 << 10
	for from, to := 0, 0; from < len(at); from = to {
		start, end := at[from].Offset, at[from].Offset+at[from].Size
		for to++; to < len(at) && at[to].Segment == at[from].Segment && at[to].Offset-end <= maxGap && end-start < maxRun; to++ {
			end = at[to].Offset + at[to].Size
		}
		s, frames, err := l.readFrames(Pos{at[from].Segment, start, end - start}, buf)
		buf = frames
		for i := from; err == nil && i < to; i++ {
			if r, size := parseFrame(buf[at[i].Offset-start:], s.number, int64(at[i].Offset)); size > 0 {
				visit(i, r.Payload())
			}
		}
	}
	return buf
}

// File is one file of a log, and how much of it is durable.
type File struct {
	Path string
	Size int64
}

// Files lists the log's files. A copy of that much of each is a log that holds all
// that has been reported as written. It leaves out the bounds, which move on during a copy.
func (l *Log) Files() []File {
	l.mu.Lock()
	defer l.mu.Unlock()
	files := []File{{l.markerPath(), int64(len(marker{}))}}
	for _, s := range l.segments {
		files = append(files, File{s.path, s.size})
	}
	return files
}
