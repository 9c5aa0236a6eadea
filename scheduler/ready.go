package scheduler

import "slices"

// Ready holds one route's due jobs. Fresh jobs and returning ones stand in two
// lines that take turns, so that a backlog of either kind cannot starve the other.
//
// The zero Ready is empty.
type Ready struct {
	fresh, returning []Ticket
	returningNext    bool
}

// Len returns how many tickets wait.
func (r *Ready) Len() int { return len(r.fresh) + len(r.returning) }

// Push puts t at the back of its line. A returning job is a retry or a replay.
func (r *Ready) Push(t Ticket, returning bool) {
	if returning {
		r.returning = append(r.returning, t)
	} else {
		r.fresh = append(r.fresh, t)
	}
}

// Pop takes the next ticket.
func (r *Ready) Pop() (Ticket, bool) {
	if r.Len() == 0 {
		return Ticket{}, false
	}
	line := &r.fresh
	if len(r.fresh) == 0 || r.returningNext && len(r.returning) > 0 {
		line = &r.returning
	}
	r.returningNext = line == &r.fresh
	t := (*line)[0]
	if *line = (*line)[1:]; len(*line) == 0 {
		*line = nil // lets go of an array that a backlog made large
	}
	return t, true
}

// Purge removes the void tickets.
func (r *Ready) Purge(isVoid func(Ticket) bool) {
	r.fresh = slices.Clone(slices.DeleteFunc(r.fresh, isVoid))
	r.returning = slices.Clone(slices.DeleteFunc(r.returning, isVoid))
}
