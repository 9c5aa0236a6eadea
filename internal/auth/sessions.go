package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"
)

const (
	sessionLifetime = 12 * time.Hour
	maxSessions     = 4096
)

// sessions are kept in memory and not signed into the cookie, so that a logout
// really ends one. A restart ends them all.
type sessions struct {
	mu   sync.Mutex
	live map[[sha256.Size]byte]*session // by the token's digest
}

type session struct{ startedAt, usedAt time.Time }

// start returns the token of a new session. When there are too many, as from a
// script that signs in for every command, the one longest unused makes room.
func (s *sessions) start() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[[sha256.Size]byte]*session{}
	}
	now := time.Now()
	if len(s.live) >= maxSessions {
		var stalest [sha256.Size]byte
		usedAt := now
		for digest, one := range s.live {
			if !one.usedAt.After(usedAt) {
				stalest, usedAt = digest, one.usedAt
			}
		}
		delete(s.live, stalest)
	}
	token := rand.Text()
	s.live[sha256.Sum256([]byte(token))] = &session{startedAt: now, usedAt: now}
	return token
}

// renew reports whether one of the tokens names a live session, and notes its use.
func (s *sessions) renew(tokens [][]byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, token := range tokens {
		if one := s.live[sha256.Sum256(token)]; one != nil && time.Since(one.startedAt) < sessionLifetime {
			one.usedAt = time.Now()
			return true
		}
	}
	return false
}

func (s *sessions) end(tokens [][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, token := range tokens {
		delete(s.live, sha256.Sum256(token))
	}
}
