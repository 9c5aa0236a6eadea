package upstream

import (
	"crypto/tls"
	"testing"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func TestAReloadKeepsTheConnectionsAndTokenThatAreStillRight(t *testing.T) {
	s, trust, conns := startTLS(t, tls.NoClientCert)
	issuer := relaytest.NewUpstream(t, issuing(3600))
	var r *Client
	var changes []func(*config.Route)
	for i, step := range []struct {
		change        func(*config.Route)
		conns, tokens int
	}{
		{withOAuth2(issuer.URL), 1, 1},
		{func(*config.Route) {}, 1, 1},
		{func(r *config.Route) { r.MaxAttempts, r.Headers = 9, map[string]string{"A": "b"} }, 1, 1},
		{func(r *config.Route) { r.OAuth2.ClientSecret = "rotated" }, 1, 2},
		{func(r *config.Route) { r.TLS.Certificates = s.TLS.Certificates }, 2, 3},
	} {
		changes = append(changes, step.change)
		fresh := withTLS(&tls.Config{RootCAs: trust.RootCAs.Clone()})
		r = reload(t, r, s.URL, append([]func(*config.Route){fresh}, changes...)...)
		deliver(t, r, newJob(), job.Succeed)
		if int(conns.Load()) != step.conns || len(issuer.Calls()) != step.tokens {
			t.Errorf("after step %d there were %d connections and %d tokens", i, conns.Load(), len(issuer.Calls()))
		}
	}
}
