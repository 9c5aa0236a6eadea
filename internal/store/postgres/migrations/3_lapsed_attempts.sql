-- An attempt whose lease runs out is recorded by the sweep, which cannot add to a job's
-- attempts, since those may be encrypted. They are joined when the job is read.
ALTER TABLE jobs
    ADD leased_at       timestamptz, -- null unless delivering
    ADD lapsed_attempts jsonb;       -- since the job was last settled

-- A relay of version 2 that is still running can no longer settle, so it must not go on renewing its leases.
DO $$
BEGIN
    IF (SELECT version FROM relay_schema) > 0 THEN -- a new schema has none, and an app may use the name
        DROP FUNCTION IF EXISTS renew;
    END IF;
END $$;
