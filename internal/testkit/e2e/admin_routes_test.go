package e2e

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"relay/internal/api"
	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func (in incident) route(name string) api.Route {
	in.t.Helper()
	var reply struct{ Items []api.Route }
	in.GetJSON("/api/v1/routes", &reply)
	i := slices.IndexFunc(reply.Items, func(r api.Route) bool { return r.Name == name })
	if i < 0 {
		in.t.Fatalf("no route %s in %+v", name, reply.Items)
	}
	return reply.Items[i]
}

func TestRecordsRoutesMetricsAndStatusSayWhyAJobWaits(t *testing.T) {
	t.Parallel()
	ok, down := relaytest.NewUpstream(t, nil), relaytest.NewUpstream(t, relaytest.Statuses(503))
	const longWait = "base_backoff_ms = 86400000\nmax_backoff_ms = 86400000"
	config := ok.Route("pause") + ok.Route("delay") + ok.Route("order") + ok.Route("limit", "rate_per_second = 0.001") +
		down.Route("backoff", longWait) + down.Route("breaker", "breaker_failures = 1", "breaker_cooldown_ms = 3600000")
	in := incident{relaytest.Start(t, config+ok.Route("route_missing")), t, ok}

	in.Pause("pause")
	in.Pause("route_missing")
	in.WaitStatus(in.Submit("limit", "takes the token"), job.Delivered)
	in.Do("POST", "/api/v1/relay/breaker", "opens it").Want(503)
	in.Submit("order", "first", "X-Relay-Order-Key: k", "X-Relay-Delay-Ms: 3600000")
	waiting := map[job.Reason]string{
		job.ForPause:        in.Submit("pause", "x"),
		job.ForDelay:        in.Submit("delay", "x", "X-Relay-Delay-Ms: 3600000"),
		job.ForOrder:        in.Submit("order", "second", "X-Relay-Order-Key: k"),
		job.ForLimit:        in.Submit("limit", "x"),
		job.ForBackoff:      in.Submit("backoff", "x"),
		job.ForBreaker:      in.Submit("breaker", "x"),
		job.ForRouteMissing: in.Submit("route_missing", "x"),
	}
	in.WriteConfig(config)
	in.wantReply("/api/v1/reload", "", `{"status":"reloaded","restart_needed":[]}`)

	for reason, id := range waiting {
		name := string(reason) // each route is named for its reason
		relaytest.Eventually(t, "a job to wait for "+name, func() bool { return in.Record(id).WaitingFor == reason })
		if got := in.page("/api/v1/requests?route=" + name).Items[0].WaitingFor; got != reason {
			t.Errorf("the list says %q, want %q", got, reason)
		}
		want := map[job.Reason]int{reason: 1}
		if reason == job.ForOrder {
			want[job.ForDelay] = 1
		}
		if r := in.route(name); !maps.Equal(r.Waiting, want) || r.Pending != len(want) {
			t.Errorf("route %+v, want waiting %v", r, want)
		}
		if got := in.Metric("relay_jobs_waiting", `route="`+name+`"`, `reason="`+name+`"`); got != 1 {
			t.Errorf("relay_jobs_waiting for %s is %v", name, got)
		}
	}
	if r := in.route("breaker"); r.Breaker != "open" || in.Metric("relay_breaker_open", `route="breaker"`) != 1 {
		t.Errorf("the open breaker's route: %+v", r)
	}
	status := in.wantCLI(0, "status").Stdout
	for reason := range waiting {
		wantText(t, status, string(reason)+" 1")
	}
	wantText(t, status, "relay routes resume pause", "route_missing is not in the configuration", "breaker open")
}

func TestJobsThatATenantsLimitHoldsCountAsWaiting(t *testing.T) {
	t.Parallel()
	ok, down := relaytest.NewUpstream(t, nil), relaytest.NewUpstream(t, relaytest.Statuses(503))
	silent := relaytest.NewUpstream(t, relaytest.Hang)
	in := incident{relaytest.Start(t, ok.Route("rate", "per_tenant = { rate_per_second = 0.001 }")+
		silent.Route("concurrency", "per_tenant = { concurrency = 1 }")+
		down.Route("breaker", "max_attempts = 1", "per_tenant = { breaker_failures = 1, breaker_cooldown_ms = 3600000 }")), t, ok}
	const tenant = "X-Relay-Tenant: acme"
	for route, c := range map[string]struct {
		first  job.Status
		second job.Reason
	}{"rate": {job.Delivered, job.ForLimit}, "concurrency": {job.Delivering, job.ForLimit}, "breaker": {job.Dead, job.ForBreaker}} {
		in.WaitStatus(in.Submit(route, "first", tenant), c.first)
		id := in.Submit(route, "second", tenant)
		relaytest.Eventually(t, "a job to wait on "+route, func() bool { return in.Record(id).WaitingFor == c.second })
		if got := in.route(route).Waiting; !maps.Equal(got, map[job.Reason]int{job.ForLimit: 1}) {
			t.Errorf("route %s counts %v as waiting", route, got)
		}
	}
	in.Kill() // a graceful stop would wait for the silent upstream
}

func TestAdminPausesRoutesAndKnowsOneThatIsGoneButHasJobs(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	dead := in.kill("hooks", "503")
	in.wantReply("/api/v1/routes/mail/pause", "", `{"status":"paused","route":"mail","paused":true}`)
	id := in.Submit("mail", "x")
	in.Do("GET", "/api/v1/relay/mail", "").Want(200)

	in.WriteConfig(in.up.Route("mail"))
	in.Restart()
	if r := in.route("mail"); !r.Paused || r.Mode != "both" || r.Pending != 1 || r.OldestPendingAgeMs == 0 || r.Origin != in.up.URL || r.Breaker != "closed" {
		t.Errorf("the paused route: %+v", r)
	}
	if r := in.route("hooks"); r.Mode != "missing" || r.Dead != 1 {
		t.Errorf("the removed route: %+v", r)
	}
	in.wantReply("/api/v1/routes/mail/resume", "", `{"status":"resumed","route":"mail","paused":false}`)
	in.WaitStatus(id, job.Delivered)
	in.wantRefusal("POST", "/api/v1/routes/mial/pause", "", 404, "unknown_route")
	in.wantReply("/api/v1/dlq/discard", `{"route":"hooks"}`, `{"status":"discarded","count":1}`)
	in.WaitStatus(dead, job.Discarded)
}

func TestMetricsPassPromtoolAndAgreeWithStats(t *testing.T) {
	t.Parallel()
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("promtool is not installed (Debian's prometheus package)")
	}
	in := startIncident(t)
	in.WaitStatus(in.Submit("mail", "x"), job.Delivered)
	in.kill("mail", "503")
	in.kill("mail", "drop")
	in.Pause("hooks")
	in.Submit("hooks", "x")

	var s api.Stats
	relaytest.Eventually(t, "the totals", func() bool { in.GetJSON("/api/v1/stats", &s); return s.Dead == 2 && s.Delivered == 1 })
	counts := s.AckSeconds.Counts
	if s.Accepted != 4 || s.AttemptsSucceeded != 1 || s.AttemptsFailed != 2 || !s.StorageWritable || s.Version == "" ||
		len(counts) != len(s.AckSeconds.Bounds)+1 || counts[len(counts)-1] != 4 || !slices.IsSorted(counts) {
		t.Errorf("stats: %+v", s)
	}

	text := in.Admin("GET", "/metrics", "").Want(200).Body
	wantText(t, text, `relay_dlq_jobs{route="mail"} 2`, `relay_jobs_pending{route="hooks"} 1`, `relay_route_paused{route="hooks"} 1`,
		`relay_oldest_pending_age_seconds{route="mail"} 0`, `relay_jobs_accepted_total{route="mail"} 3`, "relay_storage_writable 1",
		"# TYPE relay_ack_duration_seconds histogram", "# TYPE relay_upstream_duration_seconds histogram",
		"# TYPE relay_wal_fsync_duration_seconds histogram", "relay_wal_bytes", "relay_wal_damaged_records_total",
		"go_goroutines", "process_cpu_seconds_total")
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(text)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func TestEveryAdminCallNeedsCredentialsAndTheProbesNone(t *testing.T) {
	t.Parallel()
	in := startIncident(t, "RELAY_ADMIN_PASSWORD=open sesame")
	for _, path := range []string{"requests", "requests/x", "dlq", "dlq/summary", "dlq/export", "routes", "stats"} {
		in.wantRefusal("GET", "/api/v1/"+path, "", 401, "unauthorized")
	}
	for _, path := range []string{"requests/x/replay", "requests/x/cancel", "dlq/replay", "dlq/discard", "routes/mail/pause", "routes/mail/resume", "reload"} {
		in.wantRefusal("POST", "/api/v1/"+path, "{}", 401, "unauthorized")
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/openapi.json", "/ui/"} {
		in.Admin("GET", path, "").Want(200)
	}
	for _, path := range []string{"/", "/ui"} {
		if to := in.Admin("GET", path, "").Want(302).Header.Get("Location"); to != "ui/" { // relative, so that a proxy may add a prefix
			t.Errorf("%s leads to %q", path, to)
		}
	}
}
