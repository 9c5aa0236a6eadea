package wal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"path/filepath"
	"slices"
)

// A segment that is missing between two others shows in their names. One that is missing
// at either end would not, so the file MARKER goes on with the log's bounds: the numbers of
// its oldest and newest segments. A bound may lie inside the true one but never outside
// it, whenever the power fails. Each has its own checksum, and a torn one says nothing.
const (
	boundSize = 12
	oldestAt  = int64(len(marker{}))
	newestAt  = oldestAt + boundSize
)

func encodeBound(number uint64) []byte {
	b := binary.LittleEndian.AppendUint64(nil, number)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// readBound returns 0, which is no segment's number, if the file has no intact bound there.
func readBound(file []byte, at int64) uint64 {
	if int64(len(file)) < at+boundSize {
		return 0
	}
	number := binary.LittleEndian.Uint64(file[at:])
	if !bytes.HasPrefix(file[at:], encodeBound(number)) {
		return 0
	}
	return number
}

// checkBounds reports the segments that are missing at either end.
func (s *Survey) checkBounds() {
	oldest, newest := readBound(s.saved, oldestAt), readBound(s.saved, newestAt)

	first, last := newest, uint64(0)
	if len(s.segments) > 0 {
		first, last = s.segments[0].number, s.segments[len(s.segments)-1].number
	}
	if oldest != 0 && oldest < first {
		s.Damage = append(s.Damage, Damage{File: newSegment(s.dir, oldest).path, Records: int(first - oldest)})
	}
	if newest > last {
		s.Damage = append(s.Damage, Damage{File: newSegment(s.dir, newest).path, Records: 1, AtLeast: true})
	}
}

// resetBounds notes the segments that the log opens with, whose names are durable by now.
// So a loss is reported only once.
func (l *Log) resetBounds(saved []byte) error {
	oldest, newest := l.segments[0].number, l.tail.segment.number
	if readBound(saved, oldestAt) == oldest && readBound(saved, newestAt) == newest {
		return nil
	}
	return l.opts.Disk.Overwrite(l.markerPath(), slices.Concat(encodeBound(oldest), encodeBound(newest)), oldestAt)
}

// noteNewest follows the sync of a new segment's name. Writes are waiting, so it makes no
// sync of its own and cannot fail them: the bound that it would replace is still safe.
func (l *Log) noteNewest() {
	_ = l.opts.Disk.writeAt(l.markerPath(), encodeBound(l.tail.segment.number), newestAt)
}

func (l *Log) markerPath() string { return filepath.Join(l.tail.dir, markerFile) }
