//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	largeBody   = 10_000_000
	memoryBound = 512 << 20 / 1e6 // in MB
)

// A strain is a load that would take memory without end if relay had no budget for it.
// It returns the relay that bore it, still running.
type strain struct {
	name      string // of what it has n of
	n         int
	apply     func(b *bench, storage string, n int) (*relay, error)
	localOnly bool // the store has no part in it
}

func boundsPart(b *bench) error {
	strains := []strain{
		{name: "endpoints answer 500 with 32 MiB of zeros in Brotli", n: 1000, apply: (*bench).answerWithBrotli},
		{name: "routes keep answers of 10 MB", n: 3, apply: (*bench).keepLargeAnswers},
		{name: "slow readers of a job of 10 MB", n: 100, apply: (*bench).readSlowly},
		{name: "tenants are each in a cooldown", n: b.jobs / 100 * 66, apply: (*bench).coolTenants, localOnly: true},
		{name: "endpoints hang on events of 10 MB", n: 9, apply: (*bench).hangOnLargeEvents},
	}
	scales := []int{1, 10}
	if b.smoke {
		scales = scales[:1]
	}
	b.note("The most that relay had resident, from its start. Each load runs once as it is, and once ten times as large.")
	b.table("store", "load", "peak MB")
	return b.onBothStores(func(store string, storage func() string) error {
		for _, s := range strains {
			for _, scale := range scales {
				lines, name := storage(), format(scale*s.n)+" "+s.name
				if s.localOnly && lines != "" {
					continue
				}
				err := b.scoped(func() error {
					r, err := s.apply(b, lines, scale*s.n)
					if err != nil {
						return err
					}
					_, peak, err := r.resident()
					b.row(store, name, peak)
					b.under("peak memory while "+name+", on "+store, peak, memoryBound, " MB")
					return err
				})
				if err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
		}
		return nil
	})
}

// startMock serves until the end of the scope, and counts the requests that it has read.
func (b *bench) startMock(answer http.HandlerFunc) (url string, served *atomic.Int64) {
	served = new(atomic.Int64)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body) // a failure shows in relay's records
		served.Add(1)
		answer(w, req)
	}))
	// A real upstream buffers on a machine of its own. Here, a thousand full send buffers
	// would use up the kernel's memory for TCP, and stall every other socket.
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			_ = conn.(*net.TCPConn).SetWriteBuffer(128 * kib) // without it the run is only slower
		}
	}
	server.Start()
	b.atEnd(server.Close)
	return server.URL, served
}

func (b *bench) awaitServed(served *atomic.Int64, n int) error {
	return b.await(fmt.Sprintf("%d requests to arrive", n), 10*time.Millisecond, 10*time.Minute, func() (bool, error) { return served.Load() >= int64(n), nil })
}

// eventExchange sends an event to each tenant of putEndpoints in turn, from the first.
func eventExchange(first int, body []byte, check func([]byte) (bool, error)) exchange {
	return exchange{check: check, request: func(n int) []byte {
		return post("/api/v1/events/hooks", body, "X-Relay-Event: invoice.paid", fmt.Sprintf("X-Relay-Tenant: customer-%d", first+n))
	}}
}

func (b *bench) answerWithBrotli(storage string, endpoints int) (*relay, error) {
	bomb := fasthttp.AppendBrotliBytesLevel(nil, make([]byte, 32<<20), 5)
	bomb[0] |= 0b1111 // the largest window
	url, served := b.startMock(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "br")
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = w.Write(bomb)
	})
	r, err := b.startRelay(relayOptions{storage: storage, tables: endpointsRoute})
	if err != nil {
		return nil, err
	}
	if err := b.putEndpoints(r, endpoints, func(i int) (string, string) { return fmt.Sprint("e", i), url }); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.pause("hooks"), b.fill(r.subject(eventExchange(0, payload(kib), acks{}.check(""))), "", endpoints), r.resume("hooks")); err != nil {
		return nil, err
	}
	return r, b.awaitServed(served, endpoints)
}

// keepLargeAnswers fills every route's places at once, and then lets 2 GB of answers through.
func (b *bench) keepLargeAnswers(storage string, routes int) (*relay, error) {
	const jobsEach, answers = 70, 200
	answer := payload(largeBody)
	url, served := b.startMock(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer) })
	var names []string
	var tables strings.Builder
	for i := range routes {
		names = append(names, fmt.Sprint("kept", i))
		fmt.Fprintf(&tables, "[routes.kept%d]\nurl = %q\nkeep_ms = 3600000\n", i, url)
	}
	r, err := b.startRelay(relayOptions{storage: storage, tables: tables.String()})
	if err != nil {
		return nil, err
	}
	each := func(do func(string) error) (err error) {
		for _, name := range names {
			err = cmp.Or(err, do(name))
		}
		return err
	}
	if err := cmp.Or(each(r.pause), b.fill(r.subject(jobExchange(kib, names...)), "", jobsEach*routes), each(r.resume)); err != nil {
		return nil, err
	}
	return r, b.await("the answers to be kept", 100*time.Millisecond, 10*time.Minute, func() (bool, error) {
		var kept struct{ Total int }
		err := r.callJSON(http.MethodGet, "/api/v1/requests?status=delivered&limit=1", "", &kept)
		return kept.Total >= answers && served.Load() >= answers, err
	})
}

// readSlowly asks for one job on both ports, and then reads a little of each reply now and then.
func (b *bench) readSlowly(storage string, readers int) (*relay, error) {
	r, err := b.startRelay(relayOptions{storage: storage})
	if err != nil {
		return nil, err
	}
	resp, err := http.Post("http://"+r.addr.String()+"/api/v1/jobs/parked", "application/json", bytes.NewReader(payload(largeBody)))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var receipt struct {
		ID string `json:"job_id"`
	}
	if err := cmp.Or(json.NewDecoder(resp.Body).Decode(&receipt), r.expectPending(1)); err != nil {
		return nil, err
	}
	conns := make([]net.Conn, readers)
	for i := range conns {
		addr, path := r.addr, "/api/v1/jobs/"
		if i%2 == 1 {
			addr, path = r.admin, "/api/v1/requests/"
		}
		if conns[i], err = net.Dial("tcp", addr.String()); err != nil {
			return nil, err
		}
		b.atEnd(func() { conns[i].Close() })
		if _, err := fmt.Fprintf(conns[i], "GET %s%s HTTP/1.1\r\nHost: localhost\r\n\r\n", path, receipt.ID); err != nil {
			return nil, err
		}
	}
	piece := make([]byte, kib)
	for range 15 {
		time.Sleep(b.round)
		for _, conn := range conns {
			_ = conn.SetReadDeadline(time.Now().Add(100 * time.Microsecond))
			_, _ = conn.Read(piece) // relay may have a reader wait, or refuse it
		}
	}
	return r, r.checkRunning()
}

// coolTenants makes one call for each tenant, which gets a 429 that asks for fifteen minutes.
func (b *bench) coolTenants(storage string, tenants int) (*relay, error) {
	r, err := b.startRelay(relayOptions{storage: storage, tables: fmt.Sprintf(
		"[routes.crm]\nurl = \"http://%v/busy\"\nper_tenant = { shared_cooldown = true }", b.upstream.addr)})
	if err != nil {
		return nil, err
	}
	calls := exchange{
		request: func(n int) []byte { return post("/api/v1/relay/crm", nil, fmt.Sprint("X-Relay-Tenant: customer-", n)) },
		check:   httpCheck("HTTP/1.1 429 ", func(body []byte) bool { return string(body) == "busy" }),
	}
	return r, b.fill(r.subject(calls), "", tenants)
}

// hangOnLargeEvents also judges how long one healthy endpoint waits meanwhile.
func (b *bench) hangOnLargeEvents(storage string, endpoints int) (*relay, error) {
	hanging, served := b.startMock(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	healthy, err := b.startReceiver()
	if err != nil {
		return nil, err
	}
	r, err := b.startRelay(relayOptions{storage: storage, tables: endpointsRoute})
	if err != nil {
		return nil, err
	}
	err = b.putEndpoints(r, endpoints+1, func(i int) (string, string) {
		if i == endpoints {
			return "well", healthy.url
		}
		return fmt.Sprint("ill-", i), hanging
	})
	if err != nil {
		return nil, err
	}
	large := r.subject(eventExchange(0, payload(largeBody), acks{}.check("")))
	if _, err := b.measure(large, "", load{conns: 2, duration: 10 * time.Minute, count: endpoints}); err != nil {
		return nil, err
	}
	if err := b.awaitServed(served, 1); err != nil {
		return nil, err
	}
	time.Sleep(b.round)
	acked := acks{}
	if err := b.fill(r.subject(eventExchange(endpoints, payload(kib), acked.check(""))), "", 1); err != nil {
		return nil, err
	}
	waits, err := b.waits(healthy, acked)
	b.under(fmt.Sprintf("a healthy endpoint's wait beside %d that hang on 10 MB", endpoints), waits.percentile(100), 100, " ms")
	return r, err
}
