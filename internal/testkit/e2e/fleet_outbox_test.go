package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

func TestAnAppSendsJobsInItsOwnTransactions(t *testing.T) {
	t.Parallel()
	db, up := pgtest.New(t, "fsync=off"), relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, fleetConfig(db, 30_000, up.Route("emails")))
	app := "postgres://app:p@" + db.Host() + "/postgres?sslmode=disable"
	psql := func(url, script string) string {
		t.Helper()
		out, err := db.Psql(url, script)
		if err != nil {
			t.Fatalf("psql: %v\n%s", err, out)
		}
		return out
	}
	refused := func(script, want string) {
		t.Helper()
		if out, err := db.Psql(app, script); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s printed %q, want an error with %q", script, out, want)
		}
	}
	psql(db.URL, `CREATE ROLE app LOGIN PASSWORD 'p'; GRANT USAGE ON SCHEMA relay TO app`)
	refused(`SELECT relay.send('emails', 'x')`, "permission denied for function send")
	psql(db.URL, `GRANT EXECUTE ON FUNCTION relay.send TO app`)
	refused(`SELECT * FROM relay.outbox`, "permission denied")
	refused(`SELECT * FROM relay.payloads`, "permission denied")
	refused(`SELECT relay.send('emails', 'x', '{"X-Relay-Delay":"5"}')`, "it knows Delay-Ms, ")

	open, err := pgx.Connect(t.Context(), app)
	if err != nil {
		t.Fatal(err)
	}
	defer open.Close(t.Context())
	tx, err := open.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.Serializable})
	var slow string
	if err == nil {
		err = tx.QueryRow(t.Context(), `SELECT relay.send('emails', 'slow', '{"X-Relay-Order-Key":"k"}')`).Scan(&slow)
	}
	if err != nil {
		t.Fatal(err)
	}

	psql(app, `BEGIN; SELECT relay.send('emails', 'rolled back'); ROLLBACK`)
	id := psql(app, `CREATE TEMP TABLE outbox (); BEGIN;
		SELECT relay.send(route => 'emails', body => '{"to": "O''Neil \x00 é"}', path => '/x?y=1', method => 'PUT',
			headers => '{"Idempotency-Key":"k","X-Relay-Order-Key":"k","X-Note":"''; --"}');
		COMMIT`)
	call := up.WaitCalls(1)[0]
	if call.ID() != id || call.Method != http.MethodPut || call.Body != `{"to": "O'Neil \x00 é"}` || call.Header.Get("X-Note") != "'; --" {
		t.Errorf("the upstream got %+v, want the job %s as written", call, id)
	}
	if got := r.WaitStatus(id, job.Delivered); got.IdempotencyKey != "k" || got.Path != "/x?y=***" {
		t.Errorf("the record is %+v", got)
	}
	r.WaitStatus(r.Submit("emails", "direct", "X-Relay-Order-Key: k"), job.Delivered)

	if err := tx.Commit(t.Context()); err != nil {
		t.Fatal(err)
	}
	if calls := up.WaitCalls(3); len(calls) != 3 || calls[2].ID() != slow {
		t.Errorf("the upstream got %+v, want three calls that end with %s", calls, slow)
	}
}
