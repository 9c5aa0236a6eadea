-- Dedup keys, and the ids of vendors' events.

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

-- Deletes up to n of the inbound keys that expire by the given time, soonest first.
CREATE FUNCTION forget_inbound_keys(n bigint, expiring_by timestamptz) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    freed bigint;
BEGIN
    DELETE FROM inbound_keys WHERE key = ANY (ARRAY(
        SELECT key FROM inbound_keys WHERE until <= expiring_by ORDER BY until LIMIT n FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS freed = ROW_COUNT;
    PERFORM tally('inbound_key', -freed);
    RETURN freed;
END $$;

-- Forgets the oldest ids of vendors' events, past the bound if there is one.
CREATE FUNCTION bound_inbound_keys(bound bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF bound IS NOT NULL THEN
        PERFORM forget_inbound_keys(least(sum(count) - bound, 20000)::bigint, 'infinity')
        FROM tallies WHERE status = 'inbound_key' HAVING sum(count) > bound;
    END IF;
END $$;
