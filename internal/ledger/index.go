package ledger

import (
	"encoding/binary"
	"maps"
	"math/bits"

	"relay/internal/job"
	"relay/wal"
)

// Phase is what is being done with a job. It is not stored.
type Phase uint8

const (
	vacant   Phase = iota
	Arriving       // durable, but not exposed yet
	Idle           // a dead letter, or a job behind another of its order key
	Timed          // on the timing wheel
	Ready          // in its route's ready queue
	Leased         // with a worker
	Held           // being cancelled, replayed or discarded
	Ended          // finished, though the log does not say so yet
)

// IsVisible reports whether a job in this phase exists as far as users can tell.
func (p Phase) IsVisible() bool { return p > Arriving && p < Ended }

type flags uint8

const (
	flagDead flags = 1 << iota
	flagTried
	flagOutcomeUnknown
	flagWallClock
	flagKeyed
)

// Entry is what memory holds of a job: 72 bytes, with no pointer for the
// garbage collector to follow.
type Entry struct {
	ID  job.ID
	Seq uint64 // the order of acceptance, which compaction keeps
	// AtMs is when the job died, or else when it is due; 0 is at once.
	AtMs int64

	job, progress wal.Pos

	Version    uint32
	Stamp      uint32 // the owner's to use, as is Phase once the job is exposed
	route      uint32
	StatusCode uint16
	flags      flags
	Phase      Phase
}

// IsDead reports whether the job is a dead letter.
func (e *Entry) IsDead() bool { return e.flags&flagDead != 0 }

// WasTried reports whether the job has had an attempt since it was accepted or replayed.
func (e *Entry) WasTried() bool { return e.flags&flagTried != 0 }

// OutcomeUnknown reports whether an attempt was sent and got no response.
func (e *Entry) OutcomeUnknown() bool { return e.flags&flagOutcomeUnknown != 0 }

// FollowsWallClock reports whether AtMs is a time that the caller named.
func (e *Entry) FollowsWallClock() bool { return e.flags&flagWallClock != 0 }

// Status returns a visible job's status.
func (e *Entry) Status() job.Status {
	switch {
	case e.IsDead():
		return job.Dead
	case e.Phase == Leased:
		return job.Delivering
	case e.WasTried():
		return job.Retrying
	}
	return job.Queued
}

// Bytes returns the size of the job's records.
func (e *Entry) Bytes() int64 { return int64(e.job.Size) + int64(e.progress.Size) }

// Slot is an entry's place in the index. It is the job's until the job is removed.
type Slot = uint32

const chunkSize = 1024

type chunk struct {
	entries [chunkSize]Entry
	taken   [chunkSize / 64]uint64
	used    int
}

// index keeps entries in chunks, so that growth copies nothing and a drained
// backlog gives its memory back.
type index struct {
	chunks []*chunk // nil where one is empty
	open   int      // no chunk below this has room
	spare  *chunk   // spares a queue that hovers at a chunk's edge an allocation per job

	// A job's slot is found by the last four bytes of its id, which takes less
	// than half the memory that whole ids would. Few ids share them.
	bySuffix map[uint32]Slot
	clashes  map[job.ID]Slot
	peak     int // the most that bySuffix has held
}

func newIndex() index { return index{bySuffix: map[uint32]Slot{}, clashes: map[job.ID]Slot{}} }

func suffix(id job.ID) uint32 { return binary.LittleEndian.Uint32(id[12:]) }

func (x *index) len() int { return len(x.bySuffix) + len(x.clashes) }

// all yields every entry, in the order of their slots.
func (x *index) all(yield func(Slot, *Entry) bool) {
	for slot := range Slot(len(x.chunks) * chunkSize) {
		if e := x.at(slot); e != nil && !yield(slot, e) {
			return
		}
	}
}

func (x *index) at(slot Slot) *Entry {
	c := x.chunks[slot/chunkSize]
	if c == nil || c.entries[slot%chunkSize].Phase == vacant {
		return nil
	}
	return &c.entries[slot%chunkSize]
}

func (x *index) find(id job.ID) (Slot, *Entry) {
	slot, ok := x.bySuffix[suffix(id)]
	if !ok || x.at(slot).ID != id {
		slot, ok = x.clashes[id]
	}
	if !ok {
		return 0, nil
	}
	return slot, x.at(slot)
}

func (x *index) add(id job.ID) (Slot, *Entry) {
	for x.open < len(x.chunks) && x.chunks[x.open] != nil && x.chunks[x.open].used == chunkSize {
		x.open++
	}
	if x.open == len(x.chunks) {
		x.chunks = append(x.chunks, nil)
	}
	if x.chunks[x.open] == nil {
		if x.spare == nil {
			x.spare = new(chunk)
		}
		x.chunks[x.open], x.spare = x.spare, nil
	}
	c, word := x.chunks[x.open], 0
	for ^c.taken[word] == 0 {
		word++
	}
	bit := bits.TrailingZeros64(^c.taken[word])
	c.taken[word] |= 1 << bit
	c.used++

	slot, e := Slot(x.open*chunkSize+word*64+bit), &c.entries[word*64+bit]
	*e = Entry{ID: id, Phase: Arriving}
	if _, clash := x.bySuffix[suffix(id)]; clash {
		x.clashes[id] = slot
	} else {
		x.bySuffix[suffix(id)] = slot
	}
	x.peak = max(x.peak, len(x.bySuffix))
	return slot, e
}

func (x *index) remove(slot Slot) {
	n, i := int(slot/chunkSize), slot%chunkSize
	c := x.chunks[n]
	id := c.entries[i].ID
	if _, clash := x.clashes[id]; clash {
		delete(x.clashes, id)
	} else {
		delete(x.bySuffix, suffix(id))
	}
	c.entries[i] = Entry{}
	c.taken[i/64] &^= 1 << (i % 64)
	x.open = min(x.open, n)
	if c.used--; c.used == 0 {
		x.chunks[n], x.spare = nil, c
	}
	if len(x.bySuffix) == chunkSize && x.peak > 16*chunkSize { // a map never shrinks by itself
		x.bySuffix, x.peak = maps.Collect(maps.All(x.bySuffix)), chunkSize
	}
}
