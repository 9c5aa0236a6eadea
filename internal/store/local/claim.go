package local

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/scheduler"
	"relay/wal"
)

// diskErrorWait is how long a job waits after the disk has kept it from being read,
// or its outcome from being recorded.
const diskErrorWait = time.Second

// putOff is how long a job waits again if its turn comes while it is held back.
const putOff = time.Second

// Wake implements store.Queue.
func (s *Store) Wake() <-chan struct{} { return s.wake }

// Due implements store.Queue.
func (s *Store) Due() []job.Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sched.Due()
}

// lease is a job that has been leased, and has yet to be read.
type lease struct {
	entry scheduler.Entry
	token uint64
	want  int      // the index of the Want that it answers
	job   *job.Job // if readTogether has read it
}

// Claim implements store.Queue. A lease is only a phase in memory: it ends with the
// process, so an attempt that a crash cuts short is not counted. A job that cannot be
// read waits a little and is tried again; Claim fails only if it can read none.
func (s *Store) Claim(_ context.Context, wants []store.Want) ([]store.Claimed, error) {
	claimed := make([]store.Claimed, len(wants))
	var failure error
	var room [16]lease
	leases, read := s.lease(room[:0], wants, claimed), 0
	if len(leases) > 1 {
		s.readTogether(leases)
	}
	for i := range leases {
		l := &leases[i]
		j, err := s.answer(l, wants[l.want])
		if err == nil {
			j.Lease = l.token
			claimed[l.want].Jobs = append(claimed[l.want].Jobs, j)
			read++
		} else if !errors.Is(err, job.ErrNotFound) {
			failure = err
			_, _ = s.endLease(l.entry.ID, l.token, job.Settlement{Outcome: job.Release, Wait: diskErrorWait}) // or it was erased
		}
	}
	if read == 0 && failure != nil {
		return nil, unavailable(failure)
	}
	return claimed, nil
}

// answer reads the leased job, unless it is too large for the want.
func (s *Store) answer(l *lease, w store.Want) (*job.Job, error) {
	if size := int(l.entry.Bytes()); w.LeavesUnread(size) {
		known := job.Attributes{Tenant: w.Tenant, Endpoint: w.Endpoint, Priority: w.Priority}
		return &job.Job{ID: l.entry.ID, Route: w.Route, Attributes: known, UnreadBytes: size}, nil
	}
	if l.job != nil {
		return l.job, nil
	}
	it, err := s.load(&l.entry)
	return it.Job, err
}

// maxReadTogether is the size beyond which copying a job costs more than a read of its own.
const maxReadTogether = 8 << 10

var readBuffers = sync.Pool{New: func() any { return new([]byte) }}

// readTogether reads the jobs that are one small record, with one call for those that lie
// side by side, as a backlog's do. It leaves the others to load, and any that it cannot read.
func (s *Store) readTogether(leases []lease) {
	at, of := make([]wal.Pos, 0, 32), make([]int, 0, 32)
	for i := range leases {
		if e := &leases[i].entry; e.Addition.Size == 0 && e.Record.Size <= maxReadTogether {
			at, of = append(at, e.Record), append(of, i)
		}
	}
	buf := readBuffers.Get().(*[]byte)
	defer readBuffers.Put(buf)
	*buf = s.logs[inQueue].ReadEach(at, *buf, func(i int, payload []byte) {
		var rec record
		if rec.decode(slices.Clone(payload)) != nil || rec.open(s.Keys, new([]byte)) != nil {
			return
		}
		if it, err := rec.loaded(); err == nil {
			leases[of[i]].job = it.Job
		}
	})
}

// Read implements store.Queue.
func (s *Store) Read(_ context.Context, claimed *job.Job) (*job.Job, error) {
	s.mu.Lock()
	slot := s.sched.Leased(claimed.ID, claimed.Lease)
	if slot == 0 {
		s.mu.Unlock()
		return nil, job.ErrLeaseLost
	}
	e := *s.sched.At(slot)
	isWithheld := claimed.UnreadBytes > 0 && s.sched.IsWithheld(&e)
	s.mu.Unlock()
	if isWithheld {
		return nil, job.ErrWithheld
	}

	it, err := s.load(&e)
	if errors.Is(err, job.ErrNotFound) {
		return nil, job.ErrLeaseLost
	}
	if err != nil {
		return nil, unavailable(err)
	}
	it.Lease = claimed.Lease
	return it.Job, nil
}

func (s *Store) lease(leases []lease, wants []store.Want, claimed []store.Claimed) []lease {
	s.mu.Lock()
	defer s.unlock()
	var bytes int
	for i, w := range wants {
		for n := 0; s.sched.Claimable(w.Partition); n++ {
			claimed[i].More = n == w.N || bytes > store.MaxClaimBytes
			if claimed[i].More {
				break
			}
			e, token := s.sched.Lease(w.Partition, w.Newest)
			if s.sched.IsWithheld(e) {
				s.sched.Release(s.sched.Leased(e.ID, token), putOff)
				continue
			}
			leases, bytes = append(leases, lease{entry: *e, token: token, want: i}), bytes+w.Charge(int(e.Bytes()))
		}
	}
	return leases
}

// SetPaused implements store.Queue.
func (s *Store) SetPaused(ctx context.Context, route string, paused bool) error {
	n := note{kind: notePaused, key: job.DigestOf([]byte(route)), value: []byte(route)}
	if paused {
		n.untilMs = foreverMs
	}
	return s.bounded(ctx, func() error {
		return s.writeNotes([]note{n}, func() { s.sched.SetPaused(string(n.value), paused) })
	})
}
