-- Version 3: one table of dedup keys, and totals that say what holds the room.

-- A key's kind is what it is tallied as. A lapsed one is past its window and has a job
-- that waits or is dead; its until says only when the sweep looks at it again.
ALTER TABLE dedup_keys ADD kind text COLLATE "C" NOT NULL DEFAULT 'dedup_key'; -- or 'inbound_key' or 'lapsed_key'
ALTER TABLE dedup_keys ALTER kind DROP DEFAULT;
DROP INDEX dedup_keys_expiry;
INSERT INTO dedup_keys SELECT key, content, until, holder, 'inbound_key' FROM inbound_keys;
DROP TABLE inbound_keys;

-- Earlier versions forgot such keys, and their content. Zeros match any content.
WITH lapsed AS (
    INSERT INTO dedup_keys
    SELECT dedup_key, '00000000-0000-0000-0000-000000000000', now(), id, 'lapsed_key' FROM jobs
    WHERE dedup_key IS NOT NULL AND status IN ('queued', 'retrying', 'delivering', 'dlq') ORDER BY id DESC
    ON CONFLICT DO NOTHING RETURNING key)
INSERT INTO tallies SELECT 0, '', 'lapsed_key', false, count(*), 0 FROM lapsed HAVING count(*) > 0;
CREATE INDEX dedup_keys_expiry ON dedup_keys (kind, until);

-- These two are parts of bytes. The rest is that of waiting jobs.
ALTER TABLE backlogs ADD dead_bytes bigint NOT NULL DEFAULT 0, ADD kept_bytes bigint NOT NULL DEFAULT 0;
ALTER TABLE backlog_changes ADD dead_bytes bigint NOT NULL DEFAULT 0, ADD kept_bytes bigint NOT NULL DEFAULT 0;
INSERT INTO backlogs
SELECT j.route, p.tenant, p.endpoint, 0, 0, 0, sum(n * size * (status = 'dlq')::integer), sum(n * size * (status = 'delivered')::integer)
FROM jobs j, LATERAL (VALUES (j.tenant, j.endpoint, 1), ('', '', -1)) p (tenant, endpoint, n)
WHERE size > 0 AND status IN ('dlq', 'delivered') AND (j.tenant <> '' OR j.endpoint <> '')
GROUP BY j.route, p.tenant, p.endpoint
ON CONFLICT ON CONSTRAINT backlogs_pkey DO UPDATE SET dead_bytes = excluded.dead_bytes, kept_bytes = excluded.kept_bytes;

INSERT INTO tallies
SELECT 0, '', 'endpoint', false, 0, sum(length(key) + length(value)) FROM records WHERE name = 'endpoints' AND value IS NOT NULL HAVING count(*) > 0;

DO $$
BEGIN
    IF (SELECT version FROM relay_schema) > 0 THEN -- a new schema has none, and an app may use the name
        DROP FUNCTION IF EXISTS forget_inbound_keys;
    END IF;
END $$;
