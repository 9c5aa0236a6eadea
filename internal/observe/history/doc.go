// Package history is the request log: the latest finished jobs and sync calls,
// without their headers, bodies or query values.
//
// It is a convenience and never part of relay's promise. Add encodes into a
// buffer, one goroutine appends the buffer to a file ten times a second, and
// nothing is synced. A crash may cost the latest entries, damage costs the
// records it touches, and a full or stalled disk leaves the latest few megabytes
// readable from memory. Open fails only for files from a newer version, or under
// an encryption key that it lacks.
//
// # Format 3
//
// The records form one stream of bytes, cut into segment files. A file is named
// for the stream position of its first record, as 16 hex digits and ".log".
// Fixed-size numbers are little-endian, and checksums are CRC-32C.
//
//	file    = "RELAYREQ" version:u32 checksum:u32 record*
//	record  = length:u32 checksum:u32 payload
//	payload = id:16 route status last_status_code:int mode method path order_key
//	          attempt_count:int flags:1 [attributes] attempt*
//	attempt = number:int started_at_ms:int duration_ms:int status_code:int
//	          error response_body
//
// An int is package codec's number, and a name with no type is its field. A
// record's checksum starts from the low 32 bits of its position, so bytes inside
// one record cannot pass for another. The flags' lowest bit says that the outcome
// is unknown, and the next that attributes follow, as package codec encodes them.
//
// In an encrypted record, mode is "sealed", and the rest of the payload is a value
// of package crypt, owned by the id, that holds the fields from the real mode on.
//
// Format 2 has fewer attributes, and format 1 none and no encryption, so one decoder reads all.
package history
