package upstream

import (
	"io"
	"time"

	"relay/internal/upstream/http1"
)

// readyForCaller drops a sync call's response if the caller cannot be given it, and returns why.
func (a *Attempt) readyForCaller(err error) error {
	if err == nil && a.HasUpload() && a.ReadArrived() { // else the stream waits for the upload, at the body's end
		err = a.FinishUpload(a.Deadline)
		a.End = time.Now()
	}
	if err != nil {
		a.Facts.Status = 0
		a.Close()
	}
	return err
}

// Stream returns what follows Received in a sync call's response, or nil if nothing does, and the
// length of both, or -1. A silence of the route's stream_idle_timeout_ms is an error.
func (a *Attempt) Stream() (rest io.Reader, length int) {
	if a.Gather() {
		return nil, len(a.Received)
	}
	a.Prolong(time.Time{}, a.client.StreamIdleTimeout)
	return stream{a}, a.Length()
}

type stream struct{ *Attempt }

func (s stream) Read(p []byte) (int, error) {
	n, err := s.Exchange.Read(p)
	if room := http1.StartBytes - len(s.Received); s.failed && room > 0 { // for the excerpt
		s.Received = append(s.Received, p[:min(n, room)]...)
	}
	if s.IsComplete() {
		// The last bytes wait, so that the caller sees no clean end if the upload fails.
		if err := s.FinishUpload(time.Now().Add(s.client.Timeout)); err != nil {
			return 0, err
		}
	}
	return n, err
}
