package upstream

import (
	"bufio"
	"strings"
	"testing"
	"time"

	"relay/internal/upstream/http1"
)

func TestAQuotaThatIsUsedUpIsWaitedForInEveryDialect(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for response, want := range map[string]struct{ retry, cooldown time.Duration }{
		`429|RateLimit: "a";r=0;t=300`:                                     {300, 300},
		`429|RateLimit: "day";r=9;t=900, "min"; r=0; t=30`:                 {30, 30},
		`429|RateLimit: "a";r=0;t=30|RateLimit: "b";r=0;t=60`:              {60, 60},
		`429|RateLimit: limit=10, remaining=0, reset=7`:                    {7, 7},
		`429|RateLimit-Remaining: 0|RateLimit-Reset: 8`:                    {8, 8},
		`429|x-ratelimit-reset-requests: 5m0s`:                             {300, 300},
		`429|x-ratelimit-reset-requests: 5m0s|Retry-After: 2`:              {2, 2},
		`429|x-rate-limit-remaining: 0|x-rate-limit-reset: 1767225609`:     {9, 9},
		`429|anthropic-ratelimit-tokens-reset: 2026-01-01T00:00:40Z`:       {40, 40},
		`429|x-ratelimit-remaining-tokens: 7|x-ratelimit-reset-tokens: 1m`: {0, 0},
		`403|Retry-After: 60`:                                              {60, 60},
		`403|x-ratelimit-reset: 60`:                                        {0, 0},
		`200|x-ratelimit-remaining: 0|x-ratelimit-reset: 60`:               {0, 60},
		`404|RateLimit: "a";r=0;t=5`:                                       {0, 5},
		`200|x-ratelimit-remaining: 1|x-ratelimit-reset: 60`:               {0, 0},
		`503|Retry-After: 60`:                                              {60, 0},
	} {
		var h http1.Head
		text := "HTTP/1.1 " + strings.ReplaceAll(response, "|", "\r\n") + "\r\n\r\n"
		if err := h.Read(bufio.NewReader(strings.NewReader(text))); err != nil {
			t.Fatal(err)
		}
		if retry, cooldown := retryAfter(&h, now), Cooldown(&h, now); retry != want.retry*time.Second || cooldown != want.cooldown*time.Second {
			t.Errorf("%s: a retry waits %v, and the cooldown is %v", response, retry, cooldown)
		}
	}
}
