-- The running totals that quotas and counts are read from.

CREATE VIEW usage AS
SELECT coalesce(sum(bytes), 0)::bigint AS bytes, coalesce(sum(count) FILTER (WHERE status = 'dedup_key'), 0)::bigint AS keys
FROM tallies;

CREATE VIEW backlog_parts AS
SELECT * FROM backlogs
UNION ALL SELECT route, tenant, endpoint, pending, dead, bytes FROM backlog_changes
UNION ALL SELECT route, ''::bytea, ''::text COLLATE "C", count * (status IN ('queued', 'retrying', 'delivering'))::integer,
    count * (status = 'dlq')::integer, bytes FROM tallies;

-- Counts what the triggers do not: 'dedup_key', 'inbound_key' and 'kept'.
CREATE FUNCTION tally(what text, n bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF n <> 0 THEN
        INSERT INTO tallies AS t VALUES (pg_backend_pid(), '', what, false, n, 0)
        ON CONFLICT ON CONSTRAINT tallies_pkey DO UPDATE SET count = t.count + n;
    END IF;
END $$;

-- What n such jobs add to their partition's totals.
CREATE FUNCTION share_of(route text, tenant bytea, endpoint text, status text, size bigint, n integer) RETURNS backlogs LANGUAGE sql IMMUTABLE
AS $$ SELECT ROW(route, tenant, endpoint, n * (status IN ('queued', 'retrying', 'delivering'))::integer, n * (status = 'dlq')::integer, n * size)::backlogs $$;

CREATE FUNCTION tally_backlogs(moves backlogs[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO backlog_changes AS b
    SELECT m.route, p.tenant, p.endpoint, sum(n * pending), sum(n * dead), sum(n * bytes), pg_backend_pid()
    FROM unnest(moves) m, LATERAL (VALUES (m.tenant, m.endpoint, 1), ('', '', -1)) p (tenant, endpoint, n)
    GROUP BY m.route, p.tenant, p.endpoint
    HAVING (sum(n * pending), sum(n * dead), sum(n * bytes)) <> (0, 0, 0)
    ON CONFLICT ON CONSTRAINT backlog_changes_pkey DO UPDATE
    SET pending = b.pending + excluded.pending, dead = b.dead + excluded.dead, bytes = b.bytes + excluded.bytes;
END $$;

-- The function of the three triggers on jobs. Jobs with no tenant and no endpoint cost it one
-- statement. So does a claim or a renewal, which leaves all its jobs delivering and changes no backlog.
CREATE FUNCTION tally_jobs() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE TRIGGER tally_inserts AFTER INSERT ON jobs REFERENCING NEW TABLE AS changed EXECUTE FUNCTION tally_jobs();
CREATE TRIGGER tally_deletes AFTER DELETE ON jobs REFERENCING OLD TABLE AS changed EXECUTE FUNCTION tally_jobs();
CREATE TRIGGER tally_updates AFTER UPDATE ON jobs REFERENCING OLD TABLE AS former NEW TABLE AS changed EXECUTE FUNCTION tally_jobs();

-- Folds up to n changes into backlogs, drops the rows that reach zero, and counts the changes.
CREATE FUNCTION fold_backlogs(n integer) RETURNS bigint LANGUAGE plpgsql AS $$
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
