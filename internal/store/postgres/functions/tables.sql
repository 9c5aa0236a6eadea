-- The rows of store.Tables.

CREATE TYPE table_row AS (name bytea, key bytea, version bigint, value bytea);

-- Writes each row whose version is still the one given, 0 for none, and says which
-- it wrote. The lock makes versions commit in order, so a reader that has seen one
-- has seen all before it.
--
-- The answer is null for a row that would grow past its element of max_bytes.
CREATE FUNCTION put_table_rows(batch table_row[], max_bytes bigint[] DEFAULT '{}') RETURNS boolean[] LANGUAGE plpgsql AS $$
DECLARE
    r       table_row;
    written boolean[] := '{}';
    growth  bigint;
    bound   bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), -5);
    FOREACH r IN ARRAY batch LOOP
        bound := max_bytes[cardinality(written) + 1];
        IF bound > 0 THEN
            growth := table_row_bytes(r.name, r.key, r.value) - coalesce((
                SELECT table_row_bytes(name, key, value) FROM (SELECT * FROM table_rows WHERE key = r.key OFFSET 0) k WHERE name = r.name), 0);
            IF growth > 0 AND (SELECT bytes FROM usage) + growth > bound THEN
                written := array_append(written, NULL);
                CONTINUE;
            END IF;
        END IF;
        INSERT INTO table_rows
        SELECT r.name, r.key, nextval('sequence_numbers'), r.value, CASE WHEN r.value IS NULL THEN now() + interval '30 days' END
        WHERE r.version = coalesce((
            SELECT version FROM (SELECT * FROM table_rows WHERE key = r.key OFFSET 0) k WHERE name = r.name AND value IS NOT NULL), 0)
        ON CONFLICT (name, key) DO UPDATE SET version = excluded.version, value = excluded.value, goes_at = excluded.goes_at;
        written := array_append(written, FOUND);
    END LOOP;
    DELETE FROM table_rows WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM table_rows WHERE goes_at <= now() ORDER BY goes_at LIMIT 2 * cardinality(batch)));
    RETURN written;
END $$;
