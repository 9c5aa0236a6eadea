package wal

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

const segmentNameLength = 20

// segment is one file of the log.
type segment struct {
	number uint64 // of its first frame, as the library counts
	path   string
	size   int64
}

func newSegment(dir string, number uint64) segment {
	return segment{number: number, path: filepath.Join(dir, fmt.Sprintf("%0*d", segmentNameLength, number))}
}

// listSegments returns dir's segments, oldest first, without their sizes.
func listSegments(disk Disk, dir string) ([]segment, error) {
	var files []os.DirEntry
	err := disk.run(StepRead, dir, func() (err error) {
		files, err = os.ReadDir(dir)
		return err
	})
	var segments []segment
	for _, f := range files {
		if number, err := strconv.ParseUint(f.Name(), 10, 64); err == nil && len(f.Name()) == segmentNameLength {
			segments = append(segments, newSegment(dir, number))
		}
	}
	return segments, err
}

// EstimateRecords says about how many records a closed log holds, from the names of its
// segments alone. It leaves out the newest segment, and returns 0 if it cannot tell.
func EstimateRecords(dir string) int {
	const mostPerSegment = DefaultSegmentSize / headerSize // a stray file can have any name
	segments, _ := listSegments(nil, dir)                  // Inspect reports a failure
	records := 0
	for i := 1; i < len(segments); i++ {
		records += int(min(segments[i].number-segments[i-1].number, mostPerSegment))
	}
	return records
}

// load reads the whole file into buf.
func (s segment) load(disk Disk, buf *bytes.Buffer) ([]byte, error) {
	buf.Reset()
	err := disk.onFile(StepRead, s.path, os.O_RDONLY, func(f *os.File) error {
		_, err := buf.ReadFrom(f)
		return err
	})
	return buf.Bytes(), err
}

// read fills dst from offset on, and returns it.
func (s segment) read(disk Disk, offset int64, dst []byte) ([]byte, error) {
	return dst, disk.onFile(StepRead, s.path, os.O_RDONLY, func(f *os.File) error { return fill(f, offset, dst) })
}

func fill(f *os.File, offset int64, dst []byte) error {
	_, err := f.ReadAt(dst, offset)
	if err == io.EOF {
		return &fs.PathError{Op: "read", Path: f.Name(), Err: io.ErrUnexpectedEOF}
	}
	return err
}

// hole is a stretch of a segment that holds no intact frame.
type hole struct {
	offset, size int64
	frames       int // about how many it swallowed
}

// findings is what a scan learns of a segment, its records aside.
type findings struct {
	holes   []hole
	frames  uint64
	patched bool  // so frames no longer says how many were written
	synced  int64 // the most that any frame vouches for
	marker  marker
}

// scan visits the intact records in data, the content of the segment with this
// ordinal. m is the marker to search for until a frame shows its own.
func (s segment) scan(data []byte, ordinal uint32, m marker, visit Visitor) (findings, error) {
	found := findings{marker: m}
	for offset := int64(0); offset < int64(len(data)); {
		r, size := parseFrame(data[offset:], s.number, offset)
		if size == 0 {
			end := nextFrame(data, found.marker, s.number, offset)
			found.holes = append(found.holes, hole{offset, end - offset, max(1, bytes.Count(data[offset:end], found.marker[:]))})
			offset = end
			continue
		}
		if r[versionAt] != frameVersion {
			return found, fmt.Errorf("%s has frames of version %d, and this relay reads version %d: run a newer relay", s.path, r[versionAt], frameVersion)
		}
		found.frames++
		found.marker, found.synced = r.marker(), max(found.synced, r.synced())
		found.patched = found.patched || r.frameType() == typePatch
		if r.frameType() == typeRecord {
			if err := visit(Pos{ordinal, uint32(offset), uint32(size)}, r.Payload()); err != nil {
				return found, fmt.Errorf("%s, offset %d: %w", s.path, offset, err)
			}
		}
		offset += size
	}
	return found, nil
}
