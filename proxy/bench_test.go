package proxy

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
)

// Neither the client nor the upstream here allocates, so allocs/op are relay's.

func BenchmarkSyncProxy(b *testing.B) {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	defer ln.Close()
	go func() { _ = fasthttp.Serve(ln, func(ctx *fasthttp.RequestCtx) { ctx.SetBody(ctx.PostBody()) }) }()
	drive(b, startRig(b, routeTo("http://"+ln.Addr().String())), syncPrefix+"r", fasthttp.StatusOK)
}

func BenchmarkIntake(b *testing.B) {
	drive(b, startRig(b, nowhere), jobsPrefix+"r", fasthttp.StatusAccepted)
}

// drive posts 1 KiB bodies over 32 connections for each core.
func drive(b *testing.B, r *rig, target string, status int) {
	text := []byte(request("POST", target, strings.Repeat("x", 1024), "Content-Type: application/json"))
	b.SetParallelism(32)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		w := r.send("")
		_ = w.SetDeadline(time.Time{})
		var resp fasthttp.Response
		for pb.Next() {
			must(w.Write(text))
			if err := resp.Read(w.reader); err != nil || resp.StatusCode() != status {
				b.Errorf("got %d, %v", resp.StatusCode(), err)
				return
			}
		}
	})
}
