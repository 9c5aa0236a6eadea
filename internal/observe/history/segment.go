package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"relay/internal/store/crypt"
)

const (
	formatVersion = 3
	magic         = "RELAYREQ"
	headerSize    = len(magic) + 8
	segmentBytes  = 2 << 20 // a segment that has reached this takes no more
)

// segment is a file that holds the stream from start to end.
type segment struct{ start, end uint64 }

func segmentName(start uint64) string { return fmt.Sprintf("%016x.log", start) }

func parseSegmentName(name string) (start uint64, ok bool) {
	start, err := strconv.ParseUint(strings.TrimSuffix(name, ".log"), 16, 63)
	return start, err == nil && name == segmentName(start)
}

func (l *Log) path(start uint64) string { return filepath.Join(l.dir, segmentName(start)) }

func fileHeader(version uint32) []byte {
	header := binary.LittleEndian.AppendUint32([]byte(magic), version)
	return binary.LittleEndian.AppendUint32(header, crc32.Checksum(header, castagnoli))
}

// load indexes every record that can be read.
func (l *Log) load() error {
	files, err := os.ReadDir(l.dir) // sorted by name, and so by position
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.opts.Logger.Warn("cannot read the request log; earlier requests are not listed", "err", err)
	}
	for _, file := range files {
		start, ok := parseSegmentName(file.Name())
		if !ok {
			continue
		}
		if err := l.loadSegment(start); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) loadSegment(start uint64) error {
	path := l.path(start)
	data, err := os.ReadFile(path)
	if err != nil {
		l.opts.Logger.Warn("skipped a file of the request log", "err", err)
	}
	var records []byte
	if len(data) >= headerSize {
		// The checksum tells a newer version from a damaged header.
		version := binary.LittleEndian.Uint32(data[len(magic):])
		if version > formatVersion && bytes.HasPrefix(data, fileHeader(version)) {
			return fmt.Errorf("request log %s has format %d and this relay reads up to %d: run a newer relay, or delete %s",
				path, version, formatVersion, l.dir)
		}
		records = data[headerSize:]
	}
	if l.opts.Entries > 0 {
		skipped, err := l.indexRecords(start, records)
		if err != nil {
			return fmt.Errorf("request log %s: %w, or delete %s to go without the finished requests", path, err, l.dir)
		}
		if skipped > 0 {
			l.opts.Logger.Warn("skipped torn or damaged bytes in the request log; no job is affected", "file", path, "bytes", skipped)
		}
	}
	if n := len(l.segments); n > 0 {
		l.segments[n-1].end = min(l.segments[n-1].end, start) // junk may have been appended to it
	}
	end := start + uint64(len(records))
	l.segments = append(l.segments, segment{start, end})
	l.pending.start = end + 1 // so that the next name is new even after an empty file
	return nil
}

// indexRecords indexes the good records in b, and counts the bytes between them.
func (l *Log) indexRecords(start uint64, b []byte) (skipped int, _ error) {
	for at := 0; at < len(b); {
		pos := start + uint64(at)
		if payload, ok := unframe(b[at:], pos); ok {
			if facts, _, ok := decodeFacts(payload); ok {
				if _, sealed, isSealed := cutSealed(payload); isSealed {
					if err := l.opts.Keys.Require(crypt.KeyOf(sealed)); err != nil {
						return skipped, err
					}
				}
				l.index.add(facts, pos, frameSize+len(payload))
				at += frameSize + len(payload)
				continue
			}
		}
		at++
		skipped++
	}
	return skipped, nil
}
