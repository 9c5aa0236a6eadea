// Package rawio reads and writes sockets without telling Go's scheduler.
//
// A socket in Go never blocks, yet each read and write is announced as a system
// call that might. That wakes the runtime's monitor thread, which then polls
// every 20 µs, and on a virtual machine those wake-ups cost more than the call
// itself. Waiting still goes through the runtime's poller. Only Linux lets a
// program make its own system calls, so elsewhere this is the ordinary way.
package rawio
