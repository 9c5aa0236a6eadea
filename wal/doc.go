// Package wal is a durable log of byte records, on tidwall/wal.
//
// The library frames records and splits them into segment files. This package
// adds what it lacks: checksums, group commit, directory syncs, repair after a
// crash or a failed write, and reads that do not load a whole segment.
//
// # Life cycle
//
// Inspect reads every segment and hands each intact record to the caller.
// Survey.Open then repairs what is not intact, and syncs. From then on one
// goroutine, the writer, takes all the writes that are waiting, appends them as
// one batch, syncs once and reports each record's position. The caller frees
// space by copying what it still needs from the oldest segment and dropping it.
//
// # Bytes on disk
//
// A segment's name is the 20-digit number of its first record. It is a run of
// frames, with integers in little-endian order:
//
//	uvarint  length of all that follows in the frame (the library's framing)
//	uint32   CRC-32C of the rest, seeded with the segment's number and the frame's offset
//	8 bytes  the log's marker
//	byte     frame version, 1
//	byte     frame type: 1 record, 2 checkpoint, 3 patch
//	uint32   how much of this segment had been synced when the frame was written
//	...      payload
//
// While a log is open, its newest segment may end in zeros, written ahead so
// that a sync need not record a new size. They are cut off when the segment is
// sealed, at Close, and after a crash.
//
// The marker is random and is kept in the file MARKER too. Past damage, a scan
// searches for it to find the next frame; no payload can pass for a frame,
// since its author knows neither the marker nor the seed.
//
// MARKER also names the oldest and the newest segment, so that the loss of
// either is seen: see bounds.go.
//
// Unsynced blocks reach the disk in any order, so an intact frame after a bad
// stretch does not prove that the stretch was ever whole. The synced offset
// does: a stretch is damage if a later frame, or a later segment, shows that it
// had been synced. Otherwise it is a torn write that nobody was told of. Close
// appends a checkpoint, which vouches for the last batch. Either kind of stretch
// is copied to damaged/, then cut off or overwritten with a patch.
//
// Every intact record is kept, so after a crash any subset of an unfinished
// batch may be present. Records must not rely on others of the same batch.
package wal
