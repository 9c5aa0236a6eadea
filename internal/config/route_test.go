package config

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"relay/internal/job"
	"relay/scheduler"
)

func TestARouteWithEndpointsHasItsOwnDefaults(t *testing.T) {
	r := mustLoad(t, folder(t), hooks).Routes["h"]
	wantEqual(t, []any{r.Mode, r.Origin(), r.Timeout, r.Concurrency, r.MaxResponseBytes, r.DLQRetention, *r.Endpoints},
		[]any{job.Async, "", 15 * time.Second, 512, int64(65536), time.Duration(0), Endpoints{DisableAfter: 432000000 * time.Millisecond}})

	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var lasted time.Duration
		for attempt := 1; attempt < r.MaxAttempts; attempt++ {
			lasted += time.Duration(random.Int64N(int64(scheduler.Ceiling(r.JobBackoff.Base, r.JobBackoff.Max, attempt))))
		}
		if lasted < 3*day {
			t.Fatalf("a job died after %v", lasted)
		}
	}
}

func TestTheKeysOfEndpointsReachTheirFields(t *testing.T) {
	r := mustLoad(t, folder(t), route+hooks+`allow_networks = ["10.8.1.1/16", "fd00::/8"]
disable_after_ms = 1000
use_proxy = true
signing_secret = ["whsec_YQ==", "whsec_Yg"]
callback_route = "a"
callback_on = ["endpoint_disabled"]`).Routes["h"]
	wantEqual(t, *r.Endpoints, Endpoints{[]netip.Prefix{netip.MustParsePrefix("10.8.0.0/16"), netip.MustParsePrefix("fd00::/8")}, time.Second, true})
	wantEqual(t, r.SigningKeys, [][]byte{[]byte("a"), []byte("b")})
	wantEqual(t, r.CallbackOn, []job.Status{EndpointDisabled})
}

func TestACredentialThatEveryCustomerWouldGetIsWarnedOf(t *testing.T) {
	const headers = "headers = { Authorization = 'SECRET', X-Sender = 'shop' }\n"
	warnings := mustLoad(t, folder(t), route+headers+hooks+headers).Warnings()
	if len(warnings) != 1 || !strings.HasPrefix(warnings[0], "routes.h.headers.Authorization: ") || strings.Contains(warnings[0], "SECRET") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestARouteWithVerifyRemembersEventsForFourDays(t *testing.T) {
	wantEqual(t, mustLoad(t, folder(t), "inbound.listen = ':1'\n"+route+verify).Routes["a"].DedupWindow, 96*time.Hour)
}

func TestARouteWithVerifyOutlastsADeployUnlessItSaysOtherwise(t *testing.T) {
	dir := folder(t)
	for keys, want := range map[string][]any{
		"":                           {20, 3, 10 * time.Second, 5},
		"breaker_cooldown_ms = 1000": {20, 3, time.Second, 5},
		"max_attempts = 7":           {7, 0, 30 * time.Second, 7},
		"breaker_failures = 0":       {5, 0, 30 * time.Second, 5},
	} {
		r := mustLoad(t, dir, "inbound.listen = ':1'\n"+route+verify+keys).Routes["a"]
		wantEqual(t, []any{r.MaxAttempts, r.Flow.BreakerFailures, r.Flow.BreakerCooldown, r.MaxSyncAttempts}, want)
		wantEqual(t, r.PerTenant.Flow.BreakerFailures, 0)
	}
}

func TestTheHintForAnIDFieldNamesAnEventsID(t *testing.T) {
	const table = "verify = { scheme = 'hmac', secrets = ['s'], header = 'X-S', id_field = '$.id' }"
	_, err := Load(write(t, folder(t), "relay.toml", "inbound.listen = ':1'\n"+route+table))
	if err == nil || !strings.Contains(err.Error(), `"event.id"`) || strings.Contains(err.Error(), "data.id") {
		t.Errorf("the error is %v", err)
	}
}

func TestWhatIsProbablyNotMeantIsWarnedOf(t *testing.T) {
	dir := folder(t)
	for text, want := range map[string]string{
		route + apiKey + "admin = true\nroutes = ['a']":                         "api_keys[0].routes",
		route + apiKey + "admin = true\nroutes = []":                            "",
		route + apiKey + "admin = true\nroutes = ['a']\nadmin_routes = ['a']":   "",
		"server.listen = ':80'":                                                 "server.listen",
		"admin.listen = '[::1]:80'":                                             "",
		"server.max_buffered_bytes = 1":                                         "server.max_body_bytes",
		route + "rate_scope = 'fleet'":                                          "routes.a.rate_scope",
		hooks + "shared_cooldown = true":                                        "routes.h.shared_cooldown",
		hooks + "breaker_failures = 3":                                          "routes.h.breaker_failures",
		hooks + "per_tenant = { shared_cooldown = true, breaker_failures = 3 }": "",
	} {
		var keys []string
		for _, warning := range mustLoad(t, dir, text).Warnings() {
			key, _, _ := strings.Cut(warning, ":")
			keys = append(keys, key)
		}
		wantEqual(t, strings.Join(keys, " "), want)
	}
}
