package postgres_test

import (
	"errors"
	"testing"

	"relay/internal/job"
	"relay/internal/store"
)

func TestARefusalSaysWhatTheWholeRequestNeeds(t *testing.T) {
	t.Parallel()
	jobs := []*job.Job{newJob(""), newJob("")}
	_, err := open(t, options(t)).Enqueue(t.Context(), jobs, job.Quota{TotalBytes: 1})
	if exceeded, ok := errors.AsType[*job.QuotaError](err); !ok || exceeded.RequestBytes != 2*(256+int64(len("hi"))) {
		t.Errorf("Enqueue = %v, want a refusal with the size of both jobs", err)
	}
}

func TestALargeTenantsEndpointStaysOutOfTheLastTenth(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	row := store.Row{Table: store.EndpointsTable, Key: "k", Value: make([]byte, 9500), MaxBytes: 10_000, TenantBytes: 9500}
	err := s.Put(t.Context(), row)
	if exceeded, ok := errors.AsType[*job.QuotaError](err); !ok || exceeded.Limit != job.LastTenth {
		t.Fatalf("Put = %v, want it refused the last tenth", err)
	}
	row.Value = make([]byte, 8000)
	must(t, s.Put(t.Context(), row))
}
