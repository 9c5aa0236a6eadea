package interop

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

func testBehindRoundRobinThePagesShowTheWholeFleet(t *testing.T, chromium context.Context) {
	db, up := pgtest.New(t), relaytest.NewUpstream(t, relaytest.Statuses(http.StatusBadGateway))
	config := fmt.Sprintf("storage.postgres_url = %q\n", db.URL) + relaytest.InboundTOML + up.Route("pay", "max_sync_attempts = 1") +
		up.Route("stripe", `verify = { scheme = "stripe", secrets = ["whsec_1"] }`) + up.Route("github", `verify = { scheme = "github", secrets = ["s3cret"] }`)
	gone, idle := relaytest.Start(t, config), relaytest.Start(t, config)
	b := openBrowser(t, chromium, idle) // before the incident, since health is of the last minute
	for range 3 {
		gone.Do("GET", "/api/v1/relay/pay", "").Want(http.StatusBadGateway)
		gone.Webhook("github", "unsigned").Want(http.StatusUnauthorized)
	}
	gone.Stop()
	idle.Webhook("github", "unsigned").Want(http.StatusUnauthorized)
	fresh := relaytest.Start(t, "server.deliver = false\n"+config+"max_attempts = 7\n")
	for _, r := range []*relaytest.Relay{idle, fresh} { // the list may be five seconds behind
		relaytest.Eventually(t, "each relay to list the two that are left", func() bool {
			var fleet struct{ Items []struct{ Delivers bool } }
			r.GetJSON("/api/v1/fleet", &fleet)
			return len(fleet.Items) == 2 && fleet.Items[0].Delivers != fleet.Items[1].Delivers
		})
	}

	var turn atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(req *httputil.ProxyRequest) {
		req.SetURL(&url.URL{Scheme: "http", Host: []string{idle.AdminAddr, fresh.AdminAddr}[turn.Add(1)%2]})
		req.Out.Host = req.In.Host
	}, ErrorHandler: func(http.ResponseWriter, *http.Request, error) {}})
	t.Cleanup(balancer.Close)
	b.base = balancer.URL

	b.visit("/ui/")
	b.see("Failing", "502 Bad Gateway", "Failed attempts 3", "4 events rejected, last at", "Relays 2 1 configured differently", "This page is served by")
	b.await(`/Configuration differs\s+Does not deliver/.test(document.querySelector(".relays tbody tr").innerText)`)
	b.lacks("ACK latency")
	b.eval(`(() => {
		const shown = () => [...document.querySelectorAll(".routes, .legend, .tiles")].map((e) => e.innerText).join();
		window.versions = new Set([shown()]);
		window.servers = new Set();
		new MutationObserver(() => {
			versions.add(shown());
			servers.add(document.querySelector("[data-key=Relays] header small").innerText);
		}).observe(document.body, { subtree: true, childList: true, characterData: true });
		window.loads = 0;
	})()`)
	// A return to the tab loads all again.
	relaytest.Eventually(t, "both relays to have served the page several times", func() bool {
		b.eval(`(performance.clearResourceTimings(), document.dispatchEvent(new Event("visibilitychange")))`)
		b.await(`["routes", "fleet", "history"].every((call) => performance.getEntriesByType("resource").some((e) => e.name.includes(call)))`)
		return b.eval("++loads >= 6 && servers.size === 2") == "true"
	})
	b.want("versions.size", "1")

	b.visit("/ui/routes/github")
	b.see("No signature", "in the last day")
	b.await(`/\d\d:\d\d\s+4$/.test(document.querySelector(".rejections tbody tr").innerText.trim())`)
	b.visit("/ui/routes/stripe")
	b.see("No rejection is on record")

	db.Stop()
	b.base = idle.AdminURL
	b.visit("/ui/")
	b.see("The database is away", "has seen itself", "1 event rejected", "alone", "Configuration differs")
	b.lacks("Backlog")
	b.click("github")
	b.see("The database is away", "No signature")
	b.offersNo("Pause")
}
