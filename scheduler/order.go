package scheduler

import "relay/internal/job"

// orderKeys lines up the jobs that share an order key. Only the first of a line may
// be scheduled. Each operation takes constant time, wherever the job stands.
type orderKeys struct {
	last  table[job.Digest, Slot]
	links table[Slot, orderLink]
}

type orderLink struct {
	key        job.Digest
	prev, next Slot
}

// join puts a job at the back of its key's line.
func (o *orderKeys) join(key job.Digest, slot Slot) {
	prev := o.last.m[key]
	o.links.put(slot, orderLink{key: key, prev: prev})
	o.last.put(key, slot)
	if prev != 0 {
		o.links.put(prev, orderLink{key, o.links.m[prev].prev, slot})
	}
}

func (o *orderKeys) isBlocked(slot Slot) bool { return o.links.m[slot].prev != 0 }

// leave takes a job out of its line, and returns the job that this puts first, or 0.
func (o *orderKeys) leave(slot Slot) (unblocked Slot) {
	at := o.links.m[slot]
	o.links.delete(slot)
	switch {
	case at.next != 0:
		o.links.put(at.next, orderLink{at.key, at.prev, o.links.m[at.next].next})
	case at.prev != 0:
		o.last.put(at.key, at.prev)
	default:
		o.last.delete(at.key)
	}
	if at.prev == 0 {
		return at.next
	}
	o.links.put(at.prev, orderLink{at.key, o.links.m[at.prev].prev, at.next})
	return 0
}

// relocate keeps a job's place in its line under another slot.
func (o *orderKeys) relocate(from, to Slot) {
	at := o.links.m[from]
	o.links.delete(from)
	o.links.put(to, at)
	if at.prev != 0 {
		o.links.put(at.prev, orderLink{at.key, o.links.m[at.prev].prev, to})
	}
	if at.next != 0 {
		o.links.put(at.next, orderLink{at.key, to, o.links.m[at.next].next})
	} else {
		o.last.put(at.key, to)
	}
}
