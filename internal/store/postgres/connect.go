package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	workConns      = 6 // unless the URL has pool_max_conns
	browseConns    = 3
	browseTimeout  = time.Minute
	prepareTimeout = 10 * time.Minute // a migration builds indexes
	closeTimeout   = time.Second
	maxSchemaName  = 63 // PostgreSQL cuts a longer name short in silence
)

// A queue is empty when it is analysed and holds a million jobs a minute later,
// so statistics are no guide. Each of its statements has one good plan, by an
// index, and these settings leave no other.
const workPlanner = `SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
	SET enable_sort = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET max_parallel_workers_per_gather = 0`

// An operator's filters vary, so each is planned for its values.
const browsePlanner = `SET plan_cache_mode = force_custom_plan`

// withoutTimeouts lifts the limits that a database or a role may set for apps, and that would
// end an idle connection or a migration. Older servers lack some of them.
const withoutTimeouts = `SELECT set_config(name, '0', false) FROM pg_catalog.pg_settings
	WHERE name IN ('idle_session_timeout', 'transaction_timeout', 'lock_timeout')`

func parseURL(o Options) (*pgxpool.Config, error) {
	cfg, err := readURL(o.URL)
	if err != nil {
		return nil, err
	}
	if len(o.Schema) > maxSchemaName || o.Schema != asText(o.Schema) {
		return nil, fmt.Errorf("storage.postgres_schema must be a name of 1 to %d bytes", maxSchemaName)
	}
	if !strings.Contains(o.URL, "pool_max_conns") {
		cfg.MaxConns = workConns
	}
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = o.Timeout
	}
	if cfg.ConnConfig.ValidateConnect == nil { // of several hosts, this finds the primary
		cfg.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	params := cfg.ConnConfig.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], "relay")
	// pgx needs these from the first statement on, whatever the database's defaults.
	params["client_encoding"], params["standard_conforming_strings"] = "UTF8", "on"
	return cfg, nil
}

// sessionSettings bounds how long the server works for, or waits on, a relay
// that has given up or frozen. The functions rely on read committed: each
// statement after a lock sees what the lock's last holder wrote.
func sessionSettings(schema string, timeout time.Duration) string {
	ms := strconv.FormatInt(timeout.Milliseconds(), 10)
	return `SET search_path = ` + pgx.Identifier{schema}.Sanitize() + `, pg_temp` +
		`; SET statement_timeout = ` + ms +
		`; SET idle_in_transaction_session_timeout = ` + ms +
		`; SET tcp_user_timeout = ` + ms +
		`; SET default_transaction_isolation = 'read committed'; SET jit = off; ` + withoutTimeouts
}

// prepareDatabase connects once, to migrate the schema and check the server.
func prepareDatabase(ctx context.Context, cfg *pgx.ConnConfig, o Options) error {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, cfg)
	if err != nil {
		return fmt.Errorf("connect to PostgreSQL (check storage.postgres_url): %w", err)
	}
	defer func() { _ = conn.Close(ctx) }()

	if err := requireOwnSessions(ctx, conn); err != nil {
		return fmt.Errorf("check storage.postgres_url: %w", err)
	}
	rows, _ := conn.Query(ctx, `SELECT name FROM pg_catalog.pg_settings WHERE name IN ('synchronous_commit', 'fsync') AND setting = 'off'`)
	off, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return fmt.Errorf("read PostgreSQL's settings: %w", err)
	}
	for _, name := range off {
		o.Logger.Warn("PostgreSQL has " + name + " off, so a crash can lose jobs that got a 202; turn it on")
	}
	if _, err = conn.Exec(ctx, sessionSettings(o.Schema, prepareTimeout)); err == nil {
		err = migrate(ctx, conn, o.Schema)
	}
	if err != nil {
		return fmt.Errorf("prepare the PostgreSQL schema %q: %w", o.Schema, err)
	}
	return requireKeys(ctx, conn, o.Keys)
}

// requireOwnSessions refuses a pooler that lends a server's session to one client after
// another, before relay has set anything in one. Such a pooler gives a second client the
// session that the first has just used, or else gives the first another one next time.
func requireOwnSessions(ctx context.Context, first *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, browseTimeout)
	defer cancel()
	second, err := pgx.ConnectConfig(ctx, first.Config())
	if err != nil {
		return err
	}
	defer func() { _ = second.Close(ctx) }()
	var sessions [2]int
	for round := range 8 {
		for i, conn := range []*pgx.Conn{first, second} {
			last := sessions[i]
			if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&sessions[i]); err != nil {
				return err
			}
			if sessions[0] == sessions[1] || round > 0 && sessions[i] != last {
				return errors.New("it leads to a pooler in transaction mode, such as PgBouncer with pool_mode = transaction; " +
					"relay needs LISTEN and session settings, so connect directly or through a pool in session mode")
			}
		}
	}
	return nil
}

// pools are apart so that no search can hold up a job, and no job the renewal of leases.
type pools struct {
	work    *pgxpool.Pool
	browse  *pgxpool.Pool // lists and searches
	polling *pgxpool.Pool // one connection
}

// openPools connects lazily.
func openPools(ctx context.Context, cfg *pgxpool.Config, o Options) pools {
	open := func(size int32, timeout time.Duration, planner string, types ...string) *pgxpool.Pool {
		c := cfg.Copy()
		if size > 0 {
			c.MaxConns, c.MinConns, c.MinIdleConns = size, 0, 0
		}
		// A ping is a transaction, and the poll already resets the pools when the server goes away.
		c.ShouldPing = func(_ context.Context, p pgxpool.ShouldPingParams) bool { return p.IdleDuration > pingEvery }
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			ctx, cancel := context.WithTimeout(ctx, c.ConnConfig.ConnectTimeout)
			defer cancel()
			return setUp(ctx, conn, sessionSettings(o.Schema, timeout)+"; "+planner, types)
		}
		pool, _ := pgxpool.NewWithConfig(ctx, c) // fails only on a size below 1, which readURL refuses
		return pool
	}
	return pools{
		work:    open(0, o.Timeout, workPlanner, argumentTypes()...),
		browse:  open(browseConns, browseTimeout, browsePlanner),
		polling: open(1, o.Timeout, workPlanner),
	}
}

func (p *pools) each(do func(*pgxpool.Pool)) {
	do(p.work)
	do(p.browse)
	do(p.polling)
}

// closePools does not wait out a database that has stopped answering: pgx would wait
// 15 s for each pool's connections to close. All of a shutdown has 5 s beyond its grace.
func (p *pools) closePools() {
	closed := make(chan struct{})
	go func() {
		p.each((*pgxpool.Pool).Close)
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}

// setUp gives a new connection its settings, and teaches it the named types and their arrays.
func setUp(ctx context.Context, conn *pgx.Conn, settings string, types []string) error {
	if _, err := conn.Exec(ctx, settings); err != nil {
		return err
	}
	for _, name := range types {
		for _, name := range []string{name, name + "[]"} {
			t, err := conn.LoadType(ctx, name)
			if err != nil {
				return err
			}
			conn.TypeMap().RegisterType(t)
		}
	}
	// This comes last, so that it also catches an upgrade made while the types were loaded.
	var version int
	err := conn.QueryRow(ctx, `SELECT version FROM relay_schema`).Scan(&version)
	return cmp.Or(err, checkVersion(version))
}
