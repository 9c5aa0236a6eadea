package auth

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Wrong passwords allowed at once, and the pause that earns one more.
const (
	peerGuesses = 5
	peerPause   = 10 * time.Second
	allGuesses  = 100
	allPause    = time.Second
)

// throttle slows the guessing of the password. The limit per peer keeps one
// guesser from locking everyone out. The overall limit stops a guesser with many
// addresses, and so also bounds the number of peers remembered.
type throttle struct {
	mu    sync.Mutex
	all   *rate.Limiter
	peers map[netip.Addr]*rate.Limiter
}

// admit counts a guess, or returns how long its sender must wait. A right guess
// waits like a wrong one: otherwise the reply would still tell them apart.
func (t *throttle) admit(addr netip.Addr, right bool) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.all == nil {
		t.all, t.peers = rate.NewLimiter(rate.Every(allPause), allGuesses), map[netip.Addr]*rate.Limiter{}
	}
	if addr.Is6() {
		addr = netip.PrefixFrom(addr, 64).Masked().Addr() // one host has a whole /64
	}
	own := t.peers[addr]
	if own == nil {
		own = rate.NewLimiter(rate.Every(peerPause), peerGuesses)
	}
	if wait := max(untilToken(own), untilToken(t.all)); wait > 0 || right {
		return wait
	}
	maps.DeleteFunc(t.peers, func(_ netip.Addr, l *rate.Limiter) bool { return l.Tokens() >= peerGuesses })
	t.peers[addr] = own
	own.Reserve()
	t.all.Reserve()
	return 0
}

func untilToken(l *rate.Limiter) time.Duration {
	return time.Duration(max(0, 1-l.Tokens()) / float64(l.Limit()) * float64(time.Second))
}
