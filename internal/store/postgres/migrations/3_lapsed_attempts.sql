-- An attempt whose lease runs out is recorded by the sweep, which cannot add to a job's
-- attempts, since those may be encrypted. They are joined when the job is read.
ALTER TABLE jobs
    ADD leased_at       timestamptz, -- null unless delivering
    ADD lapsed_attempts jsonb;       -- since the job was last settled
