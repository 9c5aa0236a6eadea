package upstream

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"relay/internal/job"
)

const ok = "HTTP/1.1 200 OK\r\n"

func TestA204ThatAnnouncesABodyCostsItsConnection(t *testing.T) {
	up := canned(t, "HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n", true)
	r := routeTo(t, up.url)
	if deliver(t, r, newJob(), job.Succeed); r.Transport.CountIdle() != 0 {
		t.Error("the connection was kept, though the body may yet come")
	}
}

// corked holds back what is written, so that several TLS records arrive as one segment.
type corked struct {
	net.Conn
	held *bytes.Buffer
}

func (c *corked) Write(p []byte) (int, error) {
	if c.held != nil {
		return c.held.Write(p)
	}
	return c.Conn.Write(p)
}

func TestASurplusTLSRecordIsNotTakenForTheNextResponse(t *testing.T) {
	s, trust, _ := startTLS(t, tls.NoClientCert)
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	defer ln.Close()
	go func() {
		for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
			defer c.Close()
			raw := &corked{Conn: c}
			secure := tls.Server(raw, &tls.Config{Certificates: s.TLS.Certificates})
			must(io.ReadAll(must(http.ReadRequest(bufio.NewReader(secure))).Body))
			raw.held = new(bytes.Buffer)
			must(io.WriteString(secure, ok+"Content-Length: 5\r\n\r\nhello"))
			must(io.WriteString(secure, ok+"Content-Length: 5\r\n\r\nstale"))
			must(raw.held.WriteTo(c))
		}
	}()
	r := routeTo(t, "https://"+ln.Addr().String(), withTLS(trust))
	for range 2 {
		j := newJob()
		if deliver(t, r, j, job.Succeed); j.LastAttempt().ResponseBody != "hello" {
			t.Errorf("the attempt is %+v", j.LastAttempt())
		}
	}
}

func TestA2xxWhoseRestIsUnreadableIsNotSentAgain(t *testing.T) {
	for _, rest := range []string{
		"Content-Length: 1000\r\n\r\nhello",
		"Content-Length: many\r\n\r\nhello",
		"Content-Length: -1\r\n\r\n",
		"Transfer-Encoding: chunked\r\n\r\nhello\r\n",
		"Transfer-Encoding: chunked\r\n\r\n2\r\nhello\r\n0\r\n\r\n",
		"X-Big: " + strings.Repeat("x", 64<<10) + "\r\n\r\n",
		"Content-Ty",
		"Content-Type: text/plain\r\n",
	} {
		r, j := routeTo(t, canned(t, ok+rest, false).url), newJob()
		deliver(t, r, j, job.Succeed)
		if last := j.LastAttempt(); last.StatusCode != http.StatusOK || !strings.Contains(last.Error, "broke off") || j.OutcomeUnknown || r.Transport.CountIdle() > 0 {
			t.Errorf("%.40q leaves %+v", rest, j.Progress)
		}
	}
}
