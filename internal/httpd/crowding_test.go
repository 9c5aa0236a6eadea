package httpd

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/testkit/relaytest"
)

// serveForDials starts s, and returns a function that connects to it.
func serveForDials(t *testing.T, s *Server) func() net.Conn {
	ln := must(Listen("127.0.0.1:0"))
	t.Cleanup(func() { _ = ln.Close() })
	go func() { _ = s.Serve(ln) }()
	return func() net.Conn {
		c := must(net.Dial("tcp", ln.Addr().String()))
		_ = c.SetDeadline(time.Now().Add(time.Minute))
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
}

func TestOnAPublicPortOnlyAnAdmittedRequestRenewsItsConnection(t *testing.T) {
	t.Parallel()
	s := NewServer(func(ctx *fasthttp.RequestCtx) {
		if ctx.IsPost() {
			Admit(ctx)
		}
	}, slog.New(slog.DiscardHandler))
	s.MakePublic()
	s.SetMaxConnections(2)
	dial := serveForDials(t, s)
	const get = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
	vendor, stranger := dial(), dial()
	exchange(t, stranger, get)
	exchange(t, vendor, post+"\r\n")
	exchange(t, stranger, get)

	exchange(t, dial(), get)
	if _, err := stranger.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the stranger's connection got %v", err)
	}
	if got, _ := exchange(t, vendor, post+"\r\n"); got != "200" {
		t.Errorf("the vendor's connection got %s", got)
	}
}

func TestAConnectionWithLargeHeadersCountsAsSeveral(t *testing.T) {
	t.Parallel()
	served := make(chan struct{})
	s := NewServer(func(ctx *fasthttp.RequestCtx) {
		ReadBody(ctx, 1<<20)
		if ctx.IsGet() {
			served <- struct{}{}
			<-t.Context().Done()
		}
	}, slog.New(slog.DiscardHandler))
	s.SetMaxConnections(3)
	dial := serveForDials(t, s)
	largeBody := post + "Content-Length: 100000\r\n\r\n" + strings.Repeat("x", 100_000)
	largeHeaders := post + "X-Pad: " + strings.Repeat("x", 20_000) + "\r\n\r\n"
	first, second := dial(), dial()
	for _, c := range []net.Conn{first, second, first, second} {
		if got, _ := exchange(t, c, largeBody); got != "200" {
			t.Fatalf("a large body got %s", got)
		}
	}
	third := dial()
	if got, _ := exchange(t, third, largeHeaders); got != "200" {
		t.Errorf("large headers got %s", got)
	}
	if _, err := first.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection got %v", err)
	}
	must(io.WriteString(third, "GET / HTTP/1.1\r\nHost: h\r\n\r\n"))
	<-served
	if got, _ := exchange(t, second, largeHeaders); got != "503 too_many_connections" {
		t.Errorf("with no room left, large headers got %s", got)
	}
}

func TestLargeLoansLeaveRoomForSmallOnes(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	var calls Budget
	jobs := Budget{YieldsTo: &calls}
	for _, loan := range []Loan{{Budget: &jobs}, {Budget: &calls}} {
		if err := loan.Grow(limit, limit); err != nil {
			t.Fatalf("a lone request of the whole limit: %v", err)
		}
	}
	small := 0
	for small < 100 && (&Loan{Budget: &jobs}).Grow(SmallBodyBytes, limit) == nil {
		small++
	}
	if want := limit / 4 / SmallBodyBytes; small != want {
		t.Errorf("%d small bodies got room, not %d", small, want)
	}
}

func TestASenderThatDripsGivesUpItsRoomOnlyWhenItIsNeeded(t *testing.T) {
	t.Parallel()
	var budget Budget
	dial := serveForDials(t, NewServer(func(ctx *fasthttp.RequestCtx) {
		loan := Loan{Budget: &budget}
		loan.Read(ctx, nil, 1<<20, 150_000)
		loan.Release()
	}, slog.New(slog.DiscardHandler)))
	request := fmt.Sprintf("%sContent-Length: 100000\r\n\r\n%s", post, strings.Repeat("x", 100_000))

	slow := dial()
	must(io.WriteString(slow, request[:9000]))
	time.Sleep(stallTime + 2*roomInterval)
	if got, _ := exchange(t, slow, request[9000:]); got != "200" {
		t.Errorf("with room to spare, a slow sender got %s", got)
	}

	must(io.WriteString(slow, request[:9000]))
	relaytest.Eventually(t, "the slow sender to hold room", func() bool { return budget.held.Load() > 0 })
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			if _, err := io.WriteString(slow, "x"); err != nil {
				return
			}
		}
	}()
	if got, _ := exchange(t, dial(), request); got != "200" {
		t.Errorf("beside a slow sender, a request got %s", got)
	}
	if got, _ := exchange(t, slow, ""); got != "503 buffers_full" {
		t.Errorf("the slow sender got %s", got)
	}
}

func TestLargeBodiesWaitForRoomInThePortsBudget(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	var s *Server
	s = NewServer(func(ctx *fasthttp.RequestCtx) {
		if _, ok := ReadBody(ctx, size); ok && s.bodies.held.Load() > portBodiesBytes+size {
			t.Errorf("the bodies take %d bytes", s.bodies.held.Load())
		}
	}, slog.New(slog.DiscardHandler))
	const others = portBodiesBytes - size/2 // which leaves less than one of these needs
	s.bodies.held.Add(others)
	dial := serveForDials(t, s)
	request := fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", post, size, strings.Repeat("x", size))
	var senders sync.WaitGroup
	for range 10 {
		c := dial()
		senders.Go(func() {
			if got, _ := exchange(t, c, request); got != "200" {
				t.Errorf("a body got %s", got)
			}
		})
	}
	senders.Wait()
	if held := s.bodies.held.Load() - others; held != 0 {
		t.Errorf("%d bytes are still held", held)
	}
}
