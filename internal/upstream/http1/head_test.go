package http1

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"

	"relay/internal/job"
)

const ok = "HTTP/1.1 200 OK\r\n"

// framings are complete responses whose body is "hello".
var framings = map[string]struct {
	response string
	reusable bool
}{
	"length":                  {ok + "Content-Length: 5\r\n\r\nhello", true},
	"chunks":                  {ok + "Transfer-Encoding: Chunked\r\n\r\n2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nT: 1\r\n\r\n", true},
	"1xx first":               {"HTTP/1.1 103 Early Hints\r\nContent-Length: 9\r\n\r\n" + ok + "Content-Length: 5\r\n\r\nhello", true},
	"HTTP/1.0 kept alive":     {"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 5\r\n\r\nhello", true},
	"HTTP/1.0":                {"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello", false},
	"close among others":      {ok + "Connection: keep-alive\r\nConnection: x, Close\r\nContent-Length: 5\r\n\r\nhello", false},
	"LF":                      {"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello", false},
	"a lone CR":               {ok + "X: 1\rTransfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\nhello", false},
	"LF in chunks":            {ok + "Transfer-Encoding: chunked\r\n\r\n5\nhello\n0\n\n", false},
	"chunked twice":           {ok + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n", false},
	"chunks and a length":     {ok + "Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n", false},
	"chunks in HTTP/1.0":      {"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n", false},
	"two lengths":             {ok + "Content-Length: 9\r\nContent-Length: 5\r\n\r\nhello", false},
	"a list of lengths":       {ok + "Content-Length: 5, 5\r\n\r\nhello", false},
	"space before the colon":  {ok + "Content-Length : 5\r\n\r\nhello", false},
	"a line that is no field": {ok + "oops\r\nContent-Length: 5\r\n\r\nhello", false},
	"a second response":       {ok + "Content-Length: 5\r\n\r\nhello" + ok + "Content-Length: 5\r\n\r\nstale", false},
	"Keep-Alive of zero":      {ok + "Keep-Alive: timeout=0\r\nContent-Length: 5\r\n\r\nhello", false},
}

func TestAConnectionIsReusedOnlyIfTheResponsesEndIsCertain(t *testing.T) {
	for name, c := range framings {
		up := canned(t, c.response)
		for range 3 {
			if body := up.get(); body != "hello" {
				t.Errorf("%s: the body is %q", name, body)
			}
		}
		if conns := up.conns.Load(); c.reusable && conns != 1 || !c.reusable && conns != 3 {
			t.Errorf("%s: three exchanges took %d connections", name, conns)
		}
	}
}

// parsed is all that relay takes from a response.
type parsed struct {
	header, body, rest string
	complete, reusable bool
}

func parse(source io.Reader) (p parsed) {
	reader := bufio.NewReaderSize(source, readBufferBytes)
	var h Head
	if h.Read(reader) != nil {
		return p
	}
	var reply fasthttp.ResponseHeader
	reply.SetNoDefaultContentType(true)
	h.CopyTo(&reply)
	for name, value := range reply.All() {
		p.header += string(name) + ": " + string(value) + "\r\n"
	}
	b := newBody(reader, &h, http.MethodGet)
	body, _ := io.ReadAll(&b)
	p.body, p.complete, p.reusable = string(body), errors.Is(b.err, io.EOF), errors.Is(b.err, io.EOF) && b.reusable
	p.rest = string(must(io.ReadAll(reader)))
	return p
}

// The largest head in which every field has to be looked up among those that Connection names.
func BenchmarkAHeadThatListsManyFields(b *testing.B) {
	response := ok + "Connection: " + strings.Repeat("a,", 15_000) + "\r\n" + strings.Repeat("b:\r\n", 8000) + "\r\n"
	for b.Loop() {
		var h Head
		if err := h.Read(bufio.NewReader(strings.NewReader(response))); err != nil {
			b.Fatal(err)
		}
		h.CopyTo(new(fasthttp.ResponseHeader))
	}
}

// Whatever relay would reuse a connection after, net/http's strict parser must
// end at the same byte, if it accepts it at all.
func FuzzResponse(f *testing.F) {
	for _, c := range framings {
		f.Add(c.response)
	}
	f.Add(ok + "Date: a\r\nServer: b\r\nServer: c\r\nX: d\r\n e\r\n\tf\r\nY: \x00\rg\r\nTransfer-Encoding: gzip\r\n\r\nrest")
	f.Fuzz(func(t *testing.T, response string) {
		got := parse(strings.NewReader(response))
		if slow := parse(iotest.OneByteReader(strings.NewReader(response))); slow != got {
			t.Fatalf("read at once it is %#v, and byte by byte %#v", got, slow)
		}
		for name, value := range job.Header(got.header).All() {
			if !httpguts.ValidHeaderFieldName(string(name)) || !httpguts.ValidHeaderFieldValue(string(value)) || job.IsHopByHop(name) {
				t.Fatalf("the caller would get %q: %q", name, value)
			}
		}
		if !got.reusable {
			return
		}
		if next := parse(strings.NewReader(response + ok)); next.body != got.body || next.rest != got.rest+ok {
			t.Fatalf("alone it is %#v, and before another response %#v", got, next)
		}
		reader := bufio.NewReader(strings.NewReader(response))
		strict, err := http.ReadResponse(reader, nil)
		if err != nil || strict.StatusCode < http.StatusOK {
			return
		}
		defer strict.Body.Close()
		if body, err := io.ReadAll(strict.Body); err == nil && (string(body) != got.body || string(must(io.ReadAll(reader))) != got.rest) {
			t.Fatalf("relay reads %#v, and net/http the body %q", got, body)
		}
	})
}
