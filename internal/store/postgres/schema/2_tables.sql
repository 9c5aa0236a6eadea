-- Version 2, the tables. It adds tenants, endpoints, kept jobs, records and the outbox.
--
-- A relay of version 1 may be running while this is applied, and afterwards. So
-- every new column has a default, and 2_compatibility.sql keeps its calls working.
-- The only lock that holds it up is the one on jobs, and one lock cannot deadlock.

-- A "box" is a value that begins with the id of the key that encrypts it, or with eight
-- zero bytes if it is in clear. encryption.go says what goes in each column then.
CREATE FUNCTION key_of(box bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
AS $$ SELECT nullif(substring(box FOR 8), '\x0000000000000000') $$;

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

-- The LIMIT keeps this one look-up per job, whatever the statistics say.
CREATE VIEW full_jobs AS
SELECT j.*, p.path, p.header, p.body
FROM jobs j LEFT JOIN LATERAL (SELECT * FROM payloads WHERE id = j.id AND (j.kept_until <= now()) IS NOT TRUE LIMIT 1) p ON true;

-- The keys that may have encrypted something. A relay that has them all need not look further.
CREATE TABLE encryption_keys (id bytea PRIMARY KEY);

-- A database that publishes all its tables refuses to update one without this.
ALTER TABLE relay_schema REPLICA IDENTITY FULL;

-- A partition as one value. A claim that named the route apart could be planned on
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
CREATE VIEW backlog_parts AS
SELECT * FROM backlogs
UNION ALL SELECT route, tenant, endpoint, pending, dead, bytes FROM backlog_changes
UNION ALL SELECT route, ''::bytea, ''::text COLLATE "C", count * (status IN ('queued', 'retrying', 'delivering'))::integer,
    count * (status = 'dlq')::integer, bytes FROM tallies;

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

-- The arguments of the functions. The Go code lists their fields in this order.
CREATE TYPE job_row AS (
    id text, route text, tenant bytea, endpoint text, mode text, status text, size bigint, created_at timestamptz,
    method bytea, path bytea, masked_path bytea, folded_path bytea, header bytea, body bytea,
    order_key bytea, lane uuid, is_callback boolean, due timestamptz, dead_at timestamptz, kept_until timestamptz,
    dedup_key uuid, trace_id bytea, expires_at timestamptz, attributes bytea, key_hash bigint, min_version smallint,
    attempt_count bigint, attempts bytea, sealed_attempts bytea, status_code integer, outcome_unknown boolean, had_failure boolean,
    death_cause bytea, folded_error bytea
);
CREATE TYPE key_row AS (key uuid, content uuid, until timestamptz, holder text, inbound boolean);
CREATE TYPE response_row AS (id text, size bigint, status integer, truncated boolean, header bytea, body bytea);
CREATE TYPE record_row AS (name bytea, key bytea, version bigint, value bytea);
-- What a quota is counted over: a route, or one tenant of it.
CREATE TYPE scope_row AS (route text, tenant bytea);
-- The fields that end in _at are places in other arguments, from 1.
CREATE TYPE arrival_row AS (
    call integer, size bigint, lane uuid, key_at integer, content uuid, until timestamptz, inbound boolean,
    route_at integer, tenant_at integer, max_bytes bigint, max_route_bytes bigint, max_tenant_bytes bigint, max_keys bigint
);
CREATE TYPE want_row AS (
    route text, tenant bytea, endpoint text, n integer, retries integer, newest boolean, first_from timestamptz, again_from timestamptz
);
CREATE TYPE outcome_row AS (
    id text, lease bigint, status text, wait interval, keep interval, dead_at timestamptz, size bigint,
    callback_at integer, response_at integer,
    attempt_count bigint, attempts bytea, sealed_attempts bytea, status_code integer, outcome_unknown boolean, had_failure boolean,
    death_cause bytea, folded_error bytea
);
CREATE TYPE death_row AS (id text, seq bigint, dead_at timestamptz, death_cause bytea, folded_error bytea, has_callback boolean);
