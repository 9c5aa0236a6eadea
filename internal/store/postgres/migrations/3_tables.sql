-- Version 3. From here on the functions are apart from the migrations.

-- What versions 1 and 2 had under names that are no longer in use. A new schema has
-- none of it, and an app that shares the schema may use the names.
--
-- This is also what shuts out a running relay of version 2, which does not look at the
-- schema's version once it has started. So never use these two names again:
--   renew      its poll calls it, and on failing stops renewing leases and answers 503;
--   death_row  it loads this type as it connects. With a new connection it would fill
--              the other types by position with its own fields, and store nonsense.
-- Its old connections fail because the types, made afresh, have new OIDs.
DO $$
BEGIN
    IF (SELECT version FROM relay_schema) >= 1 THEN
        DROP FUNCTION IF EXISTS add_jobs, advance_lanes, cancel, claim, discard, enqueue, front, import, lock_dead, lock_due,
            lock_lanes, next_due, release, renew, replay, settle, tally_jobs, tally_keys, withdraw CASCADE;
        DROP VIEW IF EXISTS whole_jobs;
        DROP TYPE IF EXISTS new_job, revival, settlement CASCADE;
    END IF;
    IF (SELECT version FROM relay_schema) = 2 THEN
        DROP FUNCTION IF EXISTS bytes_in, forget_inbound_keys, is_near, lanes_of, nearest_control, replay_1, tally, tally_backlogs;
        DROP TYPE IF EXISTS death_row, record_row CASCADE;
    END IF;
END $$;
DROP TABLE fronts;

-- The glossary's names.
ALTER TABLE jobs RENAME lane TO order_digest;
ALTER TABLE jobs RENAME again TO is_retry; -- a replayed or released job counts as one
ALTER INDEX jobs_in_lane RENAME TO jobs_by_order_key;
ALTER SEQUENCE turns RENAME TO sequence_numbers;
ALTER TABLE tallies RENAME TO totals;
ALTER INDEX tallies_pkey RENAME TO totals_pkey;
ALTER TABLE records RENAME TO table_rows;
ALTER INDEX records_pkey RENAME TO table_rows_pkey;
ALTER INDEX records_by_version RENAME TO table_rows_by_version;
ALTER INDEX records_deleted RENAME TO table_rows_deleted;

-- The jobs that version 1 wrote get the columns that it did not know. It kept an idempotency key
-- only in the header. key_hash is clearKeyHash, and attributes are as package codec writes them.
DO $$
DECLARE
    j         record;
    high      bigint; -- the halves of an FNV-1a hash, since a bigint does not wrap round
    low       bigint;
    attribute bytea;
    n         integer;
BEGIN
    FOR j IN
        SELECT id, decode(substring(encode(header, 'escape') COLLATE "C" FROM '(?i)(?:^|\n)idempotency-key: ([^\r]*)'), 'escape') AS key
        FROM jobs JOIN payloads USING (id) WHERE attributes IS NULL
    LOOP
        n := length(j.key);
        CONTINUE WHEN coalesce(n, 0) = 0;
        high := x'cbf29ce4'::bigint;
        low := x'84222325'::bigint;
        FOR i IN 0 .. n - 1 LOOP
            low := low # get_byte(j.key, i);
            high := (high * 435 + (low << 8) + ((low * 435) >> 32)) & 4294967295;
            low := (low * 435) & 4294967295;
        END LOOP;
        attribute := '\x02'; -- the key's tag, and then its length as a varint
        WHILE n > 0 LOOP
            attribute := attribute || set_byte('\x00', 0, n % 128 + CASE WHEN n >= 128 THEN 128 ELSE 0 END);
            n := n / 128;
        END LOOP;
        UPDATE jobs SET key_hash = (high << 32) | low, attributes = '\x000000000000000000' || attribute || j.key WHERE id = j.id;
    END LOOP;
END $$;
UPDATE jobs SET key_hash = NULL, attributes = '\x000000000000000000' WHERE attributes IS NULL;
-- No string in JSON can hold a bare quote, so this matches only an attempt's own field.
UPDATE jobs SET had_failure = encode(attempts, 'escape') ~ '"error":"[^"]'
WHERE attempts IS NOT NULL AND had_failure IS DISTINCT FROM (had_failure IS TRUE OR encode(attempts, 'escape') ~ '"error":"[^"]');
ALTER TABLE jobs DROP min_version, ALTER key_hash DROP DEFAULT, ALTER attributes SET NOT NULL;

-- An attempt whose lease runs out is recorded by the sweep, which cannot add to a job's
-- attempts, since those may be encrypted. They are joined when the job is read.
ALTER TABLE jobs
    ADD leased_at       timestamptz, -- null unless delivering
    ADD lapsed_attempts jsonb;       -- since its attempts were last stored

-- One table of dedup keys. A key's kind is what it counts as in totals. A lapsed one is past its
-- window and has a job that waits or is dead; its until says only when the sweep looks at it again.
ALTER TABLE dedup_keys ADD kind text COLLATE "C" NOT NULL DEFAULT 'dedup_key'; -- or 'inbound_key' or 'lapsed_key'
ALTER TABLE dedup_keys ALTER kind DROP DEFAULT;
DROP INDEX dedup_keys_expiry;
INSERT INTO dedup_keys SELECT key, content, until, holder, 'inbound_key' FROM inbound_keys;
DROP TABLE inbound_keys;

-- Earlier versions forgot lapsed keys, so their content is hashed again, as job.NewDedup does. That of an
-- encrypted job is zeros, which match nothing: a repeat is refused, and no other request is dropped as one.
WITH lapsed AS (
    INSERT INTO dedup_keys
    SELECT dedup_key, encode(substring(coalesce((
            SELECT sha256(int8send(length(method)) || method || int8send(length(path)) || path || int8send(length(body)) || body)
            FROM (SELECT path, coalesce(body, '') AS body FROM payloads WHERE id = j.id AND path IS NOT NULL) p),
        '\x00000000000000000000000000000000') FOR 16), 'hex')::uuid, now(), id, 'lapsed_key'
    FROM jobs j
    WHERE dedup_key IS NOT NULL AND status IN ('queued', 'retrying', 'delivering', 'dlq')
        AND NOT EXISTS (SELECT FROM dedup_keys WHERE key = j.dedup_key)
    ORDER BY id DESC
    ON CONFLICT DO NOTHING RETURNING key)
INSERT INTO totals SELECT 0, '', 'lapsed_key', false, count(*), 0 FROM lapsed HAVING count(*) > 0;
CREATE INDEX dedup_keys_expiry ON dedup_keys (kind, until);
ALTER TABLE dedup_keys ADD lapsed_at timestamptz; -- when a lapsed key's window ended, by which a spooled job is judged

-- Totals that say what holds the room. These two are parts of bytes, and the rest is that of waiting jobs.
ALTER TABLE backlogs ADD dead_bytes bigint NOT NULL DEFAULT 0, ADD kept_bytes bigint NOT NULL DEFAULT 0;
ALTER TABLE backlog_changes ADD dead_bytes bigint NOT NULL DEFAULT 0, ADD kept_bytes bigint NOT NULL DEFAULT 0;
INSERT INTO backlogs
SELECT j.route, p.tenant, p.endpoint, 0, 0, 0, sum(n * size * (status = 'dlq')::integer), sum(n * size * (status = 'delivered')::integer)
FROM jobs j, LATERAL (VALUES (j.tenant, j.endpoint, 1), ('', '', -1)) p (tenant, endpoint, n)
WHERE size > 0 AND status IN ('dlq', 'delivered') AND (j.tenant <> '' OR j.endpoint <> '')
GROUP BY j.route, p.tenant, p.endpoint
ON CONFLICT ON CONSTRAINT backlogs_pkey DO UPDATE SET dead_bytes = excluded.dead_bytes, kept_bytes = excluded.kept_bytes;

INSERT INTO totals
SELECT 0, '', 'endpoint', false, 0, sum(length(key) + length(value)) FROM table_rows WHERE name = 'endpoints' AND value IS NOT NULL HAVING count(*) > 0;

-- The jobs that bulk actions hold back, about a thousand to a row. No row of jobs
-- says so, and thus nothing needs undoing when a relay dies.
CREATE TABLE held_back (
    action   bigint,
    first_id text COLLATE "C",
    last_id  text COLLATE "C" NOT NULL,
    until    timestamptz NOT NULL,
    ids      text[] COLLATE "C" NOT NULL,
    PRIMARY KEY (action, first_id)
);
CREATE INDEX held_back_until ON held_back (until);
CREATE INDEX held_back_by_id ON held_back (last_id, first_id);
-- Not compressed, since a claim reads a row's ids for each job that may be among them.
ALTER TABLE held_back ALTER ids SET STORAGE EXTERNAL;

-- What the database has taken from each relay that has a spool: see functions/spool.sql.
CREATE TABLE spools (
    id      uuid PRIMARY KEY,
    fence   bigint NOT NULL,
    used_at timestamptz NOT NULL,
    tickets uuid[] NOT NULL
) WITH (fillfactor = 10);

-- Each level of priority is a partition of its own, and so a range of its own in the index that claims use.
ALTER TABLE jobs ADD priority smallint NOT NULL DEFAULT 0; -- as job.Priority
DROP INDEX jobs_ready_by_partition;
CREATE INDEX jobs_ready_by_partition ON jobs (priority, partition_of(route, tenant, endpoint), is_retry, run_at) WHERE run_at IS NOT NULL;

-- A recent event is a kept job whose size is 0, and so counts toward no quota.
ALTER TABLE jobs ADD recent_size bigint; -- what it takes; null for any other job
DROP INDEX jobs_kept;
CREATE INDEX jobs_kept ON jobs ((recent_size IS NOT NULL), kept_until) WHERE kept_until IS NOT NULL;

-- The route whose upstream may have acted on the job, or empty for none. Unless it is null, it replaces that attribute.
ALTER TABLE jobs ADD bound_to bytea;

-- A sync call that had a failed attempt is stored as a finished job, and may have the status 'failed'.
DROP INDEX jobs_finished;
CREATE INDEX jobs_finished ON jobs (seq) WHERE status IN ('delivered', 'failed', 'cancelled', 'discarded') AND kept_until IS NULL;

-- The relays of the fleet. about and standing are package fleet's JSON. No index has seen_at, so a heartbeat writes to none.
CREATE TABLE members (
    name          text COLLATE "C" PRIMARY KEY,
    seen_at       timestamptz NOT NULL,
    about_version bigint NOT NULL,
    about         bytea NOT NULL,
    standing      bytea NOT NULL
) WITH (fillfactor = 50);
ALTER TABLE relay_schema ADD fleet_key uuid NOT NULL DEFAULT gen_random_uuid(); -- keys the digests of their configurations

-- The health of each relay's routes. It outlasts its relay, as does the incident that it tells of.
CREATE TABLE health_reports (
    name       text COLLATE "C" PRIMARY KEY,
    written_at timestamptz NOT NULL,
    report     bytea NOT NULL -- a box
);

-- The history of counts. A relay rewrites its own row while a step is under way. Then its counts are added
-- to fleet_steps, and the row stays without them, so that they cannot be added again.
CREATE TABLE relay_steps (
    source text COLLATE "C", -- names a data folder
    start  timestamptz,
    counts jsonb,            -- an array for each name
    PRIMARY KEY (source, start)
);
CREATE INDEX relay_steps_by_start ON relay_steps ((counts IS NULL), start);
CREATE TABLE fleet_steps (
    name   text COLLATE "C",
    start  timestamptz,
    counts bigint[] NOT NULL,
    PRIMARY KEY (name, start)
);
CREATE INDEX fleet_steps_by_start ON fleet_steps (start);

-- Both are true or null. A job was replaced while it was in flight; a key's holder was replaced, and not delivered.
ALTER TABLE jobs ADD is_replaced boolean;
ALTER TABLE dedup_keys ADD is_replaced boolean;
