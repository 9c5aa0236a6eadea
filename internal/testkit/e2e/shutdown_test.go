package e2e

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// heldUpstream answers 200, but only once release is called.
func heldUpstream(t *testing.T) (up *relaytest.Upstream, release func()) {
	released := make(chan struct{})
	return relaytest.NewUpstream(t, func(_ http.ResponseWriter, req *http.Request) {
		select {
		case <-released:
		case <-req.Context().Done():
		}
	}), func() { close(released) }
}

// callInBackground makes a sync call, and then yields its status, or 0 for a broken connection.
func callInBackground(r *relaytest.Relay, route string) <-chan int {
	status, url := make(chan int, 1), r.URL+"/api/v1/relay/"+route
	go func() {
		reply, _ := r.Try(http.MethodPost, url, "call")
		status <- reply.Status
	}()
	return status
}

// terminate sends SIGTERM and waits until the server port has closed.
func terminate(t *testing.T, r *relaytest.Relay) {
	t.Helper()
	r.Signal(syscall.SIGTERM)
	relaytest.Eventually(t, "the server port to close", func() bool {
		c, err := net.Dial("tcp", r.Addr)
		if err == nil {
			c.Close()
		}
		return err != nil
	})
}

func wantCleanExit(t *testing.T, r *relaytest.Relay) {
	t.Helper()
	if code := r.Wait(); code != 0 {
		t.Fatalf("relay exited with %d", code)
	}
}

func TestDuringTheShutdownDelayRelayWorksButIsNotReady(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, "server.shutdown_delay_ms = 600000\n"+up.Route("api"))
	r.Signal(syscall.SIGTERM)
	r.WaitLog("shutting down")
	r.Hangup()
	r.Do(http.MethodGet, "/readyz", "").Want(503)
	r.Admin(http.MethodGet, "/readyz", "").Want(503)
	r.Do(http.MethodGet, "/healthz", "").Want(200)
	r.Do(http.MethodGet, "/api/v1/relay/api", "").Want(200)
	r.WaitStatus(r.Submit("api", "late"), job.Delivered)
}

func TestTheGraceLetsWorkInFlightFinishAndStartsNoMore(t *testing.T) {
	t.Parallel()
	up, release := heldUpstream(t)
	r := relaytest.New(t, "server.shutdown_delay_ms = 10\n"+up.Route("api", "concurrency = 1", "timeout_ms = 600000")).PinPorts().Start()
	first := r.Submit("api", "in flight")
	call := callInBackground(r, "api")
	up.WaitCalls(2)
	r.Submit("api", "waiting")
	terminate(t, r)
	r.Admin(http.MethodGet, "/healthz", "").Want(200)
	release()
	wantCleanExit(t, r)
	if status := <-call; status != http.StatusOK || len(up.Calls()) != 2 {
		t.Errorf("the call got %d, and the upstream %d requests", status, len(up.Calls()))
	}
	r.Start()
	if next := up.WaitCalls(3)[2]; next.Body != "waiting" || r.Record(first).Status != job.Delivered {
		t.Errorf("after the restart came %q, and the first job is %+v", next.Body, r.Record(first))
	}
}

func TestAnAttemptCutByTheEndOfTheGraceIsNotCounted(t *testing.T) {
	t.Parallel()
	for _, drain := range []string{"false", "true"} {
		up := relaytest.NewUpstream(t, relaytest.Hang)
		r := relaytest.Start(t, "server.shutdown_grace_ms = 50\nserver.drain_on_shutdown = "+drain+"\n"+
			up.Route("api", "max_attempts = 1", "timeout_ms = 600000"))
		id := r.Submit("api", "last attempt")
		call := callInBackground(r, "api")
		up.WaitCalls(2)
		r.Stop()
		if status := <-call; status == http.StatusOK {
			t.Error("a call that was cut looked like a success")
		}
		up.Handle(nil)
		r.Start()
		if record := r.WaitStatus(id, job.Delivered); record.AttemptCount != 1 || len(record.Attempts) != 2 || !record.Attempts[0].Uncounted {
			t.Errorf("the job is %+v", record)
		}
	}
}

func TestADrainEmptiesTheQueueButForPausedRoutes(t *testing.T) {
	t.Parallel()
	up, release := heldUpstream(t)
	hooks := relaytest.NewUpstream(t, relaytest.Statuses(503, 200))
	r := relaytest.New(t, "server.shutdown_grace_ms = 600000\nserver.drain_on_shutdown = true\n"+
		up.Route("api", "concurrency = 1", "timeout_ms = 600000", `callback_route = "hooks"`)+
		up.Route("paused")+hooks.Route("hooks", "base_backoff_ms = 50")).PinPorts().Start()
	r.Pause("paused")
	r.Submit("paused", "stays")
	for range 10 {
		r.Submit("api", "goes")
	}
	terminate(t, r)
	release()
	wantCleanExit(t, r)
	if len(up.Calls()) != 10 || len(hooks.Calls()) != 11 {
		t.Errorf("%d jobs and %d attempts at callbacks went before the exit", len(up.Calls()), len(hooks.Calls()))
	}
}

func TestHealthAnswersDuringRecovery(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, up.Route("api", `listen = "127.0.0.1:0"`))
	r.Stop()
	// With a pipe in the place of its first file, recovery lasts until the test feeds it.
	path := filepath.Join(r.DataDir, "FORMAT")
	format, err := os.ReadFile(path)
	if err != nil || os.Remove(path) != nil || syscall.Mkfifo(path, 0o600) != nil {
		t.Fatalf("cannot replace %s with a pipe: %v", path, err)
	}
	r.Launch()
	r.WaitListening()
	r.Hangup()
	for _, send := range []func(string, string, string, ...string) relaytest.Reply{r.Do, r.Admin} {
		send(http.MethodGet, "/healthz", "").Want(200)
		send(http.MethodGet, "/readyz", "").Want(503)
		if reply := send(http.MethodPost, "/api/v1/jobs/api", "").Want(503); reply.ErrorCode() != "starting" || reply.Header.Get("Retry-After") == "" {
			t.Errorf("got %v", reply.Header)
		}
	}
	callWith(t, http.MethodGet, "http://"+r.RouteAddr("api"), "Accept", "*/*", 503)
	if result := r.CLI("health"); result.Code != 0 {
		t.Errorf("relay health: %s", result.Output())
	}

	// The file goes back first, since relay writes to it once it has read the pipe.
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil || os.Remove(path) != nil || os.WriteFile(path, format, 0o600) != nil {
		t.Fatalf("cannot put %s back: %v", path, err)
	}
	if _, err := pipe.Write(format); err != nil || pipe.Close() != nil {
		t.Fatalf("cannot feed the pipe: %v", err)
	}
	r.WaitLog("msg=ready")
	r.Do(http.MethodGet, "/readyz", "").Want(200)
	r.WaitStatus(r.Submit("api", "hello"), job.Delivered)
	if all, starting := r.Metric("relay_refused_total"), r.Metric("relay_refused_total", `{route="api",code="starting"}`); all != 3 || starting != 3 {
		t.Errorf("three calls during recovery are counted as %v, of %v refusals", starting, all)
	}
}

func TestATakenPortStopsTheStartAndNamesItsKey(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.New(t, up.Route("api", "listen = '"+strings.TrimPrefix(up.URL, "http://")+"'"))
	r.Launch()
	if code := r.Wait(); code != 1 || !strings.Contains(r.Log(), "routes.api.listen") {
		t.Errorf("relay exited with %d", code)
	}
}
