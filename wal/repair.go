package wal

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	markerFile = "MARKER"
	damagedDir = "damaged"
)

// Damage is a stretch of a segment that was once synced and is now unreadable.
type Damage struct {
	File    string `json:"file"`
	Offset  int64  `json:"offset"`
	Bytes   int64  `json:"bytes"`   // 0 if the records are missing altogether
	Records int    `json:"records"` // an estimate in the newest segment
}

// Report says what a log holds besides intact records.
type Report struct {
	Damage    []Damage
	TornBytes int64 // of writes that were never reported as done
}

// survey is a reading of a whole log that has changed nothing yet.
type survey struct {
	Report
	segments []segment
	holes    map[int][]hole // by index in segments
	marker   marker
	synced   int64 // how much of the newest segment is known to have been synced
}

// Inspect visits a closed log's intact records and reports the rest, without writing.
func Inspect(dir string, visit Visitor) (Report, error) {
	s, err := surveyLog(dir, visit)
	return s.Report, err
}

func surveyLog(dir string, visit Visitor) (survey, error) {
	s := survey{holes: map[int][]hole{}}
	var err error
	if s.segments, err = listSegments(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	// Frames carry the marker too, so a lost file costs nothing.
	if saved, _ := os.ReadFile(filepath.Join(dir, markerFile)); len(saved) == len(s.marker) && marker(saved) != s.marker {
		s.marker = marker(saved)
	} else {
		rand.Read(s.marker[:])
	}
	var buf bytes.Buffer
	for i := range s.segments {
		seg := &s.segments[i]
		data, err := seg.load(&buf)
		if err != nil {
			return s, err
		}
		found, err := seg.scan(data, uint32(i), s.marker, visit)
		if err != nil {
			return s, err
		}
		seg.size, s.marker, s.synced = int64(len(data)), found.marker, found.synced
		s.judge(i, found, int64(len(bytes.TrimRight(data, "\x00"))))
	}
	return s, nil
}

// judge tells damage from torn writes in segment i, which holds only zeros from blank on.
func (s *survey) judge(i int, found findings, blank int64) {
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
			s.Damage = append(s.Damage, Damage{seg.path, h.offset, h.size, h.frames})
		} else {
			s.TornBytes += max(0, min(h.size, blank-h.offset))
		}
		s.holes[i] = append(s.holes[i], h)
	}
}

// repair leaves every segment a run of intact frames, which the library needs
// in order to open. A crash in here leaves holes for the next repair.
func (s *survey) repair(dir string, disk Disk) error {
	if saved, _ := os.ReadFile(filepath.Join(dir, markerFile)); !bytes.Equal(saved, s.marker[:]) {
		if err := disk.WriteFile(filepath.Join(dir, markerFile), s.marker[:]); err != nil {
			return err
		}
	}
	for i := range s.segments {
		if len(s.holes[i]) > 0 {
			if err := s.mend(i, disk); err != nil {
				return err
			}
		}
	}
	return s.rewriteTail(disk)
}

// rewriteTail writes the last batch over itself. If its sync failed before the
// last process ended, the kernel still shows the batch but takes its pages for
// clean, and only a new write makes the next sync put them on the disk.
func (s *survey) rewriteTail(disk Disk) error {
	if len(s.segments) == 0 {
		return nil
	}
	seg := s.segments[len(s.segments)-1]
	if s.synced >= seg.size {
		return nil
	}
	batch, err := seg.read(s.synced, seg.size-s.synced)
	if err != nil {
		return err
	}
	return disk.writeAt(seg.path, batch, s.synced)
}

func (s *survey) mend(i int, disk Disk) error {
	seg := &s.segments[i]
	data, err := os.ReadFile(seg.path)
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
