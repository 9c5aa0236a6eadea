package local

import (
	"bytes"
	"errors"
	"io"

	"relay/internal/job"
	"relay/internal/store"
	"relay/scheduler"
	"relay/wal"
)

// A job that is retried keeps the last response that it got, in case it dies without
// another. Few waiting jobs have one, so it is a note and takes no room in the entry.
// No reader sees it until the job has left the queue.

// lastResponseNote makes a note whose key is the job's id, and whose value is a response record.
func (s *Store) lastResponseNote(id job.ID, response *job.Response) wal.Record {
	n := note{noteResponse, job.Digest(id), foreverMs, encodeResponse(id, response, s.Keys).Payload()}
	return n.encode()
}

// anyResponse is Response, but also opens the last one of a job in the queue. That is
// sought first, since it moves from there to the job's side.
func (s *Store) anyResponse(id job.ID) (*store.ResponseStream, error) {
	n, err := s.readNote(noteResponse, job.Digest(id))
	switch {
	case err != nil:
		return nil, err
	case n == nil:
		return s.Response(s.ctx, id)
	}
	return openResponse(io.NopCloser(bytes.NewReader(n.value)), s.Keys)
}

// wholeResponse reads anyResponse into memory. It returns nil if the job has none.
func (s *Store) wholeResponse(id job.ID) (*job.Response, error) {
	response, err := readWhole(s.anyResponse(id))
	if errors.Is(err, job.ErrNotKept) {
		return nil, nil
	}
	return response, err
}

// lastResponseBytes is what the entry is charged for. It requires mu, as does dropLastResponse.
func (s *Store) lastResponseBytes(e *scheduler.Entry) int64 {
	if e.Area() != inQueue {
		return 0
	}
	return int64(s.notes[noteResponse][job.Digest(e.ID)].at.Size)
}

// dropLastResponse follows the job's end in the area.
func (s *Store) dropLastResponse(area scheduler.Area, id job.ID) {
	if area == inQueue {
		s.dropNote(noteResponse, job.Digest(id))
	}
}

func (s *Store) sizeOfLastResponses(items ...item) (size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range items {
		size += int(s.notes[noteResponse][job.Digest(it.ID)].at.Size)
	}
	return size
}
