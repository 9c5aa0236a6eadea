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
kept	\\x61636d65		0	0	428
hooks	\\x61636d65	disabled	0	1	268
kept	\\x		0	0	-428
hooks	\\x61636d65	gone	0	1	264
mail	\\x		-2	0	-797
hooks	\\x61636d65	failing	0	1	267
hooks	\\x61636d65	rotated	1	0	295
hooks	\\x		-3	-4	-1951
hooks	\\x61636d65	short	1	0	295
hooks	\\x61636d65	working	1	0	295
hooks	\\x61636d65	deleted	0	1	267
\.


-- Data for Name: dedup_keys; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.dedup_keys (key, content, until, holder) FROM stdin;
311dd769-f0c9-e1f7-003e-6142393c0ae5	3878a2e8-85e8-69fc-d0c3-f901704ac1bf	2027-12-26 02:21:10.454931+00	01mb4yddxpxs9j5r6efq0htadn
e56bfb97-d6fe-79d1-3f80-c7ef898b42bb	f2fd766a-aa51-5fbb-7f67-8e881b822444	2027-12-26 02:21:10.569908+00	01mb4yde19x1z6ek3gxrx8hs6e
9bdb6476-5741-9426-e901-06c0554225bc	bb8feedd-baf2-d4bd-1138-49a9adf92255	2027-12-26 02:21:10.622299+00	01mb4yde2y9jyrtszkvd4p45jb
bf886f1c-5efe-7e5e-0210-7b8704116dd0	9520a5f2-990a-728e-6818-75cc6ea0da63	2027-12-26 02:21:10.624895+00	01mb4yde30wna9jm847j2pv6sd
feac02e6-c9e9-4307-fc4e-baebaf0b670a	62438722-b78f-3150-a7c9-50dc803bce5d	2027-12-26 02:21:10.625665+00	01mb4yde31n90b51hps12xfh31
a7b5bc5a-2920-46a9-779c-b18aaac974c8	0a39bfea-f1b5-4fbd-870c-aed275af58f4	2027-12-26 02:21:10.629959+00	01mb4yde35yp7mv3rjfwnjc0qw
fb30be80-618d-1ea8-0ce2-4924b867e7b8	b5c10d33-f0b5-8670-580c-20eafcc331b3	2027-12-26 02:21:10.667045+00	01mb4yde4b1efvccvayxeax3ym
019da3ac-c86d-7e97-dd51-bceb1a2cb7b7	5b51bd20-0c8f-a1c1-d36f-c3652640074f	2027-12-26 02:21:10.671996+00	01mb4yde4fzwnvjcpkxc94hm1y
ee7417d9-3795-0a1c-d265-20301d03ac0e	00000000-0000-0000-0000-000000000000	2027-01-30 02:21:10.715565+00	01mb4yde5vhy8p3fkbv5zezpzz
e40260b9-245b-9e7e-a146-d2b9795642cc	daead395-259c-3e3f-374d-8b04ce295eb4	2027-12-26 02:21:10.778517+00	01mb4yde7tghycvsbm24h36e1q
2f1a87e8-579a-1554-8e3a-4fa408cb9f5e	daead395-259c-3e3f-374d-8b04ce295eb4	2027-12-26 02:21:10.787509+00	01mb4yde83g9fqs7r96jhf9yqt
d79bd7a2-f25b-0f9e-b866-20a9004cd073	daead395-259c-3e3f-374d-8b04ce295eb4	2027-12-26 02:21:10.792945+00	01mb4yde88y80a39d4cjzf6v47
5299d610-50a2-243f-3f92-275c4b14a61c	00000000-0000-0000-0000-000000000000	2027-01-30 02:21:10.943222+00	01mb4ydecz6zt45km9mpg8w8pe
\.


-- Data for Name: encryption_keys; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.encryption_keys (id) FROM stdin;
\.


-- Data for Name: fronts; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.fronts (route, again, run_at) FROM stdin;
\.


-- Data for Name: inbound_keys; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.inbound_keys (key, content, until, holder) FROM stdin;
d84ae79a-d618-5d20-f31c-9e5694e3b963	00000000-0000-0000-0000-000000000000	2027-12-26 02:21:10.795154+00	01mb4yde8b4yas499pjjpr1qn3
953ea945-2bf6-9689-aa71-ce88b202695c	00000000-0000-0000-0000-000000000000	2027-12-26 02:21:10.804209+00	01mb4yde8m6pfk3mxkke7sczpe
5e933d50-92d3-4b13-f9f8-c592e10efeb1	00000000-0000-0000-0000-000000000000	2027-12-26 02:21:10.814971+00	01mb4yde8yz2ek92mdrg23vyh2
\.


-- Data for Name: jobs; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.jobs (seq, size, created_at, due, run_at, dead_at, lease, lease_until, attempt_count, status_code, outcome_unknown, is_callback, blocked, again, id, route, status, mode, method, masked_path, order_key, lane, dedup_key, attempts, folded_path, folded_error, min_version, tenant, endpoint, trace_id, key_hash, expires_at, kept_until, had_failure, attributes, sealed_attempts, death_cause) FROM stdin;
2	0	2026-12-31 02:21:10.454+00	\N	\N	\N	3338916451270349931	\N	1	200	f	f	f	t	01mb4yddxpxs9j5r6efq0htadn	once	delivered	async	\\x504f5354	\\x2f6f6b	\N	\N	311dd769-f0c9-e1f7-003e-6142393c0ae5	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3438315a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3230302c226572726f72223a22222c22726573706f6e73655f626f6479223a227468616e6b73227d5d	\\x2f6f6b	\\x	1	\\x		\N	-7766169321448556017	\N	\N	f	\\x000000000000000000020964656c697665726564	\N	\N
5	0	2026-12-31 02:21:10.496+00	\N	\N	\N	2667294611952329428	\N	1	503	f	f	f	t	01mb4yddz0qd8qd0kmz2xtpm97	once	discarded	async	\\x504f5354	\\x2f646973636172646564	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3530365a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3530332c226572726f72223a2274686520757073747265616d20616e73776572656420353033205365727669636520556e617661696c61626c65222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x2f646973636172646564	\\x74686520757073747265616d20616e73776572656420353033207365727669636520756e617661696c61626c65	1	\\x		\N	\N	\N	\N	t	\\x000000000000000000	\N	\N
8	0	2026-12-31 02:21:10.532+00	2026-12-31 03:21:10.532228+00	\N	\N	\N	\N	0	0	f	f	f	f	01mb4yde0479vnaqj7nf3g225y	once	cancelled	async	\\x504f5354	\\x2f63616e63656c6c6564	\N	\N	\N	\N	\\x2f63616e63656c6c6564	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
14	359	2026-12-31 02:21:10.539+00	\N	\N	2026-12-31 02:21:10.566432+00	1157114474856050514	\N	1	503	f	f	f	t	01mb4yde0btq9h5a397bvcwfx3	once	dlq	async	\\x504f5354	\\x2f656469746564	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3535315a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3530332c226572726f72223a2274686520757073747265616d20616e73776572656420353033205365727669636520556e617661696c61626c65222c22726573706f6e73655f626f6479223a226ec3b65c6e227d2c7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3536355a222c226475726174696f6e5f6d73223a312c227374617475735f636f6465223a3530332c226572726f72223a2274686520757073747265616d20616e73776572656420353033205365727669636520556e617661696c61626c65222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x2f656469746564	\\x74686520757073747265616d20616e73776572656420353033207365727669636520756e617661696c61626c65	2	\\x		\N	\N	\N	\N	t	\\x0000000000000000000701a2c9e6b81fa92ca0717f25e7eaa880	\N	\N
16	368	2026-12-31 02:21:10.569+00	\N	\N	2026-12-31 02:21:10.5746+00	5108450982039701952	\N	1	503	f	f	f	t	01mb4yde19x1z6ek3gxrx8hs6e	once	dlq	async	\\x504f5354	\\x2f646561643f746f6b656e3d2a2a2a	\N	\N	e56bfb97-d6fe-79d1-3f80-c7ef898b42bb	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3537345a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3530332c226572726f72223a2274686520757073747265616d20616e73776572656420353033205365727669636520556e617661696c61626c65222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x2f646561643f746f6b656e3d2a2a2a	\\x74686520757073747265616d20616e73776572656420353033207365727669636520756e617661696c61626c65	1	\\x		\N	-6504285934939959961	\N	\N	t	\\x000000000000000000020464656164	\N	\N
18	308	2026-12-31 02:21:10.582+00	\N	\N	2026-12-31 02:21:10.585959+00	949075090008758133	\N	1	0	t	f	f	t	01mb4yde1pzngk5az5zeydy2zs	once	dlq	async	\\x504f5354	\\x2f64726f70	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3538345a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a302c226572726f72223a22687474703a2f2f3132372e302e302e313a343234393320636c6f7365642074686520636f6e6e656374696f6e20776974686f7574206120726573706f6e7365227d5d	\\x2f64726f70	\\x687474703a2f2f3132372e302e302e313a343234393320636c6f7365642074686520636f6e6e656374696f6e20776974686f7574206120726573706f6e7365	1	\\x		\N	\N	\N	\N	t	\\x000000000000000000	\N	\N
19	304	2026-12-31 02:21:10.59+00	\N	\N	2026-12-31 02:21:10.594862+00	\N	\N	1	503	f	f	f	t	01mb4yde1y9raxbptcs9nczaxn	once	dlq	sync	\\x505554	\\x2f63616c6c	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e35395a222c226475726174696f6e5f6d73223a342c227374617475735f636f6465223a3530332c226572726f72223a2274686520757073747265616d20616e73776572656420353033205365727669636520556e617661696c61626c65222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x2f63616c6c	\\x74686520757073747265616d20616e73776572656420353033207365727669636520756e617661696c61626c65	1	\\x		\N	\N	\N	\N	t	\\x000000000000000000	\N	\N
20	310	2026-12-31 02:21:10.595+00	2027-12-26 02:21:10.59802+00	2027-12-26 02:21:10.59802+00	\N	3162740047712002148	\N	1	503	f	f	f	t	01mb4yde23y5qbc6prb3s355m5	mail	retrying	async	\\x504f5354	\\x2f72657472792d6c61746572	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3539365a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3530332c226572726f72223a2274686520757073747265616d20616e73776572656420353033205365727669636520556e617661696c61626c65222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x2f72657472792d6c61746572	\\x74686520757073747265616d20616e73776572656420353033207365727669636520756e617661696c61626c65	1	\\x		\N	\N	\N	\N	t	\\x000000000000000000	\N	\N
21	308	2026-12-31 02:21:10.598+00	2026-12-31 02:21:10.607481+00	2026-12-31 02:21:10.607481+00	\N	3846765952654773422	\N	1	503	f	f	f	t	01mb4yde26kgrt88p9bdv78j12	mail	retrying	async	\\x504f5354	\\x2f72657472792d736f6f6e	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3539395a222c226475726174696f6e5f6d73223a362c227374617475735f636f6465223a3530332c226572726f72223a2274686520757073747265616d20616e73776572656420353033205365727669636520556e617661696c61626c65222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x2f72657472792d736f6f6e	\\x74686520757073747265616d20616e73776572656420353033207365727669636520756e617661696c61626c65	1	\\x		\N	\N	\N	\N	t	\\x000000000000000000	\N	\N
23	305	2026-12-31 02:21:10.61+00	2027-12-26 02:21:10.610342+00	2027-12-26 02:21:10.610342+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde2jay8jaa0ah00rxrrb	mail	queued	async	\\x504f5354	\\x2f64656c61796564	\N	\N	\N	\N	\\x2f64656c61796564	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
24	308	2026-12-31 02:21:10.611+00	2027-12-26 02:21:10+00	2027-12-26 02:21:10+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde2k00e3v03s2thxbj6c	mail	queued	async	\\x504f5354	\\x2f64656c61796564	\N	\N	\N	\N	\\x2f64656c61796564	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
25	305	2026-12-31 02:21:10.611+00	\N	2026-12-31 02:21:10.612616+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde2kjs3dv0tpky4h3xax	mail	queued	async	\\x504f5354	\\x2f6f726465726564	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x2f6f726465726564	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
26	305	2026-12-31 02:21:10.613+00	\N	\N	\N	\N	\N	0	0	f	f	t	f	01mb4yde2n3zhgzqv9thvv1tm8	mail	queued	async	\\x504f5354	\\x2f6f726465726564	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x2f6f726465726564	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
27	305	2026-12-31 02:21:10.616+00	\N	\N	\N	\N	\N	0	0	f	f	t	f	01mb4yde2rd5nzb35a4mwcd74d	mail	queued	async	\\x504f5354	\\x2f6f726465726564	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x2f6f726465726564	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
28	305	2026-12-31 02:21:10.617+00	\N	\N	\N	\N	\N	0	0	f	f	t	f	01mb4yde2sacdh83e8aq40shhw	mail	queued	async	\\x504f5354	\\x2f6f726465726564	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x2f6f726465726564	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
29	305	2026-12-31 02:21:10.617+00	\N	\N	\N	\N	\N	0	0	f	f	t	f	01mb4yde2szvf132k7658kpdc8	mail	queued	async	\\x504f5354	\\x2f6f726465726564	\\x6b756e64652dc3bc	461d096e-ac46-08bf-c3c8-e005d472abbf	\N	\N	\\x2f6f726465726564	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
30	288	2026-12-31 02:21:10.619+00	\N	2026-12-31 02:21:10.620006+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde2vrj79gazyrd0vh361	mail	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
31	373	2026-12-31 02:21:10.621+00	\N	2026-12-31 02:21:10.62186+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde2xmrg9yj313n61e4t9	mail	queued	async	\\x504f5354	\\x2f61253246623f783d2a2a2a26793d2a2a2a	\N	\N	\N	\N	\\x2f61253266623f783d2a2a2a26793d2a2a2a	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
32	327	2026-12-31 02:21:10.622+00	\N	2026-12-31 02:21:10.623343+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde2y9jyrtszkvd4p45jb	mail	queued	async	\\x504f5354	\\x2f6b65796564	\N	\N	9bdb6476-5741-9426-e901-06c0554225bc	\N	\\x2f6b65796564	\\x	1	\\x		\N	-1528497157047274008	\N	\N	\N	\\x000000000000000000020777616974696e67	\N	\N
33	386	2026-12-31 02:21:10.624+00	\N	2026-12-31 02:21:10.625316+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde30wna9jm847j2pv6sd	mail	queued	async	\\x504f5354	\\x2f6b65796564	\N	\N	bf886f1c-5efe-7e5e-0210-7b8704116dd0	\N	\\x2f6b65796564	\\x	1	\\x		\N	-1528497157047274008	\N	\N	\N	\\x000000000000000000020777616974696e67	\N	\N
34	356	2026-12-31 02:21:10.625+00	\N	2026-12-31 02:21:10.626198+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde31n90b51hps12xfh31	mail	queued	async	\\x504f5354	\\x2f6b65796564	\N	\N	feac02e6-c9e9-4307-fc4e-baebaf0b670a	\N	\\x2f6b65796564	\\x	1	\\x		\N	4738193305818587196	\N	\N	\N	\\x0000000000000000000207636f6e74657874	\N	\N
37	428	2026-12-31 02:21:10.629+00	\N	\N	\N	8377611519095595025	\N	1	200	f	f	f	t	01mb4yde35yp7mv3rjfwnjc0qw	kept	delivered	async	\\x504f5354	\\x2f616e737765726564	\N	\N	a7b5bc5a-2920-46a9-779c-b18aaac974c8	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3633345a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3230302c226572726f72223a22222c22726573706f6e73655f626f6479223a22efbfbdefbfbd2074686520616e73776572227d5d	\\x2f616e737765726564	\\x	2	\\x61636d65		\N	6356961541381149145	\N	2027-12-26 02:21:10.635408+00	f	\\x000000000000000000010461636d6502046b657074	\N	\N
39	756	2026-12-31 02:21:10.635+00	\N	2026-12-31 02:21:10.63739+00	\N	\N	\N	0	0	f	t	f	f	01mb4yde3b3zgbr10k8dqek470	told	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	1	\\x		\N	\N	\N	\N	\N	\\x0000000000000000000801a2c9e6b865f58f4d8f127f2b2602fc	\N	\N
41	429	2026-12-31 02:21:10.638+00	\N	\N	2026-12-31 02:21:10.650601+00	3442115331143669408	\N	1	500	f	f	f	t	01mb4yde3ebjh7dbq9r6fcptyw	kept	dlq	async	\\x504f5354	\\x2f72656675736564	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3634345a222c226475726174696f6e5f6d73223a362c227374617475735f636f6465223a3530302c226572726f72223a2274686520757073747265616d20616e7377657265642035303020496e7465726e616c20536572766572204572726f72222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x2f72656675736564	\\x74686520757073747265616d20616e7377657265642035303020696e7465726e616c20736572766572206572726f72	1	\\x		\N	\N	\N	\N	t	\\x000000000000000000	\N	\N
43	811	2026-12-31 02:21:10.65+00	\N	2026-12-31 02:21:10.653138+00	\N	\N	\N	0	0	f	t	f	f	01mb4yde3tks5mdf2y9t94s4db	told	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	1	\\x		\N	\N	\N	\N	\N	\\x0000000000000000000801a2c9e6b86e5ca276aee9c19ecb6bdc	\N	\N
45	304	2026-12-31 02:21:10.659+00	\N	\N	2026-12-31 02:21:10.661048+00	293903593145594193	\N	0	0	f	f	f	t	01mb4yde43nzzpnwzatpxanw7v	kept	dlq	async	\\x504f5354	\\x2f65787069726564	\N	\N	\N	\N	\\x2f65787069726564	\\x746865206a6f6220657870697265643a20697420776173206e6f742064656c6976657265642062792069747320782d72656c61792d657870697265732d6174	2	\\x		\N	\N	2020-01-01 00:00:00+00	\N	\N	\\x000000000000000000	\N	\\x0000000000000000746865206a6f6220657870697265643a20697420776173206e6f742064656c6976657265642062792069747320582d52656c61792d457870697265732d4174
46	694	2026-12-31 02:21:10.661+00	\N	2026-12-31 02:21:10.661559+00	\N	\N	\N	0	0	f	t	f	f	01mb4yde4522etereyzg1j28qn	told	queued	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x	1	\\x		\N	\N	\N	\N	\N	\\x0000000000000000000801a2c9e6b883afff6af3ead5baaaf0fb	\N	\N
47	304	2026-12-31 02:21:10.666+00	\N	2026-12-31 02:21:10.666607+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde4abqzxq2sf2mb3y5nj	mail	queued	async	\\x504f5354	\\x2f6578706972696e67	\N	\N	\N	\N	\\x2f6578706972696e67	\\x	2	\\x		\N	\N	2027-12-26 02:21:10+00	\N	\N	\\x000000000000000000	\N	\N
48	396	2026-12-31 02:21:10.667+00	\N	2026-12-31 02:21:10.667837+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde4b1efvccvayxeax3ym	mail	queued	async	\\x504f5354	\\x2f74656e616e74	\\x6b	00780098-5540-8f9e-efe1-ca8f9deb41b5	fb30be80-618d-1ea8-0ce2-4924b867e7b8	\N	\\x2f74656e616e74	\\x	2	\\x61636d65		\\x3061663736353139313663643433646438343438656232313163383033313963	-1528497157047274008	\N	\N	\N	\\x000000000000000000010461636d65020777616974696e6703203061663736353139313663643433646438343438656232313163383033313963	\N	\N
49	401	2026-12-31 02:21:10.671+00	\N	2026-12-31 02:21:10.6771+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde4fzwnvjcpkxc94hm1y	mail	queued	async	\\x504f5354	\\x2f74656e616e74	\\x6b	a2fed5e8-975a-8a43-54b7-c20baec79f75	019da3ac-c86d-7e97-dd51-bceb1a2cb7b7	\N	\\x2f74656e616e74	\\x	2	\\x5a6fc3ab202620436f		\\x3061663736353139313663643433646438343438656232313163383033313963	-1528497157047274008	\N	\N	\N	\\x00000000000000000001095a6fc3ab202620436f020777616974696e6703203061663736353139313663643433646438343438656232313163383033313963	\N	\N
67	685	2026-12-31 02:21:10.715+00	\N	2026-12-31 02:21:10.715973+00	\N	\N	\N	0	0	f	t	f	f	01mb4yde5vhy8p3fkbv5zezpzz	told	queued	async	\\x504f5354	\\x	\N	\N	ee7417d9-3795-0a1c-d265-20301d03ac0e	\N	\\x	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
71	0	2026-12-31 02:21:10.722+00	\N	\N	\N	7461485401997455037	\N	1	200	f	f	f	t	01mb4yde62ndxq73vnjh6e9ef8	hooks	delivered	async	\\x504f5354	\\x	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3732355a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3230302c226572726f72223a22222c22726573706f6e73655f626f6479223a22efbfbdefbfbd2074686520616e73776572227d5d	\\x	\\x	2	\\x61636d65	working	\N	\N	\N	\N	f	\\x000000000000000000010461636d650407776f726b696e67c6f883e198d19af631050c776f726b696e672e74657374	\N	\N
84	295	2026-12-31 02:21:10.778+00	\N	2026-12-31 02:21:10.786586+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde7tghycvsbm24h36e1q	hooks	queued	async	\\x504f5354	\\x	\N	\N	e40260b9-245b-9e7e-a146-d2b9795642cc	\N	\\x	\\x	2	\\x61636d65	working	\N	614633606873682568	\N	\N	\N	\\x000000000000000000010461636d650207776f726b696e670407776f726b696e67c6f883e198d19af631050c776f726b696e672e70616964	\N	\N
85	295	2026-12-31 02:21:10.787+00	\N	2026-12-31 02:21:10.788049+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde83g9fqs7r96jhf9yqt	hooks	queued	async	\\x504f5354	\\x	\N	\N	2f1a87e8-579a-1554-8e3a-4fa408cb9f5e	\N	\\x	\\x	2	\\x61636d65	rotated	\N	-701993493661500566	\N	\N	\N	\\x000000000000000000010461636d650207726f74617465640407726f7461746564ba999cea98d19af631050c726f74617465642e70616964	\N	\N
95	695	2026-12-31 02:21:10.943+00	\N	2026-12-31 02:21:10.944507+00	\N	\N	\N	0	0	f	t	f	f	01mb4ydecz6zt45km9mpg8w8pe	told	queued	async	\\x504f5354	\\x	\N	\N	5299d610-50a2-243f-3f92-275c4b14a61c	\N	\\x	\\x	1	\\x		\N	\N	\N	\N	\N	\\x000000000000000000	\N	\N
73	267	2026-12-31 02:21:10.73+00	\N	\N	2026-12-31 02:21:10.733649+00	6725241723021809422	\N	1	500	f	f	f	t	01mb4yde6ak07qc0mnn32jc72h	hooks	dlq	async	\\x504f5354	\\x	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3733335a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3530302c226572726f72223a2274686520757073747265616d20616e7377657265642035303020496e7465726e616c20536572766572204572726f72222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x	\\x74686520757073747265616d20616e7377657265642035303020696e7465726e616c20736572766572206572726f72	2	\\x61636d65	deleted	\N	\N	\N	\N	t	\\x000000000000000000010461636d65040764656c657465649a8dd9f498d19af631050c64656c657465642e74657374	\N	\N
79	267	2026-12-31 02:21:10.74+00	\N	\N	2026-12-31 02:21:10.742144+00	4788570200558751318	\N	1	500	f	f	f	t	01mb4yde6mb3e17qn0h9624338	hooks	dlq	async	\\x504f5354	\\x	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3734315a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3530302c226572726f72223a2274686520757073747265616d20616e7377657265642035303020496e7465726e616c20536572766572204572726f72222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d	\\x	\\x74686520757073747265616d20616e7377657265642035303020696e7465726e616c20736572766572206572726f72	2	\\x61636d65	failing	\N	\N	\N	\N	t	\\x000000000000000000010461636d6504076661696c696e67ecf28dec98d19af631050c6661696c696e672e74657374	\N	\N
81	264	2026-12-31 02:21:10.744+00	\N	\N	2026-12-31 02:21:10.746547+00	2278227313843662301	\N	1	410	f	f	f	t	01mb4yde6rh9p0mc52b9q57mc0	hooks	dlq	async	\\x504f5354	\\x	\N	\N	\N	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3734365a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3431302c226572726f72223a2274686520757073747265616d20616e7377657265642034313020476f6e65227d5d	\\x	\\x74686520757073747265616d20616e7377657265642034313020676f6e65	2	\\x61636d65	gone	\N	\N	\N	\N	t	\\x000000000000000000010461636d650404676f6e65e2b5c2ed98d19af6310509676f6e652e74657374	\N	\N
82	268	2026-12-31 02:21:10.748+00	\N	\N	2026-12-31 02:21:10.749097+00	\N	\N	0	0	f	f	f	f	01mb4yde6wyxk3cdhy4jn87rcb	hooks	dlq	async	\\x504f5354	\\x	\N	\N	\N	\N	\\x	\\x656e64706f696e745f64697361626c65643a2074686520656e64706f696e74207761732064697361626c65642062792061206d616e75616c2063616c6c	2	\\x61636d65	disabled	\N	\N	\N	\N	\N	\\x000000000000000000010461636d65040864697361626c6564e8e4eaf198d19af631050d64697361626c65642e74657374	\N	\\x0000000000000000656e64706f696e745f64697361626c65643a2074686520656e64706f696e74207761732064697361626c65642062792061206d616e75616c2063616c6c
86	295	2026-12-31 02:21:10.792+00	\N	2026-12-31 02:21:10.793541+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde88y80a39d4cjzf6v47	hooks	queued	async	\\x504f5354	\\x	\N	\N	d79bd7a2-f25b-0f9e-b866-20a9004cd073	\N	\\x	\\x	2	\\x61636d65	short	\N	-679668296877748907	\N	\N	\N	\\x000000000000000000010461636d65020573686f7274040573686f7274f4efdafb98d19af631050a73686f72742e70616964	\N	\N
88	0	2026-12-31 02:21:10.795+00	\N	\N	\N	6156795029455794827	\N	1	200	f	f	f	t	01mb4yde8b4yas499pjjpr1qn3	shop	delivered	async	\\x504f5354	\\x	\N	\N	d84ae79a-d618-5d20-f31c-9e5694e3b963	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3739385a222c226475726174696f6e5f6d73223a312c227374617475735f636f6465223a3230302c226572726f72223a22222c22726573706f6e73655f626f6479223a22efbfbdefbfbd2074686520616e73776572227d5d	\\x	\\x	2	\\x		\N	-7857591674906063102	\N	\N	f	\\x00000000000000000002056576745f3106	\N	\N
90	0	2026-12-31 02:21:10.804+00	\N	\N	\N	103447515052523755	\N	1	200	f	f	f	t	01mb4yde8m6pfk3mxkke7sczpe	github	delivered	async	\\x504f5354	\\x	\N	\N	953ea945-2bf6-9689-aa71-ce88b202695c	\\x5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3830355a222c226475726174696f6e5f6d73223a312c227374617475735f636f6465223a3230302c226572726f72223a22222c22726573706f6e73655f626f6479223a22efbfbdefbfbd2074686520616e73776572227d5d	\\x	\\x	2	\\x		\N	-7766169321448556017	\N	\N	f	\\x000000000000000000020964656c69766572656406	\N	\N
92	427	2026-12-31 02:21:10.814+00	\N	2026-12-31 02:21:10.815298+00	\N	\N	\N	0	0	f	f	f	f	01mb4yde8yz2ek92mdrg23vyh2	github	queued	async	\\x504f5354	\\x	\N	\N	5e933d50-92d3-4b13-f9f8-c592e10efeb1	\N	\\x	\\x	2	\\x		\N	-1528497157047274008	\N	\N	\N	\\x000000000000000000020777616974696e6706	\N	\N
\.


-- Data for Name: outbox; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.outbox (seq, id, route, method, path, headers, body) FROM stdin;
1	01mb4ydf0g050ew414yscc8fsc	mail	PUT	/outbox?a=1	{"User-Agent": "app", "X-Relay-Tenant": "acme", "Idempotency-Key": "outbox"}	\\x5a6fc3ab
2	01mb4ydf0qq9emadye8caqp5fg	hooks	POST		{"X-Relay-Tenant": "acme", "X-Relay-Endpoint": "working"}	\\x66726f6d20746865206f7574626f78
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
01mb4yde0btq9h5a397bvcwfx3	\\x2f656469746564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a582d56657273696f6e3a20320d0a4964656d706f74656e63792d4b65793a2030316d6234796465307a6e3470613077627a34716b796e6134300d0a	\\x6166746572
01mb4yde19x1z6ek3gxrx8hs6e	\\x2f646561643f746f6b656e3d733363726574	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a417574686f72697a6174696f6e3a20426561726572207333637265740d0a4964656d706f74656e63792d4b65793a20646561640d0a	\\x00ff2062696e617279
01mb4yde1pzngk5az5zeydy2zs	\\x2f64726f70	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x6f7574636f6d6520756e6b6e6f776e
01mb4yde1y9raxbptcs9nczaxn	\\x2f63616c6c	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x61206b6570742063616c6c
01mb4yde23y5qbc6prb3s355m5	\\x2f72657472792d6c61746572	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x696e206261636b6f6666
01mb4yde26kgrt88p9bdv78j12	\\x2f72657472792d736f6f6e	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x64756520616761696e
01mb4yde2jay8jaa0ah00rxrrb	\\x2f64656c61796564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x627920612077616974
01mb4yde2k00e3v03s2thxbj6c	\\x2f64656c61796564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x756e74696c20612074696d65
01mb4yde2kjs3dv0tpky4h3xax	\\x2f6f726465726564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x30
01mb4yde2n3zhgzqv9thvv1tm8	\\x2f6f726465726564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x31
01mb4yde2rd5nzb35a4mwcd74d	\\x2f6f726465726564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x32
01mb4yde2sacdh83e8aq40shhw	\\x2f6f726465726564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x33
01mb4yde2szvf132k7658kpdc8	\\x2f6f726465726564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x34
01mb4yde2vrj79gazyrd0vh361	\\x	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x
01mb4yde2xmrg9yj313n61e4t9	\\x2f61253246623f783d3126793d253232	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a582d5461673a206f6e650d0a582d5461673a2074776f0d0a	\\x7b22746f223a225a6fc3ab227d
01mb4yde2y9jyrtszkvd4p45jb	\\x2f6b65796564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a4964656d706f74656e63792d4b65793a2077616974696e670d0a	\\x77616974696e67
01mb4yde30wna9jm847j2pv6sd	\\x2f6b65796564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a417574686f72697a6174696f6e3a2042656172657220736b5f310d0a5374726970652d4163636f756e743a20616363745f310d0a4964656d706f74656e63792d4b65793a2077616974696e670d0a	\\x666f7220616e206163636f756e74
01mb4yde31n90b51hps12xfh31	\\x2f6b65796564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a4964656d706f74656e63792d4b65793a20636f6e746578740d0a5374726970652d436f6e746578743a20616363745f320d0a	\\x696e206120636f6e74657874
01mb4yde35yp7mv3rjfwnjc0qw	\\x2f616e737765726564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a4964656d706f74656e63792d4b65793a206b6570740d0a	\\x61207175657374696f6e
01mb4yde3b3zgbr10k8dqek470	\\x	\\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a	\\x7b226964223a2230316d623479646533357970376d7633726a66776e6a63307177222c22726f757465223a226b657074222c226d6f6465223a226173796e63222c22737461747573223a2264656c697665726564222c226d6574686f64223a22504f5354222c2270617468223a222f616e737765726564222c22637265617465645f6174223a22323032362d31322d33315430323a32313a31302e3632395a222c22617474656d70745f636f756e74223a312c226e6578745f617474656d70745f6174223a6e756c6c2c226c6173745f7374617475735f636f6465223a3230302c226c6173745f6572726f72223a22222c22646561645f6174223a6e756c6c2c226f7574636f6d655f756e6b6e6f776e223a66616c73652c2274656e616e74223a2261636d65222c226964656d706f74656e63795f6b6579223a226b657074222c22617474656d707473223a5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3633345a222c226475726174696f6e5f6d73223a302c227374617475735f636f6465223a3230302c226572726f72223a22222c22726573706f6e73655f626f6479223a22efbfbdefbfbd2074686520616e73776572227d5d7d
01mb4yde3ebjh7dbq9r6fcptyw	\\x2f72656675736564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x61207175657374696f6e
01mb4yde3tks5mdf2y9t94s4db	\\x	\\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a	\\x7b226964223a2230316d62347964653365626a6837646271397236666370747977222c22726f757465223a226b657074222c226d6f6465223a226173796e63222c22737461747573223a22646c71222c226d6574686f64223a22504f5354222c2270617468223a222f72656675736564222c22637265617465645f6174223a22323032362d31322d33315430323a32313a31302e3633385a222c22617474656d70745f636f756e74223a312c226e6578745f617474656d70745f6174223a6e756c6c2c226c6173745f7374617475735f636f6465223a3530302c226c6173745f6572726f72223a2274686520757073747265616d20616e7377657265642035303020496e7465726e616c20536572766572204572726f72222c22646561645f6174223a22323032362d31322d33315430323a32313a31302e36355a222c226f7574636f6d655f756e6b6e6f776e223a66616c73652c22617474656d707473223a5b7b226e756d626572223a312c22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3634345a222c226475726174696f6e5f6d73223a362c227374617475735f636f6465223a3530302c226572726f72223a2274686520757073747265616d20616e7377657265642035303020496e7465726e616c20536572766572204572726f72222c22726573706f6e73655f626f6479223a226ec3b65c6e227d5d7d
01mb4yde43nzzpnwzatpxanw7v	\\x2f65787069726564	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x746f6f206c617465
01mb4yde4522etereyzg1j28qn	\\x	\\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a	\\x7b226964223a2230316d623479646534336e7a7a706e777a61747078616e773776222c22726f757465223a226b657074222c226d6f6465223a226173796e63222c22737461747573223a22646c71222c226d6574686f64223a22504f5354222c2270617468223a222f65787069726564222c22637265617465645f6174223a22323032362d31322d33315430323a32313a31302e3635395a222c22617474656d70745f636f756e74223a302c226e6578745f617474656d70745f6174223a6e756c6c2c226c6173745f7374617475735f636f6465223a302c226c6173745f6572726f72223a22746865206a6f6220657870697265643a20697420776173206e6f742064656c6976657265642062792069747320582d52656c61792d457870697265732d4174222c22646561645f6174223a22323032362d31322d33315430323a32313a31302e3636315a222c226f7574636f6d655f756e6b6e6f776e223a66616c73652c22657870697265735f6174223a22323032302d30312d30315430303a30303a30305a222c22617474656d707473223a5b5d7d
01mb4yde4abqzxq2sf2mb3y5nj	\\x2f6578706972696e67	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a	\\x696e2074696d65
01mb4yde4b1efvccvayxeax3ym	\\x2f74656e616e74	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a4964656d706f74656e63792d4b65793a2077616974696e670d0a5472616365706172656e743a2030302d30616637363531393136636434336464383434386562323131633830333139632d623761643662373136393230333333312d30310d0a	\\x61636d65
01mb4yde4fzwnvjcpkxc94hm1y	\\x2f74656e616e74	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a4964656d706f74656e63792d4b65793a2077616974696e670d0a5472616365706172656e743a2030302d30616637363531393136636434336464383434386562323131633830333139632d623761643662373136393230333333312d30310d0a	\\x5a6fc3ab202620436f
01mb4yde5vhy8p3fkbv5zezpzz	\\x	\\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a	\\x7b226576656e74223a22656e64706f696e745f64697361626c6564222c22726f757465223a22686f6f6b73222c22656e64706f696e74223a7b226964223a2264697361626c6564222c22726f757465223a22686f6f6b73222c2275726c223a22687474703a2f2f3132372e302e302e313a3432343933222c2274656e616e74223a2261636d65222c226576656e7473223a5b2264697361626c65642e2a222c22616c6c225d2c2268656164657273223a7b22582d456e64706f696e74223a2264697361626c6564227d2c22726174655f7065725f7365636f6e64223a3530302c22737461747573223a2264697361626c6564222c2264697361626c65645f726561736f6e223a226d616e75616c222c22637265617465645f6174223a22323032362d31322d33315430323a32313a31302e3639355a222c226c6173745f737563636573735f6174223a6e756c6c2c226661696c696e675f73696e6365223a6e756c6c2c226c6173745f7374617475735f636f6465223a302c2270656e64696e67223a302c22646c71223a307d7d
01mb4yde6ak07qc0mnn32jc72h	\\x	\\x	\\x666f722064656c65746564
01mb4yde6mb3e17qn0h9624338	\\x	\\x	\\x666f72206661696c696e67
01mb4yde6rh9p0mc52b9q57mc0	\\x	\\x	\\x666f7220676f6e65
01mb4yde6wyxk3cdhy4jn87rcb	\\x	\\x	\\x666f722064697361626c6564
01mb4yde7tghycvsbm24h36e1q	\\x	\\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a	\\x7b226e223a317d
01mb4yde83g9fqs7r96jhf9yqt	\\x	\\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a	\\x7b226e223a317d
01mb4yde88y80a39d4cjzf6v47	\\x	\\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a	\\x7b226e223a317d
01mb4yde8yz2ek92mdrg23vyh2	\\x	\\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310d0a582d4769746875622d44656c69766572793a2077616974696e670d0a582d4875622d5369676e61747572652d3235363a207368613235363d663866313231303434633138363635346537666137663361623438633532643135613234303163336534396535656666323436343531373565643363303339620d0a	\\x7b227a656e223a2277616974696e67227d
01mb4ydecz6zt45km9mpg8w8pe	\\x	\\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0d0a	\\x7b226576656e74223a22656e64706f696e745f64697361626c6564222c22726f757465223a22686f6f6b73222c22656e64706f696e74223a7b226964223a22676f6e65222c22726f757465223a22686f6f6b73222c2275726c223a22687474703a2f2f3132372e302e302e313a3432343933222c2274656e616e74223a2261636d65222c226576656e7473223a5b22676f6e652e2a222c22616c6c225d2c2268656164657273223a7b22582d456e64706f696e74223a22676f6e65227d2c22726174655f7065725f7365636f6e64223a3530302c22737461747573223a2264697361626c6564222c2264697361626c65645f726561736f6e223a22676f6e65222c22637265617465645f6174223a22323032362d31322d33315430323a32313a31302e3639315a222c226c6173745f737563636573735f6174223a6e756c6c2c226661696c696e675f73696e6365223a22323032362d31322d33315430323a32313a31302e3734365a222c226c6173745f7374617475735f636f6465223a3431302c2270656e64696e67223a302c22646c71223a317d7d
\.


-- Data for Name: records; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.records (name, key, version, value, goes_at) FROM stdin;
\\x6175646974	\\x30316d623479646530316b7a6e65666379786d6671743665377a	6	\\x00000000000000007b226964223a2230316d623479646530316b7a6e65666379786d6671743665377a222c2274696d65223a22323032362d31322d33315430323a32313a31302e3532395a222c226163746f72223a2266697874757265222c22616374696f6e223a2264697363617264222c22726f757465223a22222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22696473223a5b2230316d62347964647a307164387164306b6d7a327874706d3937225d2c22737461747573223a22646c71227d7d	\N
\\x6175646974	\\x30316d6234796465303673647035617335717762776130717134	9	\\x00000000000000007b226964223a2230316d6234796465303673647035617335717762776130717134222c2274696d65223a22323032362d31322d33315430323a32313a31302e3533345a222c226163746f72223a2266697874757265222c22616374696f6e223a2263616e63656c222c22726f757465223a226f6e6365222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22696473223a5b2230316d623479646530343739766e61716a376e66336732323579225d7d7d	\N
\\x6175646974	\\x30316d6234796465313437307962386a7973376a65646a676735	13	\\x00000000000000007b226964223a2230316d6234796465313437307962386a7973376a65646a676735222c2274696d65223a22323032362d31322d33315430323a32313a31302e3536345a222c226163746f72223a2266697874757265222c22616374696f6e223a227265706c6179222c22726f757465223a226f6e6365222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22626f64795f656469746564223a747275652c22686561646572735f656469746564223a747275652c22696473223a5b2230316d6234796465306274713968356133393762766377667833225d7d7d	\N
\\x6175646974	\\x30316d6234796465323935683737777674777a74683337306734	22	\\x00000000000000007b226964223a2230316d6234796465323935683737777674777a74683337306734222c2274696d65223a22323032362d31322d33315430323a32313a31302e3630315a222c226163746f72223a2266697874757265222c22616374696f6e223a227061757365222c22726f757465223a226d61696c222c22636f756e74223a302c2261646472657373223a223132372e302e302e31227d	\N
\\x6175646974	\\x30316d623479646533336335306d37636a6861776d6a67767630	35	\\x00000000000000007b226964223a2230316d623479646533336335306d37636a6861776d6a67767630222c2274696d65223a22323032362d31322d33315430323a32313a31302e3632375a222c226163746f72223a2266697874757265222c22616374696f6e223a227061757365222c22726f757465223a22746f6c64222c22636f756e74223a302c2261646472657373223a223132372e302e302e31227d	\N
\\x6175646974	\\x30316d6234796465347774687676676464687732686478657373	51	\\x00000000000000007b226964223a2230316d6234796465347774687676676464687732686478657373222c2274696d65223a22323032362d31322d33315430323a32313a31302e3638345a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f707574222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a22776f726b696e67227d7d	\N
\\x6175646974	\\x30316d62347964653530366a776a73626371636767367133786a	53	\\x00000000000000007b226964223a2230316d62347964653530366a776a73626371636767367133786a222c2274696d65223a22323032362d31322d33315430323a32313a31302e3638385a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f707574222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a22726f7461746564227d7d	\N
\\x6175646974	\\x30316d6234796465353230376562346d64776b626a7179776835	55	\\x00000000000000007b226964223a2230316d6234796465353230376562346d64776b626a7179776835222c2274696d65223a22323032362d31322d33315430323a32313a31302e36395a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f707574222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a226661696c696e67227d7d	\N
\\x6175646974	\\x30316d6234796465353378323771663136676a736b636a656a34	57	\\x00000000000000007b226964223a2230316d6234796465353378323771663136676a736b636a656a34222c2274696d65223a22323032362d31322d33315430323a32313a31302e3639315a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f707574222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a22676f6e65227d7d	\N
\\x6175646974	\\x30316d62347964653539726178736637737773776d7676393464	59	\\x00000000000000007b226964223a2230316d62347964653539726178736637737773776d7676393464222c2274696d65223a22323032362d31322d33315430323a32313a31302e3639375a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f707574222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a2264697361626c6564227d7d	\N
\\x6175646974	\\x30316d623479646535623166796230773873703333746263797a	61	\\x00000000000000007b226964223a2230316d623479646535623166796230773873703333746263797a222c2274696d65223a22323032362d31322d33315430323a32313a31302e3639395a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f707574222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a2264656c65746564227d7d	\N
\\x656e64706f696e7473	\\x686f6f6b732f73686f7274	62	\\x000000000000000001f4efdafb98d19af6310461636d6516687474703a2f2f3132372e302e302e313a34323439330b73686f72742e2a20616c6c0877687365635f5951000000808080808080a0ff80010000000000020a582d456e64706f696e740573686f7274	\N
\\x6175646974	\\x30316d6234796465356a646b78726866776b3538303638726370	63	\\x00000000000000007b226964223a2230316d6234796465356a646b78726866776b3538303638726370222c2274696d65223a22323032362d31322d33315430323a32313a31302e3730365a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f707574222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a2273686f7274227d7d	\N
\\x656e64706f696e7473	\\x686f6f6b732f726f7461746564	64	\\x000000000000000001ba999cea98d19af6310461636d6516687474703a2f2f3132372e302e302e313a34323439330d726f74617465642e2a20616c6c3277687365635f2b312b576e6f30504e4e486e7071716b6174787a6c62374e5a512f5363636576644b7562305677677245633d000000808080808080a0ff80010000000000020a582d456e64706f696e7407726f74617465643277687365635f7131747867417764787139415852546a7532395374394e454e45373766385874304e4d6377692f687841633de6e2c0fdc06a	\N
\\x6175646974	\\x30316d6234796465356b79366131703430617833387730627672	65	\\x00000000000000007b226964223a2230316d6234796465356b79366131703430617833387730627672222c2274696d65223a22323032362d31322d33315430323a32313a31302e3730375a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f726f746174655f736563726574222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a22726f7461746564227d7d	\N
\\x656e64706f696e7473	\\x686f6f6b732f64697361626c6564	68	\\x000000000000000001e8e4eaf198d19af6310461636d6516687474703a2f2f3132372e302e302e313a34323439330e64697361626c65642e2a20616c6c3277687365635f7662465261626f58776f6649756d7973614334556f59486f45636a546c363342706e694c30522f3938696b3d066d616e75616c0000808080808080a0ff80010000000000020a582d456e64706f696e740864697361626c6564	\N
\\x6175646974	\\x30316d623479646535786332307665716e303671717462383570	69	\\x00000000000000007b226964223a2230316d623479646535786332307665716e303671717462383570222c2274696d65223a22323032362d31322d33315430323a32313a31302e3731375a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f64697361626c65222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a2264697361626c6564227d7d	\N
\\x656e64706f696e7473	\\x686f6f6b732f64656c65746564	76	\N	2027-01-30 02:21:10.739067+00
\\x6175646974	\\x30316d6234796465366b6a72393065703135336b68633135326a	77	\\x00000000000000007b226964223a2230316d6234796465366b6a72393065703135336b68633135326a222c2274696d65223a22323032362d31322d33315430323a32313a31302e3733395a222c226163746f72223a2266697874757265222c22616374696f6e223a22656e64706f696e745f64656c657465222c22726f757465223a22686f6f6b73222c22636f756e74223a312c2261646472657373223a223132372e302e302e31222c2273656c656374696f6e223a7b22656e64706f696e74223a2264656c65746564227d7d	\N
\\x6175646974	\\x30316d6234796465376167743165653273717166776b326a6b71	83	\\x00000000000000007b226964223a2230316d6234796465376167743165653273717166776b326a6b71222c2274696d65223a22323032362d31322d33315430323a32313a31302e3736325a222c226163746f72223a2266697874757265222c22616374696f6e223a227061757365222c22726f757465223a22686f6f6b73222c22636f756e74223a302c2261646472657373223a223132372e302e302e31227d	\N
\\x6175646974	\\x30316d62347964653877776a733231343335787179766b627038	91	\\x00000000000000007b226964223a2230316d62347964653877776a733231343335787179766b627038222c2274696d65223a22323032362d31322d33315430323a32313a31302e3831325a222c226163746f72223a2266697874757265222c22616374696f6e223a227061757365222c22726f757465223a22676974687562222c22636f756e74223a302c2261646472657373223a223132372e302e302e31227d	\N
\\x656e64706f696e7473	\\x686f6f6b732f6661696c696e67	94	\\x000000000000000001ecf28dec98d19af6310461636d6516687474703a2f2f3132372e302e302e313a34323439330d6661696c696e672e2a20616c6c3277687365635f4e7364553269566c50384c30766569753375324f4d6179467035793253686a557052744c6b6e2b43466c4d3d000000808080808080a0ff8001000000fe9190d495f9b106e807020a582d456e64706f696e74076661696c696e67	\N
\\x656e64706f696e7473	\\x686f6f6b732f676f6e65	96	\\x000000000000000001e2b5c2ed98d19af6310461636d6516687474703a2f2f3132372e302e302e313a34323439330a676f6e652e2a20616c6c3277687365635f666375454d36576550692f6d4542556a4642504d5a4a4c7047594f4d6c35536d6e693630646b6e6e535a773d04676f6e650000808080808080a0ff8001000000e6d690d495f9b106b406020a582d456e64706f696e7404676f6e65	\N
\\x73657373696f6e73	\\x61333636353135383530333163663361383935623334306561336630363737396436613435363337393635636538633862356631346564376636386262666536	97	\\x00000000000000007b22737461727465645f6174223a22323032362d31322d33315430323a32313a31302e3935373032393330325a227d	\N
\\x6175646974	\\x30316d62347964656464706b6672616331653479777a356b3174	98	\\x00000000000000007b226964223a2230316d62347964656464706b6672616331653479777a356b3174222c2274696d65223a22323032362d31322d33315430323a32313a31302e3935375a222c226163746f72223a2270617373776f7264222c22616374696f6e223a226c6f67696e222c22726f757465223a22222c22636f756e74223a302c2261646472657373223a223132372e302e302e31227d	\N
\\x656e64706f696e7473	\\x686f6f6b732f776f726b696e67	99	\\x000000000000000001c6f883e198d19af6310461636d6516687474703a2f2f3132372e302e302e313a34323439330d776f726b696e672e2a20616c6c3277687365635f646c575959334d6532716b7a784d74472f34755a346b76625641636a654d5a472b4b43446972656e706a303d000000808080808080a0ff800100a4998ed495f9b106000000020a582d456e64706f696e7407776f726b696e67	\N
\.


-- Data for Name: relay_schema; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.relay_schema (version) FROM stdin;
2
\.


-- Data for Name: responses; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.responses (id, serial, size, status, truncated, header, body) FROM stdin;
01mb4yde35yp7mv3rjfwnjc0qw	38	13	200	f	\\x0000000000000000446174653a205468752c2033312044656320323032362030323a32313a313020474d540d0a436f6e74656e742d547970653a206170706c69636174696f6e2f6f637465742d73747265616d0d0a	\\x00ff2074686520616e73776572
01mb4yde3ebjh7dbq9r6fcptyw	42	4	500	f	\\x0000000000000000436f6e74656e742d547970653a20746578742f706c61696e3b20636861727365743d7574662d380d0a582d436f6e74656e742d547970652d4f7074696f6e733a206e6f736e6966660d0a446174653a205468752c2033312044656320323032362030323a32313a313020474d540d0a	\\x6ec3b60a
\.


-- Data for Name: tallies; Type: TABLE DATA; Schema: relay; Owner: -

COPY relay.tallies (backend, route, status, blocked, count, bytes) FROM stdin;
0	once	discarded	f	1	0
0	mail	queued	f	11	3749
0	github	delivered	f	1	0
0	hooks	queued	f	3	885
0	once	dlq	f	4	1339
0		inbound_key	f	3	0
0	shop	delivered	f	1	0
0	mail	queued	t	4	1220
0	hooks	delivered	f	1	0
0	kept	dlq	f	2	733
0	hooks	dlq	f	4	1066
0	kept	delivered	f	1	428
0	mail	retrying	f	2	618
0		kept	f	1	0
0	once	cancelled	f	1	0
0	once	delivered	f	1	0
0	github	queued	f	1	427
0		dedup_key	f	13	0
0	told	queued	f	5	3641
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


