-- The jobs that bulk actions hold back, about a thousand to a row. No row of jobs
-- says so, and thus nothing needs undoing when a relay dies.
CREATE TABLE held_back (
    action   bigint,
    first_id text COLLATE "C",
    last_id  text COLLATE "C" NOT NULL,
    until    timestamptz NOT NULL,
    ids      text[] COLLATE "C" NOT NULL,
    PRIMARY KEY (action, first_id)
);
CREATE INDEX held_back_until ON held_back (until);
CREATE INDEX held_back_by_id ON held_back (last_id, first_id);
-- Not compressed, since a claim reads a row's ids for each job that may be among them.
ALTER TABLE held_back ALTER ids SET STORAGE EXTERNAL;
