-- Version 2 loads this type as it connects, so without it a relay that is still running answers 503.
-- Else it would fill the other types by position with its own fields, and crash or store nonsense.
DO $$
BEGIN
    IF (SELECT version FROM relay_schema) > 0 THEN -- a new schema has none, and an app may use the name
        DROP TYPE IF EXISTS death_row CASCADE;
    END IF;
END $$;
