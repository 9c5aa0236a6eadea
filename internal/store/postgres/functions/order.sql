-- Order keys. The column "lane" is an order key's digest.

-- A sequence number is drawn before its commit, so two relays could commit one
-- lane's jobs out of order. Drawing it under the lane's lock rules that out.
-- Lanes share 1,024 locks, to stay within the server's lock table.
CREATE FUNCTION lock_lanes(lanes uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    n integer;
BEGIN
    FOR n IN SELECT DISTINCT uuid_hash(l) & 1023 FROM unnest(lanes) l WHERE l IS NOT NULL ORDER BY 1 LOOP
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), n);
    END LOOP;
END $$;

-- Unblocks the first job of each lane. The caller holds the lanes.
CREATE FUNCTION advance_lanes(lanes uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(lanes) = 0 THEN
        RETURN;
    END IF;
    UPDATE jobs SET blocked = false, run_at = greatest(due, clock_timestamp())
    WHERE blocked AND id = ANY (ARRAY(
        SELECT (SELECT id FROM jobs WHERE lane = l AND status IN ('queued', 'retrying', 'delivering') ORDER BY seq LIMIT 1)
        FROM unnest(lanes) l));
END $$;

CREATE FUNCTION lanes_of(ids text[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN array_remove(ARRAY(SELECT DISTINCT lane FROM jobs WHERE id = ANY (ids)), NULL);
END $$;
