package wal

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const (
	markerFile = "MARKER"
	damagedDir = "damaged"
)

// Damage is a stretch of a segment that was once synced and is now unreadable or missing.
type Damage struct {
	File    string `json:"file"`
	Offset  int64  `json:"offset"`
	Bytes   int64  `json:"bytes"`   // 0 if the records are missing altogether
	Records int    `json:"records"` // an estimate in the newest segment
	// AtLeast says that the log's end is missing, and with it any sign of how many more there were.
	AtLeast bool `json:"at_least,omitempty"`
}

// Survey is a reading of a whole log that has changed nothing yet.
type Survey struct {
	Damage    []Damage
	TornBytes int64 // of writes that were never reported as done

	dir      string
	opts     Options
	isNew    bool // there is no such directory
	segments []segment
	holes    map[int][]hole // by index in segments
	marker   marker
	saved    []byte // the content of the marker's file
	synced   int64  // how much of the newest segment is known to have been synced
}

// Inspect visits a closed log's intact records, oldest first, and reports the rest.
// It writes nothing; Survey.Open does.
func Inspect(dir string, opts Options, visit Visitor) (*Survey, error) {
	s := &Survey{dir: dir, opts: opts, holes: map[int][]hole{}}
	var err error
	s.segments, err = listSegments(opts.Disk, dir)
	s.isNew = errors.Is(err, fs.ErrNotExist)
	if err != nil && !s.isNew {
		return s, err
	}
	// Frames carry the marker too, so a lost file costs nothing.
	s.saved, err = os.ReadFile(filepath.Join(dir, markerFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if len(s.saved) >= len(s.marker) && marker(s.saved) != s.marker {
		s.marker = marker(s.saved)
	} else {
		rand.Read(s.marker[:])
	}
	var buf bytes.Buffer
	for i := range s.segments {
		seg := &s.segments[i]
		data, err := seg.load(opts.Disk, &buf)
		if err != nil {
			return s, err
		}
		found, err := seg.scan(data, uint32(i), s.marker, visit)
		if err != nil {
			return s, err
		}
		seg.size, s.marker, s.synced = int64(len(data)), found.marker, found.synced
		s.classifyHoles(i, found, int64(len(bytes.TrimRight(data, "\x00"))))
	}
	s.checkBounds()
	return s, nil
}

// IsEmpty reports whether there is no segment, which is never so once a log has been opened.
func (s *Survey) IsEmpty() bool { return len(s.segments) == 0 }

// classifyHoles tells damage from torn writes in segment i, which holds only zeros from blank on.
func (s *Survey) classifyHoles(i int, found findings, blank int64) {
	seg, sealed := s.segments[i], i < len(s.segments)-1
	if sealed && !found.patched {
		// The next segment's name says how many frames this one had.
		missing := int(s.segments[i+1].number - seg.number - found.frames)
		for _, h := range found.holes {
			missing -= h.frames
		}
		if missing > 0 {
			if len(found.holes) == 0 {
				found.holes = []hole{{offset: seg.size}}
			}
			found.holes[0].frames += missing
		}
	}
	for _, h := range found.holes {
		if sealed || h.offset < found.synced {
			s.Damage = append(s.Damage, Damage{File: seg.path, Offset: h.offset, Bytes: h.size, Records: h.frames})
		} else {
			s.TornBytes += max(0, min(h.size, blank-h.offset))
		}
		s.holes[i] = append(s.holes[i], h)
	}
}

// repair leaves every segment a run of intact frames, which the library needs
// in order to open. A crash in here leaves holes for the next repair.
func (s *Survey) repair(disk Disk) error {
	if !bytes.HasPrefix(s.saved, s.marker[:]) {
		s.saved = nil
		if err := disk.WriteFile(filepath.Join(s.dir, markerFile), s.marker[:]); err != nil {
			return err
		}
	}
	for _, i := range slices.Sorted(maps.Keys(s.holes)) {
		if err := s.repairSegment(i, disk); err != nil {
			return err
		}
	}
	return s.rewriteTail(disk)
}

// rewriteTail writes the last batch over itself. If its sync failed before the
// last process ended, the kernel still shows the batch but takes its pages for
// clean, and only a new write makes the next sync put them on the disk.
func (s *Survey) rewriteTail(disk Disk) error {
	if len(s.segments) == 0 {
		return nil
	}
	seg := s.segments[len(s.segments)-1]
	if s.synced >= seg.size {
		return nil
	}
	batch, err := seg.read(disk, s.synced, make([]byte, seg.size-s.synced))
	if err != nil {
		return err
	}
	return disk.writeAt(seg.path, batch, s.synced)
}

func (s *Survey) repairSegment(i int, disk Disk) error {
	seg := &s.segments[i]
	data, err := seg.load(disk, new(bytes.Buffer))
	if err != nil {
		return err
	}
	for _, h := range s.holes[i] {
		if err := seg.setAside(disk, h.offset, data[h.offset:h.offset+h.size]); err != nil {
			return err
		}
		if i == len(s.segments)-1 && h.offset+h.size == seg.size {
			seg.size = h.offset
			err = disk.truncate(seg.path, h.offset)
		} else {
			frame := patch(s.marker, seg.number, h.offset, h.size)
			seg.size = max(seg.size, h.offset+int64(len(frame)))
			err = disk.writeAt(seg.path, frame, h.offset)
		}
		if err != nil {
			return err
		}
	}
	return disk.sync(StepSync, seg.path)
}

// setAside keeps a copy of the unreadable bytes at offset, unless they are all zero.
func (s segment) setAside(disk Disk, offset int64, data []byte) error {
	if len(bytes.TrimLeft(data, "\x00")) == 0 {
		return nil
	}
	dir := filepath.Join(filepath.Dir(s.path), damagedDir)
	if err := disk.MakeDir(dir); err != nil {
		return err
	}
	name := fmt.Sprintf("%s-%d-%08x", filepath.Base(s.path), offset, crc32.Checksum(data, castagnoli))
	return disk.WriteFile(filepath.Join(dir, name), data)
}
