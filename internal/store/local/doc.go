// Package local is the store on a local disk. It joins the scheduler, which owns each
// job's phase, to four logs, which own its bytes:
//
//	queue/   waiting jobs, the dedup keys of delivered ones, and pauses
//	dlq/     dead jobs and their responses
//	kept/    delivered jobs that are still whole, and their responses
//	tables/  rows
//
// They are apart so that the compaction of the busy queue copies no cold data. A job is
// one record, written once, and at most one more: its latest attempts, or its response.
// A retry thus never rewrites a body.
//
// # Invariants
//
//   - What memory says of where records lie changes only after they are synced, in the
//     write's Done, and so in the log's order. It is always what recovery would build.
//   - Segments are dropped oldest first, so an end record outlives the records that it ends.
//   - The log's writer checks a compacted copy against memory, so it cannot follow the
//     job's end or a later progress record.
//   - A job moves between logs by being written to the destination with a higher
//     version, and then ended at the source. Only then do readers see the new entry.
//     Of a job found in two logs, the higher version stands.
//   - A job that moves keeps its slot in the scheduler, so a scan meets it exactly once.
//   - Only a settlement, an operator, the end of a kept job's time or proven damage ends
//     a job. A failure to open, read or decrypt leaves it where it is.
//
// # Locking and waiting
//
// Store.mu guards all that is in memory, and is never held during I/O. Every write of a
// job or of its end is submitted with it held, so memory and the logs agree on their order.
//
// A write to a frozen disk cannot be interrupted, so callers never make one themselves.
// Enqueue waits for the log's writer, and other changes run in a goroutine of their own
// (see bounded). A caller that gives up leaves nothing half done.
//
// docs/durability.md lays out the records.
package local
