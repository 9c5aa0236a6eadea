package e2e

import (
	"fmt"
	"testing"

	"relay/internal/testkit/relaytest"
)

func TestAnErasureReachesAWholeQueryValueAndGuessesNoSecret(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		r := relaytest.Start(t, storage+relaytest.NewUpstream(t, relaytest.Hang).Route("mail"))
		r.Pause("mail")
		r.Submit("mail/send?to=Form.User%40example.com&api_key=0123456789abcdef&code=123456", "{}")
		erase := func(text string) int {
			var reply struct{ Count int }
			r.Admin("POST", "/api/v1/erase", fmt.Sprintf(`{"text":%q}`, text)).Want(200).JSON(&reply)
			return reply.Count
		}
		for _, guess := range []string{"form.user@example", "0123456789abcdef", "123456"} {
			if erase(guess) != 0 {
				t.Errorf("%q was found", guess)
			}
		}
		if n := erase("form.user@example.com"); n != 1 {
			t.Errorf("%d were erased", n)
		}
	})
}
