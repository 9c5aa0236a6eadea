package postgres

import (
	"context"
	"slices"

	"relay/internal/job"
	"relay/internal/store"
)

// Import takes in one step of another store's contents, whatever the quotas, and
// counts the jobs that were not here yet. Importing a step again changes nothing,
// and a dedup key or a table's row that the fleet has already stays as it is.
func (s *Store) Import(ctx context.Context, t store.Transfer) (added int, err error) {
	// These come first, so that no running relay delivers a job that was meant to
	// wait, or misses its endpoint.
	for _, route := range t.Paused {
		if err := s.SetPaused(ctx, route, true); err != nil {
			return 0, err
		}
	}
	for rows := range slices.Chunk(t.Rows, maxBatch) {
		records := make([]row, len(rows))
		for i, r := range rows {
			r.Version = 0
			records[i] = s.recordRow(r)
		}
		if err := s.exec(ctx, "import", `SELECT put_records($1)`, records); err != nil {
			return 0, err
		}
	}
	for keys := range slices.Chunk(t.Delivered, maxBatch) {
		if _, err := s.importBatch(ctx, nil, keys); err != nil {
			return 0, err
		}
	}
	for jobs := t.Jobs; len(jobs) > 0; {
		batch := firstBatch(jobs, transferSize)
		n, err := s.importBatch(ctx, batch, nil)
		if err != nil {
			return added, err
		}
		added, jobs = added+n, jobs[len(batch):]
	}
	return added, nil
}

func transferSize(j store.TransferredJob) int {
	if j.Response == nil {
		return sizeOf(&j.Job)
	}
	return sizeOf(&j.Job) + len(j.Response.Body)
}

func (s *Store) importBatch(ctx context.Context, jobs []store.TransferredJob, delivered []store.DeliveredKey) (int, error) {
	keys := keySet{coder: s.coder}
	for _, k := range delivered {
		keys.add(k.ID, k.Dedup)
	}
	for _, j := range slices.Backward(jobs) { // of two jobs with one key, the later holds it
		keys.add(j.ID, j.Dedup)
	}
	keys.sort()
	rows, responses := []row{}, []row{}
	for _, j := range jobs {
		at := placement{status: statusOnEntry(&j.Job), size: sizeOf(&j.Job), keptUntil: j.KeptUntil}
		if !j.KeptUntil.IsZero() {
			at.status = job.Delivered
		}
		if j.Response != nil {
			response, size := s.responseRow(j.ID.String(), j.Response)
			responses, at.size = append(responses, response), at.size+size
		}
		rows = append(rows, s.jobRow(&j.Job, at))
	}
	added, err := s.count(ctx, "import", `SELECT import_jobs($1, $2, $3)`, rows, keys.rows, responses)
	for _, j := range jobs {
		s.due.announceJob(&j.Job)
	}
	return added, err
}
