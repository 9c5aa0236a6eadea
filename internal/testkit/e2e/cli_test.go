package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantExit(t *testing.T, result relaytest.Result, code int, parts ...string) relaytest.Result {
	t.Helper()
	if result.Code != code {
		t.Errorf("exit status %d, want %d:\n%s", result.Code, code, result.Output())
	}
	wantText(t, result.Output(), parts...)
	return result
}

// wantCLI runs a command line whose arguments hold no spaces, and expects parts in its output.
func (in incident) wantCLI(code int, line string, parts ...string) relaytest.Result {
	in.t.Helper()
	return wantExit(in.t, in.CLI(strings.Fields(line)...), code, parts...)
}

func decodeOutput[T any](t *testing.T, result relaytest.Result) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &v); err != nil {
		t.Fatalf("%v in:\n%s", err, result.Output())
	}
	return v
}

func TestCLIWalksThroughAnOutage(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	first, second, third := in.kill("mail", "503"), in.kill("mail", "503"), in.kill("mail", "503")
	dropped, invalid := in.kill("mail", "drop"), in.kill("hooks", "422")

	in.wantCLI(0, "status", "mail", "hooks", "5 jobs in the DLQ")
	in.wantCLI(0, "dlq summary", "503 Service Unavailable", "0 (no response)")
	in.wantCLI(0, "dlq list --route mail --dead-since 1h --limit 2", dropped, third, "2 of 4", "--cursor "+third)
	if p := decodeOutput[adminPage](t, in.wantCLI(0, "--json dlq list --status-code 503 --cursor "+second)); p.Total != 3 || p.ids()[0] != first {
		t.Errorf("the page after %s: %+v", second, p)
	}
	in.wantCLI(0, "dlq inspect "+first, "upstream says no", "X-Answer: 503", "payload")
	in.wantCLI(0, "requests inspect "+dropped, "the upstream may have acted")
	if lines := strings.Count(in.wantCLI(0, "dlq export --route mail", first).Stdout, "\n"); lines != 4 {
		t.Errorf("exported %d lines, want 4", lines)
	}

	in.heal()
	in.wantCLI(0, "dlq replay "+first, "Requeued")
	in.WaitStatus(first, job.Delivered)
	in.wantCLI(1, "dlq replay "+first, "has status delivered")
	in.wantCLI(1, "dlq discard "+first, "has status delivered")

	in.wantCLI(0, "dlq replay-all --route mail --dry-run", "3 dead jobs, 1 with an unknown outcome", "nothing has changed")
	in.wantCLI(2, "dlq replay-all", "add -y")
	in.wantCLI(2, "dlq discard-all", "add -y")
	for _, unset := range []string{"--route=", "--ids=", "--limit=0", "--q="} {
		in.wantCLI(2, "dlq discard-all -y "+unset)
	}
	for _, command := range []string{"dlq discard-all -y", "dlq summary", "dlq list", "requests list"} {
		in.wantCLI(1, command+" --route mial", `no route is named "mial"`)
	}
	in.wantListed("/api/v1/dlq", invalid, dropped, third, second)

	in.wantCLI(0, "dlq replay-all -y --status-code 503 --rate-per-second 100 -H X-Token:new", "Requeued 2 jobs")
	in.WaitStatus(third, job.Delivered)
	if got := in.up.WaitCalls(8)[7].Header.Get("X-Token"); got != "new" {
		t.Errorf("X-Token is %q", got)
	}
	in.wantCLI(0, "dlq discard "+dropped, "Discarded")
	if got := decodeOutput[struct{ Count int }](t, in.wantCLI(0, "dlq discard-all -y --json")); got.Count != 1 {
		t.Errorf("discarded %d, want 1", got.Count)
	}
	in.wantCLI(0, "requests list --status DISCARDED", dropped, invalid)
	in.wantCLI(0, "dlq list --route mail", "Nothing found")
}

func TestCLIEditsPausesCancelsAndReloads(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	id := in.kill("mail", "422")
	file := filepath.Join(t.TempDir(), "fixed.json")
	if err := os.WriteFile(file, []byte(`{"to":"<a@b>"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	in.wantCLI(0, "dlq replay "+id+" --body-file "+file+" -H X-Answer:")
	in.WaitStatus(id, job.Delivered)
	if got := in.up.Calls()[1].Body; got != `{"to":"<a@b>"}` {
		t.Errorf("the edited body arrived as %q", got)
	}

	in.wantCLI(0, "routes pause mail", "Paused mail")
	cancelled, kept := in.Submit("mail", "x"), in.Submit("mail", "y")
	in.wantCLI(0, "routes list", "paused", "pause 2")
	in.wantCLI(0, "requests cancel "+cancelled, "Cancelled")
	in.wantCLI(1, "requests cancel "+cancelled, "has status cancelled")
	in.wantCLI(0, "routes resume mail", "Resumed mail")
	in.WaitStatus(kept, job.Delivered)
	in.wantCLI(1, "routes pause mial", "no route is named")
	in.wantCLI(1, "requests inspect "+job.NewID(time.Now()).String(), "no request has this id")
	in.wantCLI(0, "__complete routes pause ma", "mail")

	in.WriteConfig(in.up.Route("mail", "max_atempts = 2"))
	in.wantCLI(1, "reload", "max_atempts", "old configuration stays")
	in.WriteConfig("[storage]\nhistory_entries = 5\n" + in.up.Route("added"))
	in.wantCLI(0, "reload", "Reloaded", "need a restart: storage.history_entries")
	status := decodeOutput[struct{ Routes []struct{ Name string } }](t, in.wantCLI(0, "status --json"))
	if len(status.Routes) != 1 || status.Routes[0].Name != "added" {
		t.Errorf("routes after the reload: %+v", status.Routes)
	}
}

func TestCLIUsesAKeyFromKeygenOrThePassword(t *testing.T) {
	t.Parallel()
	keygen := func(args ...string) (key, block string) {
		out := wantExit(t, relaytest.Run(t, nil, append([]string{"keygen"}, args...)...), 0, "[[api_keys]]").Stdout
		return regexp.MustCompile(`sr_live_\w+`).FindString(out), out[strings.Index(out, "[[api_keys]]"):]
	}
	adminKey, adminBlock := keygen(`on "call"`, "--admin")
	appKey, appBlock := keygen("app", "--route", "mail")
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, adminBlock+appBlock+up.Route("mail")+up.Route("other"), "RELAY_ADMIN_PASSWORD=open sesame")
	r.Submit("mail", "x", "X-API-Key: "+appKey)
	r.Do("POST", "/api/v1/jobs/other", "x", "X-API-Key: "+appKey).Want(403)

	status := func(env string, args ...string) relaytest.Result {
		return relaytest.Run(t, strings.Split(env, ","), append(args, "status", "--server", r.AdminURL)...)
	}
	wantExit(t, status("A=b", "--key", adminKey), 0, "mail")
	wantExit(t, status("RELAY_API_KEY="+adminKey), 0, "mail")
	wantExit(t, status("RELAY_ADMIN_PASSWORD=open sesame"), 0, "mail")
	wantExit(t, status("A=b"), 1, "needs credentials")
	wantExit(t, status("RELAY_ADMIN_PASSWORD=guess"), 1, "the password is wrong")
	wantExit(t, status("RELAY_API_KEY=sr_live_wrong,RELAY_ADMIN_PASSWORD=open sesame"), 1, "does not accept this key")
	wantExit(t, status("RELAY_API_KEY="+appKey), 1, "not an admin key")
	if help := status("RELAY_API_KEY="+adminKey, "--help=true"); strings.Contains(help.Output(), adminKey) {
		t.Error("the help shows the key")
	}
}

func TestCLIHealthFindsTheAdminPortWithNoFlags(t *testing.T) {
	t.Parallel()
	sockets, err := os.MkdirTemp("", "relay") // short: a socket's path has about 100 bytes
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(sockets) })
	_, port, _ := net.SplitHostPort(relaytest.FreeAddr(t))
	config := filepath.Join(t.TempDir(), "relay.toml")

	for listen, spellings := range map[string][]string{
		"unix:" + sockets + "/a": {"unix:" + sockets + "/a"},
		"127.0.0.1:" + port:      {":" + port, "0.0.0.0:" + port, "[::]:" + port},
	} {
		r := relaytest.New(t, "", "RELAY_ADMIN_LISTEN="+listen, "RELAY_ADMIN_PASSWORD=open sesame")
		r.Launch()
		relaytest.Eventually(t, "readiness", func() bool {
			return relaytest.Run(t, []string{"RELAY_SERVER=" + listen}, "health", "--ready").Code == 0
		})
		for _, spelling := range spellings {
			wantExit(t, relaytest.Run(t, []string{"RELAY_ADMIN_LISTEN=" + spelling}, "health"), 0, "ok")
		}
		// The probe has none of the secrets that the rest of the file needs.
		if err := os.WriteFile(config, fmt.Appendf(nil, "[admin]\nlisten = %q\n[routes.a]\nurl = \"${UNSET}\"\n", listen), 0o600); err != nil {
			t.Fatal(err)
		}
		env := []string{"RELAY_ADMIN_LISTEN=", "RELAY_CONFIG=" + config}
		wantExit(t, relaytest.Run(t, env, "health"), 0, "ok")
		r.Kill()
		wantExit(t, relaytest.Run(t, env, "health"), 1, "cannot reach relay at "+listen)
	}
}

func TestCLISaysSoWhenTheServerIsNotRelay(t *testing.T) {
	t.Parallel()
	for _, status := range []int{200, 302, 502} {
		other := relaytest.NewUpstream(t, relaytest.Statuses(status))
		wantExit(t, relaytest.Run(t, nil, "status", "--server", other.URL), 1, "relay's; check --server")
	}
}

func TestCLIFailsOnACutOffExportAndPrintsOnlyWholeLines(t *testing.T) {
	t.Parallel()
	dying := relaytest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "{\"whole\":1}\n{\"hal")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	result := wantExit(t, relaytest.Run(t, nil, "dlq", "export", "--server", dying.URL), 1, "incomplete", "after 1 job")
	if result.Stdout != "{\"whole\":1}\n" {
		t.Errorf("printed %q", result.Stdout)
	}
}

func TestCLIChecksAConfigurationAndVerifiesAFolder(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, relaytest.Statuses(503))
	r := relaytest.New(t, up.Route("mail")+up.Route("once", "max_attempts = 1")+up.Route("calls", `mode = "sync"`))
	r.Args = []string{"--config", r.ConfigPath} // no command means serve
	in := incident{r, t, up}
	// Four waits of at most 10, 20, 40 and 80 s.
	in.wantCLI(0, "check", "3 routes", "about 1m15s, at most 2m30s", "dies at its first failure", "takes no jobs")
	in.wantCLI(1, "check --config missing.toml", "missing.toml")

	in.Start()
	in.Pause("mail")
	in.Submit("mail", "the first payload")
	in.Submit("mail", "the second payload")
	in.kill("once", "503")
	in.Stop()
	in.wantCLI(0, "verify", "2 waiting jobs and 1 dead job", "No damage")

	paths, _ := filepath.Glob(filepath.Join(in.DataDir, "*", "*"))
	for _, path := range paths {
		if data, err := os.ReadFile(path); err == nil && strings.Contains(string(data), "the first") {
			if err := os.WriteFile(path, []byte(strings.Replace(string(data), "the first", "THE FIRST", 1)), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	in.wantCLI(1, "verify", "1 waiting job and", "DAMAGED FILE", "found damage in 1 place")
}

func TestCLIExits2OnWrongUsageAndHasHelp(t *testing.T) {
	t.Parallel()
	env := []string{"RELAY_SERVER=" + relaytest.FreeAddr(t)}
	for line, want := range map[string]string{
		"stauts":                       "status",
		"dlq":                          "needs one of the commands",
		"dlq replya":                   "unknown command",
		"dlq replay":                   "a request's id",
		"dlq inspect ../routes":        "is not an id",
		"dlq list --since monday":      "an age such as 30m",
		"status --bogus":               "unknown flag",
		"status --server ftp://a/":     "must be a URL",
		"dlq discard-all -y --server=": "--server is empty",
		"completion bsh":               "unknown command",
		"keygen app --route=":          "needs a route's name",
		"keygen app --route=a,":        "needs a route's name",
		"keygen":                       "a name for the key",
	} {
		wantExit(t, relaytest.Run(t, env, strings.Fields(line)...), 2, want, "--help")
	}
	for _, asking := range []string{"version", "--version", "-v"} {
		wantExit(t, relaytest.Run(t, env, asking), 0, "relay ")
	}
	wantExit(t, relaytest.Run(t, env, "dlq", "replay-all", "--help"), 0, "Examples:", "--rate-per-second")
	wantExit(t, relaytest.Run(t, env, "completion", "bash"), 0, "__start_relay")
}
