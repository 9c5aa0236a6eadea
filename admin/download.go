package admin

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/valyala/fasthttp"
)

const downloadBufferBytes = 32 << 10

// download replies with a file that write makes, on a goroutine of its own, as the caller
// reads it. A pipe carries write's error to fasthttp, which then drops the connection
// without the last chunk: a file that was cut off never looks whole.
func download(ctx context.Context, c *fasthttp.RequestCtx, contentType, name string, write func(context.Context, io.Writer) error) error {
	pr, pw := io.Pipe()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	body := &downloadBody{Reader: bufio.NewReaderSize(pr, downloadBufferBytes), pipe: pr, cancel: cancel}
	go func() { pw.CloseWithError(write(ctx, pw)) }()

	// Until the first byte, an error can still be told in a proper reply. From then on,
	// a caller who leaves makes the next write fail.
	_, err := whileCallerWaits(ctx, c, func(ctx context.Context) ([]byte, error) {
		defer context.AfterFunc(ctx, cancel)()
		return body.Peek(1)
	})
	if err != nil && !errors.Is(err, io.EOF) {
		body.Close()
		return err
	}
	c.SetContentType(contentType)
	c.Response.Header.Set("Content-Disposition", `attachment; filename="`+name+`"`)
	c.SetBodyStream(body, -1)
	return nil
}

// downloadBody is the reply's body. fasthttp closes it however the reply ends.
type downloadBody struct {
	*bufio.Reader
	pipe   *io.PipeReader
	cancel context.CancelFunc
}

// SupportsBodyWriteTo has fasthttp send the whole buffer at a time, not 4 KiB.
func (*downloadBody) SupportsBodyWriteTo() bool { return true }

func (s *downloadBody) Close() error {
	s.cancel()
	return s.pipe.Close()
}
