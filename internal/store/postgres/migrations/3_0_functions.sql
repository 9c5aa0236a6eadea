-- Version 3 has its functions apart from its migrations. This drops what earlier
-- versions had under names that are no longer in use.
DO $$
BEGIN
    IF (SELECT version FROM relay_schema) > 0 THEN -- a new schema has none, and an app may use these names
        DROP FUNCTION IF EXISTS tally_keys, add_jobs, enqueue, front, next_due, lock_due, claim, settle, cancel,
            lock_dead, discard, replay, replay_1, import;
        DROP VIEW IF EXISTS whole_jobs;
        DROP TYPE IF EXISTS new_job, settlement, revival CASCADE;
    END IF;
END $$;

DROP TABLE fronts;
