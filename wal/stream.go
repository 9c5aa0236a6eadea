package wal

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
)

const streamBlock = 32 << 10

// stream reads a large record a block at a time. A frame has one checksum, which
// can be checked only at its end. So a first pass checks that, and notes the running
// sum before and after each block; the second hands out a block only if it still agrees.
type stream struct {
	file    *os.File
	damaged error
	offset  int64    // of the next block
	end     int64    // of the record
	sums    []uint32 // the running sum before the next block, and after each
	buf     []byte
	unread  []byte // of buf
}

// Stream opens the payload at a position, in memory of a fixed size. It can be
// read to its end even if the segment is dropped meanwhile.
func (l *Log) Stream(at Pos) (io.ReadCloser, error) {
	s, err := l.segment(at.Segment)
	if err != nil {
		return nil, err
	}
	r := &stream{damaged: s.damagedAt(at), end: int64(at.Offset) + int64(at.Size), buf: make([]byte, min(at.Size, streamBlock))}
	if r.file, err = l.opts.Disk.open(s.path, os.O_RDONLY); err != nil {
		return nil, err
	}
	if err := r.check(s.number, int64(at.Offset)); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// check makes the first pass, over the frame at start.
func (r *stream) check(segment uint64, start int64) error {
	block, err := r.block(start)
	if err != nil {
		return err
	}
	length, width := binary.Uvarint(block)
	if width <= 0 || length < headerSize || int64(width)+int64(length) != r.end-start {
		return r.damaged
	}
	header := Record(block[width : width+headerSize])
	want, sum := binary.LittleEndian.Uint32(header), header.checksum(segment, start)
	r.offset, r.sums = start+int64(width+headerSize), []uint32{sum}
	for offset := r.offset; offset < r.end; offset += int64(len(block)) {
		if block, err = r.block(offset); err != nil {
			return err
		}
		sum = crc32.Update(sum, castagnoli, block)
		r.sums = append(r.sums, sum)
	}
	if sum != want {
		return r.damaged
	}
	return nil
}

func (r *stream) block(offset int64) ([]byte, error) {
	block := r.buf[:min(int64(len(r.buf)), r.end-offset)]
	return block, fill(r.file, offset, block)
}

func (r *stream) Read(dst []byte) (int, error) {
	if len(r.unread) == 0 {
		if r.offset == r.end {
			return 0, io.EOF
		}
		block, err := r.block(r.offset)
		if err != nil {
			return 0, err
		}
		if crc32.Update(r.sums[0], castagnoli, block) != r.sums[1] {
			return 0, r.damaged
		}
		r.unread, r.sums, r.offset = block, r.sums[1:], r.offset+int64(len(block))
	}
	n := copy(dst, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *stream) Close() error { return r.file.Close() }
