-- send refuses every unknown X-Relay-* header, so it has no more need to tell near misses.
DO $$
BEGIN
    IF (SELECT version FROM relay_schema) > 1 THEN -- before that, these names could only be an app's
        DROP FUNCTION IF EXISTS is_near, nearest_control;
    END IF;
END $$;
