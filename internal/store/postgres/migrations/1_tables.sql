-- Version 1, the tables. What came from a caller is bytea, since text can hold
-- neither a NUL nor a byte that is not UTF-8.

CREATE SEQUENCE turns;

-- One narrow row per job, finished ones too. Each partial index serves one
-- question, and holds no row that the question would have to skip.
CREATE TABLE jobs (
    seq             bigint NOT NULL, -- drawn on entering the queue, the DLQ and the history
    size            bigint NOT NULL, -- what it counts against the quotas
    created_at      timestamptz NOT NULL,
    due             timestamptz,
    run_at          timestamptz,     -- when it may be claimed; null unless waiting and not blocked
    dead_at         timestamptz,
    lease           bigint,          -- outlives its settlement, so that a repeat is recognised
    lease_until     timestamptz,     -- null unless delivering
    attempt_count   bigint NOT NULL,
    status_code     integer NOT NULL,
    outcome_unknown boolean NOT NULL,
    is_callback     boolean NOT NULL,
    blocked         boolean NOT NULL, -- behind an earlier job of its lane
    again           boolean NOT NULL, -- a retry or replay: these and fresh jobs share each claim
    id              text COLLATE "C" PRIMARY KEY,
    route           text COLLATE "C" NOT NULL,
    status          text COLLATE "C" NOT NULL,
    mode            text NOT NULL,
    method          bytea NOT NULL,
    masked_path     bytea NOT NULL,
    order_key       bytea,
    lane            uuid,            -- a digest of the route and the order key
    dedup_key       uuid,
    attempts        bytea,           -- JSON
    folded_path     bytea NOT NULL,  -- these two are in lower case, for search
    folded_error    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000, vacuum_index_cleanup = on);

CREATE INDEX jobs_ready ON jobs (route, again, run_at) INCLUDE (status) WHERE run_at IS NOT NULL;
CREATE INDEX jobs_leased ON jobs (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX jobs_pending ON jobs (route, created_at) WHERE status IN ('queued', 'retrying', 'delivering');
CREATE INDEX jobs_in_lane ON jobs (lane, seq) WHERE lane IS NOT NULL AND status IN ('queued', 'retrying', 'delivering');
CREATE INDEX jobs_dead ON jobs (id) INCLUDE (route, status_code, outcome_unknown, created_at, dead_at) WHERE status = 'dlq';
CREATE INDEX jobs_finished ON jobs (seq) WHERE status IN ('delivered', 'cancelled', 'discarded');

-- Kept apart so that no attempt rewrites a body, and deleted when the job finishes.
CREATE TABLE payloads (
    id     text COLLATE "C" PRIMARY KEY,
    path   bytea,
    header bytea,
    body   bytea
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000);

-- Cancelling or discarding a job deletes its key, so a key whose job has been
-- pruned belongs to one that was delivered.
CREATE TABLE dedup_keys (
    key     uuid PRIMARY KEY,
    content uuid NOT NULL,
    until   timestamptz NOT NULL,
    holder  text COLLATE "C" NOT NULL
);
CREATE INDEX dedup_keys_expiry ON dedup_keys (until);

CREATE TABLE paused_routes (route text COLLATE "C" PRIMARY KEY);

-- Where a search of jobs_ready may begin. Without it, each claim would walk
-- over the entries of all the jobs delivered since the last vacuum.
CREATE TABLE fronts (
    route  text COLLATE "C",
    again  boolean,
    run_at timestamptz NOT NULL,
    PRIMARY KEY (route, again)
);

-- Running totals, to be summed. Each connection adds to rows of its own, so no
-- writer waits for another; the sweep folds them into those of backend 0.
-- Dedup keys are counted under the status 'dedup_key'.
CREATE TABLE tallies (
    backend integer,
    route   text COLLATE "C",
    status  text COLLATE "C",
    blocked boolean,
    count   bigint NOT NULL,
    bytes   bigint NOT NULL,
    PRIMARY KEY (backend, route, status, blocked)
) WITH (fillfactor = 50);
