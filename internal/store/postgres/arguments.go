package postgres

import (
	"database/sql/driver"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
)

// These are the composite types that the SQL functions take: jobRow is job_row, and so on.
// pgx sends a struct's fields by position, so a test holds their names and order to the
// SQL's. A nil slice is null, and so is the zero value of a type from zeronull.

type jobRow struct {
	ID, Route                                          string
	Tenant                                             []byte
	Endpoint, Mode, Status                             string
	Size                                               int64
	CreatedAt                                          time.Time
	Method, Path, MaskedPath, FoldedPath, Header, Body []byte
	OrderKey                                           []byte
	OrderDigest                                        zeronull.UUID
	IsCallback                                         bool
	Due, DeadAt, KeptUntil, ExpiresAt                  zeronull.Timestamptz
	DedupKey                                           zeronull.UUID
	TraceID, Attributes                                []byte
	KeyHash                                            zeronull.Int8
	AttemptCount                                       int64
	Attempts, SealedAttempts                           []byte
	StatusCode                                         int32
	OutcomeUnknown                                     bool
	HadFailure                                         pgtype.Bool
	DeathCause, FoldedError                            []byte
	Priority                                           int16
}

type arrivalRow struct {
	Call                                             int32
	Size                                             int64
	OrderDigest                                      zeronull.UUID
	Content                                          [16]byte // never null, since zeros must equal zeros
	PlainContent                                     zeronull.UUID
	Until                                            zeronull.Timestamptz
	Inbound, HasCallback                             bool
	KeyOrdinal, RouteOrdinal, TenantOrdinal          zeronull.Int4
	MaxBytes, MaxRouteBytes, MaxTenantBytes, MaxKeys zeronull.Int8
}

type scopeRow struct {
	Route  string
	Tenant []byte // nil for the whole route
}

type keyRow struct {
	Key, Content [16]byte
	Until        time.Time
	Holder       string
	Inbound      bool
	PlainKey     zeronull.UUID
}

type wantRow struct {
	Route                string
	Tenant               []byte
	Endpoint             string
	N, Retries           int32
	Newest               bool
	FirstFrom, RetryFrom time.Time
	MaxBytes             zeronull.Int8
	Priority             int16
}

type outcomeRow struct {
	ID                               string
	Lease                            int64
	Status                           pgtype.Text // null for a release
	Wait                             time.Duration
	Keep                             pgtype.Interval
	DeadAt                           zeronull.Timestamptz
	Size                             pgtype.Int8 // null if it stays as it is
	CallbackOrdinal, ResponseOrdinal zeronull.Int4
	AttemptCount                     int64
	Attempts, SealedAttempts         []byte
	StatusCode                       int32
	OutcomeUnknown                   bool
	HadFailure                       pgtype.Bool
	DeathCause, FoldedError          []byte
}

type responseRow struct {
	ID           string
	Size         int64
	Status       int32
	Truncated    bool
	Header, Body []byte
}

type killRow struct {
	ID                      string
	Seq                     int64
	DeadAt                  zeronull.Timestamptz
	DeathCause, FoldedError []byte
	HasCallback             bool
}

type tableRow struct {
	Name, Key []byte
	Version   int64
	Value     []byte
}

// fieldsOf spares pgx the look-up of each field's name, which would cost a tenth of the rate of ACKs,
// and that of how to encode each null.
func fieldsOf(row any) pgtype.CompositeFields {
	v := reflect.ValueOf(row)
	fields := make(pgtype.CompositeFields, v.NumField())
	for i := range fields {
		field := v.Field(i)
		fields[i] = field.Interface()
		if _, mayBeNull := fields[i].(driver.Valuer); mayBeNull && field.IsZero() {
			fields[i] = nil
		}
	}
	return fields
}
