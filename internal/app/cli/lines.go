package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	batchLines   = 10_000  // the most that the server takes in one batch
	batchBytes   = 1 << 20 // enough that a batch's sync costs little beside its bytes
	maxLineBytes = 1 << 30 // the highest that server.max_body_bytes can be
)

// line is a line of a file that is not blank.
type line struct {
	number int // from 1, blank lines included
	text   []byte
}

// chunk is about one batch of lines. The last has an error, which is io.EOF at the input's end.
type chunk struct {
	lines []line
	err   error
}

// readLines reads the input from line number from on, one chunk ahead of its
// caller. It has a goroutine of its own, since a read of a pipe cannot be cancelled.
func readLines(ctx context.Context, input io.Reader, from int) <-chan chunk {
	chunks := make(chan chunk)
	go func() {
		reader := lineReader{scanner: bufio.NewScanner(textOf(input)), from: from}
		reader.scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
		for c := (chunk{}); c.err == nil; {
			c = reader.next()
			select {
			case chunks <- c:
			case <-ctx.Done():
				return
			}
		}
	}()
	return chunks
}

// textOf decompresses gzip, and decodes UTF-16 that has a byte order mark, as PowerShell saves files.
func textOf(input io.Reader) io.Reader {
	buffered := bufio.NewReader(input)
	input = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // a read that fails here fails again
		inflated, err := gzip.NewReader(buffered)
		if err != nil {
			return failedReader{err}
		}
		input = inflated
	}
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

type lineReader struct {
	scanner *bufio.Scanner
	from    int
	number  int // of the last line read
}

func (r *lineReader) next() (c chunk) {
	for size := 0; size < batchBytes && len(c.lines) < batchLines; {
		// After a failed read, Scan gives the broken line as if it were whole.
		if !r.scanner.Scan() || r.scanner.Err() != nil {
			c.err = fmt.Errorf("read line %d: %w", r.number+1, cmp.Or(r.scanner.Err(), io.EOF))
			break
		}
		r.number++
		text := r.scanner.Bytes()
		// Files that were joined have a byte order mark on later lines too.
		text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
		if len(text) > 0 && r.number >= r.from {
			c.lines, size = append(c.lines, line{r.number, bytes.Clone(text)}), size+len(text)+1
		}
	}
	return c
}
