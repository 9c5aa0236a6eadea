-- Version 2, how jobs come in. Each change is one call, and so one round trip and
-- one transaction: a relay that freezes holds no lock.
--
-- No two calls can deadlock, because each waits for locks only in this order: the
-- outbox, the quotas, order keys by number, jobs by id, dedup keys by key, inbound
-- keys by key. All else uses SKIP LOCKED. The column "lane" is an order key's digest.

-- Stores new jobs in order, but for those marked in skip. A job with an order key
-- starts blocked: the caller holds the key's lock, and calls advance_lanes next.
CREATE FUNCTION store_jobs(batch job_row[], skip boolean[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH stored AS (
        INSERT INTO payloads SELECT id, path, header, body FROM unnest(batch) WITH ORDINALITY WHERE NOT skip[ordinality])
    INSERT INTO jobs (
        id, seq, route, tenant, endpoint, mode, status, size, created_at, method, masked_path, folded_path, order_key, lane,
        is_callback, due, dead_at, kept_until, dedup_key, trace_id, expires_at, attributes, key_hash, min_version,
        attempt_count, attempts, sealed_attempts, status_code, outcome_unknown, had_failure, death_cause, folded_error,
        again, blocked, run_at)
    SELECT
        id, nextval('turns'), route, tenant, endpoint, mode, status, size, created_at, method, masked_path, folded_path, order_key, lane,
        is_callback, due, dead_at, kept_until, dedup_key, trace_id, expires_at, attributes, key_hash, min_version,
        attempt_count, attempts, sealed_attempts, status_code, outcome_unknown, had_failure, death_cause, folded_error,
        had_failure IS NOT NULL, lane IS NOT NULL AND status IN ('queued', 'retrying'),
        CASE WHEN lane IS NULL AND status IN ('queued', 'retrying') THEN greatest(due, clock_timestamp()) END
    FROM unnest(batch) WITH ORDINALITY WHERE NOT skip[ordinality];
END $$;

-- Locks the keys, waiting for any rival's commit, and gives those that are free or
-- expired to the holders named. It returns those, in the order given. The keys are
-- distinct, and sorted in the order of their locks, with those of vendors last.
CREATE FUNCTION take_keys(keys key_row[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    own     uuid[];
    vendors uuid[];
    added   bigint;
BEGIN
    IF NOT (keys[1]).inbound THEN
        WITH taken AS (
            INSERT INTO dedup_keys AS k SELECT key, content, until, holder FROM unnest(keys) WHERE NOT inbound
            ON CONFLICT (key) DO UPDATE SET content = excluded.content, until = excluded.until, holder = excluded.holder
            WHERE k.until <= now()
            RETURNING k.key, k.xmax = 0 AS is_new)
        SELECT array_agg(key ORDER BY key), count(*) FILTER (WHERE is_new) INTO own, added FROM taken;
        PERFORM tally('dedup_key', added);
    END IF;
    IF (keys[cardinality(keys)]).inbound THEN
        WITH taken AS (
            INSERT INTO inbound_keys AS k SELECT key, content, until, holder FROM unnest(keys) WHERE inbound
            ON CONFLICT (key) DO UPDATE SET content = excluded.content, until = excluded.until, holder = excluded.holder
            WHERE k.until <= now()
            RETURNING k.key, k.xmax = 0 AS is_new)
        SELECT array_agg(key ORDER BY key), count(*) FILTER (WHERE is_new) INTO vendors, added FROM taken;
        PERFORM tally('inbound_key', added);
    END IF;
    RETURN own || vendors;
END $$;

-- Deletes those of the keys that the given jobs hold.
CREATE FUNCTION free_keys(keys uuid[], holders text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own     bigint;
    vendors bigint;
BEGIN
    DELETE FROM dedup_keys WHERE key = ANY (ARRAY(
        SELECT key FROM dedup_keys WHERE key = ANY (keys) AND holder = ANY (holders) ORDER BY key FOR UPDATE));
    GET DIAGNOSTICS own = ROW_COUNT;
    DELETE FROM inbound_keys WHERE key = ANY (ARRAY(
        SELECT key FROM inbound_keys WHERE key = ANY (keys) AND holder = ANY (holders) ORDER BY key FOR UPDATE));
    GET DIAGNOSTICS vendors = ROW_COUNT;
    PERFORM tally('dedup_key', -own), tally('inbound_key', -vendors);
END $$;

-- Returns the bytes that each scope holds.
CREATE FUNCTION bytes_in(scopes scope_row[]) RETURNS bigint[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce(CASE WHEN s.tenant IS NULL THEN (SELECT sum(bytes) FROM tallies WHERE route = s.route)
                        ELSE (SELECT sum(bytes) FROM backlog_parts WHERE route = s.route AND tenant = s.tenant) END, 0)
        FROM unnest(scopes) s);
END $$;

-- Forgets the oldest ids of vendors' events, past the bound if there is one.
CREATE FUNCTION bound_inbound_keys(bound bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF bound IS NOT NULL THEN
        PERFORM forget_inbound_keys(least(sum(count) - bound, 20000)::bigint, 'infinity')
        FROM tallies WHERE status = 'inbound_key' HAVING sum(count) > bound;
    END IF;
END $$;

-- What accept goes back to when it refuses a call.
CREATE TYPE intake_state AS (call integer, place integer, owners integer[], bytes bigint[], all_bytes bigint, all_keys bigint);

-- Accepts the jobs of several calls of Enqueue, each call whole or not at all.
-- arrivals has a row for each job of the batch. Each key names as its holder the
-- first job that has it.
--
-- It returns a row for each duplicate and for the first refused job of a call, with
-- the job's place in the batch, from 1.
CREATE FUNCTION accept(batch job_row[], arrivals arrival_row[], keys key_row[], scopes scope_row[])
RETURNS TABLE (place integer, verdict text, holder_id text, holder_status text) LANGUAGE plpgsql AS $$
DECLARE
    a       arrival_row;
    k       key_row;
    asked   record;
    used    record;
    skip    boolean[] := array_fill(false, ARRAY[cardinality(batch)]);
    taken   uuid[];
    held    key_row[] := keys; -- as stored, for the keys that could not be taken
    i       integer := 1;
    -- What the jobs accepted so far have used up, and the same as it was when the present call began.
    owners  integer[] := '{}'; -- for each key: the place of its holder, 0 if it is free, -1 if a stored job holds it
    bytes   bigint[];          -- for each scope
    before  intake_state := ROW(0, 0, NULL, NULL, 0, 0);
    refused integer;           -- the latest call that was refused
BEGIN
    SELECT sum(size)::bigint AS bytes, least(min(max_bytes), min(max_route_bytes), min(max_tenant_bytes)) AS max_bytes,
        min(max_keys) FILTER (WHERE key_at IS NOT NULL AND NOT inbound) AS max_keys, min(max_keys) FILTER (WHERE inbound) AS max_inbound,
        count(key_at) AS keyed, coalesce(array_agg(lane) FILTER (WHERE lane IS NOT NULL), '{}') AS lanes
    INTO asked FROM unnest(arrivals);

    -- Batches in flight cannot see each other. Far from a quota that does not
    -- matter; near one they take turns, and read again.
    SELECT u.bytes, u.keys INTO used FROM usage u;
    IF asked.max_bytes - used.bytes - asked.bytes < 256 << 20 OR asked.max_keys - used.keys - cardinality(keys) < 65536 THEN
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), -2);
        SELECT u.bytes, u.keys INTO used FROM usage u;
    END IF;
    IF cardinality(scopes) > 0 THEN
        bytes := bytes_in(scopes);
    END IF;
    IF cardinality(asked.lanes) > 0 THEN
        PERFORM lock_lanes(asked.lanes);
    END IF;
    IF cardinality(keys) > 0 THEN
        taken := take_keys(keys);
    END IF;
    -- With no duplicate and room for all, there is nothing to decide job by job.
    IF coalesce(cardinality(taken), 0) = asked.keyed AND cardinality(scopes) = 0
        AND (used.bytes + asked.bytes > asked.max_bytes OR used.keys + asked.keyed > asked.max_keys) IS NOT TRUE THEN
        PERFORM store_jobs(batch, skip), advance_lanes(asked.lanes), bound_inbound_keys(asked.max_inbound);
        RETURN;
    END IF;
    FOREACH k IN ARRAY keys LOOP
        IF k.key = taken[i] THEN
            owners := array_append(owners, 0);
            i := i + 1;
        ELSE
            owners := array_append(owners, -1);
            SELECT content, holder INTO k.content, k.holder FROM dedup_keys WHERE key = k.key
            UNION ALL SELECT content, holder FROM inbound_keys WHERE key = k.key;
            held[cardinality(owners)] := k;
        END IF;
    END LOOP;

    place := 0;
    FOREACH a IN ARRAY arrivals LOOP
        place := place + 1;
        IF a.call = refused THEN
            skip[place] := true;
            CONTINUE;
        ELSIF a.call <> before.call THEN
            before := ROW(a.call, place, owners, bytes, used.bytes, used.keys);
        END IF;

        i := coalesce(owners[a.key_at], 0);
        IF i > 0 THEN
            holder_id := (batch[i]).id;
            holder_status := (batch[i]).status;
            verdict := CASE WHEN a.inbound OR a.content = (arrivals[i]).content THEN 'duplicate' ELSE 'key_reused' END;
        ELSIF i < 0 THEN
            holder_id := (held[a.key_at]).holder;
            holder_status := coalesce((SELECT status FROM jobs WHERE id = holder_id), 'delivered');
            verdict := CASE WHEN a.inbound OR a.content = (held[a.key_at]).content THEN 'duplicate' ELSE 'key_reused' END;
        ELSE
            verdict := CASE
                WHEN used.bytes + a.size > a.max_bytes THEN 'max_bytes'
                WHEN bytes[a.route_at] + a.size > a.max_route_bytes THEN 'max_route_bytes'
                WHEN bytes[a.tenant_at] + a.size > a.max_tenant_bytes THEN 'max_tenant_bytes'
                WHEN a.key_at IS NOT NULL AND NOT a.inbound AND used.keys >= a.max_keys THEN 'max_keys'
            END;
        END IF;

        IF verdict IS NULL THEN
            used.bytes := used.bytes + a.size;
            IF a.route_at IS NOT NULL THEN
                bytes[a.route_at] := bytes[a.route_at] + a.size;
            END IF;
            IF a.tenant_at IS NOT NULL THEN
                bytes[a.tenant_at] := bytes[a.tenant_at] + a.size;
            END IF;
            IF a.key_at IS NOT NULL THEN
                owners[a.key_at] := place;
                used.keys := used.keys + (NOT a.inbound)::integer;
            END IF;
            CONTINUE;
        END IF;
        RETURN NEXT;
        skip[place] := true;
        IF verdict <> 'duplicate' THEN
            refused := a.call;
            SELECT before.owners, before.bytes, before.all_bytes, before.all_keys INTO owners, bytes, used.bytes, used.keys;
            FOR i IN before.place .. place LOOP
                skip[i] := true;
            END LOOP;
        END IF;
    END LOOP;

    -- A key that was taken for a job that was then refused goes to the next job that has it, or is given back.
    IF refused IS NOT NULL THEN
        FOR i IN 1 .. cardinality(keys) LOOP
            k := keys[i];
            CONTINUE WHEN owners[i] < 0 OR (batch[owners[i]]).id = k.holder;
            PERFORM free_keys(ARRAY[k.key], ARRAY[k.holder]);
            IF owners[i] > 0 THEN
                a := arrivals[owners[i]];
                PERFORM take_keys(ARRAY[ROW(k.key, a.content, a.until, (batch[owners[i]]).id, a.inbound)::key_row]);
            END IF;
        END LOOP;
    END IF;
    PERFORM bound_inbound_keys(asked.max_inbound);
    PERFORM store_jobs(batch, skip), advance_lanes(asked.lanes);
END $$;

CREATE FUNCTION store_response(r response_row) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM responses WHERE id = r.id;
    INSERT INTO responses VALUES (r.id, nextval('turns'), r.size, r.status, r.truncated, r.header, coalesce(r.body, ''));
END $$;

-- Takes in another store's jobs and keys, whatever the quotas, and counts the
-- jobs that are new. A key that is held here stays with its holder.
CREATE FUNCTION import_jobs(batch job_row[], keys key_row[], kept response_row[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    lanes uuid[] := ARRAY(SELECT DISTINCT lane FROM unnest(batch) WHERE lane IS NOT NULL);
    skip  boolean[];
BEGIN
    PERFORM lock_lanes(lanes);
    PERFORM take_keys(ARRAY(
        SELECT k FROM unnest(keys) k
        WHERE until > now() AND coalesce((SELECT status FROM jobs WHERE id = k.holder), '') NOT IN ('cancelled', 'discarded')));
    skip := ARRAY(SELECT (SELECT seq FROM jobs WHERE id = b.id) IS NOT NULL FROM unnest(batch) b);
    PERFORM store_response(r) FROM unnest(kept) r WHERE (SELECT seq FROM jobs WHERE id = r.id) IS NULL;
    PERFORM tally('kept', count(kept_until)) FROM unnest(batch) WITH ORDINALITY WHERE NOT skip[ordinality];
    PERFORM store_jobs(batch, skip), advance_lanes(lanes);
    RETURN cardinality(array_remove(skip, true));
END $$;
