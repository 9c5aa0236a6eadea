package local

import (
	"cmp"
	"slices"

	"relay/internal/store/datadir"
)

// On a full disk the folder's reserve is released, and shared out so that the store can
// always dig itself out. Marks may use all of it, and compaction all but a margin. Jobs
// that move, and callbacks, get what compaction does not need. Retries get none.

func (s *Store) onWriteFailure(err error) {
	s.writeFailure.Store(&err)
	if datadir.IsFull(err) {
		s.folder.Release(err)
	}
}

// margin covers marks, and the blocks that the logs allocate ahead.
func (s *Store) margin() int64 { return s.segmentSize / 8 }

// reserveSpace reserves room to vacate a segment, which may end in the largest
// record, and as much as a segment or that record for a job that moves. Rounding keeps
// the file from changing with every job.
func (s *Store) reserveSpace() {
	var largest int64 // at least the size of any record that compaction may have to copy
	s.mu.Lock()
	for _, l := range s.logs {
		for _, use := range l.live {
			largest = max(largest, int64(use.largest))
		}
	}
	s.mu.Unlock()
	step := s.segmentSize / 4
	s.largest.Store(largest)
	size := s.segmentSize + largest + max(s.segmentSize, largest+s.segmentSize/2)
	s.folder.Reserve((size + step/2) / step * step)
}

func (s *Store) withRoomForJobs(bytes int, write func() error) error {
	return s.folder.WithRoom(int64(bytes), s.segmentSize+s.largest.Load()+s.margin(), write)
}

func (s *Store) diskBytes() (bytes int64) {
	for _, l := range s.logs {
		bytes += l.Bytes()
	}
	return bytes
}

// checkDisk finds out whether a failing disk works again, even if no job asks.
func (s *Store) checkDisk() {
	for _, l := range s.logs {
		_ = l.Repair() // the log remembers the error
	}
	s.reserveSpace()
}

// diskError says why jobs cannot be accepted, or returns nil.
func (s *Store) diskError() error {
	err := s.folder.Shortage()
	for _, l := range s.logs {
		err = cmp.Or(err, l.Err())
	}
	return err
}

// recentDiskError is diskError, or a failure since the last call that is over already.
func (s *Store) recentDiskError() error {
	if failure := s.writeFailure.Swap(nil); failure != nil {
		return cmp.Or(s.diskError(), *failure)
	}
	return s.diskError()
}

func (s *Store) isStalled() bool {
	return slices.ContainsFunc(s.logs[:], func(l *journal) bool { return l.IsStalled() })
}
