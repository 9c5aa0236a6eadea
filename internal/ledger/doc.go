// Package ledger keeps a set of jobs in one log. The queue and the DLQ are a
// ledger each.
//
// Memory holds a small pointer-free Entry per job. The rest of a job is in at
// most two records: the job record, written once, and the latest progress
// record, which replaces the one before. A retry thus never rewrites a body,
// and any job is loaded with two reads.
//
// # Invariants
//
//   - The index changes only after a record is synced, and in the log's order.
//     It is therefore always what recovery would build.
//   - Segments are dropped oldest first, so an end record outlives the job
//     records that it ends.
//   - A compacted copy is checked against the index by the log's writer, so it
//     cannot follow the job's end or a later progress record.
//   - A job moves between ledgers by being written to the destination with a
//     higher version, and then ended at the source. Only then is it exposed.
//     Of a job found in both, the higher version stands.
//
// # Locking
//
// Ledgers that exchange jobs share one mutex with their owner, so that a job is
// never seen in both or in neither. A method that says "Requires Mu" is called
// with it held. All others take it themselves, and none holds it during I/O.
//
// docs/durability.md lays out the records.
package ledger
