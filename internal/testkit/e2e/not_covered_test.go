package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

func TestAnErasureAndARekeyingNameTheJobsThatAwaitMigration(t *testing.T) {
	t.Parallel()
	route := encryptionKeys("a") + relaytest.NewUpstream(t, nil).Route("mail")
	r := relaytest.Start(t, route)
	r.Submit("mail", "", inAnHour, "X-Relay-Tenant: z")
	r.Stop()
	r.WriteConfig("storage.postgres_url = \"" + pgtest.New(t).URL + "\"\n" + route)
	for _, awaits := range []bool{true, false} {
		r.Start()
		for _, command := range []string{"erase --tenant z -y", "rekey"} {
			if got := r.CLI(strings.Fields(command)...); got.Code != 0 || strings.Contains(got.Stdout, "relay migrate") != awaits {
				t.Errorf("relay %s, when jobs await migration (%v): %s", command, awaits, got.Output())
			}
		}
		r.Stop()
		wantMigrate(t, r, 0, "Moved")
	}
}

func TestAnErasureByTextTakesOtherSpellingsAndNamesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		r := relaytest.Start(t, storage+relaytest.NewUpstream(t, nil).Route("mail"))
		r.Submit("mail", "RENE\u0301E ΟΔΟΣ", inAnHour)
		r.Submit("mail", gzippedText(strings.Repeat("filler ", 100)+"Renée οδος"), inAnHour, "Content-Type: application/gzip")
		r.Submit("mail", "Renee οδος", inAnHour)
		var erased struct {
			Count      int
			NotCovered []string `json:"not_covered"`
		}
		r.Admin("POST", "/api/v1/erase", `{"text":"Renée οδος"}`).Want(http.StatusOK).JSON(&erased)
		if erased.Count != 2 || !slices.ContainsFunc(erased.NotCovered, func(s string) bool { return strings.Contains(s, "masked") }) {
			t.Errorf("got %+v", erased)
		}
	})
}
