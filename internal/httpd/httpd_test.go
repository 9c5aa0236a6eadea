package httpd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// connect serves h on addr, and returns a client's connection to it.
func connect(t *testing.T, addr string, readTimeout time.Duration, h fasthttp.RequestHandler) net.Conn {
	ln, server := must(Listen(addr)), NewServer(h, slog.New(slog.DiscardHandler))
	server.ReadTimeout = readTimeout
	go func() { _ = server.Serve(ln) }()
	c := must(net.Dial(ln.Addr().Network(), ln.Addr().String()))
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	t.Cleanup(func() {
		_ = c.Close()
		_ = ln.Close()
	})
	return c
}

// exchange writes all of text before it reads, as simple clients do.
func exchange(t *testing.T, c net.Conn, text string) (statusAndCode, body string) {
	t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		t.Fatal(err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("X-Relay-Error"))), string(must(io.ReadAll(resp.Body)))
}

func TestAConnectionThatHasSentNothingIsIdleNotStalled(t *testing.T) {
	const readTimeout = 200 * time.Millisecond
	c := connect(t, "127.0.0.1:0", readTimeout, echo(100))
	_ = c.SetReadDeadline(time.Now().Add(3 * readTimeout))
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("before any request, read %d bytes: %v", n, err)
	}
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	if status, body := exchange(t, c, post+"Content-Length: 2\r\n\r\nhi"); status != "200" || body != "hi" {
		t.Fatalf("got %s %q", status, body)
	}
}

const post = "POST / HTTP/1.1\r\nHost: h\r\n"

func echo(limit int64) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		if body, ok := ReadBody(ctx, limit); ok {
			ctx.SetBody(body)
		}
	}
}

func TestStalledRequestTimesOut(t *testing.T) {
	for _, text := range []string{
		post,
		post + "Content-Length: 10\r\n\r\nhalf",
		post + "Content-Length: 20000\r\n\r\n" + strings.Repeat("x", 10000),
		post + "Transfer-Encoding: chunked\r\n\r\n5\r\nha",
	} {
		if got, _ := exchange(t, connect(t, "127.0.0.1:0", 100*time.Millisecond, echo(1<<20)), text); got != "408 request_timeout" {
			t.Errorf("%.70q got %s", text, got)
		}
	}
}

func TestBodyLimitIsExactInBothFramings(t *testing.T) {
	const limit = 300000
	for size, want := range map[int]string{0: "200", 1: "200", limit: "200", limit + 1: "413 body_too_large", 20 << 20: "413 body_too_large"} {
		body := strings.Repeat("x", size)
		for _, framed := range []string{
			fmt.Sprintf("Content-Length: %d\r\n\r\n%s", size, body),
			fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", size, body) + strings.Repeat("0\r\n\r\n", min(1, size)),
		} {
			got, echoed := exchange(t, connect(t, "127.0.0.1:0", time.Minute, echo(limit)), post+framed)
			if got != want || got == "200" && echoed != body {
				t.Errorf("%.40q got %s and %d bytes", framed, got, len(echoed))
			}
		}
	}
}

func TestBudgetGetsBackAllThatItGave(t *testing.T) {
	var budget Budget
	for _, c := range []struct {
		size int
		want string
	}{{100, "200"}, {20000, "200"}, {40000, "503 buffers_full"}} {
		client := connect(t, "127.0.0.1:0", time.Minute, func(ctx *fasthttp.RequestCtx) {
			loan := Loan{Budget: &budget}
			loan.Read(ctx, nil, 1<<20, 35000)
			loan.Release()
		})
		got, _ := exchange(t, client, fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", post, c.size, strings.Repeat("x", c.size)))
		if got != c.want || budget.held.Load() != 0 {
			t.Errorf("%d bytes got %s, and %d are still held", c.size, got, budget.held.Load())
		}
	}
}

func TestPanicFailsOnlyItsRequest(t *testing.T) {
	c := connect(t, "127.0.0.1:0", time.Minute, func(ctx *fasthttp.RequestCtx) {
		ctx.SetBodyString("half a reply")
		panic("bug")
	})
	if got, body := exchange(t, c, post+"\r\n"); got != "500 internal_error" || strings.Contains(body, "half") {
		t.Errorf("got %s: %s", got, body)
	}
}

func TestRouterFailsInJSONAndNeverRedirects(t *testing.T) {
	r := NewRouter()
	r.GET("/a", func(*fasthttp.RequestCtx) {})
	c := connect(t, "127.0.0.1:0", time.Minute, r.Handler)
	for line, want := range map[string]string{"GET /a": "200", "GET /a/": "404 not_found", "GET /A": "404 not_found", "PUT /a": "405 method_not_allowed"} {
		if got, _ := exchange(t, c, line+" HTTP/1.1\r\nHost: h\r\n\r\n"); got != want {
			t.Errorf("%s got %s", line, got)
		}
	}
}

func TestStoreErrorsBecomeReplies(t *testing.T) {
	for err, want := range map[error]string{
		job.ErrNotFound: "404 unknown_id ", job.ErrNotKept: "404 not_kept ", job.ErrKeyReused: "409 idempotency_key_reused ",
		job.ErrQuota: "503 quota_exceeded 1", job.ErrUnavailable: "503 storage_unavailable 1",
	} {
		var ctx fasthttp.RequestCtx
		FailStore(&ctx, fmt.Errorf("operation: %w", err))
		h := &ctx.Response.Header
		if got := fmt.Sprintf("%d %s %s", h.StatusCode(), h.Peek("X-Relay-Error"), h.Peek("Retry-After")); got != want {
			t.Errorf("%v gives %q", err, got)
		}
	}
}

func socketPath(t *testing.T) string {
	dir := must(os.MkdirTemp("", "relay")) // t.TempDir can be too long for a socket
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	path := socketPath(t)
	live := must(net.Listen("unix", path)).(*net.UnixListener)
	if _, err := Listen("unix:" + path); err == nil {
		t.Error("a live socket was taken over")
	}
	live.SetUnlinkOnClose(false)
	_ = live.Close()
	_ = must(Listen("unix:" + path)).Close()
	_ = must(os.Create(path)).Close()
	if _, err := Listen("unix:" + path); err == nil {
		t.Error("a file was replaced")
	}
}

func TestClosingAListenerDropsOnlyItsUnusedConnections(t *testing.T) {
	ln := must(Listen("127.0.0.1:0"))
	pair := func() (client, served net.Conn) {
		client, served = must(net.Dial("tcp", ln.Addr().String())), must(ln.Accept())
		_ = client.SetDeadline(time.Now().Add(time.Minute))
		t.Cleanup(func() { _, _ = client.Close(), served.Close() })
		return client, served
	}
	one := make([]byte, 1)
	unused, _ := pair()
	busy, served := pair()
	must(busy.Write(one))
	must(served.Read(one))
	_ = ln.Close()
	if _, err := unused.Read(one); !errors.Is(err, io.EOF) {
		t.Errorf("the unused connection got %v", err)
	}
	must(served.Write(one))
	if _, err := busy.Read(one); err != nil {
		t.Errorf("the connection in use got %v", err)
	}
}

func TestWatchSeesAClientLeaveAndLetsOneStay(t *testing.T) {
	for _, addr := range []string{"127.0.0.1:0", "unix:" + socketPath(t)} {
		watching, cause := make(chan bool, 2), make(chan error, 1)
		c := connect(t, addr, time.Minute, func(ctx *fasthttp.RequestCtx) {
			watched, stop := Watch(context.Background(), ctx.Conn())
			defer stop()
			watching <- HasLeft(ctx.Conn())
			if ctx.IsGet() {
				<-watched.Done()
				cause <- context.Cause(watched)
			}
		})
		exchange(t, c, post+"\r\n")
		must(io.WriteString(c, "GET / HTTP/1.1\r\nHost: h\r\n\r\n"))
		if first, second := <-watching, <-watching; first || second {
			t.Errorf("%s: a client that is there has left", addr)
		}
		_ = c.Close()
		if err := <-cause; !errors.Is(err, ErrClientLeft) {
			t.Errorf("%s: the cause is %v", addr, err)
		}
	}
}
