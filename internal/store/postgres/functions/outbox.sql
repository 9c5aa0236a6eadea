-- Relays drain the outbox by deleting, since its rows commit out of order.

-- Is accept for the jobs made of the given rows, each job a call of its own, and deletes
-- the rows but for those that it refuses. If another relay has taken any of them it
-- takes none, and answers with the ordinal 0. Each of callbacks is stored if the job at
-- the same index of subjects is.
CREATE FUNCTION accept_outbox(batch job_row[], arrivals arrival_row[], keys key_row[], seqs bigint[], callbacks job_row[], subjects integer[])
RETURNS TABLE (ordinal integer, reason text, holder_id text, holder_status text) LANGUAGE plpgsql AS $$
DECLARE
    unstored integer[] := '{}';
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), -4);
    IF (SELECT count(*) FROM outbox WHERE seq = ANY (seqs)) < cardinality(seqs) THEN
        RETURN QUERY SELECT 0, 'taken', NULL, NULL;
        RETURN;
    END IF;
    FOR ordinal, reason, holder_id, holder_status IN SELECT * FROM accept(batch, arrivals, keys, '{}') LOOP
        IF reason <> 'duplicate' THEN
            seqs[ordinal] := NULL;
        END IF;
        unstored := unstored || ordinal;
        RETURN NEXT;
    END LOOP;
    IF cardinality(callbacks) > 0 THEN
        PERFORM store_jobs(callbacks, ARRAY(SELECT subject = ANY (unstored) FROM unnest(subjects) subject));
    END IF;
    DELETE FROM outbox WHERE seq = ANY (seqs);
END $$;
