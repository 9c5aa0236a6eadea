package scheduler

// LaneKey names a lane: a digest of a route and an order key.
type LaneKey = [16]byte

const noSlot = ^uint32(0)

// Lanes lines up the jobs that share an order key. Only the first of a lane may
// be scheduled. Each operation takes constant time, wherever the job stands.
type Lanes struct {
	last  map[LaneKey]uint32
	links map[uint32]link
}

type link struct{ prev, next uint32 }

// NewLanes returns lanes that hold no job.
func NewLanes() *Lanes {
	return &Lanes{last: map[LaneKey]uint32{}, links: map[uint32]link{}}
}

// Join puts the job in slot at the back of its lane.
func (l *Lanes) Join(key LaneKey, slot uint32) {
	prev, occupied := l.last[key]
	if occupied {
		l.links[prev] = link{l.links[prev].prev, slot}
	} else {
		prev = noSlot
	}
	l.links[slot] = link{prev, noSlot}
	l.last[key] = slot
}

// IsBlocked reports whether the job in slot stands behind another.
func (l *Lanes) IsBlocked(slot uint32) bool {
	at, joined := l.links[slot]
	return joined && at.prev != noSlot
}

// Leave takes the job in slot out of its lane, and returns the job that this unblocks, if any.
func (l *Lanes) Leave(key LaneKey, slot uint32) (unblocked uint32, ok bool) {
	at, joined := l.links[slot]
	if !joined {
		return 0, false
	}
	delete(l.links, slot)
	if at.prev != noSlot {
		l.links[at.prev] = link{l.links[at.prev].prev, at.next}
	}
	switch {
	case at.next != noSlot:
		l.links[at.next] = link{at.prev, l.links[at.next].next}
	case at.prev != noSlot:
		l.last[key] = at.prev
	default:
		delete(l.last, key)
	}
	return at.next, at.prev == noSlot && at.next != noSlot
}
