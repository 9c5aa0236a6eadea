-- Claims.

-- The ranges of jobs_ready that a poll searches. A route with no waiting job has none.
CREATE VIEW ready_ranges AS
SELECT route, is_retry
FROM (SELECT route FROM totals WHERE status IN ('queued', 'retrying') AND NOT blocked GROUP BY route HAVING sum(count) > 0) r,
    unnest('{f,t}'::boolean[]) is_retry
WHERE NOT EXISTS (SELECT FROM paused_routes p WHERE p.route = r.route);

CREATE TYPE want_row AS (
    route text, tenant bytea, endpoint text, n integer, retries integer, newest boolean, first_from timestamptz, retry_from timestamptz,
    max_bytes bigint, priority smallint
);

CREATE TYPE due_job AS (want bigint, tuple tid, id text, size bigint, is_retry boolean, run_at timestamptz, max_bytes bigint);

-- Only its type is used. With a job as one column, taking out each field would walk over all before it.
CREATE VIEW claimed_job AS SELECT 0::bigint AS want, false AS was_retry, now() AS resume_at, j.*, path, header, body FROM jobs j, payloads;

CREATE FUNCTION can_open(attributes bytea, attempts bytea, keys bytea[]) RETURNS boolean LANGUAGE sql IMMUTABLE
AS $$ SELECT (key_of(attributes) IS NULL OR key_of(attributes) = ANY (keys)) AND (attempts IS NULL OR key_of(attempts) = ANY (keys)) $$;

-- Leases jobs for each want in turn, and stops after the job that passes max_bytes.
-- It passes over a job that was encrypted with none of the keys. One that is larger than
-- its want's own max_bytes counts as that, and comes without its payload.
--
-- With each job it returns the want's ordinal, and resume_at: where in the index the
-- next claim may begin. That is at least slack before now, for the jobs yet to commit.
--
-- Of a want's n jobs, "retries" may be later attempts, and more if there are too few
-- first ones. The branches of the union lock only the rows that the outer LIMIT reads.
CREATE FUNCTION claim_due(wants want_row[], keys bytea[], max_bytes bigint, token bigint, term interval, slack interval)
RETURNS SETOF claimed_job LANGUAGE plpgsql AS $$
DECLARE
    due    due_job;
    chosen due_job[] := '{}';
    tuples tid[] := '{}';
    taken  integer;
BEGIN
    FOR due IN
        SELECT w.ordinality, j.*, w.max_bytes
        FROM (SELECT *, partition_of(route, tenant, endpoint) COLLATE "C" AS name FROM unnest(wants) WITH ORDINALITY u
              WHERE (SELECT true FROM paused_routes p WHERE p.route = u.route) IS NULL OFFSET 0) w,
        LATERAL (
            SELECT * FROM (
                SELECT ctid, id, size, is_retry, run_at FROM jobs
                WHERE w.newest AND partition_of(route, tenant, endpoint) = w.name AND priority = w.priority
                    AND NOT is_retry AND run_at <= now() AND can_open(attributes, sealed_attempts, keys)
                ORDER BY run_at DESC LIMIT w.n FOR UPDATE SKIP LOCKED) newest
            UNION ALL SELECT * FROM (
                SELECT ctid, id, size, is_retry, run_at FROM jobs
                WHERE partition_of(route, tenant, endpoint) = w.name AND priority = w.priority
                    AND is_retry AND run_at BETWEEN w.retry_from AND now() AND can_open(attributes, sealed_attempts, keys)
                ORDER BY run_at LIMIT w.retries FOR UPDATE SKIP LOCKED) retries
            UNION ALL SELECT * FROM (
                SELECT ctid, id, size, is_retry, run_at FROM jobs
                WHERE NOT w.newest AND partition_of(route, tenant, endpoint) = w.name AND priority = w.priority
                    AND NOT is_retry AND run_at BETWEEN w.first_from AND now() AND can_open(attributes, sealed_attempts, keys)
                ORDER BY run_at LIMIT w.n FOR UPDATE SKIP LOCKED) first_attempts
            UNION ALL SELECT * FROM (
                SELECT ctid, id, size, is_retry, run_at FROM jobs
                WHERE partition_of(route, tenant, endpoint) = w.name AND priority = w.priority
                    AND is_retry AND run_at BETWEEN w.retry_from AND now() AND can_open(attributes, sealed_attempts, keys)
                ORDER BY run_at OFFSET w.retries LIMIT w.n FOR UPDATE SKIP LOCKED) more_retries
            LIMIT w.n) j
    LOOP
        -- If a rival unlocks a row meanwhile, the two branches for retries can overlap.
        CONTINUE WHEN due.is_retry AND due.tuple = ANY (tuples);
        chosen := array_append(chosen, due);
        tuples := array_append(tuples, due.tuple);
        max_bytes := max_bytes - least(due.size, due.max_bytes);
        EXIT WHEN max_bytes < 0;
    END LOOP;
    IF cardinality(chosen) > 0 THEN
        -- A locked row keeps its ctid, which spares a look-up by id.
        RETURN QUERY
        UPDATE jobs j SET status = 'delivering', run_at = NULL, lease = token, leased_at = now(), lease_until = clock_timestamp() + term
        FROM unnest(chosen) c
            LEFT JOIN LATERAL (SELECT * FROM payloads WHERE id = c.id AND (c.size > c.max_bytes) IS NOT TRUE LIMIT 1) p ON true
        WHERE j.ctid = c.tuple
            AND ((SELECT max(until) > now() FROM held_back) IS NOT TRUE OR NOT is_held_back(j.id))
        RETURNING c.want, c.is_retry, least(c.run_at, now() - slack), j.*, p.path, p.header, p.body;
        GET DIAGNOSTICS taken = ROW_COUNT;
        IF taken < cardinality(chosen) THEN
            PERFORM put_off(tuples);
        END IF;
    END IF;
END $$;
