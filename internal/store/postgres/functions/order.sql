-- Order keys. The column order_digest stands for a job's order key and its partition.

-- A sequence number is drawn before its commit, so two relays could commit one
-- order key's jobs out of order. Drawing it under the key's lock rules that out.
-- Order keys share 1,024 locks, to stay within the server's lock table.
CREATE FUNCTION lock_order_keys(order_digests uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    n integer;
BEGIN
    FOR n IN SELECT DISTINCT uuid_hash(digest) & 1023 FROM unnest(order_digests) digest WHERE digest IS NOT NULL ORDER BY 1 LOOP
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), n);
    END LOOP;
END $$;

-- Unblocks the first job of each order key. The caller has locked them.
CREATE FUNCTION advance_order_keys(order_digests uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(order_digests) = 0 THEN
        RETURN;
    END IF;
    UPDATE jobs SET blocked = false, run_at = greatest(due, clock_timestamp())
    WHERE blocked AND id = ANY (ARRAY(
        SELECT (SELECT id FROM jobs WHERE order_digest = digest AND status IN ('queued', 'retrying', 'delivering') ORDER BY seq LIMIT 1)
        FROM unnest(order_digests) digest));
END $$;

CREATE FUNCTION order_digests_of(ids text[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN array_remove(ARRAY(SELECT DISTINCT order_digest FROM jobs WHERE id = ANY (ids)), NULL);
END $$;
