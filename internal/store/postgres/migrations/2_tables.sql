-- Version 2, the tables. It adds tenants, endpoints, kept jobs, records and the outbox.

-- A "box" is a value that begins with the id of the key that encrypts it, or with eight
-- zero bytes if it is in clear. encryption.go says what goes in each column then.
ALTER TABLE jobs
    ADD min_version     smallint NOT NULL DEFAULT 1, -- of the schema that a relay must know to deliver the job
    ADD tenant          bytea NOT NULL DEFAULT '',
    ADD endpoint        text COLLATE "C" NOT NULL DEFAULT '',
    ADD trace_id        bytea,
    ADD key_hash        bigint DEFAULT 0, -- of the idempotency key; 0 if version 1 wrote the row, and only the header tells
    ADD expires_at      timestamptz,
    ADD kept_until      timestamptz,      -- null unless the job is delivered and still has its payload
    ADD had_failure     boolean,          -- null until a relay of this version records an attempt
    ADD attributes      bytea,            -- a box; null if version 1 wrote the row
    ADD sealed_attempts bytea,            -- a box, in place of attempts if they are encrypted
    ADD death_cause     bytea;            -- a box

-- The keys that may have encrypted something. A relay that has them all need not look further.
CREATE TABLE encryption_keys (id bytea PRIMARY KEY);

-- A database that publishes all its tables refuses to update one without this.
ALTER TABLE relay_schema REPLICA IDENTITY FULL;

-- A partition as one value; it is here as part of an index.
-- A claim that named the route apart could be planned on
-- jobs_ready, and would then pass over the jobs of every other tenant.
CREATE FUNCTION partition_of(route text, tenant bytea, endpoint text) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT route || '/' || endpoint || '/' || encode(tenant, 'escape') $$;

CREATE INDEX jobs_ready_by_partition ON jobs (partition_of(route, tenant, endpoint), again, run_at) WHERE run_at IS NOT NULL;
CREATE INDEX jobs_by_tenant ON jobs (tenant, id) WHERE tenant <> '';
CREATE INDEX jobs_by_endpoint ON jobs (endpoint, id) WHERE endpoint <> '';
CREATE INDEX jobs_by_trace ON jobs (trace_id) WHERE trace_id IS NOT NULL;
CREATE INDEX jobs_by_key ON jobs (key_hash) WHERE key_hash IS NOT NULL;
CREATE INDEX jobs_expiring ON jobs (expires_at) WHERE expires_at IS NOT NULL AND status IN ('queued', 'retrying');
CREATE INDEX jobs_kept ON jobs (kept_until) WHERE kept_until IS NOT NULL;
DROP INDEX jobs_finished;
CREATE INDEX jobs_finished ON jobs (seq) WHERE status IN ('delivered', 'cancelled', 'discarded') AND kept_until IS NULL;

CREATE TABLE responses (
    id        text COLLATE "C" PRIMARY KEY,
    serial    bigint NOT NULL, -- tells a reader that the response was replaced between two pieces
    size      bigint NOT NULL, -- of the body in clear
    status    integer NOT NULL,
    truncated boolean NOT NULL,
    header    bytea NOT NULL,  -- a box
    body      bytea NOT NULL
);
-- Not compressed, so that a piece can be read without all that comes before it.
ALTER TABLE responses ALTER body SET STORAGE EXTERNAL;

-- The ids of vendors' events: dedup keys with a bound of their own.
CREATE TABLE inbound_keys (LIKE dedup_keys INCLUDING ALL);

-- Running totals for each partition, kept as tallies are: each connection adds to
-- rows of its own in backlog_changes, and the sweep folds those into backlogs.
--
-- Jobs with no tenant and no endpoint write nothing here. Their partition counts as
-- all that tallies has for the route, and each other job takes itself off that.
CREATE TABLE backlogs (
    route    text COLLATE "C",
    tenant   bytea,
    endpoint text COLLATE "C",
    pending  bigint NOT NULL,
    dead     bigint NOT NULL,
    bytes    bigint NOT NULL,
    PRIMARY KEY (route, tenant, endpoint)
) WITH (fillfactor = 70);
CREATE TABLE backlog_changes (LIKE backlogs, backend integer, PRIMARY KEY (route, tenant, endpoint, backend)) WITH (fillfactor = 70);

-- The rows of store.Tables. A deleted one stays for a month, with a null value, so that
-- a relay that was cut off hears of the deletion.
CREATE TABLE records (
    name    bytea,
    key     bytea,
    version bigint NOT NULL,
    value   bytea,       -- a box
    goes_at timestamptz, -- null unless it is deleted
    PRIMARY KEY (key, name) -- key first, so that a search by name has only one index to use
);
CREATE INDEX records_by_version ON records (name, version);
CREATE INDEX records_deleted ON records (goes_at) WHERE goes_at IS NOT NULL;

-- The jobs that apps have committed with send.
CREATE TABLE outbox (
    seq     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id      text COLLATE "C" NOT NULL,
    route   text COLLATE "C" NOT NULL,
    method  text NOT NULL,
    path    text NOT NULL,
    headers jsonb NOT NULL,
    body    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
