package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// sendAndStall opens a connection that sends text and no more.
func sendAndStall(t *testing.T, addr, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(relaytest.Patience))
	_, _ = io.WriteString(conn, text) // relay may have closed it already
	return conn
}

func TestIdleConnectionsToOnePortStarveNothing(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		app := relaytest.NewUpstream(t, nil)
		r := relaytest.New(t, storage+relaytest.InboundTOML+app.Route("in", verifyTOML("github"))+app.Route("a", "max_attempts = 1"))
		r.Binary, r.Args = "sh", []string{"-c", `ulimit -n 256 && exec "$0" serve`, r.Binary}
		r.Start()
		for range 300 {
			sendAndStall(t, r.Addr, "")
		}
		for range 50 {
			sendAndStall(t, r.AdminAddr, "GET /healthz HTTP/1.1\r\n")
			sendAndStall(t, r.InboundAddr(), "POST /api/v1/webhook/in HTTP/1.1\r\nHost: h\r\nContent-Length: 20000\r\n\r\n"+strings.Repeat("x", 9000))
		}

		for _, addr := range []string{r.Addr, r.AdminAddr, r.InboundAddr()} {
			reply, err := io.ReadAll(sendAndStall(t, addr, "GET /healthz HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n"))
			if !strings.HasPrefix(string(reply), "HTTP/1.1 200") {
				t.Fatalf("/healthz on %s got %q (%v)", addr, reply, err)
			}
		}
		ids := []string{r.Webhook("in", "{}", signedByGitHub("{}")...).Want(http.StatusOK).JobID()}
		for range 50 {
			ids = append(ids, r.Submit("a", "{}"))
		}
		app.WaitIDs(ids...)
		r.WaitLog("port=server code=too_many_connections")
		if n := r.Metric("relay_refused_total", `code="too_many_connections"`); n < 200 || strings.Contains(r.Log(), "too many open files") {
			t.Errorf("%v connections were turned away, or relay ran out of descriptors", n)
		}
	})
}

func TestAPortThatIsFullOfCallsRefusesTheNextAndCutsNone(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	up := relaytest.NewUpstream(t, func(_ http.ResponseWriter, req *http.Request) {
		select {
		case <-release:
		case <-req.Context().Done():
		}
	})
	r := relaytest.Start(t, "server.max_connections = 3\n"+up.Route("a", "timeout_ms = 600000"))
	var calls []net.Conn
	for range 3 {
		calls = append(calls, sendAndStall(t, r.Addr, "GET /api/v1/relay/a HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"))
	}
	up.WaitCalls(3)
	relaytest.Eventually(t, "a 503", func() bool { // on a busy machine the connection may be closed first
		reply, err := r.Try("POST", r.URL+"/api/v1/jobs/a", "{}")
		return err == nil && reply.Want(http.StatusServiceUnavailable).ErrorCode() == "too_many_connections"
	})
	close(release)
	for _, call := range calls {
		if reply, err := io.ReadAll(call); !strings.HasPrefix(string(reply), "HTTP/1.1 200") {
			t.Errorf("a call in flight got %q (%v)", reply, err)
		}
	}
	if n := r.Metric("relay_jobs_accepted_total"); n != 0 {
		t.Errorf("%v refused jobs were accepted", n)
	}
}

func TestStalledSendersGiveUpTheRoomForBodies(t *testing.T) {
	t.Parallel()
	app := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, "server.max_buffered_bytes = 250000\n"+relaytest.InboundTOML+app.Route("a")+app.Route("in", verifyTOML("github")))
	start := func(path string, size, sent int) string {
		return fmt.Sprintf("POST /api/v1/%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, size, strings.Repeat("x", sent))
	}
	var stalled []net.Conn
	for _, path := range []string{"relay/a", "jobs/a"} {
		stalled = append(stalled, sendAndStall(t, r.Addr, start(path, 125_000, 9000)))
	}
	for range 3 { // each gets room for all of it
		sendAndStall(t, r.InboundAddr(), start("webhook/in", 25<<20, 8<<20+1))
	}

	var senders sync.WaitGroup
	senders.Go(func() {
		if _, err := r.TrySubmit("a", strings.Repeat("x", 200_000)); err != nil {
			t.Error(err)
		}
	})
	defer senders.Wait()
	body := strings.Repeat("x", 1<<20)
	r.WaitStatus(r.Webhook("in", body, signedByGitHub(body)...).Want(http.StatusOK).JobID(), job.Delivered)
	for _, conn := range stalled {
		if reply, err := io.ReadAll(conn); !strings.HasPrefix(string(reply), "HTTP/1.1 503") {
			t.Errorf("a stalled sender got %q (%v)", reply, err)
		}
	}
}
