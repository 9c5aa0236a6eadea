// Package local is the store on a local disk. It joins the scheduler, which owns each
// job's phase, to five logs, which own its bytes:
//
//	queue/   waiting jobs, their last responses and slow attempts, dedup keys, pauses
//	dlq/     dead jobs and their responses
//	kept/    delivered jobs that are still whole, and their responses
//	recent/  the same for recent events, which have no response
//	tables/  rows
//
// They are apart so that the compaction of the busy queue copies no cold data. A job is
// one record, written once, and at most one more: its latest attempts, or its response.
// A retry thus never rewrites a body. All else is a note: see note.go.
//
// # Invariants
//
//   - What memory says of where records lie changes only after they are synced, in the
//     write's Done, and so in the log's order. It is what recovery would build, but for
//     dedup keys: a restart may remember an event's id that the bound had pushed out, and
//     give a job back a key that a later one took and is done with.
//   - Segments are dropped oldest first, so an end record outlives the records that it ends.
//   - The log's writer checks a compacted copy against memory, so it cannot follow the
//     job's end or a later progress record.
//   - A job moves between logs by being written to the destination with a higher
//     version, and then ended at the source. Only then do readers see the new entry.
//     Of a job found in two logs, the higher version stands.
//   - A job that moves keeps its slot in the scheduler, so a scan meets it exactly once.
//   - The jobs of one Enqueue are hidden until all are durable. If that takes several writes
//     and one fails, the jobs of the others are ended; a crash between two leaves them.
//   - A callback is durable before the outcome that it reports, and hidden until that is too.
//     If the outcome is not written, the callback is ended: by recovery, after a crash.
//   - The record of a job that replaces others decides for them all. It is hidden until a note says the same.
//   - A job whose move is unfinished is not resting, so nothing else can change it.
//   - A dedup key has one holder: the last job that was accepted with it. A replay takes none.
//   - Holding back changes no entry and no record. It only has a claim put the job off.
//   - Compaction writes all that it copies under the first key, and copies nothing that has
//     ended. So freeing every older segment both erases and rekeys.
//   - Only a settlement, a replacement, an operator, the end of a kept job's time or room, a failed Enqueue
//     or proven damage ends a job. A failure to open, read or decrypt leaves it where it is.
//
// # Locking and waiting
//
// Store.mu guards all that is in memory, and is never held during I/O. Every write of a
// job or of its end is submitted with it held, so memory and the logs agree on their order.
// Compaction's copies are not, which is why the log's writer checks them.
//
// A write to a frozen disk cannot be interrupted, so callers never make one themselves.
// Enqueue waits for the log's writer, and other changes run in a goroutine of their own
// (see bounded). A caller that gives up leaves nothing half done.
//
// docs/internals/storage.md lays out the records.
package local
