package upstream

import (
	"bytes"
	"testing"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

func TestBrotliIsDecodedInASmallWindow(t *testing.T) {
	text := append([]byte("the information is not available, "), make([]byte, 1<<20)...)
	packed := fasthttp.AppendBrotliBytesLevel(nil, text, 5)
	packed[0] |= 0b1111 // the largest window, 16 MiB
	if got := narrowWindow(packed)[0] & 0b1111; got != 0b0011 {
		t.Errorf("the window's bits are %04b", got)
	}
	if start, whole := decompress("br", packed); whole || !bytes.Equal(start, text[:job.MaxResponseBytes]) {
		t.Errorf("got %d bytes, %.40q, and whole is %v", len(start), start, whole)
	}
}
