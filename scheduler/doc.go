// Package scheduler decides when a job is due and which due job goes next.
//
// It does no I/O, reads no clock and takes no lock: its owner does. A waiting
// job costs one small value here, and no goroutine or timer.
package scheduler

// Ticket stands for one wait of one job. The owner voids a ticket by changing
// the stamp that it keeps with the job, so nothing is searched for and removed.
type Ticket struct {
	Slot  uint32 // where the owner keeps the job
	Stamp uint32
}
