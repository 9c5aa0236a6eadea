package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http/httpproxy"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// startTLS returns an HTTPS mock, a configuration that trusts it, and its count of connections.
func startTLS(t *testing.T, clientAuth tls.ClientAuthType) (*httptest.Server, *tls.Config, *atomic.Int32) {
	conns := new(atomic.Int32)
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		<-time.After(20 * time.Millisecond) // TLS has to survive the deadline that starts the watch
		_, _ = io.WriteString(w, req.Host)
	}))
	s.TLS, s.EnableHTTP2 = &tls.Config{ClientAuth: clientAuth, NextProtos: []string{"h2", "http/1.1"}}, true
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			conns.Add(1)
		}
	}
	s.StartTLS()
	t.Cleanup(s.Close)
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	return s, &tls.Config{RootCAs: roots}, conns
}

func withTLS(cfg *tls.Config) func(*config.Route) { return func(r *config.Route) { r.TLS = cfg } }

func TestHTTPSIsVerifiedAndKeptAlive(t *testing.T) {
	s, trust, conns := startTLS(t, tls.NoClientCert)
	r := routeTo(t, s.URL, withTLS(trust))
	for _, size := range []int{1, 1, 1 << 20, 1} {
		j := newJob()
		j.Body = make([]byte, size)
		deliver(t, r, j, job.Succeed)
	}
	if conns.Load() != 1 {
		t.Errorf("four attempts took %d connections", conns.Load())
	}
	s.CloseClientConnections()
	deliver(t, r, newJob(), job.Succeed)

	j := newJob()
	if deliver(t, routeTo(t, s.URL), j, job.Retry); j.OutcomeUnknown || !strings.Contains(j.LastAttempt().Error, "certificate") {
		t.Errorf("an unknown CA gives %+v", j.Progress)
	}
}

func TestMutualTLS(t *testing.T) {
	s, trust, _ := startTLS(t, tls.RequireAnyClientCert)
	deliver(t, routeTo(t, s.URL, withTLS(trust)), newJob(), job.Retry)
	trust.Certificates = s.TLS.Certificates
	deliver(t, routeTo(t, s.URL, withTLS(trust)), newJob(), job.Succeed)
}

func TestSilentHandshakeTimesOutWithNothingSent(t *testing.T) {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	defer ln.Close()
	j := newJob()
	deliver(t, routeTo(t, "https://"+ln.Addr().String(), func(r *config.Route) { r.Timeout = 50 * time.Millisecond }), j, job.Retry)
	if j.OutcomeUnknown || !strings.HasPrefix(j.LastAttempt().Error, "timeout") {
		t.Errorf("the job is left as %+v", j.Progress)
	}
}

// viaProxy returns a route whose host only the proxy knows; it is never resolved.
func viaProxy(t *testing.T, proxies httpproxy.Config, rawURL string, tweaks ...func(*config.Route)) *Client {
	c := NewClient(configFor(rawURL, tweaks...), proxies, "relay/1.2.3", nil)
	t.Cleanup(c.Transport.Close)
	return c
}

func TestPlainRequestsGoThroughTheProxy(t *testing.T) {
	proxy := relaytest.NewUpstream(t, nil)
	env := httpproxy.Config{HTTPProxy: strings.Replace(proxy.URL, "//", "//user:pass@", 1), NoProxy: "direct.invalid"}
	deliver(t, viaProxy(t, env, "http://upstream.invalid/v1?a=1"), newJob(), job.Succeed)
	if call := proxy.Calls()[0]; call.URI != "http://upstream.invalid/v1?a=1" || call.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwYXNz" {
		t.Errorf("the proxy got %+v", call)
	}
	if viaProxy(t, env, "http://api.direct.invalid").destination.Proxy != nil {
		t.Error("NO_PROXY is ignored")
	}
	j := newJob()
	deliver(t, viaProxy(t, httpproxy.Config{HTTPProxy: strings.Replace(proxy.URL, "http", "socks5", 1)}, "http://upstream.invalid"), j, job.Retry)
	if !strings.Contains(j.LastAttempt().Error, "HTTP_PROXY") {
		t.Errorf("a SOCKS proxy gives %+v", j.LastAttempt())
	}
}

func TestHTTPSIsTunnelledThroughTheProxy(t *testing.T) {
	s, trust, _ := startTLS(t, tls.NoClientCert)
	const host = "example.com" // the name in the mock's certificate; the proxy leads it to the mock
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodConnect || req.Host != host+":443" || req.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwYXNz" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far := must(net.Dial("tcp", s.Listener.Addr().String()))
		defer far.Close()
		near, _, _ := w.(http.Hijacker).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	defer proxy.Close()

	j := newJob()
	deliver(t, viaProxy(t, httpproxy.Config{HTTPSProxy: strings.Replace(proxy.URL, "//", "//user:pass@", 1)}, "https://"+host, withTLS(trust)), j, job.Succeed)
	if j.LastAttempt().ResponseBody != host {
		t.Errorf("the attempt is %+v", j.LastAttempt())
	}
	deliver(t, viaProxy(t, httpproxy.Config{HTTPSProxy: proxy.URL}, "https://"+host, withTLS(trust)), j, job.Retry)
	if j.OutcomeUnknown || !strings.Contains(j.LastAttempt().Error, "407") {
		t.Errorf("a refused tunnel gives %+v", j.Progress)
	}
}

// renegotiating is a server that asks for the client's certificate once it has
// a request, as IIS does. Go's own server cannot. It prints its port.
const renegotiating = `
const pem = process.env.PEM;
const server = require("https").createServer({ cert: pem, key: pem, maxVersion: "TLSv1.2" }, (req, res) => {
	const hasCertificate = () => Boolean(req.socket.getPeerCertificate().raw);
	const answer = () => res.writeHead(hasCertificate() ? 200 : 403).end();
	const ask = () => req.socket.renegotiate({ requestCert: true, rejectUnauthorized: false }, answer);
	req.resume().on("end", () => setTimeout(hasCertificate() ? answer : ask, 8));
}).listen(0, "127.0.0.1", () => console.log(server.address().port));`

func TestAClientCertificateAskedForByRenegotiating(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("node is not installed")
	}
	s, trust, _ := startTLS(t, tls.NoClientCert)
	pair := s.TLS.Certificates[0]
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})...)
	server := exec.CommandContext(t.Context(), "node", "-e", renegotiating)
	server.Env = append(os.Environ(), "PEM="+string(text))
	output := must(server.StdoutPipe())
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	var port string
	must(fmt.Fscan(output, &port))

	j := newJob()
	if deliver(t, routeTo(t, "https://127.0.0.1:"+port, withTLS(trust)), j, job.Retry); j.LastAttempt().StatusCode != http.StatusForbidden {
		t.Errorf("without a certificate the attempt is %+v", j.LastAttempt())
	}
	trust.Certificates = s.TLS.Certificates
	for _, size := range []int{10, 100_000} {
		r := routeTo(t, "https://127.0.0.1:"+port, withTLS(trust))
		deliver(t, r, jobOfSize(size), job.Succeed)
		deliver(t, r, jobOfSize(size), job.Succeed)
	}
}
