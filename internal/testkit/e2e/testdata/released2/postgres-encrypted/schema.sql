-- PostgreSQL database dump



SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

-- Name: relay; Type: SCHEMA; Schema: -; Owner: -

CREATE SCHEMA relay;


-- Name: arrival_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.arrival_row AS (
	call integer,
	size bigint,
	lane uuid,
	key_at integer,
	content uuid,
	until timestamp with time zone,
	inbound boolean,
	route_at integer,
	tenant_at integer,
	max_bytes bigint,
	max_route_bytes bigint,
	max_tenant_bytes bigint,
	max_keys bigint
);


-- Name: death_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.death_row AS (
	id text,
	seq bigint,
	dead_at timestamp with time zone,
	death_cause bytea,
	folded_error bytea,
	has_callback boolean
);


-- Name: due_job; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.due_job AS (
	want bigint,
	tuple tid,
	size bigint,
	again boolean,
	run_at timestamp with time zone
);


-- Name: intake_state; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.intake_state AS (
	call integer,
	place integer,
	owners integer[],
	bytes bigint[],
	all_bytes bigint,
	all_keys bigint
);


-- Name: job_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.job_row AS (
	id text,
	route text,
	tenant bytea,
	endpoint text,
	mode text,
	status text,
	size bigint,
	created_at timestamp with time zone,
	method bytea,
	path bytea,
	masked_path bytea,
	folded_path bytea,
	header bytea,
	body bytea,
	order_key bytea,
	lane uuid,
	is_callback boolean,
	due timestamp with time zone,
	dead_at timestamp with time zone,
	kept_until timestamp with time zone,
	dedup_key uuid,
	trace_id bytea,
	expires_at timestamp with time zone,
	attributes bytea,
	key_hash bigint,
	min_version smallint,
	attempt_count bigint,
	attempts bytea,
	sealed_attempts bytea,
	status_code integer,
	outcome_unknown boolean,
	had_failure boolean,
	death_cause bytea,
	folded_error bytea
);


-- Name: key_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.key_row AS (
	key uuid,
	content uuid,
	until timestamp with time zone,
	holder text,
	inbound boolean
);


-- Name: new_job; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.new_job AS (
	id text,
	route text,
	mode text,
	status text,
	size bigint,
	created_at timestamp with time zone,
	method bytea,
	path bytea,
	masked_path bytea,
	folded_path bytea,
	header bytea,
	body bytea,
	order_key bytea,
	lane uuid,
	is_callback boolean,
	due timestamp with time zone,
	dead_at timestamp with time zone,
	dedup_key uuid,
	dedup_content uuid,
	dedup_until timestamp with time zone,
	max_bytes bigint,
	max_route_bytes bigint,
	max_keys bigint,
	attempt_count bigint,
	attempts bytea,
	status_code integer,
	folded_error bytea,
	outcome_unknown boolean
);


-- Name: outcome_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.outcome_row AS (
	id text,
	lease bigint,
	status text,
	wait interval,
	keep interval,
	dead_at timestamp with time zone,
	size bigint,
	callback_at integer,
	response_at integer,
	attempt_count bigint,
	attempts bytea,
	sealed_attempts bytea,
	status_code integer,
	outcome_unknown boolean,
	had_failure boolean,
	death_cause bytea,
	folded_error bytea
);


-- Name: record_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.record_row AS (
	name bytea,
	key bytea,
	version bigint,
	value bytea
);


-- Name: response_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.response_row AS (
	id text,
	size bigint,
	status integer,
	truncated boolean,
	header bytea,
	body bytea
);


-- Name: revival; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.revival AS (
	id text,
	seq bigint,
	due timestamp with time zone,
	growth bigint,
	header bytea,
	body bytea
);


-- Name: scope_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.scope_row AS (
	route text,
	tenant bytea
);


-- Name: settlement; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.settlement AS (
	id text,
	lease bigint,
	lane uuid,
	outcome text,
	wait interval,
	callback text,
	attempt_count bigint,
	attempts bytea,
	status_code integer,
	folded_error bytea,
	outcome_unknown boolean
);


-- Name: want_row; Type: TYPE; Schema: relay; Owner: -

CREATE TYPE relay.want_row AS (
	route text,
	tenant bytea,
	endpoint text,
	n integer,
	retries integer,
	newest boolean,
	first_from timestamp with time zone,
	again_from timestamp with time zone
);


-- Name: accept(relay.job_row[], relay.arrival_row[], relay.key_row[], relay.scope_row[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.accept(batch relay.job_row[], arrivals relay.arrival_row[], keys relay.key_row[], scopes relay.scope_row[]) RETURNS TABLE(place integer, verdict text, holder_id text, holder_status text)
    LANGUAGE plpgsql
    AS $$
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


-- Name: accept_outbox(relay.job_row[], relay.arrival_row[], relay.key_row[], bigint[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.accept_outbox(batch relay.job_row[], arrivals relay.arrival_row[], keys relay.key_row[], seqs bigint[]) RETURNS TABLE(place integer, verdict text, holder_id text, holder_status text)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), -4);
    IF (SELECT count(*) FROM outbox WHERE seq = ANY (seqs)) < cardinality(seqs) THEN
        RETURN QUERY SELECT 0, 'taken', NULL, NULL;
        RETURN;
    END IF;
    FOR place, verdict, holder_id, holder_status IN SELECT * FROM accept(batch, arrivals, keys, '{}') LOOP
        IF verdict <> 'duplicate' THEN
            seqs[place] := NULL;
        END IF;
        RETURN NEXT;
    END LOOP;
    DELETE FROM outbox WHERE seq = ANY (seqs);
END $$;


-- Name: add_jobs(relay.new_job[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.add_jobs(batch relay.new_job[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH stored AS (INSERT INTO payloads SELECT id, path, header, body FROM unnest(batch))
    INSERT INTO jobs (
        id, seq, route, mode, status, size, created_at, method, masked_path, folded_path, order_key, lane,
        is_callback, due, dead_at, dedup_key, attempt_count, attempts, status_code, folded_error, outcome_unknown,
        again, blocked, run_at)
    SELECT
        id, nextval('turns'), route, mode, status, size, created_at, method, masked_path, folded_path, order_key, lane,
        is_callback, due, dead_at, dedup_key, attempt_count, attempts, status_code, folded_error, outcome_unknown,
        attempts IS NOT NULL, lane IS NOT NULL AND dead_at IS NULL,
        CASE WHEN lane IS NULL AND dead_at IS NULL THEN greatest(due, clock_timestamp()) END
    FROM unnest(batch);
END $$;


-- Name: advance_lanes(uuid[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.advance_lanes(lanes uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF cardinality(lanes) = 0 THEN
        RETURN;
    END IF;
    UPDATE jobs SET blocked = false, run_at = greatest(due, clock_timestamp())
    WHERE blocked AND id = ANY (ARRAY(
        SELECT (SELECT id FROM jobs WHERE lane = l AND status IN ('queued', 'retrying', 'delivering') ORDER BY seq LIMIT 1)
        FROM unnest(lanes) l));
END $$;


-- Name: bound_inbound_keys(bigint); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.bound_inbound_keys(bound bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF bound IS NOT NULL THEN
        PERFORM forget_inbound_keys(least(sum(count) - bound, 20000)::bigint, 'infinity')
        FROM tallies WHERE status = 'inbound_key' HAVING sum(count) > bound;
    END IF;
END $$;


-- Name: bytes_in(relay.scope_row[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.bytes_in(scopes relay.scope_row[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce(CASE WHEN s.tenant IS NULL THEN (SELECT sum(bytes) FROM tallies WHERE route = s.route)
                        ELSE (SELECT sum(bytes) FROM backlog_parts WHERE route = s.route AND tenant = s.tenant) END, 0)
        FROM unnest(scopes) s);
END $$;


-- Name: can_open(bytea, bytea, bytea[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.can_open(attributes bytea, attempts bytea, keys bytea[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT (key_of(attributes) IS NULL OR key_of(attributes) = ANY (keys)) AND (attempts IS NULL OR key_of(attempts) = ANY (keys)) $$;


-- Name: cancel(text, boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.cancel(job_id text, keep_history boolean, OUT of_route text, OUT was text) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    lanes uuid[] := ARRAY(SELECT lane FROM jobs WHERE id = job_id);
BEGIN
    IF cardinality(lanes) = 0 THEN
        RETURN;
    END IF;
    PERFORM lock_lanes(lanes);
    SELECT route, status INTO of_route, was FROM jobs WHERE id = job_id FOR UPDATE;
    IF was IN ('queued', 'retrying') THEN
        PERFORM withdraw(ARRAY[job_id], 'cancelled', keep_history);
        PERFORM advance_lanes(lanes);
    END IF;
END $$;


-- Name: check_headers(jsonb, timestamp with time zone); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.check_headers(headers jsonb, at timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    name  text;
    given jsonb;
    value text;
    fault text;
    size  bigint := 0;
    seen  text[] := '{}';
BEGIN
    IF jsonb_typeof(headers) <> 'object' THEN
        PERFORM refuse('headers must be an object, such as {"Idempotency-Key":"k"}');
    END IF;
    FOR name, given IN SELECT * FROM jsonb_each(headers) LOOP
        value := btrim(given #>> '{}', E' \t');
        size := size + length(convert_to(name || value, 'UTF8')) + 4;
        fault := CASE
            WHEN name COLLATE "C" !~ '^[-!#$%&''*+.^_`|~0-9A-Za-z]+$' THEN 'is not a valid header name'
            WHEN jsonb_typeof(given) <> 'string' THEN 'its value must be a string in quotes'
            WHEN value COLLATE "C" ~ '[\x01-\x08\x0a-\x1f\x7f]' THEN 'holds a line break or another control character'
            WHEN size > 32 << 10 THEN 'the headers are larger than 32 KiB; move data into the body'
        END;
        IF fault IS NULL AND name COLLATE "C" ILIKE 'x-relay-%' THEN
            fault := CASE WHEN lower(name COLLATE "C") = ANY (seen) THEN 'is given twice'
                ELSE control_fault(lower(substr(name, 9) COLLATE "C"), value, at) END;
            seen := array_append(seen, lower(name COLLATE "C"));
        END IF;
        IF fault IS NOT NULL THEN
            PERFORM refuse(to_json(left(name, 60))::text || ': ' || fault);
        END IF;
    END LOOP;
END $_$;


-- Name: check_path(text); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.check_path(path text) RETURNS void
    LANGUAGE plpgsql
    AS $_$
BEGIN
    IF path !~ '^([/?]|$)' THEN
        PERFORM refuse('the path must start with / or ?, since it is added to the route''s url');
    ELSIF path COLLATE "C" ~ '[\x01-\x20\x7f]' THEN
        PERFORM refuse('the path holds a space or a control character; percent-encode it, a space as %20');
    ELSIF 3 * length(convert_to(path, 'UTF8')) - 2 * length(regexp_replace(path COLLATE "C", '[^!-~]', '', 'g')) > 32 << 10 THEN
        PERFORM refuse('the path is longer than 32 KiB once it is percent-encoded; move data into the body');
    ELSIF split_part(path, '?', 1) COLLATE "C" ~* '([/\\#]|%2f|%5c)(\.|%2e){1,2}([/\\#]|%2f|%5c|$)' THEN
        PERFORM refuse('the path has a "." or ".." segment, which could lead outside the route''s url; send the resolved path');
    END IF;
END $_$;


SET default_tablespace = '';

SET default_table_access_method = heap;

-- Name: jobs; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.jobs (
    seq bigint NOT NULL,
    size bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    due timestamp with time zone,
    run_at timestamp with time zone,
    dead_at timestamp with time zone,
    lease bigint,
    lease_until timestamp with time zone,
    attempt_count bigint NOT NULL,
    status_code integer NOT NULL,
    outcome_unknown boolean NOT NULL,
    is_callback boolean NOT NULL,
    blocked boolean NOT NULL,
    again boolean NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    route text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    mode text NOT NULL,
    method bytea NOT NULL,
    masked_path bytea NOT NULL,
    order_key bytea,
    lane uuid,
    dedup_key uuid,
    attempts bytea,
    folded_path bytea NOT NULL,
    folded_error bytea NOT NULL,
    min_version smallint DEFAULT 1 NOT NULL,
    tenant bytea DEFAULT '\x'::bytea NOT NULL,
    endpoint text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    trace_id bytea,
    key_hash bigint DEFAULT 0,
    expires_at timestamp with time zone,
    kept_until timestamp with time zone,
    had_failure boolean,
    attributes bytea,
    sealed_attempts bytea,
    death_cause bytea
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000', vacuum_index_cleanup='on');


-- Name: payloads; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.payloads (
    id text NOT NULL COLLATE pg_catalog."C",
    path bytea,
    header bytea,
    body bytea
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000');


-- Name: whole_jobs; Type: VIEW; Schema: relay; Owner: -

CREATE VIEW relay.whole_jobs AS
 SELECT j.seq,
    j.size,
    j.created_at,
    j.due,
    j.run_at,
    j.dead_at,
    j.lease,
    j.lease_until,
    j.attempt_count,
    j.status_code,
    j.outcome_unknown,
    j.is_callback,
    j.blocked,
    j.again,
    j.id,
    j.route,
    j.status,
    j.mode,
    j.method,
    j.masked_path,
    j.order_key,
    j.lane,
    j.dedup_key,
    j.attempts,
    j.folded_path,
    j.folded_error,
    p.path,
    p.header,
    p.body
   FROM (relay.jobs j
     LEFT JOIN LATERAL ( SELECT payloads.id,
            payloads.path,
            payloads.header,
            payloads.body
           FROM relay.payloads
          WHERE (payloads.id = j.id)
         LIMIT 1) p ON (true));


-- Name: claim(text, integer, bigint, interval); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.claim(of_route text, n integer, token bigint, term interval) RETURNS SETOF relay.whole_jobs
    LANGUAGE plpgsql
    AS $$
DECLARE
    ids     text[];
    retries text[];
    share   integer := (n + (random() < 0.5)::integer) / 2;
BEGIN
    IF EXISTS (SELECT FROM paused_routes WHERE route = of_route) THEN
        RETURN;
    END IF;
    retries := lock_due(of_route, true, share);
    ids := lock_due(of_route, false, n - cardinality(retries));
    IF cardinality(retries) = share AND cardinality(ids) + share < n THEN
        retries := lock_due(of_route, true, n - cardinality(ids));
    END IF;
    ids := ids || retries;
    IF cardinality(ids) = 0 THEN
        RETURN;
    END IF;
    UPDATE jobs SET status = 'delivering', run_at = NULL, lease = token, lease_until = clock_timestamp() + term
    WHERE id = ANY (ids);
    RETURN QUERY SELECT w.* FROM unnest(ids) i, LATERAL (SELECT * FROM whole_jobs WHERE id = i LIMIT 1) w;
END $$;


-- Name: claim_due(relay.want_row[], bytea[], bigint, bigint, interval, interval); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.claim_due(wants relay.want_row[], keys bytea[], max_bytes bigint, token bigint, term interval, slack interval) RETURNS TABLE(want bigint, was_again boolean, front timestamp with time zone, job relay.jobs, payload relay.payloads)
    LANGUAGE plpgsql
    AS $$
DECLARE
    due    due_job;
    chosen due_job[] := '{}';
    tuples tid[] := '{}';
BEGIN
    FOR due IN
        SELECT w.ordinality, j.*
        FROM (SELECT *, partition_of(route, tenant, endpoint) COLLATE "C" AS name FROM unnest(wants) WITH ORDINALITY u
              WHERE (SELECT true FROM paused_routes p WHERE p.route = u.route) IS NULL OFFSET 0) w,
        LATERAL (
            SELECT * FROM (
                SELECT ctid, size, again, run_at FROM jobs
                WHERE w.newest AND partition_of(route, tenant, endpoint) = w.name AND NOT again AND run_at <= now()
                    AND can_open(attributes, sealed_attempts, keys)
                ORDER BY run_at DESC LIMIT w.n FOR UPDATE SKIP LOCKED) newest
            UNION ALL SELECT * FROM (
                SELECT ctid, size, again, run_at FROM jobs
                WHERE partition_of(route, tenant, endpoint) = w.name AND again AND run_at BETWEEN w.again_from AND now()
                    AND can_open(attributes, sealed_attempts, keys)
                ORDER BY run_at LIMIT w.retries FOR UPDATE SKIP LOCKED) retries
            UNION ALL SELECT * FROM (
                SELECT ctid, size, again, run_at FROM jobs
                WHERE NOT w.newest AND partition_of(route, tenant, endpoint) = w.name AND NOT again AND run_at BETWEEN w.first_from AND now()
                    AND can_open(attributes, sealed_attempts, keys)
                ORDER BY run_at LIMIT w.n FOR UPDATE SKIP LOCKED) first_attempts
            UNION ALL SELECT * FROM (
                SELECT ctid, size, again, run_at FROM jobs
                WHERE partition_of(route, tenant, endpoint) = w.name AND again AND run_at BETWEEN w.again_from AND now()
                    AND can_open(attributes, sealed_attempts, keys)
                ORDER BY run_at OFFSET w.retries LIMIT w.n FOR UPDATE SKIP LOCKED) more_retries
            LIMIT w.n) j
    LOOP
        -- If a rival unlocks a row meanwhile, the two branches for retries can overlap.
        CONTINUE WHEN due.again AND due.tuple = ANY (tuples);
        chosen := array_append(chosen, due);
        tuples := array_append(tuples, due.tuple);
        max_bytes := max_bytes - due.size;
        EXIT WHEN max_bytes < 0;
    END LOOP;
    IF cardinality(chosen) > 0 THEN
        -- A locked row keeps its ctid, which spares a look-up by id.
        RETURN QUERY
        UPDATE jobs j SET status = 'delivering', run_at = NULL, lease = token, lease_until = clock_timestamp() + term
        FROM unnest(chosen) c WHERE j.ctid = c.tuple
        RETURNING c.want, c.again, least(c.run_at, now() - slack), j, (SELECT p FROM payloads p WHERE p.id = j.id);
    END IF;
END $$;


-- Name: control_fault(text, text, timestamp with time zone); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.control_fault(name text, value text, at timestamp with time zone) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $_$
BEGIN
    CASE name
    WHEN 'delay-ms' THEN
        IF value !~ '^0*[0-9]{1,11}$' THEN
            RETURN 'give a whole number of milliseconds';
        END IF;
        RETURN CASE WHEN value::bigint > 31622400000 THEN 'give at most 31622400000 milliseconds, which is a year' END;
    WHEN 'deliver-at' THEN
        RETURN CASE WHEN (parse_time(value) <= at + interval '8784 hours') IS NOT TRUE
            THEN 'give an RFC 3339 time, as to_json(now()) #>> ''{}'' writes one, at most a year ahead' END;
    WHEN 'expires-at' THEN
        RETURN CASE WHEN (parse_time(value) < '10000-01-01 00:00Z') IS NOT TRUE
            THEN 'give an RFC 3339 time, as to_json(now()) #>> ''{}'' writes one' END;
    WHEN 'order-key', 'tenant', 'endpoint', 'event' THEN
        RETURN CASE WHEN length(convert_to(value, 'UTF8')) NOT BETWEEN 1 AND 256 THEN 'give one value of 1 to 256 bytes' END;
    WHEN 'on-failure' THEN
        RETURN CASE WHEN lower(value COLLATE "C") NOT IN ('dlq', 'queue') THEN 'give "dlq" or "queue"' END;
    WHEN 'idempotency-key', 'request-id', 'attempt' THEN
        RETURN NULL;
    ELSE
        RETURN 'relay has no such header; did you mean X-Relay-' || nearest_control(name) || '?';
    END CASE;
END $_$;


-- Name: discard(text[], bigint[], boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.discard(ids text[], seqs bigint[], keep_history boolean) RETURNS integer
    LANGUAGE plpgsql
    AS $$
BEGIN
    ids := lock_dead(ids, seqs);
    PERFORM withdraw(ids, 'discarded', keep_history);
    RETURN cardinality(ids);
END $$;


-- Name: drop_jobs(text[], bigint[], text, boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.drop_jobs(ids text[], seqs bigint[], ending text, keep_history boolean) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    lanes uuid[] := CASE ending WHEN 'cancelled' THEN lanes_of(ids) ELSE '{}' END;
BEGIN
    PERFORM lock_lanes(lanes);
    ids := lock_unchanged(ids, seqs, CASE ending WHEN 'cancelled' THEN '{queued,retrying}' WHEN 'discarded' THEN '{dlq}' END::text[]);
    PERFORM withdraw(ids, ending, keep_history), advance_lanes(lanes);
    RETURN cardinality(ids);
END $$;


-- Name: end_kept_jobs(integer, boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.end_kept_jobs(n integer, keep_history boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    ids    text[];
    locked bigint;
BEGIN
    SELECT array_agg(id) FILTER (WHERE ahead < 64 << 20), count(*) INTO ids, locked FROM (
        SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS ahead FROM (
            SELECT id, size FROM jobs WHERE kept_until <= now() ORDER BY kept_until LIMIT n FOR UPDATE SKIP LOCKED) o) weighed;
    IF ids IS NULL THEN
        RETURN false;
    END IF;
    UPDATE jobs SET kept_until = NULL, size = 0, seq = nextval('turns') WHERE id = ANY (ids);
    PERFORM tally('kept', -cardinality(ids)), forget(ids, keep_history);
    RETURN locked = n OR cardinality(ids) < locked;
END $$;


-- Name: enqueue(relay.new_job[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.enqueue(batch relay.new_job[]) RETURNS TABLE(place integer, verdict text, holder_id text, holder_status text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    j        new_job;
    accepted new_job[] := '{}';
    lanes    uuid[];
    used     record;
    tightest record;
    by_route jsonb := '{}';
    is_new   boolean;
    new_keys bigint := 0;
BEGIN
    SELECT min(max_bytes) AS bytes, min(max_route_bytes) AS route_bytes,
           min(max_keys) FILTER (WHERE dedup_key IS NOT NULL) AS keys,
           coalesce(array_agg(lane) FILTER (WHERE lane IS NOT NULL), '{}') AS lanes
    INTO tightest FROM unnest(batch);
    lanes := tightest.lanes;

    -- Batches in flight cannot see each other. Far from a quota that does not
    -- matter; within 64 full batches of one they take turns, and read again.
    SELECT * INTO used FROM usage;
    IF least(tightest.bytes, tightest.route_bytes) - used.bytes < 256 << 20 OR tightest.keys - used.keys < 16384 THEN
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), -2);
        SELECT * INTO used FROM usage;
    END IF;
    IF tightest.route_bytes IS NOT NULL THEN
        SELECT coalesce(jsonb_object_agg(route, bytes), '{}') INTO by_route
        FROM (SELECT route, sum(bytes) AS bytes FROM tallies GROUP BY route) t;
    END IF;
    IF cardinality(lanes) > 0 THEN
        PERFORM lock_lanes(lanes);
    END IF;

    place := 0;
    FOREACH j IN ARRAY batch LOOP
        place := place + 1;
        holder_id := NULL;
        holder_status := NULL;
        verdict := CASE
            WHEN used.bytes + j.size > j.max_bytes THEN 'max_bytes'
            WHEN coalesce((by_route -> j.route)::bigint, 0) + j.size > j.max_route_bytes THEN 'max_route_bytes'
            WHEN j.dedup_key IS NOT NULL AND used.keys + new_keys >= j.max_keys THEN 'max_keys'
        END;

        IF j.dedup_key IS NOT NULL THEN
            is_new := NULL;
            IF verdict IS NULL THEN
                -- This waits for a rival's commit, and locks the key even if it is held.
                INSERT INTO dedup_keys AS k VALUES (j.dedup_key, j.dedup_content, j.dedup_until, j.id)
                ON CONFLICT (key) DO UPDATE SET content = excluded.content, until = excluded.until, holder = excluded.holder
                WHERE k.until <= now()
                RETURNING k.xmax = 0 INTO is_new;
            END IF;
            IF is_new THEN
                new_keys := new_keys + 1;
            ELSIF is_new IS NULL THEN
                SELECT CASE WHEN k.holder IS NULL THEN verdict WHEN k.content = j.dedup_content THEN 'duplicate' ELSE 'key_reused' END,
                       k.holder,
                       coalesce((SELECT status FROM jobs WHERE id = k.holder),
                                (SELECT status FROM unnest(accepted) WHERE id = k.holder LIMIT 1), 'delivered')
                INTO verdict, holder_id, holder_status
                FROM (SELECT) one LEFT JOIN dedup_keys k ON k.key = j.dedup_key AND k.until > now();
            END IF;
        END IF;

        IF verdict IS NOT NULL THEN
            RETURN NEXT;
            CONTINUE;
        END IF;
        accepted := array_append(accepted, j);
        used.bytes := used.bytes + j.size;
        IF j.max_route_bytes IS NOT NULL THEN
            by_route := by_route || jsonb_build_object(j.route, coalesce((by_route -> j.route)::bigint, 0) + j.size);
        END IF;
    END LOOP;

    PERFORM tally_keys(new_keys), add_jobs(accepted), advance_lanes(lanes);
END $$;


-- Name: erase_jobs(text[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.erase_jobs(ids text[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    lanes uuid[] := lanes_of(ids);
    keys  uuid[];
    kept  bigint;
BEGIN
    PERFORM lock_lanes(lanes);
    SELECT coalesce(array_agg(id), '{}'), array_agg(dedup_key) FILTER (WHERE status <> 'delivered'), count(kept_until) INTO ids, keys, kept
    FROM (SELECT id, dedup_key, status, kept_until FROM jobs WHERE id = ANY (ids) ORDER BY id FOR UPDATE) locked;
    PERFORM free_keys(keys, ARRAY(SELECT id FROM jobs WHERE id = ANY (ids) AND status <> 'delivered'));
    PERFORM tally('kept', -kept), forget(ids, false), advance_lanes(lanes);
    RETURN cardinality(ids);
END $$;


-- Name: excess_history(bigint); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.excess_history(history_entries bigint) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN coalesce(sum(CASE status WHEN 'kept' THEN -count ELSE count END), 0) - history_entries
    FROM tallies WHERE status IN ('delivered', 'cancelled', 'discarded', 'kept');
END $$;


-- Name: fold_backlogs(integer); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.fold_backlogs(n integer) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    taken tid[] := ARRAY(SELECT ctid FROM backlog_changes LIMIT n FOR UPDATE SKIP LOCKED);
    empty tid[];
BEGIN
    WITH changes AS (DELETE FROM backlog_changes WHERE ctid = ANY (taken) RETURNING *), folded AS (
        INSERT INTO backlogs AS b
        SELECT route, tenant, endpoint, sum(pending), sum(dead), sum(bytes) FROM changes GROUP BY route, tenant, endpoint
        ON CONFLICT ON CONSTRAINT backlogs_pkey DO UPDATE
        SET pending = b.pending + excluded.pending, dead = b.dead + excluded.dead, bytes = b.bytes + excluded.bytes
        RETURNING b.ctid AS place, (b.pending, b.dead, b.bytes) = (0, 0, 0) AS is_empty)
    SELECT array_agg(place) INTO empty FROM folded WHERE is_empty;
    DELETE FROM backlogs WHERE ctid = ANY (empty);
    RETURN cardinality(taken);
END $$;


-- Name: forget(text[], boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.forget(ids text[], keep_history boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF cardinality(ids) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM payloads WHERE id = ANY (ids);
    DELETE FROM responses WHERE id = ANY (ids);
    IF NOT keep_history THEN
        DELETE FROM jobs WHERE id = ANY (ids);
    END IF;
END $$;


-- Name: forget_inbound_keys(bigint, timestamp with time zone); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.forget_inbound_keys(n bigint, expiring_by timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    freed bigint;
BEGIN
    DELETE FROM inbound_keys WHERE key = ANY (ARRAY(
        SELECT key FROM inbound_keys WHERE until <= expiring_by ORDER BY until LIMIT n FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS freed = ROW_COUNT;
    PERFORM tally('inbound_key', -freed);
    RETURN freed;
END $$;


-- Name: free_keys(uuid[], text[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.free_keys(keys uuid[], holders text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


-- Name: front(text, boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.front(of_route text, of_again boolean) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN coalesce((SELECT run_at FROM fronts WHERE route = of_route AND again = of_again), '-infinity');
END $$;


-- Name: import(relay.new_job[], uuid[], uuid[], timestamp with time zone[], text[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.import(batch relay.new_job[], keys uuid[], contents uuid[], untils timestamp with time zone[], holders text[]) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    lanes uuid[] := ARRAY(SELECT lane FROM unnest(batch) WHERE lane IS NOT NULL);
    added bigint;
BEGIN
    PERFORM lock_lanes(lanes);
    WITH taken AS (
        INSERT INTO dedup_keys AS d
        SELECT DISTINCT ON (key) * FROM unnest(keys, contents, untils, holders) k (key, content, until, holder)
        WHERE until > now() AND coalesce((SELECT status FROM jobs WHERE id = k.holder), '') NOT IN ('cancelled', 'discarded')
        ORDER BY key, until DESC
        ON CONFLICT (key) DO UPDATE SET content = excluded.content, until = excluded.until, holder = excluded.holder
        WHERE d.until <= now()
        RETURNING d.xmax = 0 AS is_new)
    SELECT count(*) FILTER (WHERE is_new) INTO added FROM taken;
    batch := ARRAY(SELECT b FROM unnest(batch) b WHERE (SELECT seq FROM jobs WHERE id = b.id) IS NULL);
    PERFORM tally_keys(added), add_jobs(batch), advance_lanes(lanes);
    RETURN cardinality(batch);
END $$;


-- Name: import_jobs(relay.job_row[], relay.key_row[], relay.response_row[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.import_jobs(batch relay.job_row[], keys relay.key_row[], kept relay.response_row[]) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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


-- Name: is_near(text, text); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.is_near(typed text, known text) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $$
DECLARE
    -- d[i + 1][j + 1] counts the edits between the first i letters of typed and the first j of known.
    d integer[] := array_fill(0, ARRAY[length(typed) + 1, length(known) + 1]);
BEGIN
    FOR i IN 0 .. length(typed) LOOP
        FOR j IN 0 .. length(known) LOOP
            d[i + 1][j + 1] := CASE WHEN i = 0 OR j = 0 THEN i + j ELSE least(
                d[i][j + 1] + 1, d[i + 1][j] + 1, d[i][j] + (substr(typed, i, 1) <> substr(known, j, 1))::integer,
                CASE WHEN substr(typed, i - 1, 2) = reverse(substr(known, j - 1, 2)) THEN d[i - 1][j - 1] + 1 END) END;
        END LOOP;
    END LOOP;
    RETURN d[length(typed) + 1][length(known) + 1] <= length(known) / 4;
END $$;


-- Name: key_of(bytea); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.key_of(box bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT nullif(substring(box FOR 8), '\x0000000000000000') $$;


-- Name: kill_jobs(relay.death_row[], relay.job_row[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.kill_jobs(batch relay.death_row[], callbacks relay.job_row[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    given text[] := ARRAY(SELECT id FROM unnest(batch));
    lanes uuid[] := lanes_of(given) || ARRAY(SELECT lane FROM unnest(callbacks) WHERE lane IS NOT NULL);
    ids   text[];
BEGIN
    PERFORM lock_lanes(lanes);
    ids := lock_unchanged(given, ARRAY(SELECT seq FROM unnest(batch)), '{queued,retrying}');
    UPDATE jobs j SET (dead_at, death_cause, folded_error) = (
        SELECT coalesce(d.dead_at, now()), d.death_cause, d.folded_error FROM unnest(ARRAY[batch[array_position(given, j.id)]]) d),
        status = 'dlq', seq = nextval('turns'), blocked = false, due = NULL, run_at = NULL
    WHERE j.id = ANY (ids);
    PERFORM store_jobs(callbacks, ARRAY(SELECT id <> ALL (ids) FROM unnest(batch) WHERE has_callback)), advance_lanes(lanes);
    RETURN cardinality(ids);
END $$;


-- Name: lanes_of(text[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.lanes_of(ids text[]) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN array_remove(ARRAY(SELECT DISTINCT lane FROM jobs WHERE id = ANY (ids)), NULL);
END $$;


-- Name: lock_dead(text[], bigint[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.lock_dead(ids text[], seqs bigint[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM jobs WHERE id = ANY (ids) AND seq = ANY (seqs) ORDER BY id FOR UPDATE);
END $$;


-- Name: lock_due(text, boolean, integer); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.lock_due(of_route text, of_again boolean, n integer) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT id FROM (
            SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS ahead FROM (
                SELECT id, size FROM jobs
                WHERE partition_of(route, tenant, endpoint) = partition_of(of_route, '', '') COLLATE "C"
                    AND again = of_again AND run_at <= now() AND min_version = 1
                ORDER BY run_at LIMIT n FOR UPDATE SKIP LOCKED) locked) weighed
        WHERE ahead < 4 << 20);
END $$;


-- Name: lock_lanes(uuid[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.lock_lanes(lanes uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    n integer;
BEGIN
    FOR n IN SELECT DISTINCT uuid_hash(l) & 1023 FROM unnest(lanes) l WHERE l IS NOT NULL ORDER BY 1 LOOP
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), n);
    END LOOP;
END $$;


-- Name: lock_unchanged(text[], bigint[], text[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.lock_unchanged(ids text[], seqs bigint[], statuses text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT id FROM jobs WHERE id = ANY (ids) AND seq = seqs[array_position(ids, id)] AND status = ANY (statuses)
        ORDER BY id FOR UPDATE);
END $$;


-- Name: nearest_control(text); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.nearest_control(name text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT control
    FROM unnest('{Delay-Ms,Deliver-At,Expires-At,Order-Key,Idempotency-Key,On-Failure,Tenant,Endpoint,Event}'::text[]) WITH ORDINALITY c (control, n),
        string_to_array(lower(control COLLATE "C"), '-') known, array_remove(regexp_split_to_array(name, '[-_]'), '') typed
    WHERE CASE WHEN length(name) <= 64 AND cardinality(typed) > 0 THEN
        typed[1] = known[1]
        OR cardinality(typed) = 1 AND is_near(typed[1], known[1])
        OR is_near(array_to_string(typed, ''), array_to_string(known, ''))
        OR starts_with(typed[1], known[1]) AND cardinality(known) > 1 AND typed[2:] = known[2:] END
    ORDER BY n LIMIT 1
$$;


-- Name: needs_sweep(bigint); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.needs_sweep(history_entries bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM tallies WHERE backend > 0)
        OR (SELECT min(route) FROM backlog_changes) IS NOT NULL
        OR excess_history(history_entries) > 0
        OR coalesce(now() >= least(
            (SELECT min(lease_until) FROM jobs), (SELECT min(kept_until) FROM jobs),
            (SELECT min(until) FROM dedup_keys), (SELECT min(until) FROM inbound_keys)), false);
END $$;


-- Name: new_job_id(timestamp with time zone); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.new_job_id(at timestamp with time zone) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    micros bigint := extract(epoch FROM at) * 1000000;
    bits   bit(130) := (micros / 1000)::bit(50) || (micros % 1000 * 4096 / 1000)::bit(12)
        || ('x' || encode(sha256(uuid_send(gen_random_uuid())), 'hex'))::bit(68);
    id     text := '';
BEGIN
    FOR i IN 0 .. 25 LOOP
        id := id || substr('0123456789abcdefghjkmnpqrstvwxyz', substring(bits FROM 5 * i + 1 FOR 5)::integer + 1, 1);
    END LOOP;
    RETURN id;
END $$;


-- Name: next_due(text); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.next_due(of_route text) RETURNS interval
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        SELECT min((SELECT run_at FROM jobs
                    WHERE partition_of(route, tenant, endpoint) = partition_of(of_route, '', '') COLLATE "C"
                        AND again = kind AND run_at IS NOT NULL AND min_version = 1
                    ORDER BY run_at LIMIT 1)) - now()
        FROM unnest('{f,t}'::boolean[]) kind);
END $$;


-- Name: parse_time(text); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.parse_time(value text) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $_$
DECLARE
    part text[] := regexp_match(value,
        '^([0-9]{4})-(0[1-9]|1[0-2])-([0-3][0-9])T((?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,9})?)(?:Z|([-+](?:[01][0-9]|2[0-3]):[0-5][0-9]))$');
    day date := make_date(nullif(part[1]::integer, 0), part[2]::integer, 1) + (part[3]::integer - 1);
BEGIN
    RETURN CASE WHEN extract(day FROM day) = part[3]::integer
        THEN (day + part[4]::time - coalesce(part[5], '0:00')::interval) AT TIME ZONE 'UTC' END;
END $_$;


-- Name: partition_of(text, bytea, text); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.partition_of(route text, tenant bytea, endpoint text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT route || '/' || endpoint || '/' || encode(tenant, 'escape') $$;


-- Name: put_records(relay.record_row[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.put_records(batch relay.record_row[]) RETURNS boolean[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    r       record_row;
    written boolean[] := '{}';
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), -5);
    FOREACH r IN ARRAY batch LOOP
        INSERT INTO records SELECT r.name, r.key, nextval('turns'), r.value, CASE WHEN r.value IS NULL THEN now() + interval '30 days' END
        WHERE r.version = coalesce((
            SELECT version FROM (SELECT * FROM records WHERE key = r.key OFFSET 0) k WHERE name = r.name AND value IS NOT NULL), 0)
        ON CONFLICT (name, key) DO UPDATE SET version = excluded.version, value = excluded.value, goes_at = excluded.goes_at;
        written := array_append(written, FOUND);
    END LOOP;
    DELETE FROM records WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM records WHERE goes_at <= now() ORDER BY goes_at LIMIT 2 * cardinality(batch)));
    RETURN written;
END $$;


-- Name: refuse(text); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.refuse(why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = 'relay.send: ' || why;
END $$;


-- Name: rekey_jobs(relay.job_row[], text[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.rekey_jobs(batch relay.job_row[], xmins text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    given text[] := ARRAY(SELECT id FROM unnest(batch));
    ids   text[] := ARRAY(SELECT id FROM jobs WHERE id = ANY (given) AND xmin::text = xmins[array_position(given, id)] FOR UPDATE SKIP LOCKED);
BEGIN
    UPDATE jobs j SET (
        masked_path, folded_path, attributes, key_hash, min_version, attempts, sealed_attempts, had_failure, death_cause, folded_error
    ) = (
        SELECT r.masked_path, r.folded_path, r.attributes, r.key_hash, r.min_version,
            r.attempts, r.sealed_attempts, r.had_failure, r.death_cause, r.folded_error
        FROM unnest(ARRAY[batch[array_position(given, j.id)]]) r)
    WHERE j.id = ANY (ids);
    PERFORM rewrite_payloads(batch, ids);
END $$;


-- Name: rekey_records(relay.record_row[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.rekey_records(batch relay.record_row[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    r record_row;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), -5);
    FOREACH r IN ARRAY batch LOOP
        UPDATE records SET value = r.value WHERE key = r.key AND name = r.name AND version = r.version;
    END LOOP;
END $$;


-- Name: release(text[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.release(ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE jobs SET status = CASE attempt_count WHEN 0 THEN 'queued' ELSE 'retrying' END,
        again = true, run_at = clock_timestamp(), lease = NULL, lease_until = NULL
    WHERE id = ANY (ids);
END $$;


-- Name: release_jobs(relay.outcome_row[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.release_jobs(batch relay.outcome_row[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- The batch's other jobs are locked too, which keeps the order of the locks.
    PERFORM FROM jobs WHERE id = ANY (ARRAY(SELECT id FROM unnest(batch))) AND lease = ANY (ARRAY(SELECT lease FROM unnest(batch)))
    ORDER BY id FOR UPDATE;
    UPDATE jobs j SET status = CASE j.attempt_count WHEN 0 THEN 'queued' ELSE 'retrying' END, again = true, lease_until = NULL,
        due = CASE WHEN s.wait > '0' THEN now() + s.wait ELSE j.due END, run_at = now() + s.wait
    FROM unnest(batch) s
    WHERE s.status IS NULL AND j.id = ANY (ARRAY[s.id]) AND (j.lease = s.lease AND j.lease_until > now()) IS TRUE;
END $$;


-- Name: renew(text[], bigint[], interval); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.renew(ids text[], tokens bigint[], term interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE jobs SET lease_until = clock_timestamp() + term
    WHERE id = ANY (ARRAY(
        SELECT id FROM jobs
        WHERE id = ANY (ids) AND lease = ANY (tokens) AND lease_until - now() BETWEEN '0' AND term * 2 / 3
        FOR UPDATE SKIP LOCKED));
END $$;


-- Name: replay(relay.revival[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.replay(batch relay.revival[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    given text[] := ARRAY(SELECT id FROM unnest(batch));
    ids   text[];
BEGIN
    PERFORM lock_lanes(lanes_of(given));
    ids := lock_unchanged(given, ARRAY(SELECT seq FROM unnest(batch)), '{dlq}');
    batch := ARRAY(
        SELECT r FROM unnest(batch) r
        WHERE r.id = ANY (ids) AND (r.header IS NULL AND r.body IS NULL OR (SELECT min_version FROM jobs WHERE id = r.id) = 1));
    ids := ARRAY(SELECT id FROM unnest(batch));
    UPDATE jobs j SET expires_at = NULL, death_cause = NULL,
        size = j.size - coalesce((SELECT r.size + length(r.header) FROM responses r WHERE r.id = j.id), 0)
    WHERE j.id = ANY (ids);
    DELETE FROM responses WHERE id = ANY (ids);
    RETURN replay_1(batch);
END $$;


-- Name: replay_1(relay.revival[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.replay_1(batch relay.revival[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    given  text[] := ARRAY(SELECT id FROM unnest(batch));
    lanes  uuid[] := array_remove(ARRAY(SELECT lane FROM jobs WHERE id = ANY (given)), NULL);
    ids    text[];
    seqs   bigint[];
    dues   timestamptz[] := ARRAY(SELECT due FROM unnest(batch));
    growth bigint[] := ARRAY(SELECT growth FROM unnest(batch));
    r      revival;
BEGIN
    PERFORM lock_lanes(lanes);
    ids := lock_dead(given, ARRAY(SELECT seq FROM unnest(batch)));
    seqs := ARRAY(SELECT nextval('turns') FROM unnest(given));

    UPDATE jobs j SET (seq, size, due, run_at) = (
        SELECT seqs[i], j.size + growth[i], dues[i], CASE WHEN j.lane IS NULL THEN greatest(dues[i], clock_timestamp()) END
        FROM array_position(given, j.id) i),
        status = 'queued', attempt_count = 0, dead_at = NULL, again = true, blocked = j.lane IS NOT NULL
    WHERE j.id = ANY (ids);

    FOR r IN SELECT * FROM unnest(batch) WHERE (header IS NOT NULL OR body IS NOT NULL) AND id = ANY (ids) LOOP
        UPDATE payloads SET header = coalesce(r.header, header), body = coalesce(r.body, body) WHERE id = r.id;
    END LOOP;
    PERFORM advance_lanes(lanes);
    RETURN cardinality(ids);
END $$;


-- Name: revive_jobs(relay.job_row[], bigint[], interval[], boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.revive_jobs(batch relay.job_row[], seqs bigint[], waits interval[], with_payloads boolean) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    given text[] := ARRAY(SELECT id FROM unnest(batch));
    lanes uuid[] := ARRAY(SELECT DISTINCT lane FROM unnest(batch) WHERE lane IS NOT NULL);
    ids   text[];
    start timestamptz;
BEGIN
    PERFORM lock_lanes(lanes);
    ids := lock_unchanged(given, seqs, '{dlq}');
    seqs := ARRAY(SELECT nextval('turns') FROM unnest(given));
    -- Those that are due at once are a microsecond apart, which keeps their order.
    start := clock_timestamp() - cardinality(given) * interval '1 microsecond';

    WITH revived AS (
        UPDATE jobs j SET (
            size, masked_path, folded_path, attributes, key_hash, min_version, attempts, sealed_attempts, had_failure, folded_error,
            seq, due, run_at
        ) = (
            SELECT r.size, r.masked_path, r.folded_path, r.attributes, r.key_hash, r.min_version,
                r.attempts, r.sealed_attempts, r.had_failure, r.folded_error,
                seqs[i], start + waits[i], CASE WHEN j.lane IS NULL THEN start + waits[i] + i * interval '1 microsecond' END
            FROM array_position(given, j.id) i, unnest(ARRAY[batch[i]]) r),
            status = 'queued', attempt_count = 0, dead_at = NULL, death_cause = NULL, expires_at = NULL,
            again = true, blocked = j.lane IS NOT NULL
        WHERE j.id = ANY (ids) AND (with_payloads OR key_of(j.attributes) IS NULL)
        RETURNING j.id)
    SELECT coalesce(array_agg(id), '{}') INTO ids FROM revived;

    IF with_payloads THEN
        PERFORM rewrite_payloads(batch, ids);
    END IF;
    DELETE FROM responses WHERE id = ANY (ids);
    PERFORM advance_lanes(lanes);
    RETURN cardinality(ids);
END $$;


-- Name: rewrite_payloads(relay.job_row[], text[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.rewrite_payloads(batch relay.job_row[], ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    r job_row;
BEGIN
    FOR r IN SELECT * FROM unnest(batch) WHERE id = ANY (ids) LOOP
        UPDATE payloads SET path = r.path, header = r.header, body = r.body WHERE id = r.id;
    END LOOP;
END $$;


-- Name: send(text, text, jsonb, text, text); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.send(route text, body text, headers jsonb DEFAULT '{}'::jsonb, path text DEFAULT ''::text, method text DEFAULT 'POST'::text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'relay', 'pg_temp'
    SET standard_conforming_strings TO 'on'
    AS $_$
DECLARE
    at     timestamptz := clock_timestamp();
    job_id text := new_job_id(at);
BEGIN
    headers := coalesce(headers, '{}');
    path := coalesce(path, '');
    method := coalesce(method, 'POST');
    IF route IS NULL OR route COLLATE "C" !~ '^[-_0-9A-Za-z]{1,128}$' THEN
        PERFORM refuse('route must be a route''s name: 1 to 128 letters, digits, - and _');
    ELSIF body IS NULL THEN
        PERFORM refuse('body is null; for a job with no body, give an empty string');
    ELSIF octet_length(body) > 64 << 20 THEN
        PERFORM refuse('the body is larger than 64 MiB');
    ELSIF method NOT IN ('POST', 'PUT', 'PATCH', 'DELETE') THEN
        PERFORM refuse('the method must be POST, PUT, PATCH or DELETE, not ' || to_json(left(method, 20))::text);
    END IF;
    PERFORM check_path(path), check_headers(headers, at);
    INSERT INTO outbox (id, route, method, path, headers, body) VALUES (job_id, route, method, path, headers, convert_to(body, 'UTF8'));
    RETURN job_id;
END $_$;


-- Name: settle(relay.settlement[], relay.new_job[], boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.settle(batch relay.settlement[], callbacks relay.new_job[], keep_history boolean) RETURNS TABLE(job_id text, token bigint)
    LANGUAGE plpgsql
    AS $$
DECLARE
    ids       text[] := ARRAY(SELECT id FROM unnest(batch));
    lanes     uuid[] := ARRAY(SELECT lane FROM unnest(batch) WHERE lane IS NOT NULL
                              UNION ALL SELECT lane FROM unnest(callbacks) WHERE lane IS NOT NULL);
    held      record;
    s         settlement;
    attempted settlement[] := '{}';
    tried     text[] := '{}';
    released  text[] := '{}';
    delivered text[] := '{}';
    calling   text[] := '{}';
    place     integer;
BEGIN
    PERFORM lock_lanes(lanes);
    FOR held IN SELECT id, lease, lease_until FROM jobs
                WHERE id = ANY (ids) AND lease = ANY (ARRAY(SELECT lease FROM unnest(batch))) ORDER BY id FOR UPDATE LOOP
        FOREACH place IN ARRAY array_positions(ids, held.id COLLATE "C") LOOP
            s := batch[place];
            CONTINUE WHEN s.lease <> held.lease OR held.lease_until <= now();
            job_id := s.id;
            token := s.lease;
            RETURN NEXT;
            CONTINUE WHEN held.lease_until IS NULL;
            IF s.outcome IS NULL THEN
                released := array_append(released, s.id);
                CONTINUE;
            END IF;
            attempted := array_append(attempted, s);
            tried := array_append(tried, s.id);
            IF s.outcome = 'delivered' THEN
                delivered := array_append(delivered, s.id);
            END IF;
            IF s.callback IS NOT NULL THEN
                calling := array_append(calling, s.callback);
            END IF;
        END LOOP;
    END LOOP;

    UPDATE jobs j SET (status, attempt_count, attempts, status_code, folded_error, outcome_unknown, seq, size, due, run_at, dead_at) = (
        SELECT a.outcome, a.attempt_count, a.attempts, a.status_code, a.folded_error, a.outcome_unknown,
            CASE a.outcome WHEN 'retrying' THEN j.seq ELSE nextval('turns') END,
            CASE a.outcome WHEN 'delivered' THEN 0 ELSE j.size END,
            CASE a.outcome WHEN 'retrying' THEN now() + a.wait END,
            CASE a.outcome WHEN 'retrying' THEN now() + a.wait END,
            CASE a.outcome WHEN 'dlq' THEN now() END
        FROM (SELECT (attempted[array_position(tried, j.id)]).*) a),
        again = true, lease_until = NULL
    WHERE j.id = ANY (tried);

    IF cardinality(released) > 0 THEN
        PERFORM release(released);
    END IF;
    IF cardinality(calling) > 0 THEN
        PERFORM add_jobs(ARRAY(SELECT c FROM unnest(callbacks) c WHERE c.id = ANY (calling)));
    END IF;
    PERFORM forget(delivered, keep_history), advance_lanes(lanes);
END $$;


-- Name: settle_jobs(relay.outcome_row[], uuid[], relay.job_row[], relay.response_row[], boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.settle_jobs(batch relay.outcome_row[], lanes uuid[], callbacks relay.job_row[], kept relay.response_row[], keep_history boolean) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    s        outcome_row;
    place    integer;
    recorded integer[] := '{}';
    skip     boolean[] := array_fill(true, ARRAY[cardinality(callbacks)]);
    finished text[] := '{}';
    keeping  bigint := 0;
BEGIN
    IF cardinality(lanes) > 0 THEN
        PERFORM lock_lanes(lanes);
    END IF;
    FOREACH s IN ARRAY batch LOOP
        IF s.status IS NULL THEN
            PERFORM release_jobs(batch);
            EXIT;
        END IF;
    END LOOP;

    FOR place IN
        UPDATE jobs j SET status = a.status, attempt_count = a.attempt_count, attempts = a.attempts, sealed_attempts = a.sealed_attempts,
            status_code = a.status_code, outcome_unknown = a.outcome_unknown, had_failure = a.had_failure,
            death_cause = a.death_cause, folded_error = a.folded_error,
            min_version = CASE WHEN a.sealed_attempts IS NULL THEN j.min_version ELSE 2 END,
            size = coalesce(a.size, j.size), kept_until = now() + a.keep, again = true, lease_until = NULL,
            seq = CASE a.status WHEN 'retrying' THEN j.seq ELSE nextval('turns') END,
            due = CASE a.status WHEN 'retrying' THEN now() + a.wait END,
            run_at = CASE a.status WHEN 'retrying' THEN now() + a.wait END,
            dead_at = CASE a.status WHEN 'dlq' THEN coalesce(a.dead_at, now()) END
        FROM unnest(batch) WITH ORDINALITY a
        WHERE a.status IS NOT NULL AND j.id = ANY (ARRAY[a.id]) AND (j.lease = a.lease AND j.lease_until > now()) IS TRUE
        RETURNING a.ordinality
    LOOP
        s := batch[place];
        recorded := array_append(recorded, place);
        IF s.keep IS NOT NULL THEN
            keeping := keeping + 1;
        ELSIF s.status = 'delivered' THEN
            finished := array_append(finished, s.id);
        END IF;
        IF s.callback_at IS NOT NULL THEN
            skip[s.callback_at] := false;
        END IF;
        IF s.response_at IS NOT NULL THEN
            PERFORM store_response(kept[s.response_at]);
        END IF;
    END LOOP;
    -- A job that has the lease but no term was released above, or settled by an earlier call.
    IF cardinality(recorded) < cardinality(batch) THEN
        recorded := ARRAY(
            SELECT ordinality FROM unnest(batch) WITH ORDINALITY a
            WHERE (SELECT j.lease = a.lease AND j.lease_until IS NULL FROM jobs j WHERE j.id = a.id));
    END IF;

    IF false = ANY (skip) THEN
        PERFORM store_jobs(callbacks, skip);
    END IF;
    PERFORM tally('kept', keeping), forget(finished, keep_history), advance_lanes(lanes);
    RETURN recorded;
END $$;


-- Name: backlogs; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.backlogs (
    route text NOT NULL COLLATE pg_catalog."C",
    tenant bytea NOT NULL,
    endpoint text NOT NULL COLLATE pg_catalog."C",
    pending bigint NOT NULL,
    dead bigint NOT NULL,
    bytes bigint NOT NULL
)
WITH (fillfactor='70');


-- Name: share_of(text, bytea, text, text, bigint, integer); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.share_of(route text, tenant bytea, endpoint text, status text, size bigint, n integer) RETURNS relay.backlogs
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT ROW(route, tenant, endpoint, n * (status IN ('queued', 'retrying', 'delivering'))::integer, n * (status = 'dlq')::integer, n * size)::backlogs $$;


-- Name: store_jobs(relay.job_row[], boolean[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.store_jobs(batch relay.job_row[], skip boolean[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


-- Name: store_response(relay.response_row); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.store_response(r relay.response_row) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM responses WHERE id = r.id;
    INSERT INTO responses VALUES (r.id, nextval('turns'), r.size, r.status, r.truncated, r.header, coalesce(r.body, ''));
END $$;


-- Name: sweep(bigint); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.sweep(history_entries bigint, OUT routes text[], OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    step    CONSTANT integer := 5000;
    expired text[];
    excess  bigint;
    freed   bigint;
BEGIN
    more := false;
    IF NOT pg_try_advisory_xact_lock(hashtext(current_schema()), -3) THEN
        RETURN;
    END IF;

    SELECT array_agg(id), array_agg(DISTINCT route) INTO expired, routes
    FROM (SELECT id, route FROM jobs WHERE lease_until <= now() ORDER BY lease_until LIMIT step FOR UPDATE SKIP LOCKED) e;
    IF expired IS NOT NULL THEN
        PERFORM release(expired);
    END IF;
    more := end_kept_jobs(step, history_entries > 0);

    excess := excess_history(history_entries);
    IF excess > 0 THEN
        DELETE FROM jobs WHERE id = ANY (ARRAY(
            SELECT id FROM jobs WHERE status IN ('delivered', 'cancelled', 'discarded') AND kept_until IS NULL
            ORDER BY seq LIMIT least(excess, step) FOR UPDATE SKIP LOCKED));
    END IF;

    DELETE FROM dedup_keys WHERE key = ANY (ARRAY(
        SELECT key FROM dedup_keys WHERE until <= now() ORDER BY until LIMIT step FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS freed = ROW_COUNT;
    PERFORM tally('dedup_key', -freed);
    freed := greatest(freed, forget_inbound_keys(step, now()));

    -- The folds come last, because a writer whose row is folded waits for this commit.
    more := fold_backlogs(step) = step OR more OR excess > step OR freed = step OR coalesce(cardinality(expired), 0) = step;
    WITH folded AS (
        DELETE FROM tallies WHERE ctid = ANY (ARRAY(SELECT ctid FROM tallies WHERE backend > 0 FOR UPDATE SKIP LOCKED))
        RETURNING *)
    INSERT INTO tallies AS t
    SELECT 0, route, status, blocked, sum(count), sum(bytes) FROM folded GROUP BY route, status, blocked
    ON CONFLICT ON CONSTRAINT tallies_pkey DO UPDATE SET count = t.count + excluded.count, bytes = t.bytes + excluded.bytes;
    -- While a row is skipped, the others can add up to bytes without jobs.
    DELETE FROM tallies WHERE backend = 0 AND count = 0 AND bytes = 0;
END $$;


-- Name: take_keys(relay.key_row[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.take_keys(keys relay.key_row[]) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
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


-- Name: tally(text, bigint); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.tally(what text, n bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF n <> 0 THEN
        INSERT INTO tallies AS t VALUES (pg_backend_pid(), '', what, false, n, 0)
        ON CONFLICT ON CONSTRAINT tallies_pkey DO UPDATE SET count = t.count + n;
    END IF;
END $$;


-- Name: tally_backlogs(relay.backlogs[]); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.tally_backlogs(moves relay.backlogs[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO backlog_changes AS b
    SELECT m.route, p.tenant, p.endpoint, sum(n * pending), sum(n * dead), sum(n * bytes), pg_backend_pid()
    FROM unnest(moves) m, LATERAL (VALUES (m.tenant, m.endpoint, 1), ('', '', -1)) p (tenant, endpoint, n)
    GROUP BY m.route, p.tenant, p.endpoint
    HAVING (sum(n * pending), sum(n * dead), sum(n * bytes)) <> (0, 0, 0)
    ON CONFLICT ON CONSTRAINT backlog_changes_pkey DO UPDATE
    SET pending = b.pending + excluded.pending, dead = b.dead + excluded.dead, bytes = b.bytes + excluded.bytes;
END $$;


-- Name: tally_jobs(); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.tally_jobs() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    sign          integer := CASE TG_OP WHEN 'DELETE' THEN -1 ELSE 1 END;
    moves_backlog boolean;
BEGIN
    IF TG_OP = 'UPDATE' THEN
        WITH tallied AS (
            INSERT INTO tallies AS t
            SELECT pg_backend_pid(), route, status, blocked, sum(n), sum(n * size)
            FROM (SELECT route, status, blocked, size, 1 AS n FROM changed UNION ALL SELECT route, status, blocked, size, -1 FROM former) c
            GROUP BY route, status, blocked
            ON CONFLICT ON CONSTRAINT tallies_pkey DO UPDATE SET count = t.count + excluded.count, bytes = t.bytes + excluded.bytes)
        SELECT true INTO moves_backlog FROM changed WHERE status <> 'delivering' AND (tenant <> '' OR endpoint <> '') LIMIT 1;
        IF moves_backlog THEN
            PERFORM tally_backlogs(ARRAY(
                SELECT share_of(route, tenant, endpoint, status, size, 1) FROM changed
                UNION ALL SELECT share_of(route, tenant, endpoint, status, size, -1) FROM former));
        END IF;
    ELSE
        WITH tallied AS (
            INSERT INTO tallies AS t
            SELECT pg_backend_pid(), route, status, blocked, sign * count(*), sign * sum(size) FROM changed GROUP BY route, status, blocked
            ON CONFLICT ON CONSTRAINT tallies_pkey DO UPDATE SET count = t.count + excluded.count, bytes = t.bytes + excluded.bytes)
        SELECT true INTO moves_backlog FROM changed WHERE tenant <> '' OR endpoint <> '' LIMIT 1;
        IF moves_backlog THEN
            PERFORM tally_backlogs(ARRAY(SELECT share_of(route, tenant, endpoint, status, size, sign) FROM changed));
        END IF;
    END IF;
    RETURN NULL;
END $$;


-- Name: tally_keys(bigint); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.tally_keys(n bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF n <> 0 THEN
        INSERT INTO tallies AS t VALUES (pg_backend_pid(), '', 'dedup_key', false, n, 0)
        ON CONFLICT ON CONSTRAINT tallies_pkey DO UPDATE SET count = t.count + n;
    END IF;
END $$;


-- Name: withdraw(text[], text, boolean); Type: FUNCTION; Schema: relay; Owner: -

CREATE FUNCTION relay.withdraw(ids text[], ending text, keep_history boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    keys uuid[] := array_remove(ARRAY(SELECT dedup_key FROM jobs WHERE id = ANY (ids)), NULL);
BEGIN
    UPDATE jobs SET status = ending, seq = nextval('turns'), size = 0, blocked = false, run_at = NULL, dead_at = NULL
    WHERE id = ANY (ids);
    PERFORM free_keys(keys, ids), forget(ids, keep_history);
END $$;


-- Name: backlog_changes; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.backlog_changes (
    route text NOT NULL COLLATE pg_catalog."C",
    tenant bytea NOT NULL,
    endpoint text NOT NULL COLLATE pg_catalog."C",
    pending bigint NOT NULL,
    dead bigint NOT NULL,
    bytes bigint NOT NULL,
    backend integer NOT NULL
)
WITH (fillfactor='70');


-- Name: tallies; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.tallies (
    backend integer NOT NULL,
    route text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    blocked boolean NOT NULL,
    count bigint NOT NULL,
    bytes bigint NOT NULL
)
WITH (fillfactor='50');


-- Name: backlog_parts; Type: VIEW; Schema: relay; Owner: -

CREATE VIEW relay.backlog_parts AS
 SELECT backlogs.route,
    backlogs.tenant,
    backlogs.endpoint,
    backlogs.pending,
    backlogs.dead,
    backlogs.bytes
   FROM relay.backlogs
UNION ALL
 SELECT backlog_changes.route,
    backlog_changes.tenant,
    backlog_changes.endpoint,
    backlog_changes.pending,
    backlog_changes.dead,
    backlog_changes.bytes
   FROM relay.backlog_changes
UNION ALL
 SELECT tallies.route,
    '\x'::bytea AS tenant,
    (''::text COLLATE "C") AS endpoint,
    (tallies.count * ((tallies.status = ANY (ARRAY['queued'::text, 'retrying'::text, 'delivering'::text])))::integer) AS pending,
    (tallies.count * ((tallies.status = 'dlq'::text))::integer) AS dead,
    tallies.bytes
   FROM relay.tallies;


-- Name: dedup_keys; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.dedup_keys (
    key uuid NOT NULL,
    content uuid NOT NULL,
    until timestamp with time zone NOT NULL,
    holder text NOT NULL COLLATE pg_catalog."C"
);


-- Name: encryption_keys; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.encryption_keys (
    id bytea NOT NULL
);


-- Name: fronts; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.fronts (
    route text NOT NULL COLLATE pg_catalog."C",
    again boolean NOT NULL,
    run_at timestamp with time zone NOT NULL
);


-- Name: full_jobs; Type: VIEW; Schema: relay; Owner: -

CREATE VIEW relay.full_jobs AS
 SELECT j.seq,
    j.size,
    j.created_at,
    j.due,
    j.run_at,
    j.dead_at,
    j.lease,
    j.lease_until,
    j.attempt_count,
    j.status_code,
    j.outcome_unknown,
    j.is_callback,
    j.blocked,
    j.again,
    j.id,
    j.route,
    j.status,
    j.mode,
    j.method,
    j.masked_path,
    j.order_key,
    j.lane,
    j.dedup_key,
    j.attempts,
    j.folded_path,
    j.folded_error,
    j.min_version,
    j.tenant,
    j.endpoint,
    j.trace_id,
    j.key_hash,
    j.expires_at,
    j.kept_until,
    j.had_failure,
    j.attributes,
    j.sealed_attempts,
    j.death_cause,
    p.path,
    p.header,
    p.body
   FROM (relay.jobs j
     LEFT JOIN LATERAL ( SELECT payloads.id,
            payloads.path,
            payloads.header,
            payloads.body
           FROM relay.payloads
          WHERE ((payloads.id = j.id) AND ((j.kept_until <= now()) IS NOT TRUE))
         LIMIT 1) p ON (true));


-- Name: inbound_keys; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.inbound_keys (
    key uuid NOT NULL,
    content uuid NOT NULL,
    until timestamp with time zone NOT NULL,
    holder text NOT NULL COLLATE pg_catalog."C"
);


-- Name: outbox; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.outbox (
    seq bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    route text NOT NULL COLLATE pg_catalog."C",
    method text NOT NULL,
    path text NOT NULL,
    headers jsonb NOT NULL,
    body bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');


-- Name: outbox_seq_seq; Type: SEQUENCE; Schema: relay; Owner: -

ALTER TABLE relay.outbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME relay.outbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


-- Name: paused_routes; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.paused_routes (
    route text NOT NULL COLLATE pg_catalog."C"
);


-- Name: ready_ranges; Type: VIEW; Schema: relay; Owner: -

CREATE VIEW relay.ready_ranges AS
 SELECT r.route,
    again.again
   FROM ( SELECT tallies.route
           FROM relay.tallies
          WHERE ((tallies.status = ANY (ARRAY['queued'::text, 'retrying'::text])) AND (NOT tallies.blocked))
          GROUP BY tallies.route
         HAVING (sum(tallies.count) > (0)::numeric)) r,
    unnest('{f,t}'::boolean[]) again(again)
  WHERE (NOT (EXISTS ( SELECT
           FROM relay.paused_routes p
          WHERE (p.route = r.route))));


-- Name: records; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.records (
    name bytea NOT NULL,
    key bytea NOT NULL,
    version bigint NOT NULL,
    value bytea,
    goes_at timestamp with time zone
);


-- Name: relay_schema; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.relay_schema (
    version integer
);

ALTER TABLE ONLY relay.relay_schema REPLICA IDENTITY FULL;


-- Name: responses; Type: TABLE; Schema: relay; Owner: -

CREATE TABLE relay.responses (
    id text NOT NULL COLLATE pg_catalog."C",
    serial bigint NOT NULL,
    size bigint NOT NULL,
    status integer NOT NULL,
    truncated boolean NOT NULL,
    header bytea NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY relay.responses ALTER COLUMN body SET STORAGE EXTERNAL;


-- Name: turns; Type: SEQUENCE; Schema: relay; Owner: -

CREATE SEQUENCE relay.turns
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


-- Name: usage; Type: VIEW; Schema: relay; Owner: -

CREATE VIEW relay.usage AS
 SELECT (COALESCE(sum(tallies.bytes), (0)::numeric))::bigint AS bytes,
    (COALESCE(sum(tallies.count) FILTER (WHERE (tallies.status = 'dedup_key'::text)), (0)::numeric))::bigint AS keys
   FROM relay.tallies;


-- Data for Name: backlog_changes; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.backlog_changes (route, tenant, endpoint, pending, dead, bytes, backend) FROM stdin;
\.


-- Data for Name: backlogs; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.backlogs (route, tenant, endpoint, pending, dead, bytes) FROM stdin;
mail	\\x5a6fc3ab202620436f		1	0	401
mail	\\x61636d65		1	0	396
kept	\\x61636d65		0	0	460
hooks	\\x61636d65	disabled	0	1	268
kept	\\x		0	0	-460
hooks	\\x61636d65	gone	0	1	264
mail	\\x		-2	0	-797
hooks	\\x61636d65	failing	0	1	267
hooks	\\x61636d65	rotated	1	0	295
hooks	\\x		-3	-4	-1951
hooks	\\x61636d65	short	1	0	295
hooks	\\x61636d65	deleted	0	1	267
hooks	\\x61636d65	working	1	0	295
\.


-- Data for Name: dedup_keys; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.dedup_keys (key, content, until, holder) FROM stdin;
311dd769-f0c9-e1f7-003e-6142393c0ae5	3878a2e8-85e8-69fc-d0c3-f901704ac1bf	2027-12-26 02:21:10.750571+00	01mb4yde6yj8sx9k5fnvnyrwxy
e56bfb97-d6fe-79d1-3f80-c7ef898b42bb	f2fd766a-aa51-5fbb-7f67-8e881b822444	2027-12-26 02:21:10.929118+00	01mb4ydech3s1krw5fsrd8h62q
9bdb6476-5741-9426-e901-06c0554225bc	bb8feedd-baf2-d4bd-1138-49a9adf92255	2027-12-26 02:21:10.987578+00	01mb4ydeebjgp7ym73mm8wtfmt
bf886f1c-5efe-7e5e-0210-7b8704116dd0	9520a5f2-990a-728e-6818-75cc6ea0da63	2027-12-26 02:21:10.989114+00	01mb4ydeed3n7k6bjzdapa9af1
feac02e6-c9e9-4307-fc4e-baebaf0b670a	62438722-b78f-3150-a7c9-50dc803bce5d	2027-12-26 02:21:10.989848+00	01mb4ydeedv5ec7d48xrpzskae
a7b5bc5a-2920-46a9-779c-b18aaac974c8	0a39bfea-f1b5-4fbd-870c-aed275af58f4	2027-12-26 02:21:10.993827+00	01mb4ydeehtfnqw3wzq4a111cx
fb30be80-618d-1ea8-0ce2-4924b867e7b8	b5c10d33-f0b5-8670-580c-20eafcc331b3	2027-12-26 02:21:11.017202+00	01mb4ydef96fd8fhj6rt350x3y
019da3ac-c86d-7e97-dd51-bceb1a2cb7b7	5b51bd20-0c8f-a1c1-d36f-c3652640074f	2027-12-26 02:21:11.020934+00	01mb4ydefcxxc90fba4dwcqgc0
c64b2118-49bd-387e-ec73-92be47065215	00000000-0000-0000-0000-000000000000	2027-01-30 02:21:11.039455+00	01mb4ydefze7bqgzrc5cg3hdba
e40260b9-245b-9e7e-a146-d2b9795642cc	daead395-259c-3e3f-374d-8b04ce295eb4	2027-12-26 02:21:11.075106+00	01mb4ydeh33cg3xb2xnm710a7h
2f1a87e8-579a-1554-8e3a-4fa408cb9f5e	daead395-259c-3e3f-374d-8b04ce295eb4	2027-12-26 02:21:11.079073+00	01mb4ydeh72as1tpr556r6pq7d
d79bd7a2-f25b-0f9e-b866-20a9004cd073	daead395-259c-3e3f-374d-8b04ce295eb4	2027-12-26 02:21:11.080191+00	01mb4ydeh864q4vf0gp23n2q5h
8c7b8339-f50f-990c-f92b-fb3e259208bf	00000000-0000-0000-0000-000000000000	2027-01-30 02:21:11.268025+00	01mb4ydeq40m9n3dqn2g0ptm7f
\.


-- Data for Name: encryption_keys; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.encryption_keys (id) FROM stdin;
\\x12ee30c02b7b4afa
\.


-- Data for Name: fronts; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.fronts (route, again, run_at) FROM stdin;
\.


-- Data for Name: inbound_keys; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.inbound_keys (key, content, until, holder) FROM stdin;
d84ae79a-d618-5d20-f31c-9e5694e3b963	00000000-0000-0000-0000-000000000000	2027-12-26 02:21:11.08156+00	01mb4ydeh9hy9da3fd2r650fs0
953ea945-2bf6-9689-aa71-ce88b202695c	00000000-0000-0000-0000-000000000000	2027-12-26 02:21:11.091809+00	01mb4ydehksx4n4m0b0vddrsb5
5e933d50-92d3-4b13-f9f8-c592e10efeb1	00000000-0000-0000-0000-000000000000	2027-12-26 02:21:11.102204+00	01mb4ydehy6h5q6sqqpamgpv7j
\.


-- Data for Name: jobs; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.jobs (seq, size, created_at, due, run_at, dead_at, lease, lease_until, attempt_count, status_code, outcome_unknown, is_callback, blocked, again, id, route, status, mode, method, masked_path, order_key, lane, dedup_key, attempts, folded_path, folded_error, min_version, tenant, endpoint, trace_id, key_hash, expires_at, kept_until, had_failure, attributes, sealed_attempts, death_cause) FROM stdin;
2	0	2026-12-31 02:21:10.75+00	\N	\N	\N	8311214199429534660	\N	1	200	f	f	f	t	01mb4yde6yj8sx9k5fnvnyrwxy	once	delivered	async	\\x504f5354	\\x	\N	\N	311dd769-f0c9-e1f7-003e-6142393c0ae5	\N	\\x	\\x	2	\\x		\N	7186628609993051748	\N	\N	f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000000376872133fef2dec63e399a10709eb68ab887af381cc9743e80c796ce2afe14	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000004eedec8302cb4ef4cdf5d169d031af89256205f28cc4a6d4a02d7ee798139c7a985ef4f469888522fc881f5efa8c3867cc4bad05d6ea7129b5a8dc225e3b35187f9660b1e4330241a456cc52e559f25c1c3ec9d7dc75e9e195d6764ce714453240ebe2e7dc3d2ec1a461ece9c40b6264f0f53ab02164b8f26dc769acee803dcaadc6120a0574282616844080d	\N
5	0	2026-12-31 02:21:10.816+00	\N	\N	\N	811162459526288429	\N	1	503	f	f	f	t	01mb4yde90jq0hte1tz3v1avzh	once	discarded	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000009d97e8282a2633debb01fdc0ee4df2333fe91694db829314dac8c23	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000000ad4cfdf03e2cff7f8da75d72b807de0fa52bbe105dcc87126fe206f39f19eb059bac604ff35b8a37fe6d33a155c26199a03a0b94a0500aa47062f622216a4db32802c173f037598ceba985d7bcb1797fe421128063f326dfdefb3cf18ed81c141e37b2bdce749fff7c50cc96e8481e8fa7bc38a33dc8dcd99af494f842738bdbfcef3acb86c7284f7bbba54272ab1b0580d5206b17b252c9de48f5712b6841755c810e0a159b10d62cb0dfe47df449cb100684504181d05be	\N
8	0	2026-12-31 02:21:10.866+00	2026-12-31 03:21:10.866613+00	\N	\N	\N	\N	0	0	f	f	f	f	01mb4ydeajkm6kmycq7mhe1d00	once	cancelled	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000000e3db415c9e26db7627f4077a7c213dcb7ed553aa59d2245f75cb0d7	\N	\N
14	359	2026-12-31 02:21:10.874+00	\N	\N	2026-12-31 02:21:10.920222+00	6182085774599410819	\N	1	503	f	f	f	t	01mb4ydeat0r2g01hegt3a4brj	once	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000162eb8ec24a87206ffac7c986def78ef9630745d058d134cfd79078688f9254e6571846b10b94677d419	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000193292d183bee391a6b0149cb03adb3b329b8d26813e23a98871fb867d7f29d38969745b5f16423d602d80e8d1c2cca02e6ffc5e2a2d3f22a7e7fdcd16455d4e4eb152147391804579de124f79cbe66df9284f1b8c33f9218a53a22e3106b06be9481bf3b3082becc936853a31364bb84b7c6eb3ba06fffcd7d3b4b62c771c38cdca22d091dad9b80d065975ab7d5eb9590ffcaaf39678614f9c4c5deebce294e18d2730a42553b3edd1e22b14b69e60eb9d4d43c225e36e5be9e3738c2db3bc6843ca167bf5334f696d3698cb40a24f2aeb52ea69097fe7b92c2618fab7899ef510d783039f852d88dd9361f1f7e78dfbe21f9aa8b5cb78cd383dcf32484985dbecf17ea166df92000059e8495f3b8ef77d770cd25490b24001f5638458caa64ba5799939b8e8e966c7e12ad31684845787dda3bc72b36170158c3263b0612883b74cad03d125c6d9c02ed787391dfcece22c5392a43d308251a11dfab6e3	\N
16	368	2026-12-31 02:21:10.929+00	\N	\N	2026-12-31 02:21:10.932413+00	267173036260836792	\N	1	503	f	f	f	t	01mb4ydech3s1krw5fsrd8h62q	once	dlq	async	\\x504f5354	\\x	\N	\N	e56bfb97-d6fe-79d1-3f80-c7ef898b42bb	\N	\\x	\\x	2	\\x		\N	-4217338211554439296	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000001c3c67cf55efe181dcef729d9fddad9360676aa6faadf239e9a07e9a76a856e57c4a602c973323	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000001dd579b6f47c0cee755bd4af6803262a428ec847ede3477cb2a727a53dd9e319c71bd1ff9c86ecaa4212144dbf8ceeea5e12e4966381ef9073a0a4948b7933fd63898d256050b6f291ad202a925dea48fc4b9dfaf65feb3be40adac070b6ee9c6fef278284b44f2c838b64d65f4baf802cab647d68f024e0ef17b8f923cafac05b14caeeada193acd7590bdf4ee6e7e590e142925f362e02c20ec8dac25aac686f7b34eb2eaca1bfe1dd4d4f2b8a9eb49daaf27cab57e2d642	\N
18	308	2026-12-31 02:21:10.935+00	\N	\N	2026-12-31 02:21:10.936887+00	8521723608989073419	\N	1	0	t	f	f	t	01mb4ydecq47t4v7bmws795f6p	once	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002019dc7a1531ebd14c763bbaaa5e8dfc8348e1a1268553	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000216122e2767e1d299a09d798a62fc9a68992ebb4a6bbf4fda936c99dd04494ef9f8da475acf5ddb595e49e7109f9cb76758a5eff4bd1befc808855f1095fb275a95edd007a99d98045183103e03de09451d35c8b54fe73e84bb37eb06803b4ca4d12a4fc32cb8cb572e88be94c167acb86907c44dce22a8036b1f605cacd99b4ba926444e1336bd0a1e3d791c6a72118ceae9a521a6b4f1c8e1ea45f4c6b2247f849736f24db0004d75b50bdc12d32d063	\N
19	304	2026-12-31 02:21:10.942+00	\N	\N	2026-12-31 02:21:10.942625+00	\N	\N	1	503	f	f	f	t	01mb4ydecy0rzb39wc5cj8sqet	once	dlq	sync	\\x505554	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000024cd50d02223dcd1f8c9b3c0de2bfb872226c0e5582efc	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002523a851f12c87f4c22db74562016a0b7efa0d5bf617eea83153dd97d25b7ef40d8e87c77f0c041b43bd7a48936db03b4719fb99bf065cec3b8d928ff47545f1e604a89a573d26468f378f3aa0ed176f7f34c340d0bedca59037c48ad3c24c33ceed3efb0ca43dafb8d3e70133c0546a1986854007f6fe96b782bd400bf769037ccdd4f545fe2874b3d06335ee2289b37fbcb153dff4b98d57533154721c2849bd72788b15c1a336eabee0f8108a69431134df0f24ce2aff1f	\N
20	310	2026-12-31 02:21:10.943+00	2027-12-26 02:21:10.947+00	2027-12-26 02:21:10.947+00	\N	1983532620068604661	\N	1	503	f	f	f	t	01mb4ydeczssnzrnv3ak33g9g5	mail	retrying	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000028ffc8cde7170f1104f8a52ffbe483fd5613e9842554e69c5444bb12204c	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000290ee353242b1dc824a3b9a9af50dace8248c47059112f5fd81fd7e3dafa5ec339cc541de087eda919a0260eb8ff2b19471e6d944b2dd0e724105db08136a4da07427ea2c7e075b6ae6bc443b46bcba5fa712f3b0d054ffc5cffbd63b83f6768e24464a40a8763dd4db4c0a90617eef6b099dcf91f72918e97a533f6081a36f7d3eb865b9e3a54e04c8b3c3badd2bd662b8ee4deac800c786b8541f22cc58b5c0be4634ebdfbc806060a40315e36b5361a0035f65c7c9ed59c	\N
21	308	2026-12-31 02:21:10.948+00	2026-12-31 02:21:10.958694+00	2026-12-31 02:21:10.958694+00	\N	6011722073934404638	\N	1	503	f	f	f	t	01mb4yded4afnz2taxdvjf6e24	mail	retrying	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002c688279cc8eabf5a97755c35e2f82a4609a65e3332bfe23c74a080e3e	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002e207c41d854275ff68ee65cbdafa396bbd6414089a9f4edbd4b4814cb9f25d4e6d1dcf93e81fde6a9e8683bb327c7183b62a8eedaef6c3beb4a34377a35395dc3b920416381a230a851f937f3ca207950a0de7529ffd301efe47e95523641e8ad4c77b673d8deceeb5c191ff10aab75a0808885d3d50bb64023496e5ef85bc362d39e61f2e97a018b2e61a135a9635f8e95b97b11091894cc373de84f9391288e2919d162f92852bd261289577de8c1cab8dec70377a6be	\N
23	305	2026-12-31 02:21:10.963+00	2027-12-26 02:21:10.963798+00	2027-12-26 02:21:10.963798+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydedkshenp2xwbkjmddks	mail	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000031b1b560e12692e7aae30e722594ba50b5615f672115894e1769	\N	\N
24	308	2026-12-31 02:21:10.969+00	2027-12-26 02:21:10+00	2027-12-26 02:21:10+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydedsjkk1wz78ts68bp1m	mail	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000003468071e446b45052affe93eafdbd5519c513e51a97c5e9e3dbc	\N	\N
25	305	2026-12-31 02:21:10.975+00	\N	2026-12-31 02:21:10.976138+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydedz4nfpg4evjvpc234x	mail	queued	async	\\x504f5354	\\x	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000003724a24a223b9fa13b1a8cb4cc0bcd126dab6a1864ee992348c3	\N	\N
26	305	2026-12-31 02:21:10.976+00	\N	\N	\N	\N	\N	0	0	f	f	t	f	01mb4ydee0md7fbb4cmxmh7xvn	mail	queued	async	\\x504f5354	\\x	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000003a37d24da1eca2fe92c17b9b2843758cf62d22e44fa7ef5ba3cc	\N	\N
27	305	2026-12-31 02:21:10.979+00	\N	\N	\N	\N	\N	0	0	f	f	t	f	01mb4ydee32tjtqpne1z2b38k0	mail	queued	async	\\x504f5354	\\x	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000003de1af35609a5601246bfebb3e3958196769644b5ba04db2c51e	\N	\N
28	305	2026-12-31 02:21:10.979+00	\N	\N	\N	\N	\N	0	0	f	f	t	f	01mb4ydee3wjhsm5k746rzdppx	mail	queued	async	\\x504f5354	\\x	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000040b7e1cd579a4642534173d6c6628e468c554d118f6f9c9e31dd	\N	\N
29	305	2026-12-31 02:21:10.98+00	\N	\N	\N	\N	\N	0	0	f	f	t	f	01mb4ydee4kyqtmh5q2nseasq4	mail	queued	async	\\x504f5354	\\x	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004314128d2b009da2733b3c764b8b13256d58514ca5999b69919f	\N	\N
30	288	2026-12-31 02:21:10.981+00	\N	2026-12-31 02:21:10.983077+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydee59m6w5rqchqhzbbds	mail	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000469e9664eb2f4f55fc0e84b941245afa90bf	\N	\N
31	373	2026-12-31 02:21:10.983+00	\N	2026-12-31 02:21:10.984185+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydee7twnjkbp1a21kkak0	mail	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004967e5990b00f4ca6ecbce2f531443797eadbe2289b62c9e4c26a6feccb28f8bd24e8004	\N	\N
32	327	2026-12-31 02:21:10.987+00	\N	2026-12-31 02:21:10.988575+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydeebjgp7ym73mm8wtfmt	mail	queued	async	\\x504f5354	\\x	\N	\N	9bdb6476-5741-9426-e901-06c0554225bc	\N	\\x	\\x	2	\\x		\N	-2049280274151197206	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004cedb01615936598bc51b3650ea735a53ed834efad2419e334bd081f14bb040f1b	\N	\N
33	386	2026-12-31 02:21:10.989+00	\N	2026-12-31 02:21:10.989471+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydeed3n7k6bjzdapa9af1	mail	queued	async	\\x504f5354	\\x	\N	\N	bf886f1c-5efe-7e5e-0210-7b8704116dd0	\N	\\x	\\x	2	\\x		\N	-2049280274151197206	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004fbcee1a73d4728134a96c921d573f6b545e954d05e19c2a5182166187cf216003	\N	\N
34	356	2026-12-31 02:21:10.989+00	\N	2026-12-31 02:21:10.990365+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydeedv5ec7d48xrpzskae	mail	queued	async	\\x504f5354	\\x	\N	\N	feac02e6-c9e9-4307-fc4e-baebaf0b670a	\N	\\x	\\x	2	\\x		\N	-1588682321998279183	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000520c294325d6ab1a64b272d7daecce2163404701cda0a4ebff60057f8e267e90db	\N	\N
37	460	2026-12-31 02:21:10.993+00	\N	\N	\N	5115764084992742612	\N	1	200	f	f	f	t	01mb4ydeehtfnqw3wzq4a111cx	kept	delivered	async	\\x504f5354	\\x	\N	\N	a7b5bc5a-2920-46a9-779c-b18aaac974c8	\N	\\x	\\x	2	\\x61636d65		\N	5659439072905389278	\N	2027-12-26 02:21:11.00109+00	f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000005618cda3edc23045b20587a2039ec12259f0c3aa82a6b4204130829c7dad85dd85105b5774e2a4	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000057ffca9495e04452a6985602f1c5180b0f39104539679eb317211883cbee57c8ac4f08aec51527802580f6d4962ffc48bd033e47270434f5f6af921d0ff3e9fbf182b8c6cfd62044f574d822aa42fb9679b1d3392a86a41f93e80b15d408ee1b753b8e72ba9dcf28ecc3684069c5045490f2736b14c60c233b269594bfdc2e07284cdd82994fd8d611f0834e7b8aa25d79b68f17403c5480	\N
39	756	2026-12-31 02:21:11+00	\N	2026-12-31 02:21:11.002785+00	\N	\N	\N	0	0	f	t	f	f	01mb4ydeer2v7716qkg95sv4g1	told	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000005c911c7621b8afab302a7c5f7a9bd80221742528e8f19a2da5da1bf2737f1d75e00e40	\N	\N
41	461	2026-12-31 02:21:11.005+00	\N	\N	2026-12-31 02:21:11.009883+00	1094282482277567348	\N	1	500	f	f	f	t	01mb4ydeexf4pb9bqv59me734m	kept	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000005f6ff19307d3e2b98e665d599630c0a0939825f4ba7f26a870b1	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000600db080e1c34fca603901307b8da3daa8c545510677ad3de6a40a34ab25bf2ab11d416b7b6f3b83b4e4a387fac7034e35d35d9229a9129e5eb557ba3f3e3bf2ce9a9cf2d58048e13af4b5b60a2bb5553b17c517f2649e05c5c9436479e2e5f80ea8f4004e8bea2c31adf5442f7ea589d5793af65e6e10a3c9935f1b7abe989f36766eab0029d4150a82babeca4b1dfba7e9a96d59e062f7e531f7a1ddde49d7d2436389aa66d80605050481190f5f664d301cc0bbc3f6363ff7c2	\N
43	812	2026-12-31 02:21:11.009+00	\N	2026-12-31 02:21:11.010321+00	\N	\N	\N	0	0	f	t	f	f	01mb4ydef1wrjw015fexbtskp9	told	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000065f457be78744c23941e3d6e5db3294a6662c8ccff68e1152d3f8ca10a72c94a507f8b	\N	\N
47	304	2026-12-31 02:21:11.016+00	\N	2026-12-31 02:21:11.016765+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydef8e0ee12dtn5ea43hc	mail	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	2027-12-26 02:21:11+00	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000006f07f6a6a3a5c04c0fba945b38ad61a769ab27fda7e0a7d71de4cb	\N	\N
45	304	2026-12-31 02:21:11.011+00	\N	\N	2026-12-31 02:21:11.0135+00	649978779751836287	\N	0	0	f	f	f	t	01mb4ydef3vjx0mzy2v7t9wg68	kept	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	2020-01-01 00:00:00+00	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000687807df5e6f70b63c6bdff0a098f0f22fef610bfd280ce5ba43	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000699e3aa150256fbfeb5267a57a0475baf74a154bfd1a78c8aa102adf3c0d9fd5a28402ed3efd72f54fb6d0c61d53e65251762896f4dd72477b7d6fed7598711de8216cb81a20e0c819b76dbd81aba4e4
46	694	2026-12-31 02:21:11.013+00	\N	2026-12-31 02:21:11.015873+00	\N	\N	\N	0	0	f	t	f	f	01mb4ydef5h3v3hk4rencnbpkb	told	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000006c5969bdd4f647bb60bdc2f52ea3ac6e142b1693d1553a01250c03d9801d176d445b8f	\N	\N
49	401	2026-12-31 02:21:11.02+00	\N	2026-12-31 02:21:11.021604+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydefcxxc90fba4dwcqgc0	mail	queued	async	\\x504f5354	\\x	\\x6b	a2fed5e8-975a-8a43-54b7-c20baec79f75	019da3ac-c86d-7e97-dd51-bceb1a2cb7b7	\N	\\x	\\x	2	\\x5a6fc3ab202620436f		\\x3061663736353139313663643433646438343438656232313163383033313963	-2049280274151197206	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000007514a9c464ccb070997c041dd609ca28d9d572b31dc4fd6b29c40665573bb232cd10a8e3359aa1e0410e3dcb4c8689ff5437bcd559b8a4b246b3a774c218c53980c31de069e06ba016027e4bf61b34	\N	\N
81	264	2026-12-31 02:21:11.066+00	\N	\N	2026-12-31 02:21:11.070752+00	4516238154119288635	\N	1	410	f	f	f	t	01mb4ydegtw79k2z1z9xxnm357	hooks	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x61636d65	gone	\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000009d4791fe2f875abe151bb526680d91094a276928ce2add5dc94a808cca5f3525c49a3cc7edb55f5ab7aef7c0c9c1e179ddff	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000009e803be42a9ffb0414f0d5512760dc22e2ee8511203bc01d4ea405a1ed894f7df126fdeda1496614401689a06a8218f63fc1c7e2037f812e9abdc58b6be5d43b997fa99aa735ed8e73597b5b8858d867c5ee183da554d23875336b1e0e2afc8858d9d6e98ed3e0dcfcb57f8c93c888d9c1270b9e7489516e53bc00b34e84b2ae53a7bdf957e0f7893c9c87fcb293837b65	\N
85	295	2026-12-31 02:21:11.079+00	\N	2026-12-31 02:21:11.079652+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydeh72as1tpr556r6pq7d	hooks	queued	async	\\x504f5354	\\x	\N	\N	2f1a87e8-579a-1554-8e3a-4fa408cb9f5e	\N	\\x	\\x	2	\\x61636d65	rotated	\N	5470850897513654661	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a94f85b9d31bdfe238a08fd170c2a39dfe03884202f834ef690fe1f4831c99d33618e601b555d9c2437abe2ecd54ebd92e13eee1abacf7c4dbcf8e5c7a64828737	\N	\N
92	427	2026-12-31 02:21:11.102+00	\N	2026-12-31 02:21:11.102951+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydehy6h5q6sqqpamgpv7j	github	queued	async	\\x504f5354	\\x	\N	\N	5e933d50-92d3-4b13-f9f8-c592e10efeb1	\N	\\x	\\x	2	\\x		\N	-2049280274151197206	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000b84810094b4acc7cf9f8c1f7313b65a30800933abd15d7aca8e816d6	\N	\N
95	694	2026-12-31 02:21:11.268+00	\N	2026-12-31 02:21:11.268442+00	\N	\N	\N	0	0	f	t	f	f	01mb4ydeq40m9n3dqn2g0ptm7f	told	queued	async	\\x504f5354	\\x	\N	\N	8c7b8339-f50f-990c-f92b-fb3e259208bf	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000bd4bc86337748b1e30a545b4ac43fb9a30af	\N	\N
48	396	2026-12-31 02:21:11.017+00	\N	2026-12-31 02:21:11.019064+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydef96fd8fhj6rt350x3y	mail	queued	async	\\x504f5354	\\x	\\x6b	00780098-5540-8f9e-efe1-ca8f9deb41b5	fb30be80-618d-1ea8-0ce2-4924b867e7b8	\N	\\x	\\x	2	\\x61636d65		\\x3061663736353139313663643433646438343438656232313163383033313963	-2049280274151197206	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000072875910a062450bd2cd24386a5066abbce03c3b502e44683ebeb3b1fd4f0cc2217cc4a5c1c99dc0db813762acb41f50bb45a0fcc27cf590f0531e8f723f384c7023d45121b5d75640d2	\N	\N
67	685	2026-12-31 02:21:11.039+00	\N	2026-12-31 02:21:11.039834+00	\N	\N	\N	0	0	f	t	f	f	01mb4ydefze7bqgzrc5cg3hdba	told	queued	async	\\x504f5354	\\x	\N	\N	c64b2118-49bd-387e-ec73-92be47065215	\N	\\x	\\x	2	\\x		\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000008976f0298999f9e21ad57b648f2a0d96819a	\N	\N
71	0	2026-12-31 02:21:11.041+00	\N	\N	\N	5878892396475959982	\N	1	200	f	f	f	t	01mb4ydeg1s7mkv4cz1t4d37yz	hooks	delivered	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x61636d65	working	\N	\N	\N	\N	f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000008e7752d6948f6a6e974b7c936ddfe31bb98756cd3c09bb4fea903e92792fac21a36bc9e7a46838149e955aeaf067dbc750d5772464040764	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000008fc6c97a28af2cc78f11d34d4f06d2bd00b44b4fd573cd314bc3ada5ad12914787a61ed0cd1dde1815b84c288b86a9f7f8bc95f8e0297c40162c1f93ac0d43722b15947d5aa69cd2fdbf76c38b35392ddcc3e2e21e6bf966751cd5bd837326d54cf4087c2a6b8c26b6bd47844a97516b60c7a2090524c9489232c3a39204633033fd4d7dd1fca2dbe7d7760a5136a0c02917b416f3204344	\N
73	267	2026-12-31 02:21:11.046+00	\N	\N	2026-12-31 02:21:11.048439+00	258397647422484614	\N	1	500	f	f	f	t	01mb4ydeg6rv5wdjkw5e4hn4wv	hooks	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x61636d65	deleted	\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000927bb2d6f5f2a19a7d0aeb3e9a12fc8ea807180139746596af3425ba9c534a53d594c5c864fbdc69ca548210d94b6b773a4a709ef492652b	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000009312e18f26db7f7ea474a7a4d2121588ba5e53b35e83fcd3297b1705d6a5d36affc2278e0d9234bb53232ab6d89754ac344223b4c1fc66f83a7d2440f19efdd4e3301ca8ece50abb4b984a49c18020564d808cfa2e56da45925a915c20ae69cb8f9e1035cafdb9c20ccc9f420f2b5e91de4917ca2f5825b41996666e641c4b74af1c04806b186bb4dfb89dcdd97fec47f9cd319905f57967bb256dfb68e63eedd8ed2950f18c51f0deabf918c974bbf73acceab499bf6e92e9d2ca	\N
90	0	2026-12-31 02:21:11.091+00	\N	\N	\N	4256188663929720537	\N	1	200	f	f	f	t	01mb4ydehksx4n4m0b0vddrsb5	github	delivered	async	\\x504f5354	\\x	\N	\N	953ea945-2bf6-9689-aa71-ce88b202695c	\N	\\x	\\x	2	\\x		\N	7186628609993051748	\N	\N	f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000b3e5f65325db9cff8e69427083db83b9e0fbcb2a8f2e7e4236e39366b740	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000b4f2f70dd2c67280e85ab5fd681dfc36f0ee59341480f7a486708b93a5f20a822ae3ceeb5250b9cd125ae333543ff8d106a4e3f6bda1eb400084c7f171200cb835a8d9581623d56b61addbe30aea7009a8b322d41b7438b4b9955fa3125a697e28d55cf8e63861c0374dc1b3aaa7167a5f89a59abd32daa45ed328c41ec4d06e8c501ac39a2740859a76f7ec9913a93f14a90754e6789b54	\N
79	267	2026-12-31 02:21:11.059+00	\N	\N	2026-12-31 02:21:11.063981+00	2831015864563693229	\N	1	500	f	f	f	t	01mb4ydegkqs4pvpencvq7j473	hooks	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x61636d65	failing	\N	\N	\N	\N	t	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000009977fe7c8befeb15d5418bba9602acbaec8c9ab5a43ac88db99776f6c411c71058b9f157e6e28f716ba2b8c1bbfa5a78854711f4c40aae9e	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000009a341cfa2a6462b03a5766c1388110cd907e5b45e4d04c37faf6bd99984df49c8fce47290b469a1676c1e8d81ac3e413d24e5a74deb7cad23cc42e7885242310146c6546549248908e5e4e0de9a0debbdfdd62dd835101cacb622bb34d9e61d521bde3ee8dd1310c6c031ed63eb419a9391fa56453805bbe58677067c1ab4dfe2dd5523b0471fc39556ff51656869f30d1a7e737b54f73ec43bd58e48239e21f41a8a13f20fd3be8495f2964189c5feca394a465cd1ee022db65ff	\N
82	268	2026-12-31 02:21:11.072+00	\N	\N	2026-12-31 02:21:11.07261+00	\N	\N	0	0	f	f	f	f	01mb4ydeh0dkffqw8b5ghqrrd4	hooks	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	2	\\x61636d65	disabled	\N	\N	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a15a91751cbdfcc734fa883a65cbfa9f5852af7d3676687c1d9bf4a3a778dd6b7e68141e6516f63c1e21c85dc13f8a6104d63cad3cd79df915e8	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a265ba7c2a2b919201ae4d04d9abfacfa1f3a2818ae91f41a8f788495105757f8d786a7a0b727dba61c78e3d1b938d6fe74b6b9f6fedecae08f365aa4cd536454af2dac3c4f0c0c9414a0f1c9ee4
84	295	2026-12-31 02:21:11.075+00	\N	2026-12-31 02:21:11.07857+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydeh33cg3xb2xnm710a7h	hooks	queued	async	\\x504f5354	\\x	\N	\N	e40260b9-245b-9e7e-a146-d2b9795642cc	\N	\\x	\\x	2	\\x61636d65	working	\N	-4006849676698703	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a6aa62dbbc016f3ef46a6e31cd0d90205e0f7f6b17b7be414b38a46c6ca9dba9ad7f00d835829d48fe97941c38892ff9fbdb1c852f5b7695c5016647a0d031dfa2	\N	\N
86	295	2026-12-31 02:21:11.08+00	\N	2026-12-31 02:21:11.080816+00	\N	\N	\N	0	0	f	f	f	f	01mb4ydeh864q4vf0gp23n2q5h	hooks	queued	async	\\x504f5354	\\x	\N	\N	d79bd7a2-f25b-0f9e-b866-20a9004cd073	\N	\\x	\\x	2	\\x61636d65	short	\N	-7900780515574360668	\N	\N	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000ac51069c4ea6e52c1c766f23914288696c6f630b669a798310803c33598bb2379185014bd998186b9761c083a16de4d73106dc7805ca6bdfaee155	\N	\N
88	0	2026-12-31 02:21:11.081+00	\N	\N	\N	9119865813551822724	\N	1	200	f	f	f	t	01mb4ydeh9hy9da3fd2r650fs0	shop	delivered	async	\\x504f5354	\\x	\N	\N	d84ae79a-d618-5d20-f31c-9e5694e3b963	\N	\\x	\\x	2	\\x		\N	-6649730278963188001	\N	\N	f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000af8751591f5e382e5e904bb8b67dd9aa5b7f3989298d015f42ab	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000b0e9b8c7e02cd5680e9b46cda9e1c11100a2cbb9b9e21b501a31a8f53b4faa628290282b91b95852c585dc08d031c2ded645ab13cd623c54a9d16ba3f7407f1bbbab904c531a04bb5e42284952006c50e46d133f379faad0867b824a80c58d50262974e8e79242fadf09c435b892b9f6e8a29f8e22e7a770b7a0d01e6b7590122d7b2d45427bd31254b640ec7776da2c9b608f2175beecd6	\N
\.


-- Data for Name: outbox; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.outbox (seq, id, route, method, path, headers, body) FROM stdin;
1	01mb4ydfatdd1k6sa4wp049g3c	mail	PUT	/outbox?a=1	{"User-Agent": "app", "X-Relay-Tenant": "acme", "Idempotency-Key": "outbox"}	\\x5a6fc3ab
2	01mb4ydfazv59hdzhsmmq2yaam	hooks	POST		{"X-Relay-Tenant": "acme", "X-Relay-Endpoint": "working"}	\\x66726f6d20746865206f7574626f78
\.


-- Data for Name: paused_routes; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.paused_routes (route) FROM stdin;
mail
told
hooks
github
\.


-- Data for Name: payloads; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.payloads (id, path, header, body) FROM stdin;
01mb4ydeat0r2g01hegt3a4brj	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000014b770c5b12cce52648f8653593bd9e1a231cf933ff684e8553c460bfa6fda6f1e2f7b63271723bf12f60a9e403789832259d8cb4371672d132f927f796bcb38c6d8796ff76df02f6ea1c2b81adc12eb3934f822c4a263cb981aface9e5fb8fcec14075d12b9fd0532db7a13da1816922bf16676	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000015466f049dce1de7f3cbf4b3249b5f0a9357b38d2417
01mb4ydech3s1krw5fsrd8h62q	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000001a9bc17978c844423d5d5bbe9dd2f4f52d90d4099116ea1e16f432befd9cb685991135eeefcf8850d8f87cc932ac8a2c148f290594f69bc7531ac40d706fcd0b1710fa6bad9135a0ae24b2e4a5c508ed6787f2c337814b483f0f4d8c310b7e99a3b8d817ec03aae4ba8f273f05fb9a3b10fbd5e9ccfe565dc9	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000001b0ea6cb440a9b54255e6e8968a78bfb1d64c1c6cd79bd905605
01mb4ydecq47t4v7bmws795f6p	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000001e1c8dd5500a4c53e797239fd8f0aef80123a1a40078deacffb8e2ceecf466a04af498ee4b05d342e9217bfc653f67a3a1f209787f16e4	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000001f27c075b84e6b8327111a09423a26efe479b7e3c0c311ce7cdd61cc41dbf518
01mb4ydecy0rzb39wc5cj8sqet	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002254095ae75fe719f94a37a9ce05e51cff8b509c19c8959cb0bb463af0fdecef0d6f9729de2511ac4d7b20c0afa91697cf091e0826f986	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000023ffb995527db4a8e9465885cd1a625307e95083d069d8a4b326a992
01mb4ydeczssnzrnv3ak33g9g5	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000026382b7c12199758d684e21ced5789f396f3ad0ac1ef1b7cf5a8227c4437168bc6e333b2132a23dc32e9f268b77e3c1bc518c20666efbfd09423712340fc	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002773058dbd62733b150f2c230aff31bafb7e6f564197d0dad09e7f
01mb4yded4afnz2taxdvjf6e24	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002aac88fbd3af6fb35f4f22665043bdc7991cd0d6f305c56a27734b17c507f768606db2544554b2461dba3d23196e37e603e754eb9b1f6c92215cd0326f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002bb1d8cd6421590b25d8618e42b4c171e2cbe1ba4c3833178561
01mb4ydedkshenp2xwbkjmddks	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002f6e1dcee506818ee182bf0790c81dd033f726b4827441c4742ba9011c4c7c1fc7a4e8dee2917dcd49968262754b547d5adf81fbe0de6032099b	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000303406e2e3e5669d660abb3320ab4bfe136efa38194a1b527bf3
01mb4ydedsjkk1wz78ts68bp1m	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000032a9f2ac7b64083dd94f0d5b7e8acb11e2b95116ad380651502af3dd8e9b7e5d2186cf999b91460e442922a67ae49aadc53fa2f79f2fe47e6bae	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000336a1443e6bee85a29a7fda55d4876ed3f0c15279cf771cee0f655989e
01mb4ydedz4nfpg4evjvpc234x	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000357635adfd4e82acaef13b7874f5d52b38bddbfc8db5d705a1e2de3c7d3b8a6660e142708ee7a3a2cf66cb65a7a4f260eb2ff59b670414058e7f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000036accbab886042ff1d5b55c7308e223ac3e6
01mb4ydee0md7fbb4cmxmh7xvn	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000387f4bf57531e85c35bff6617a19b136fb0662adb740428e6100db08ced5b061ccb7b73543a873d055e660b7d35089ae0c2b9fa16717f172999a	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000039e1997757bb3d3c92fdfae99d1f0830cd9b
01mb4ydee32tjtqpne1z2b38k0	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000003b0521afb572a9000a0b95460d1288b3ae77a31a05f5407d8dd4c242df9a1f2fcba58893bead9fe94f1c80b207a26599160643173935b08d614b	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000003c833e5c75fc02c00b5d50dd89059e713253
01mb4ydee3wjhsm5k746rzdppx	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000003e2cb58530e32c08a15d10b6c462469eaad916ddbc237f026425d1c13b237dd816c801b4b17944c623cb16188768e321993cbd68b1c5f967acf5	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000003faf52ca094e775f795d5fd6e276ace9ca67
01mb4ydee4kyqtmh5q2nseasq4	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000411759b97a7727242c6d4ed4dc555329d66d65a200fa707d56227babda865dd9c5226e17aad1e1cff934d1b650eba7336efaaee8ec09d50c57f9	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000042ee87d1db78cd65f6303102804607d8d5e8
01mb4ydee59m6w5rqchqhzbbds	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000044d0f903fab66d00dfc087ab4f06d0f0bba8f42251c02cabd663ed11704308f3faabb989c2c5d01cf4b1c0cd4acc7981ab53	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000045920ff43149c51e6619fcab90c9331eb6
01mb4ydee7twnjkbp1a21kkak0	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004753bcf6af480cbb30ae9ad455ceea275f070c747f00a1081b314e86f1d9ff55f108863e98363f035efe3fde8cebf7337e35988afd0c96c4051f86b3b6a22304633ab26dc3d210764b79dceabfa61f767c5c9dfbf48536684027dc28254ee363542b147aa501538bb878a8f7abbe7274e950fef9b2ceaa883158	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004859cfb18fa47eedbe613d0eac2fb1e640ddc8a3e24e0859e85dd582b5ad
01mb4ydeebjgp7ym73mm8wtfmt	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004a86cafe9761b6ba081c1fb59add6b1bed230a6a0f121234b5f049082b766ed429a31cbefd388c9f367a1318c40ffbfaf4d574609b070c50124a5e6ee567b122fb212a88c9d6369d2dae8f09425ca58e6bd5	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004b359b9a8ab6fd60e310c165cf995c398e713a4c21d1ba20
01mb4ydeed3n7k6bjzdapa9af1	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004d7f9567ba8a04800ba2f004e48ff64672caa13b8acfa7a95ddcb2096cb6a6404a65968faa24d077092655bbbb5dcb5107e374756b08574e15d14910115031e9a3dbf21042f5188e6658675250d5859f10d416962b19278b28444adb81f52bbbe35cca4b7a4f8300ac24285da166f9fbdba5c20faabfe903db0c26235b2628bd63afeb21224e	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000004eb5af280c7e6a6d3c1820470161f20344b329c7e2bd2f284d2568c2b73278
01mb4ydeedv5ec7d48xrpzskae	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000050754fb856bfb7040f88f90d5bf5511c9cd82ac9c1dda86be2bf8137019c232ef2483136d3a9879a193ee538ff995112e31ad203dd219b25899efea45bdecbfc07276774dd1b60bae4c25b62ff9e0d3e5a3e46094778c853ceced64235b3b38a8db6c72daafe4023a1b7	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000051a950a828eb718621a42d7d391d3b6568d2c5db5aa9497f017643f9fa
01mb4ydeehtfnqw3wzq4a111cx	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000054f3b73087ce446fe9e9231880ad11927017c59258d98e282c0e2abdeb1d0f64b15e884dbe6aca73924068682a5890dee12017d6464637f8438175ba1fc128b7e2c508b068d67d2fd1e65344bdfd52fdef37	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000055b8b22122fa983b08eef13c5b1a1f98f1dd7a458c5c01f2a032f2
01mb4ydeer2v7716qkg95sv4g1	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000005a15c411649ea82e3d756b2aa760ef8d04a4429426dc64448e6209372bf385e5e597891e89e6dec8ff6da3a7979daf63ecc3	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000005b59fa9a78cf9862d91a6fbe55904f7e28bb161eb6a6cb81cd73355120823597a29a36013a46902a90b0f55df8a46b3512521d5b39a817df10fab13522adcc9395af738f2d3fe492576ff340828676fe13b8b82d0ab60170ee8cfce1561b0c2f08cef95c7121daf2196abab570b37ef186b44da19bd76b208bcb88a885d862cfe27e3d949c82e301c59f09ef8762c826906e64f3bcc30ae894df9533a66f815a00f613d4797b069a5da948797181c1ea1a7692c4f0e04477b9dde6e20fba94a3d0dd22294dcce5e64ba3b8b838da4c7f24c40c212c98ccad31ff47fe4c670a5c7b1b1789098f33abdb2e2064b1a31cefd7127cc209dc9d425f36ddda92b0b2487b2734fb1b8e8da973f56a108fbcf66bbd91fb3af07355a6b16f39aa48116b16c55344a8ee84a17f000eb795cf20d7de891a4a90fd425a78bb87971f025bd16f5a3d284f9c4405d591f164b2f132ccd3484c7c3bf17f9a4d3b48e08d84f1092fba99f21dc0de8cd2dfa0b8af42dab2eb5ec41a975efd6b06077d90b85329dd330aa0d18cac8a1b3f8f09e9852aa967e0d750bd9ccc7d6105667f333079a9d51686c42dce5235939be58c58cfa4b74869bd423aa91b022fe1f6f13de343e72a15306034bc0095f28fd6c3892d8753bbdf8cf601d48c14410ed966e5e3de5a08b424d478d1c5
01mb4ydeexf4pb9bqv59me734m	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000005d4e09d80ae1870225e5e1068a7b83f33f523b715514ce776d892d3443b0570b443a3c270ea43a54a18055b8e78ed7a2a1956880844188bc8109	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000005ea50f4c19689cea5d648d5efd7f0ae7b16fb59d9e206599367328
01mb4ydef1wrjw015fexbtskp9	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000063c3940f58701d25aa73ae8c3fa74193b92decce8e3185e77c9c22f4da14a9a4bbfdfbec3eb3b5de6119e9f15fda163bbdd2	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000064b25cdd9533f13d25f63d77253545b7894f94ce3d313e7d616fbcee0356a280eedd9c12135c229beed8068358085bd34e0ac9ecdd13a6d0a1cde0590a84af7a66a6b7cf6e49ea2b4cf29a8d2dec6cf3d260d827c40c01cd3c8ae982f74a91a148c99ddf57c131b79d3efcff964996a572cdb5bd9ac0f7005ddc964c23e2448db6a5c082db65fe3939254234fab332077a25d4a5fcaaa1995234780f3b85c4645d364eff58bf40c66369ed7ee2e3f35229f16c88457b785966c41242e75e1f884e68297126b234071fab1f506fc6dc3b1d0abb79a73cf9a91e15366d144f4fff7067ee74895d40fef0d03e79a4a3f7f025d61ba8de365d5c1ca2d35b356baa917a42aeab496ecb657ee6989448a5a3113f774bb934c21ead74f766b4578611e7b9ba50e540cd8d0d8d817ca31b9d3f5c7339f74393be31655c3801ed2e88abd19734eb16dc1573742e2101687abc53fe4bc9e9232d52753607c237965b5bdfb29bb9b8f001df2d05642bd201c776d61e2a6190fac98de31f46e8c75405b8df796b2cf47fc99d2a3a72d5044cbf9640fd642e8ab6551bb4960c077573215cc4a215bb7b9d997b7abcd5f8b09c28791fa2a2bd8ba18770621e30eeb9b108ea98c728327c3ebefaa803604c07b56694f0de9fc9d404615695d25f6604b5bd6d584f6fcf3c679428559bbb385bf1e11624a028cb9cb9b5c2559827313930341005a9d1a53b2674d3eaba319e03cf819acc1a92e8de42ef46daf6e383fb8b9f
01mb4ydef3vjx0mzy2v7t9wg68	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000066f6ff242b3099a794acfc5881353384d31232d73f5dcc5a75e3e09e6cfcba71b79fb37522e17ca45b93aa65d2f154471d8856230c12e893628a	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000673e739dd367a823acc9a61396d3f1f219239de4480e63c3d5
01mb4ydef5h3v3hk4rencnbpkb	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000006a67eb1f59c985da40a140a170298a6b46031d6f997ad8fb40410b573d8fb971a2faff354bb6a9dc5eb65dd71b961dac0e65	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000006b44f12a0e59d42124bb0d04c48ef6faa2348aad4b26e2f07154970cb46f44ad7f1650f8fafb8c0097023685a6cdea4a862621321ae5f4d3ceda9bb3d46f32397aaec77dd15dcb714b08ef74195546ff87a6c241a697f442d78bed01b03cd155e41c667f0ed96ff9eaaf1c9ad5688bff53a4c61b073c34b6ebe20d873b8fd20eee06adfbded70e3b5dc8e04d5fe7676936414b8743590c984273d1842912f71b2ac0ddf24f46452097b8cb7fcc3dd8bfe9f066dd53ffcb0da4e3717274c3ac7f77f8d166b06853902004875030cd332164e62c757e47cabeb2cad2981a64ee32a6c7a815d6f3a257dd135b97c5dcd36fddae27a8643dcd5267cfb23c6beb5e93908c25526ec039f852104ddb89795d351a39cf967243eb818fe909a634204ecc33846dc1bb7b5af25df5710b342de4c16285ab5b6984d23dfc13c9fd02e8d38240ba42edc2e859d7153aec41e56a1a23402ceec83a6375b2be9a65ce07054bc356bbd12a06c5faa1e69a056df84391d23dbada43cf7b233675afff0a92cb8b4e6804ae2ad2663456005bd114817e2554e1b2f0025ae089a6c1ecee5e1d584da7a74fbc214a54bf
01mb4ydef8e0ee12dtn5ea43hc	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000006d8c3c4d24f3bfdb5f726e1f5928b615cc7becdb5ee114d94b6de857251daa849b2fa99ef68e406041b0fe211b83a2519cfc44bbb41ff0a20e934d	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000006e91cfcc4c94eedec5b3ece40b91d335a58d1357c85813a0
01mb4ydef96fd8fhj6rt350x3y	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000070467864ce831edfcb74979dcd1e30d118b5498d884803abbce0627b3e691245f110cb5fdb46f3f50d431447ad7b0e067b770afb771096b5816a83d482589709a144c3239b46655de1f533933e1b1399238412b3fa539515805359b5d78fd8cf5113ece7b75d550df0b3e3ceeeecdf4ba4a5567264ceda1a242e13c3062d17f5fdd6cb641717b45976065a293ed48e79363b62059ba03ce153	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000071f4c3474634e42e911775dd6694868318381887e3
01mb4ydefcxxc90fba4dwcqgc0	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000073e515d3d035c8cc174232cb8b4e18f8baa375d33b1a943d9acda8bd41ce85b3e83705665e56e97fd30f7b6b136f2a28140be43846834a11c9663e3972208129ad0093b1c39a308b386005ca0e9ed6954f3a2fde05e12f59ee75618ec2b8ae7a7766f7f08666cea6714d4045a953305b2a4adf5afbf5090392fac8200512c369391d5b2675dceb0ccd68bcaa07147e529a10bb42d3b4117cfd	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000741e31395b1c56b6dbcbf6e1234f5c5aa600d5facabc567e0113
01mb4ydegkqs4pvpencvq7j473	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000097b0ccf1b75405e1562c6618238cc5d941b3	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000987794f98152f5495efa2bfb560bb1640aa10f6abfd69f9a9f52c43c
01mb4ydegtw79k2z1z9xxnm357	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000009bd4fbe99d629fa78f7e6cb31616be2d8a7a	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000009c866b77e452c59948f78cc855f0e35d1f4ed685e13c7ee71c
01mb4ydeh0dkffqw8b5ghqrrd4	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000009fafa9c1f723bfebc9e7674df33fe79e85d3	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a0a16190dce3023810a922fd3249dc4b01c3fcd1dd0c6c1c69940df778
01mb4ydeh33cg3xb2xnm710a7h	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a4b775c5e4a6118f1733e65d21ebc8d77baf678db828df60c74f1bfcd1a588d77a183a25a4eedbc0c1004b66eace10987911	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a57a931159468321144d0952b3d755d21f8e36fa001106f6
01mb4ydeh72as1tpr556r6pq7d	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a749a0bffad653ea643ffc33580f8c46d77fcfb07134a1e53668dab86523f22f1d9c11555e725eb6c66218836553f47121c4	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a853074d206f17081dd64f1439c965cbf7ffce556f071021
01mb4ydeh864q4vf0gp23n2q5h	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000aae539483c0752c57cd504e60e6c0792b98567e351d29b2a24d5623197535c29787e1666c887def9cee074dbedc27bf4d29a	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000abf9340ea3dae8152f146c83faaa091352af01f036e28d11
01mb4ydefze7bqgzrc5cg3hdba	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000871247f95d970bd356d217f8083881b435485e9529184152b8746bed330629e1f42f046af4935838a38fc33ffd01d8926bb5	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000088fed3429c4fb23b5f2d9717de160cb405a172641aed019172c545e46241a0c11a95d03dc74b90892caea814b13dce0a6997534ba468ad3c8d4fdbb38234bb3c153a19631586b85314dbd64ce392600fd00ffe9e26511a87bb08781504637d5eb2b9ef1cdcd847f26610f77d3415c41308b41023350c5f715d80584017936bd1ff070d4e4e43d04814b6289b9b5a6be8d2caf79a0402700975390c8f82b49cd0d2879da2e7021824bd2a15174823e59eee15d49a3d2063716c544f5d48d1a1565ce2a709c1c87d2b2d2874102bae802e1ef67552bf1962f1b4b5c79d5eb188b1f4c390f37e87c1071fa0177f5e86cd20499923920cb7b6f8f6025c02c7935bbc00684e35be3e5cdbed2aea9f0f14108e5358ac92be03c29679233d7f163e287dc1510e55aace2cf254b44bd7f7d06c6e8ac23e89bcb07d61f7421fbb3ef25d0f76ef1b8ba85be6077cb81fa30552288fb4e9d4c21028474eb64afb9fba99865d53b6affef14621531ca7abce928d5a24ad540eb9f63bdd233092881d75c1faa523f65f6a100c8ce560ad4e6258892bca71b9c92511a1ce4bcc46c4e53f1c
01mb4ydeg6rv5wdjkw5e4hn4wv	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000090cfb0117a289490a5faf010ba0df0612b90	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000091a80698e7acb54c5578dce0627e22ba36923c310feaeadc8fbde05b
01mb4ydehy6h5q6sqqpamgpv7j	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000b6437df2f58d3a9ccd49bcef27d6bfdf545f001865d1db7b0098d6a9ae6ade2fcd2cd1fb662487ba3b08e7ee637f9413ebe3e549a70a85319985bf553457293f3aa8249cf5a536dbb9885f61cbb2a325470cb36f72ee7c8a78640cbd3e484d7c00070301e146ad77991a6c80b7e623bda6bb3018fe7189e8292d1ef51b732f5e2fb34aa1e1df7ef6b49bc013cc5f20ed224859e47099f28908219bcc777efb5d6e22f421f3c296f78e0c1851	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000b7f2d8b7ffd605013b7d5902f6dd56ca64e426e8c46d24ac3eb9a2df5cd5d574dd3d
01mb4ydeq40m9n3dqn2g0ptm7f	\N	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000bb0a68b4f816a9f553beb607c97233312980a4974cdbeb0ab20f1356e834c7dac675dbc6404f4d66bd10a8ad9e641469c3fa	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000bc195e33b034135eac9ed92c96495be1c6d5527759fa501a9a5073dcf702f8e7728a7810e123c6d6cebd0f4f72fb1c8c5bf6b47bd6d816bc94a7e08734d2debb1e307bccef38c2d2c16dd5efe410278d6fe204e6edeb981ac839e9709a3a80e067f0d2be86931d02097ffecf8a29240b0e94ae4284e1262c0cc7d1ace09e3ff0c3966556fcc030134714066d06d9676916dca81a2131df389836a12300e7e34e411f47111c5b0caaf889517c660cad05dfd56346ec8adc486433557f7a9387d91cc10f8937f4950c8ea247112117e6e45532799017a2ad12d0c6a6c3d45d2574241b1034a9a8cbcd3fb8da2a537ece3f945825df0c61ef641ae3831a25ce954f07b59c041487c07166d2e65233eb6f6bd9cc1ed55bf1a6698aa385ba56afd5bec2d9b8d21ccd845b3f764570968c337532cc79cdf65019c355cb6153e80ce7d01d0b4b85997c253d3d3b37ffe51ae9fbd7bb1eeec3810ff1119952fe965ddee9d82ecd68c6b2e8ef8aa1eb8bc0add090bb00e634a602056c4df48b5c241612c408063c2a2c742b7038cbc2eb20fa79c3cf53d8141947efccace510e92453fcc03421e30621843a
\.


-- Data for Name: records; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.records (name, key, version, value, goes_at) FROM stdin;
\\x6175646974	\\x30316d623479646561636571766670347761326d7a3479617870	6	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000000bfc68a77314976a7f3850cf4205bd9fbdf8aaf5ae364a0220a0646786f8a74da36c4cea3eaf470bf56f3a4be2d647bcd4df5b3a530f7c91899f765a155c46c93b51f00a8c37de2be143174a5378f6e8c08fef895d26532b2e593f99abb47ccbf039c18fb6a3e3598b27df2ae7e33f0b09a3e6e7fe9d34d6bb5e5d4bd0ba9b008e98a016410f61782e4efdd4b9190a6960251948e4b1ce5f5ed529f6d5316382534c9768eb3a4472893ed111217252f3cee635765509b8edf8fa5fe451e34bba1e05f70db38f42747287d6a2af4f48c88acd47186953cb307e0f144774427f5ac176005e353a2b	\N
\\x6175646974	\\x30316d623479646561723139766e6364396a7638746765357476	9	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000000f9a94b5f5fed0486aab06e409dcccea21e465850ffe49a5570606280138c72a92ddc018ed796b7c95fa84ace05c632e8c38dd210029b8a1226338b81825da9f6b3b18d43a66acf89f7c15515d9e593a7405b6a15bc0ff48d90c3f3ea155414c059ae441e0cf19a833ea240f21a4362fca2a70b6a207393cffc3086d5334c32ae07fb3488fcb0ac398c0e3428100e6f1ca36899011071f1d1949a9adbae4a7c5833d5b209a820debbfb8b37d71a7baa917287e86f9c6ab1b1182fd23400edb30edad331f841268b45abca1396a230c13ad3d70c83d8af8875ce4b08d	\N
\\x6175646974	\\x30316d62347964656335636d7a716d6d746463646e7364667832	13	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000018a896cd07a9b5498ccdc70f36452d87e324a65d0525f7e019f89527115b21948142f0e4f2cd33284e05284740b42734c13b1a28d71118f74a7ea2fe7acd0f319c12c51e9f9ec699c9424634b7ecfb9774a7c9b0b329dc7d73baf1f3957c7a1d093795b4e86186d6ffbcd1a38bf942924e25214763adf8044a67d1789da00299a4049e630068a402d33cff3d7cc1c785279566537c3f16794d515927801dba71f108870a4b931625e905c02d1f3a5b8e6bdef2be6e275d5d80c149fd3572ba619f81fb0189dc95b9c764b11b3f175ebc8389665430e93dcc3b3be2f6c3e5eee4e31511180679ff49751b2a0fb5f23a9ffbd1bb80b345d46d40e92980a0b1902045d3121c29	\N
\\x6175646974	\\x30316d623479646564626b793165366d68777634363468703832	22	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000002da28fb4670a09b65abaf863f86a5d8dd4c512fe1565aedea618e73bbe11f8a513ef2bc7e8fdee65a09818358744f04f44c7a5362d1a7d601bf7447f523c22e188a2ccb80c28fc205455155f589f160deb7a4e2bb9c699599d36db9bd1a4f8e58d55be41f12cc42ef4aae9875c0a8e2babd438cc790295401346af4a9bf0a506799cb5aa098b3be402fe9e480ca074447954706e338d9836d6ce7ef0ba6edf59292ef48d8d8c5c2d	\N
\\x6175646974	\\x30316d623479646565673938727a366835717872723132743072	35	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000538d9bb6959875a704c209163ce2aee730d3f4cbc19705436e7f4b8dd7602a9f6962eb420f6387c2200dc4cdea0fdcdd24e576d25c532afdfce12827b1edf2d5d29b95a62a9bc4b888702df177ee8e56c34de7fce2551707454bfe670d1bc627d914f17718a3d4a0d8ca296014e3557c83d72f8687b3b8b6df0d8e3cfda80f75e1f043a2a3adf7985b1335b4a7b31046a7e1157a0643e542ef494b44564c76564af5cad04226b432	\N
\\x6175646974	\\x30316d6234796465666b6430387837363172773733616271746a	51	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000077c6663c345ffa5d7cd09fdc7ac5dc422e855374d14dded1b3741a5710e435566126f8a7dfde3136626b13ccc7e7e39682bf80149afe1c1a4c92868ddc3fb93e333f619b6a895ac88c9729f77ebf6dc13de4932285c08309a84f2ec53818b462bc7c225a757333d8909dcbaf27074196168ebdeac4068ef931cf43fa864190aef89e41c2fe9c974366b57d8cc23ab6a1bdf5a2fa4ec8756ce6e6f361a61696407921c1aea3ebe6645a5cbb71631f55ffdbdeed42e35be25ad025ca4d450e07cd4a6cf2100f390f10ea619f875ef589672c2f42	\N
\\x6175646974	\\x30316d6234796465666e7463386465386b3873777a7937653765	53	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000007964e27d589be64f9fe1aeb37e7705599f8d60f231e6c03bc59d06a726f09947e7a9b62507f4149d395468975d658731138f61e307554a1682dd87755cabed090974e505f019f040981847cd1201a417c9e841633aae647d6c63a6b46879619a1deef97290488bb0ef2a2894a49b857fced547cf675db18423da2814041e3471bb847c7eb8061c115e4fb653ae93cabba3ed5155d2be022c83cf8f42322a94d336537b41a5471492d48bdeb7ebeb074d3aa4ec6683d87459c2de56745bf1ac23d119686d6d5f25280de6d6bfd75a7fc6a790ab	\N
\\x6175646974	\\x30316d6234796465667137303961307664666b677a3363766235	55	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000007b8e84baf8846fe48a5eaf5a4fa206767da7b9c3364de88dfdc47d9be291e75e1cb5844f7bf3b970de6e124da5249218a593fe7a65f0c041c723f21c476549622827ab08c6abc00b872bcb93b5f2e40d50a519d40d9169b80d4f3cc6b78afa34d1e891bc6ecb75e823e2d4e438f85bc1befa88a2271b619db9b83742703b1676f2dfd6cd057c024304de138fb695a03c136629479a514ab11ecaf2f16be6eae45c21776dfc1d1210deb77e496bac3100f67d09926e0c2cfa66ae68161b899bd590346339bd0f606c4d2ccf2aeabebf8c502ef4	\N
\\x6175646974	\\x30316d623479646566726676796431393538706d6d3237336866	57	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000007d2adfb4f2d52648a9619ff01c14990654b814e0bfc790de38378795f2b4dd45621e70d4ff2d47ccc0207372024896629a37fc90240df96c5c066ed866f012102607c3279f125ce435ae9984aa71337250b23b87fe90a1fb7d9711699f83936f633390113a3634392a2b13fd56984d256f5e9d42466ea3a747156e045a561339a0e2f62bf041d03cbd9922c46ea48f8d10ea181543c45bf81f25bfd1cb25e38a2fd339b6b144c4a93e1c538f9ac17755dd2d19dc5f786381dff9cc15ab85c9dba868d7fc4efffb1637ba50fef17e77c2	\N
\\x6175646974	\\x30316d6234796465667372373877363932333274383430306630	59	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000007f38e21b67145800e7953c9527dce17d656eec5d1766a8ef31c82ca9946e2f094c6ec2688aa9d6ad676f82357d9eda7b1dcfc5f32aa64faeee568830de7149a2fbe072ff78b2ad321fee79139561077f542357331aee53207be9bd4de62bed85fa75eed724ac8dc60a1bf2aaf6d8a9b3d12906732ad2d34e205560470dac67de38f4f4f1ad488f6cf696ba802e8d9f4a2ce287ba0971a9a5a7a6df7be73dffa57f669eb7ee06b6b1ab831369536f94faf9dc1717cb7b928665b6cd9af4584a53f8039bc19d56f7cbea5f2287b63c1ce9f4395516	\N
\\x6175646974	\\x30316d623479646566747a676664766b6b70356a617368656139	61	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000081d19ac8f311f1c4c502c14a6789133b073f4a93b7063d4d9570330bb1a53df3edaddd7d4fe5a1651e0f6ffef74cb8072f550472e8d189ec04f325458b4cdb31ec008ecf574a81c42f8df4ffddfd3a555ce2cda34bba20bd7d4ed73029b542847a3bf54998f1b8ad2a529bc4b58c646be29aab1dc48459edca3ee320397d5c6ba166f5d1fe79a25a847ec2914936293d39c2a44e105800f9d27e173fb9d58cf7fcdc71a7a818fa69469b3fefa89ccfa059454dbbd2414a8deb9191d3ef632af06b6c998c2646da2a6619f8f0f65a90255f9a9d	\N
\\x656e64706f696e7473	\\x686f6f6b732f73686f7274	62	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000008265bc47bb530bc14c3b95f92ceb6ebe3ae8125202aff022cc352c0cb4aaa59c10ff1f5b63c756a2f47a59240795f0985b1265b5a77e327c8d14a66b3ef9451d1668328f9be241de3ad385acd7d1583250bf4cf37f8755ad3a644a9e11b09a06ce943b6d0bd50c8341c21a1f0461993c	\N
\\x6175646974	\\x30316d6234796465667736646e6533656d3879726d6238676831	63	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000083a7f6a9a84ea5c05d2e8a0242c9d05cbba4e5db192e3e43a513712dd44d4f44d3ed58f38f3dc89dbd476bb9080f646e0480a4e25225dbeed00ff96ec32620596da7b325ce461f5d40f1dbf33736776e45a00ff9ecc5ab27b05f1392a01d9982590d50973aca09c2875501478cc3d9d5646060f6679a4b1e2c430e92c6b052b31746c6b5d348b97a7485cd5442475e5f594d90270d55d8230ef39d16e08052e2598d3ee44ee379f60b29b159c849cfb945903834f579ebc4a04fef60f681a2f828368161a3e72c3bf335adbea25e6839f7	\N
\\x656e64706f696e7473	\\x686f6f6b732f726f7461746564	64	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000084cd36e46959e467b7cdc9ffef34e4d0d22f67530835f8ffd3d1c67205b6292aa310c0cbf92b5b635dda9a3466605961ed9002121b86fa32495be56d6dd618a0acbfb9dad0d39716c5a93d8b1b1d8a2da02b3909949752fa31edfd007621f47383369604f64bf4f0210f88056b1a4715bff29521caca11dba7a482f5e9a11427e87618832f9b2acd080067bfddf84e1a7574a3f488c316ba10941801f28fb5cc64ceeffa1d1d64b2a8bea66fbb2eed0ac8d71a438c12e6e561a69ce5242dfb6cfa295c6f0da9090c36c162e37df94c70ede622ef92dc54	\N
\\x6175646974	\\x30316d62347964656678677a763936336b306b617638747a7735	65	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000085ed8ab921032af2b8d93385bb6da517ca8e2fbe9c4f06cbc9fadd722b51159ba748fa2600b0ce857b270b99c90e1696fc522077dc6ef0594b8619e93f7a0048b83bcf419594458213328ab33e71d137159bae0c6c46fbbdb5f4f00ac69acc4f1a68b8a7b6e0b52f619651ac7457eb8c815020d5a7b1376ab6f10a0e32bec39f55eb1cb8144b6031ce5eb95518ad92413de8981fe691e6083ef5f6448607c008200be40bceebfe940ee577513d6a959507edc2f30011b4f54b5ff21bf1daa1a7351fc23211a455b3e2735fcbc8486636ecd8801799df10db869b5d998b	\N
\\x656e64706f696e7473	\\x686f6f6b732f64697361626c6564	68	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000008a4b7474a6a58a4870863b38b0d75a4e18a35d917b406a2567c85d8e9be4069d11454d007c05ee8128582d70138de1a16b48666974b36c52a5118fe088b0ba202c7900de243c039693bc259a58a40ae5940ec9ba4067c770e653a9d233c742ae9a9aa1883385bf0f9980ec98a2bf756898345fa5c1528aeb6d663a84caa97e012ee2ebb47e11444561d9a318b2d8a267aee439ddd73f168af3c9292af57a4333da48a9532367	\N
\\x6175646974	\\x30316d623479646567307a706238313263303671306867366b38	69	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000008b29450e355b50963fad361d85c4912816962621043c32ed3690e1e5478937d4c9427e7f681bad170bfb2f0169b6e5a6a66f908b79c1b6654a0b2a08c656862ce3f0a1490b9f3439b9a2a0bf6c6bf401a99a5e6f3f7a9925ce2f35f34d896185f42801dbbc77bdf30ae924266a75fae438ac7d890a8b6a8d117cd63be1bd2cc5c10c8c5f28232318b6d444e81b965c330e614d8021df2262785ac59a2616ed566f9a6229e1c9cc88310bdac806249623d264e27179a886c0942a409a4fe4027e20ddaab166fb0a52c37313705debf5f6566412f652a5df	\N
\\x656e64706f696e7473	\\x686f6f6b732f64656c65746564	76	\N	2027-01-30 02:21:11.05777+00
\\x6175646974	\\x30316d6234796465676a3930687062313761376530736d317a32	77	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000096280b59fcfe2e3343e76097fbe7f2df2917b4993e5795fb0183b199f85f08eaec7afae21869fa3eb12b112172c3866de93f69333ede6cdc504f052eaa14e987db95eec1694ccd4c082c7fbc8bd4d0c6bf6e5f46d07b29559479a55880e84bcea91f46d9c5740ecdab8c38b1f9febc1c28ebe449b8980cd731cbcc957ed0082af1c411415f420ed66e77dd2728ce365c63d2ebd16f0ada10cc6c4e1fb40a233f885fc95edff823181c90528c20630fc8b66038ed38b710686a9b6c2005231492ff01d1c46d565c0e006baa822bf49d3051911e0793cd	\N
\\x6175646974	\\x30316d6234796465683230643162316e33676561703835623635	83	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000a3dda1b154f9e77d41b108acda706bce259e697b9b5097002905f65da42cea0438805e32f50e83c5b9fd4743801afa1d026b4a88ffe6e689cda38e78d61dc327546767a750cffe0e8de1d59ce7a030aeb8784ec5742ad026b8343f4462953ec33c72033aff53f306bf68ecf527e0a23302485cc9e26fd3977d4c28e0a6190ad10da9c7ceb9f45d3154ef8fb394b8782b9cc0e00d290863fa0d9fb721f71d3b287e26628b0db2a96693	\N
\\x6175646974	\\x30316d62347964656878647133796537743377703771396d6778	91	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000b5107436fb1a515c65cabd84dfd46f60d1c8edac1bad44dff8ec704769eab75d8798ec81b15563ce7b857d10413f6db7eca786e3008ec5fb6156ab3da5e9d40d6fdd1721208bc51449a6aa6142c5a87f193964eb304d71613dd7a23c434e863f910b8be5f7fa8d279eb2c8833a39d53fceb2bb99c4ec220116d9fbe091fdfd4366cca8842dbd4688b62c28c92a92b86d5b18151f503bb33e91b52f37b32827f3ea57edb1357dd0f40f2a	\N
\\x656e64706f696e7473	\\x686f6f6b732f6661696c696e67	94	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000bad23030683285145f881ff31c9a5017b2ff872f254589201b88f7760e6bc08a2ff315f6daaef8bc84455271dae09a2828d9123b04873244e0673c53a2092c5f7f775d3b66672d57c1ef976306a1c98f052a33dbe2d846c7030ccec1f7fd4632d0e215fadef715f3097667703310c6df718f0fe36ec63589cb125f604ccb749e5c8e646d7ba424f0637caff006d534cbb258f4c7aa936ebc5c925814988ce0bf5d4dbc5cf9f3	\N
\\x656e64706f696e7473	\\x686f6f6b732f676f6e65	96	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000becbbeb9a592e23516a05905cac0105d2f9b2bd403ce767918e57c080041bc31c1dcac8b1d465d418b1d4d53fde0b3f5f6ddc3d0cc304c842b6dba5e43df63b16a5f9ebdfe2803090e847a24f12098de764a602012e02c3cf761db638870c3ff66eeebf194dd96382ba5141f710cd067e0980b08c331f11c4a7fb736aa5ec2b6cca3dcd49f4d90da2b61cb94aa88bac833d0632b675720bf13009d28e37ac578c39ad529	\N
\\x73657373696f6e73	\\x62343063396534313236393666373332313339303334636162336434373731633138303163333931396332316339373838383033653333663666373766353166	97	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000bf00f805aa393b3898ee5b6969036af734fb0e0da92d9e625e629020398f66a5eff609d1bd9e9278e8a4f78361a4c7cf927fb3b3221f10945d939ec2480927e9	\N
\\x6175646974	\\x30316d623479646572387a356230786a796e6b61786331616766	98	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000c0ad744a498050dff11b0daafadd5b7219a4cfb54ea4cda905f19aac592b367fdb287bc7ee04c6c30eb7784ca146bc5843984b41024084231eb5ecf13bb7abc996b7c214980dfcd62bd332d62fed14a4eee5c9731aeb0af2bc6194145c7c60a96ac50da33059397d7d963928d2b50250201a55af8e82dce024b645e7541403168b7d5dc222d5e3b33762c17355aecb1bcb68b3ea7f21c901ca74233c9dd12a2a50331c175e	\N
\\x656e64706f696e7473	\\x686f6f6b732f776f726b696e67	99	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000c137934dd3b487cf701c9fe3f9072bf998251b850e21e7817c594e2428a6a2b02949e22206bd6514a0acd8c711c29213f74092cc05b1b9ff36df48cdf53cf067af87ec2a4c993677cb606cc45c9d8588e9a34974e12048f244e2e8a9b0edf5277dc131c063091648d758ceb9076d4d251f9a191fe28b633923bc5373249aad330fe21ad3e8ef856ceb612c3630b074eb6aee8471840ed9ee091e00abcb67986f14b905a12c	\N
\.


-- Data for Name: relay_schema; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.relay_schema (version) FROM stdin;
2
\.


-- Data for Name: responses; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.responses (id, serial, size, status, truncated, header, body) FROM stdin;
01mb4ydeehtfnqw3wzq4a111cx	38	13	200	f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000058f1ab93772d49114923516584143a369a5bbc5fd48b393e19edda0cb3d77f1754eeaf2b6f496a20e130e103aba9a32967f89439fed99e3d19e374d75beb4b07c496165a65db80ceb5e05a364922850532931a669013f96feb92f32e4fda	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f0000005985b869521c31816c6e5860ceadef36eaf351dce9380af72738367f3109
01mb4ydeexf4pb9bqv59me734m	42	4	500	f	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f000000614525593022fd381c1d39883051688470db4779ff2b67a2c4b857def4c2d12f058d5111269aadcaa1423dc279654159d70528caafd5cc8e61de1126ce46680dcd7565bc155fd303e67dc8f86e7f2f45d7472b7cb2d35b800773a44f1e7c65448d85aaca805f14670abfae5197c871f70f30506197e7c4fabbe783f51e281e62	\\x12ee30c02b7b4afa03ce062b9285b4607af3497f00000062bbe207dd9561d264d65786c184b2fc04e1559ec7
\.


-- Data for Name: tallies; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.tallies (backend, route, status, blocked, count, bytes) FROM stdin;
0	once	discarded	f	1	0
0	mail	queued	f	11	3749
0	hooks	queued	f	3	885
0	once	dlq	f	4	1339
0	shop	delivered	f	1	0
0	mail	queued	t	4	1220
0	hooks	delivered	f	1	0
0	kept	dlq	f	2	765
0	hooks	dlq	f	4	1066
0	kept	delivered	f	1	460
0	mail	retrying	f	2	618
0		kept	f	1	0
0	once	cancelled	f	1	0
0	once	delivered	f	1	0
0	github	delivered	f	1	0
0		dedup_key	f	13	0
0		inbound_key	f	3	0
0	told	queued	f	5	3641
0	github	queued	f	1	427
\.


-- Name: outbox_seq_seq; Type: SEQUENCE SET; Schema: relay; Owner: -

SELECT pg_catalog.setval('relay.outbox_seq_seq', 2, true);


-- Name: turns; Type: SEQUENCE SET; Schema: relay; Owner: -

SELECT pg_catalog.setval('relay.turns', 99, true);


-- Name: backlog_changes backlog_changes_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.backlog_changes
    ADD CONSTRAINT backlog_changes_pkey PRIMARY KEY (route, tenant, endpoint, backend);


-- Name: backlogs backlogs_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.backlogs
    ADD CONSTRAINT backlogs_pkey PRIMARY KEY (route, tenant, endpoint);


-- Name: dedup_keys dedup_keys_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.dedup_keys
    ADD CONSTRAINT dedup_keys_pkey PRIMARY KEY (key);


-- Name: encryption_keys encryption_keys_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.encryption_keys
    ADD CONSTRAINT encryption_keys_pkey PRIMARY KEY (id);


-- Name: fronts fronts_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.fronts
    ADD CONSTRAINT fronts_pkey PRIMARY KEY (route, again);


-- Name: inbound_keys inbound_keys_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.inbound_keys
    ADD CONSTRAINT inbound_keys_pkey PRIMARY KEY (key);


-- Name: jobs jobs_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);


-- Name: outbox outbox_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (seq);


-- Name: paused_routes paused_routes_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.paused_routes
    ADD CONSTRAINT paused_routes_pkey PRIMARY KEY (route);


-- Name: payloads payloads_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.payloads
    ADD CONSTRAINT payloads_pkey PRIMARY KEY (id);


-- Name: records records_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (key, name);


-- Name: responses responses_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.responses
    ADD CONSTRAINT responses_pkey PRIMARY KEY (id);


-- Name: tallies tallies_pkey; Type: CONSTRAINT; Schema: relay; Owner: -

ALTER TABLE ONLY relay.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (backend, route, status, blocked);


-- Name: dedup_keys_expiry; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX dedup_keys_expiry ON relay.dedup_keys USING btree (until);


-- Name: inbound_keys_until_idx; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX inbound_keys_until_idx ON relay.inbound_keys USING btree (until);


-- Name: jobs_by_endpoint; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_by_endpoint ON relay.jobs USING btree (endpoint, id) WHERE (endpoint <> ''::text);


-- Name: jobs_by_key; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_by_key ON relay.jobs USING btree (key_hash) WHERE (key_hash IS NOT NULL);


-- Name: jobs_by_tenant; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_by_tenant ON relay.jobs USING btree (tenant, id) WHERE (tenant <> '\x'::bytea);


-- Name: jobs_by_trace; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_by_trace ON relay.jobs USING btree (trace_id) WHERE (trace_id IS NOT NULL);


-- Name: jobs_dead; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_dead ON relay.jobs USING btree (id) INCLUDE (route, status_code, outcome_unknown, created_at, dead_at) WHERE (status = 'dlq'::text);


-- Name: jobs_expiring; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_expiring ON relay.jobs USING btree (expires_at) WHERE ((expires_at IS NOT NULL) AND (status = ANY (ARRAY['queued'::text, 'retrying'::text])));


-- Name: jobs_finished; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_finished ON relay.jobs USING btree (seq) WHERE ((status = ANY (ARRAY['delivered'::text, 'cancelled'::text, 'discarded'::text])) AND (kept_until IS NULL));


-- Name: jobs_in_lane; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_in_lane ON relay.jobs USING btree (lane, seq) WHERE ((lane IS NOT NULL) AND (status = ANY (ARRAY['queued'::text, 'retrying'::text, 'delivering'::text])));


-- Name: jobs_kept; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_kept ON relay.jobs USING btree (kept_until) WHERE (kept_until IS NOT NULL);


-- Name: jobs_leased; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_leased ON relay.jobs USING btree (lease_until) WHERE (lease_until IS NOT NULL);


-- Name: jobs_pending; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_pending ON relay.jobs USING btree (route, created_at) WHERE (status = ANY (ARRAY['queued'::text, 'retrying'::text, 'delivering'::text]));


-- Name: jobs_ready; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_ready ON relay.jobs USING btree (route, again, run_at) INCLUDE (status) WHERE (run_at IS NOT NULL);


-- Name: jobs_ready_by_partition; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX jobs_ready_by_partition ON relay.jobs USING btree (relay.partition_of(route, tenant, endpoint), again, run_at) WHERE (run_at IS NOT NULL);


-- Name: records_by_version; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX records_by_version ON relay.records USING btree (name, version);


-- Name: records_deleted; Type: INDEX; Schema: relay; Owner: -

CREATE INDEX records_deleted ON relay.records USING btree (goes_at) WHERE (goes_at IS NOT NULL);


-- Name: jobs tally_deletes; Type: TRIGGER; Schema: relay; Owner: -

CREATE TRIGGER tally_deletes AFTER DELETE ON relay.jobs REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION relay.tally_jobs('-1');


-- Name: jobs tally_inserts; Type: TRIGGER; Schema: relay; Owner: -

CREATE TRIGGER tally_inserts AFTER INSERT ON relay.jobs REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION relay.tally_jobs('1');


-- Name: jobs tally_updates; Type: TRIGGER; Schema: relay; Owner: -

CREATE TRIGGER tally_updates AFTER UPDATE ON relay.jobs REFERENCING OLD TABLE AS former NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION relay.tally_jobs();


-- Name: FUNCTION send(route text, body text, headers jsonb, path text, method text); Type: ACL; Schema: relay; Owner: -

REVOKE ALL ON FUNCTION relay.send(route text, body text, headers jsonb, path text, method text) FROM PUBLIC;


-- PostgreSQL database dump complete


