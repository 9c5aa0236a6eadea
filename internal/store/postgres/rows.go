package postgres

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/codec"
)

// row is a value of one of the schema's composite types.
type row = pgtype.CompositeFields

// rowOverhead is what a job costs the quotas beyond its own bytes.
const rowOverhead = 256

func sizeOf(j *job.Job) int {
	return rowOverhead + len(j.Path) + len(j.Header) + len(j.Body) + len(j.OrderKey)
}

// placement is what a job_row says of a job besides the job itself.
type placement struct {
	status    job.Status
	size      int
	keptUntil time.Time
	bodyOf    job.ID // if not zero, the row has no body, and will get a copy of that job's
}

// newJobRow returns a job that enters the queue or the DLQ as a job_row. It points into j.
func (c coder) newJobRow(j *job.Job) row {
	return c.jobRow(j, placement{status: statusOnEntry(j), size: sizeOf(j)})
}

func (c coder) jobRow(j *job.Job, at placement) row {
	id, masked := j.ID.String(), job.MaskPath(j.Path)
	path, header, body := []byte(j.Path), []byte(j.Header), j.Body
	maskedPath, foldedPath := []byte(masked), fold(masked)
	attributes := codec.AppendField(nil, "")
	switch {
	case !at.bodyOf.IsZero():
		body = nil
	case c.keys != nil:
		body = c.seal(body, id, "body")
	}
	if c.keys != nil {
		path, header = nil, c.seal(append(codec.AppendField(nil, j.Path), header...), id, headerPart(at.bodyOf))
		attributes, maskedPath, foldedPath = codec.AppendField(nil, masked), []byte{}, []byte{}
	}
	boxed := j.Attributes
	boxed.ExpiresAt, boxed.DeathCause = time.Time{}, "" // these have columns, so that SQL can change them
	attributes = c.box(codec.AppendAttributes(attributes, &boxed), id, "attributes")
	var dedupKey any
	if !j.Dedup.IsZero() {
		dedupKey = uuid(c.digest(plainKey(j.Dedup)))
	}
	return c.appendProgress(append(make(row, 0, 34),
		id, asText(j.Route), []byte(j.Tenant), asText(j.Endpoint), string(j.Mode), string(at.status), int64(at.size), j.ID.Time(),
		[]byte(j.Method), path, maskedPath, foldedPath, header, body,
		bytesOrNull(j.OrderKey), orderDigestOf(j), j.IsCallback, timeOrNull(j.Due), timeOrNull(j.DeadAt), timeOrNull(at.keptUntil),
		dedupKey, bytesOrNull(j.TraceID), timeOrNull(j.ExpiresAt), attributes, c.keyHash(j.Key), c.minVersion(j),
	), id, j)
}

// minVersion returns the earliest version of the schema whose relays can deliver j.
// It counts an attribute as needing version 2 unless it is known to be only for show.
func (c coder) minVersion(j *job.Job) int16 {
	if c.keys == nil && j.Attributes == (job.Attributes{Key: j.Key, TraceID: j.TraceID, Subject: j.Subject, DeathCause: j.DeathCause}) {
		return 1
	}
	return 2
}

// appendProgress adds the fields that end both a job_row and an outcome_row.
func (c coder) appendProgress(r row, id string, j *job.Job) row {
	var attempts, sealedAttempts, hadFailure any
	if len(j.Attempts) > 0 {
		text, _ := json.Marshal(j.Attempts) // fails only on a year past 9999
		if hadFailure = j.HadFailure(); c.keys == nil {
			attempts = text
		} else {
			sealedAttempts = c.seal(text, id, "attempts")
		}
	}
	return c.appendError(append(r,
		int64(j.AttemptCount), attempts, sealedAttempts, int32(j.LastAttempt().StatusCode), j.OutcomeUnknown, hadFailure), id, j)
}

// appendError adds death_cause and folded_error.
func (c coder) appendError(r row, id string, j *job.Job) row {
	var cause any
	if j.DeathCause != "" {
		cause = c.box([]byte(j.DeathCause), id, "cause")
	}
	if c.keys != nil {
		return append(r, cause, []byte{})
	}
	return append(r, cause, fold(j.LastError()))
}

func statusOnEntry(j *job.Job) job.Status {
	switch {
	case !j.DeadAt.IsZero():
		return job.Dead
	case j.AttemptCount > 0:
		return job.Retrying
	}
	return job.Queued
}

// orderDigestOf returns the column "lane".
func orderDigestOf(j *job.Job) any {
	if j.OrderKey == "" {
		return nil
	}
	return uuid(j.OrderDigest())
}

func uuid(d job.Digest) pgtype.UUID { return pgtype.UUID{Bytes: d, Valid: true} }

// fold prepares text for a search in any case, as job.Filter.Matches does.
func fold(s string) []byte { return []byte(strings.ToLower(s)) }

// asText returns s as a text column can hold it. A valid name is unchanged.
func asText(s string) string { return job.Clip(s, len(s)) }

func timeOrNull(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t
}

func bytesOrNull(s string) any {
	if s == "" {
		return nil
	}
	return []byte(s)
}

func numberOrNull[T int32 | int64 | time.Duration](n T) any {
	if n == 0 {
		return nil
	}
	return n
}

// The columns that scanJob reads are jobColumns, then a path, a header and a body, and
// then whether there is a response.
const (
	jobColumns = `id, seq, size, route, tenant, endpoint, mode, status, method, masked_path, order_key, is_callback,
		attempt_count, attempts, sealed_attempts, lapsed_attempts, outcome_unknown, due, dead_at, expires_at, attributes, death_cause,
		blocked, coalesce(run_at > now(), false), CASE WHEN kept_until > now() THEN kept_until END`
	hasResponse = `(SELECT true FROM responses r WHERE r.id = j.id AND ` + showsResponse + `) IS NOT NULL`
	// A job that waits for a retry has its last response too, but does not show it.
	showsResponse = `(j.status = 'dlq' OR j.kept_until > now())`

	wholeJobs = `SELECT ` + jobColumns + `, path, header, body, ` + hasResponse + ` FROM full_jobs j`
)

// storedJob is a job as it was read.
type storedJob struct {
	store.Stored
	size  int
	fault error // why it could not be decoded; it then has only what is stored in clear
}

// encoded are the columns of a job that have to be decoded.
type encoded struct {
	id                                                  string
	maskedPath, path, header, body                      []byte
	attributes, attempts, sealedAttempts, lapsed, cause []byte
}

// scanJob reads a job's columns, and any that follow into more.
func (c coder) scanJob(r pgx.CollectableRow, more ...any) (*storedJob, error) {
	var (
		j                                 storedJob
		e                                 encoded
		tenant, method, orderKey          []byte
		due, deadAt, expiresAt, keptUntil pgtype.Timestamptz
		blocked, early                    bool
	)
	err := r.Scan(append([]any{
		&e.id, &j.Version, &j.size, &j.Route, &tenant, &j.Endpoint, (*string)(&j.Mode), (*string)(&j.Status), &method, &e.maskedPath,
		&orderKey, &j.IsCallback, &j.AttemptCount, &e.attempts, &e.sealedAttempts, &e.lapsed, &j.OutcomeUnknown, &due, &deadAt, &expiresAt,
		&e.attributes, &e.cause, &blocked, &early, &keptUntil, &e.path, &e.header, &e.body, &j.HasResponse,
	}, more...)...)
	if err != nil {
		return nil, err
	}
	if j.ID, err = job.ParseID(e.id); err != nil {
		return nil, err
	}
	if err := c.decode(&j.Job, &e); err != nil {
		j.fault = fmt.Errorf("read job %s: %w", e.id, err)
	}
	j.Tenant, j.Method, j.OrderKey = string(tenant), string(method), string(orderKey)
	j.Due, j.DeadAt, j.ExpiresAt, j.KeptUntil = due.Time, deadAt.Time, expiresAt.Time, keptUntil.Time
	switch {
	case blocked:
		j.WaitingFor = job.ForOrder
	case early && j.Status == job.Retrying:
		j.WaitingFor = job.ForBackoff
	case early:
		j.WaitingFor = job.ForDelay
	}
	return &j, nil
}

func (c coder) rowToJob(r pgx.CollectableRow) (*storedJob, error) { return c.scanJob(r) }

// decode fills in the request, the attributes and the attempts. A job read without
// its payload gets its masked path.
func (c coder) decode(j *job.Job, e *encoded) (err error) {
	unbox := func(box []byte, part string) []byte {
		content, boxErr := c.unbox(box, e.id, part)
		err = cmp.Or(err, boxErr)
		return content
	}
	attributes := codec.Reader{Rest: unbox(e.attributes, "attributes")}
	cause := unbox(e.cause, "cause")
	if e.attempts == nil {
		e.attempts = unbox(e.sealedAttempts, "attempts")
	}
	if isSealed(e.attributes) && e.header != nil {
		sealedFor, body := splitBody(e.body)
		head := codec.Reader{Rest: unbox(e.header, headerPart(sealedFor))}
		e.path = head.Field()
		e.header = head.Rest
		if sealedFor.IsZero() {
			e.body = unbox(body, "body")
		} else if err == nil {
			e.body, err = c.open(body, sealedFor.String(), "body")
		}
	}
	if err != nil {
		return err
	}

	j.Path, j.Header, j.Body = string(e.maskedPath), e.header, e.body
	if e.attributes == nil {
		j.Key = string(j.Header.Get(job.IdempotencyKey))
	} else {
		j.Path = cmp.Or(attributes.Text(), j.Path)
		j.Attributes = attributes.Attributes()
	}
	j.Path, j.DeathCause = cmp.Or(string(e.path), j.Path), string(cause)
	if len(e.attempts) > 0 {
		err = json.Unmarshal(e.attempts, &j.Attempts)
	}
	return cmp.Or(err, addLapsed(&j.Progress, e.lapsed), attributes.Finish())
}
