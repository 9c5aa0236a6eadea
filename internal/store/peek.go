package store

import (
	"slices"

	"relay/internal/job"
)

// These say how much memory a reader of a store needs.
const (
	// SmallBodyBytes is the largest body that Catalog.Peek returns whole.
	SmallBodyBytes = 32 << 10
	// ResponsePieceBytes is the most of its body that a ResponseStream holds.
	ResponsePieceBytes = 256 << 10
)

// Shorten drops all that Brief does not show, so that a page holds little of its jobs.
func (s *Stored) Shorten() {
	s.Header, s.Body = nil, slices.Clone(s.Body[:min(len(s.Body), PreviewBytes)])
	if len(s.Attempts) > 0 {
		last := s.LastAttempt()
		last.ResponseBody = ""
		s.Attempts = []job.Attempt{last}
	}
}
