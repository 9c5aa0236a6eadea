package postgres

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/crypt"
)

// With encryption, the digests of dedup keys are stored keyed by the fleet's secret. That
// is this record, so a change of encryption key treats it like any other. The function
// accept knows its name.
const secretTable, secretKey = "secrets", "digests"

// loadSecret reads the secret, which the first relay to have encryption keys makes.
func (s *Store) loadSecret(ctx context.Context) error {
	fresh := s.recordRow(store.Row{Table: secretTable, Key: secretKey, Value: crypt.NewDigestSecret()})
	var box []byte
	var batch pgx.Batch
	batch.Queue(`SELECT put_records($1)`, []row{fresh})
	batch.Queue(`SELECT value FROM records WHERE key = $1 AND name = $2`, []byte(secretKey), []byte(secretTable)).
		QueryRow(func(r pgx.Row) error { return r.Scan(&box) })
	err := s.work.SendBatch(ctx, &batch).Close()
	if err == nil {
		s.secret, err = s.unbox(box, secretTable, secretKey)
	}
	if err != nil {
		return fmt.Errorf("read the secret of the idempotency keys: %w", err)
	}
	return nil
}

// plainKey keeps the id of a vendor's event from ever being taken for an app's key.
func plainKey(d job.Dedup) job.Digest {
	if d.Inbound {
		return job.DigestOf([]byte("inbound"), d.Key[:])
	}
	return d.Key
}

// digest returns a digest as it is stored.
func (c coder) digest(plain job.Digest) job.Digest { return c.secret.Keyed(plain) }

// formerDigest returns a digest as it was stored before there was a secret, or null if there is none.
func (c coder) formerDigest(plain job.Digest) any {
	if c.secret == nil {
		return nil
	}
	return uuid(plain)
}

// keySet makes the argument of take_keys: each dedup key once, with the first job that has it.
type keySet struct {
	coder
	holds map[job.Digest]*hold // by plainKey
	rows  []row                // set by sort
}

type hold struct {
	job.Dedup
	stored job.Digest
	holder job.ID
	place  int32 // in rows, from 1
}

func (k *keySet) add(holder job.ID, d job.Dedup) {
	if d.IsZero() {
		return
	}
	if k.holds == nil {
		k.holds = map[job.Digest]*hold{}
	}
	d.Key = plainKey(d)
	if k.holds[d.Key] == nil {
		k.holds[d.Key] = &hold{Dedup: d, stored: k.digest(d.Key), holder: holder}
	}
}

// sort puts the keys in the order of their locks.
func (k *keySet) sort() {
	sorted := slices.SortedFunc(maps.Values(k.holds), func(a, b *hold) int { return bytes.Compare(a.stored[:], b.stored[:]) })
	k.rows = make([]row, len(sorted))
	for i, h := range sorted {
		k.rows[i] = row{uuid(h.stored), uuid(k.digest(h.Content)), h.Until, h.holder.String(), h.Inbound, k.formerDigest(h.Key)}
		h.place = int32(i + 1)
	}
}
