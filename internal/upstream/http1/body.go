package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"

	"github.com/valyala/fasthttp"
)

var errBadChunk = errors.New("its chunks are malformed")

// body reads a response's body up to its end, and reports any other end as an error.
type body struct {
	source   *bufio.Reader // nil if there is no response
	length   int64         // -1 if it is not known
	left     int64         // of a known length, or of the current chunk
	next     bodyPart
	trailer  int   // bytes of it so far
	reusable bool  // as far as the response's framing goes
	err      error // sticky; io.EOF after the last byte
}

// bodyPart says what comes next on the connection.
type bodyPart uint8

const (
	sizedData bodyPart = iota
	dataUntilClose
	chunkSize
	chunkData
	chunkEnd
	trailerLine
)

func newBody(source *bufio.Reader, h *Head, method string) body {
	b := body{source: source, length: h.length, left: h.length, reusable: h.reusable}
	switch {
	case h.Status == fasthttp.StatusNoContent:
		// A server that announces a body here may well go on to send it.
		b.length, b.err, b.reusable = 0, io.EOF, h.reusable && h.length <= 0 && !h.chunked
	case h.length == 0, h.Status == fasthttp.StatusNotModified, method == fasthttp.MethodHead:
		b.length, b.err = 0, io.EOF
	case h.chunked:
		b.next = chunkSize
	case h.length < 0:
		b.next, b.reusable = dataUntilClose, false
	}
	return b
}

// Read waits for data.
func (b *body) Read(p []byte) (int, error) { return b.read(p, true) }

// read fills p from what has arrived. With wait, it first waits until that is something.
func (b *body) read(p []byte, wait bool) (n int, _ error) {
	for b.err == nil {
		mayWait := wait && n == 0
		if b.next == chunkSize || b.next == chunkEnd || b.next == trailerLine {
			if !mayWait && !b.hasLine() {
				break
			}
			b.readChunkLine()
		} else if n < len(p) && (mayWait || b.source.Buffered() > 0) {
			n += b.readData(p[n:])
		} else {
			break
		}
	}
	return n, b.err
}

func (b *body) readData(p []byte) (n int) {
	if b.next == dataUntilClose {
		n, b.err = b.source.Read(p)
		return n
	}
	n, err := b.source.Read(p[:min(int64(len(p)), b.left)])
	b.left -= int64(n)
	switch {
	case b.left > 0:
		b.fail(err)
	case b.next == chunkData:
		b.next = chunkEnd
	default:
		b.err = io.EOF
	}
	return n
}

// fail notes an error, if there is one, that came before the body's end.
func (b *body) fail(err error) {
	b.err = err
	if errors.Is(err, io.EOF) {
		b.err = io.ErrUnexpectedEOF
	}
}

func (b *body) hasLine() bool {
	buffered, _ := b.source.Peek(b.source.Buffered())
	return bytes.IndexByte(buffered, '\n') >= 0
}

// readChunkLine reads one of the lines around the chunks' data.
func (b *body) readChunkLine() {
	line, err := b.source.ReadSlice('\n')
	b.reusable = b.reusable && bytes.HasSuffix(line, []byte("\r\n"))
	size := len(line)
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	switch {
	case b.next == trailerLine: // the body is whole by now, so a fault here costs only the connection
		b.trailer += size
		if err != nil || b.trailer > maxHeadBytes {
			b.err, b.reusable = io.EOF, false
		} else if len(line) == 0 {
			b.err = io.EOF
		}
	case errors.Is(err, bufio.ErrBufferFull):
		b.err = errBadChunk
	case err != nil:
		b.fail(err)
	case b.next == chunkSize:
		b.startChunk(line)
	case len(line) > 0: // the chunk was longer than it said
		b.err = errBadChunk
	default:
		b.next = chunkSize
	}
}

func (b *body) startChunk(line []byte) {
	digits, _, _ := bytes.Cut(line, []byte(";"))
	size, err := strconv.ParseUint(string(trim(digits)), 16, 63)
	switch {
	case err != nil:
		b.err = errBadChunk
	case size == 0:
		b.next = trailerLine
	default:
		b.next, b.left = chunkData, int64(size)
	}
}
