-- A promotion changes the timeline, and a restored dump the identity. Some hosted servers, such as
-- Aurora, keep the timeline to themselves. There every start of a server counts as a promotion.
CREATE OR REPLACE FUNCTION pawl_lineage() RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    timeline text;
BEGIN
    BEGIN
        timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN OTHERS THEN
        -- A standby may be behind, and so must not be read.
        IF pg_is_in_recovery() THEN
            RAISE;
        END IF;
        timeline := extract(epoch FROM pg_postmaster_start_time());
    END;
    RETURN timeline || '/' || (SELECT id FROM pawl_identity);
END $$;
