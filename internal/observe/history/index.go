package history

import (
	"encoding/binary"
	"slices"
	"strings"

	"relay/internal/job"
)

const chunkEntries = 1024

var statuses = job.Statuses()

// entry is 40 bytes without a pointer, so the collector never scans the index.
type entry struct {
	id     job.ID
	pos    uint64 // of the record, in the stream
	size   uint32
	chain  uint32 // how many entries back the previous one of its bucket is; 0 if none
	route  uint32 // into index.routes
	code   uint16
	status uint8 // into statuses
	gone   bool  // replaced by a later entry, or never written
}

// index is a ring of the latest entries, numbered from 1 as they are added, and
// a hash table over their ids.
//
// A bucket's chain runs from new to old, so a search ends at the first number
// that has left the ring, and eviction has nothing to unlink. A Go map would
// take several times the memory, and a delete for every insert.
type index struct {
	limit       uint64
	first, next uint64 // the ring holds the numbers in [first, next)
	chunks      []*[chunkEntries]entry
	buckets     []uint64 // the newest number in each; the length is a power of two

	routes       []string
	routeNumbers map[string]uint32
	lastRoute    uint32 // of the latest entry, which spares most adds the map
}

func newIndex(limit int) index {
	return index{
		limit: uint64(limit), first: 1, next: 1,
		buckets: make([]uint64, 64), routeNumbers: map[string]uint32{},
	}
}

func (x *index) at(n uint64) *entry {
	slot := (n - 1) % x.limit
	return &x.chunks[slot/chunkEntries][slot%chunkEntries]
}

func (x *index) add(f job.Facts, pos uint64, size int) {
	if old := x.find(f.ID); old != nil {
		old.gone = true
	}
	if x.next-x.first == x.limit {
		x.first++
	}
	if x.next-x.first == uint64(len(x.buckets)) {
		x.buckets = make([]uint64, 2*len(x.buckets))
		for n := x.first; n < x.next; n++ {
			x.link(n)
		}
	}
	if slot := (x.next - 1) % x.limit; slot/chunkEntries == uint64(len(x.chunks)) {
		x.chunks = append(x.chunks, new([chunkEntries]entry))
	}
	*x.at(x.next) = entry{
		id: f.ID, pos: pos, size: uint32(size), route: x.routeNumber(f.Route),
		code: uint16(f.StatusCode), status: uint8(slices.Index(statuses, f.Status)),
	}
	x.link(x.next)
	x.next++
}

func (x *index) bucket(id job.ID) *uint64 {
	const golden = 0x9e3779b97f4a7c15
	hash := (binary.BigEndian.Uint64(id[:8]) ^ binary.BigEndian.Uint64(id[8:])) * golden
	return &x.buckets[hash>>32&uint64(len(x.buckets)-1)]
}

func (x *index) link(n uint64) {
	e := x.at(n)
	head := x.bucket(e.id)
	e.chain = 0
	if *head >= x.first {
		e.chain = uint32(n - *head)
	}
	*head = n
}

// find returns the entry for id, or nil.
func (x *index) find(id job.ID) *entry {
	for n := *x.bucket(id); n >= x.first; {
		e := x.at(n)
		if e.id == id && !e.gone {
			return e
		}
		if e.chain == 0 {
			break
		}
		n -= uint64(e.chain)
	}
	return nil
}

func (x *index) routeNumber(route string) uint32 {
	if len(x.routes) > 0 && x.routes[x.lastRoute] == route {
		return x.lastRoute
	}
	n, known := x.routeNumbers[route]
	if !known {
		route, n = strings.Clone(route), uint32(len(x.routes))
		x.routes = append(x.routes, route)
		x.routeNumbers[route] = n
	}
	x.lastRoute = n
	return n
}

func (x *index) facts(e *entry) job.Facts {
	return job.Facts{ID: e.id, Route: x.routes[e.route], Status: statuses[e.status], StatusCode: int(e.code)}
}

// evictBefore drops the entries whose records lie before pos.
func (x *index) evictBefore(pos uint64) {
	for x.needs(pos) {
		x.first++
	}
}

// forget hides the entries whose records lie in [from, to), near the stream's end.
func (x *index) forget(from, to uint64) {
	for n := x.next - 1; n >= x.first && x.at(n).pos >= from; n-- {
		if e := x.at(n); e.pos < to {
			e.gone = true
		}
	}
}

// needs reports whether some entry's record lies before pos.
func (x *index) needs(pos uint64) bool { return x.first < x.next && x.at(x.first).pos < pos }
