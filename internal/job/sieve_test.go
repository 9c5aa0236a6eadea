package job

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestASieveNeverRulesOutAMatch(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	alphabet := []string{"a", "B", "k", "K", "\u212A", "i", "\u0130", "é", "É", "e\u0301", "σ", "Σ", "ς", "ß", "\xff", "?", "=", "*", ",", " ", ":", "@",
		"\xc9", `\"`, `"`, `\n`, `\/`, "+"}
	escapes := []string{"&", "%40", `\u00e9`, "&#66;"}
	text := func(n int) (s string) {
		for range n {
			letters := alphabet
			if rng.IntN(30) == 0 { // seldom, since a sieve passes whatever has one
				letters = escapes
			}
			s += letters[rng.IntN(len(letters))]
		}
		return s
	}
	read := strings.NewReplacer("\xc9", "É", "%40", "@", `\u00e9`, "é", `\"`, `"`, `\n`, "\n", `\/`, "/", "+", " ", "&#66;", "B")
	matches, ruledOut := 0, 0
	for range 40_000 {
		j := &Job{ID: NewID(time.Unix(1e9, 0)), Request: Request{Path: text(6), Body: []byte(text(6))}}
		j.Header = j.Header.Add([]byte("a"), []byte(text(2))).Add([]byte("A"), []byte(text(2))).Add([]byte("k-key"), []byte("x"))
		shown := []string{j.ID.String(), MaskPath(j.Path), string(j.Body), read.Replace(string(j.Body)), "A: " + j.Header.Masked()["A"], "K-Key: ***", text(4)}[rng.IntN(7)]
		letters := []rune(shown)[rng.IntN(2):]
		f := Filter{Text: strings.ToUpper(string(letters[:1+rng.IntN(len(letters))]))}
		switch may := NewSieve(&f).Passes(j.ID, nil, j.Header, []byte(j.Path+"\x00"+string(j.Header)+"\x00"+string(j.Body))); {
		case f.Matches(j) && !may:
			t.Fatalf("%q is in %+q, and was ruled out", f.Text, j.Request)
		case f.Matches(j):
			matches++
		case !may:
			ruledOut++
		}
	}
	if matches < 10_000 || ruledOut < 500 {
		t.Fatalf("%d matched, and %d were ruled out", matches, ruledOut)
	}
}
