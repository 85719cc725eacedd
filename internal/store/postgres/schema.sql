CREATE TABLE pawl_meta (
    version   integer NOT NULL,
    -- The last id in the table kine of this database when the store was seeded, or 0.
    kine_head bigint  NOT NULL
);

-- What was replaced below this revision has been deleted.
CREATE TABLE pawl_sweep (revision bigint NOT NULL);

-- Commits only ever add rows, so a long snapshot such as pg_dump's slows none of them.
CREATE TABLE pawl_log (
    seq            bigint PRIMARY KEY,
    token          bigint NOT NULL,
    first_revision bigint NOT NULL,
    revision       bigint NOT NULL,
    floor          bigint NOT NULL,
    lineage        text   NOT NULL,
    leases         jsonb
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- Values that fit in a page stay in it, uncompressed.
CREATE TABLE pawl_changes (
    revision        bigint  NOT NULL,
    create_revision bigint  NOT NULL,
    version         bigint  NOT NULL,
    lease           bigint  NOT NULL,
    prev_revision   bigint  NOT NULL,
    ordinal         integer NOT NULL,
    prev_ordinal    integer NOT NULL,
    key             bytea   NOT NULL,
    value           bytea   NOT NULL,
    PRIMARY KEY (revision, ordinal)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05);

-- Rows are found only by revision. By default, each ANALYZE would copy 30,000 of them and sort every column.
ALTER TABLE pawl_changes
    ALTER revision SET STATISTICS 10, ALTER ordinal SET STATISTICS 10, ALTER version SET STATISTICS 10,
    ALTER prev_revision SET STATISTICS 10, ALTER prev_ordinal SET STATISTICS 10,
    ALTER create_revision SET STATISTICS 0, ALTER lease SET STATISTICS 0, ALTER key SET STATISTICS 0, ALTER value SET STATISTICS 0;

CREATE TABLE pawl_leases (
    id       bigint PRIMARY KEY,
    ttl      bigint NOT NULL,
    -- Milliseconds since 1970.
    deadline bigint NOT NULL
);

-- A dump holds the query and not its result, so each restore draws a new number.
-- It does that last, and until then the view cannot be read.
CREATE MATERIALIZED VIEW pawl_identity AS SELECT (random() * 1e15)::bigint AS id;

-- The work is in functions because their plans are cached without any state in
-- the client's connection. They forbid the plans that suit only the empty
-- tables that they are first made for.

CREATE FUNCTION pawl_check_version(wanted integer) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    stored integer := (SELECT version FROM pawl_meta);
BEGIN
    IF stored <> wanted THEN
        RAISE EXCEPTION 'the schema has changed' USING ERRCODE = 'PW001', DETAIL = stored;
    END IF;
END $$;

CREATE FUNCTION pawl_lock() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A holder that has stopped is thrown out before those behind it give up.
    -- Neither limit touches a commit that waits for its synchronous standby.
    PERFORM set_config('idle_in_transaction_session_timeout', '3s', true),
            set_config('lock_timeout', '5s', true),
            CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END,
            pg_advisory_xact_lock(1885435756);
END $$;

-- Stores a commit if its parent is the head. Only a caller that has seen the fork may write across one.
CREATE FUNCTION pawl_append(
    schema_version integer, across_fork boolean,
    parent bigint, new_seq bigint, new_token bigint, first_revision bigint, last_revision bigint, new_floor bigint,
    revisions bigint[], create_revisions bigint[], versions bigint[], key_leases bigint[], prev_revisions bigint[],
    ordinals integer[], prev_ordinals integer[], keys bytea[], vals bytea[],
    lease_changes jsonb, ended bigint[], lease_ids bigint[], ttls bigint[], deadlines bigint[]
) RETURNS boolean LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    head record;
    current_lineage text := pawl_lineage();
BEGIN
    PERFORM pawl_lock(), pawl_check_version(schema_version);
    -- This statement's snapshot is taken after the lock. Under a stricter
    -- default isolation it is not, and the primary key refuses the row instead.
    SELECT seq, token, lineage INTO head FROM pawl_log ORDER BY seq DESC LIMIT 1;
    IF NOT FOUND OR head.seq + 1 <> new_seq OR head.token <> parent OR (head.lineage <> current_lineage AND NOT across_fork) THEN
        RETURN false;
    END IF;
    INSERT INTO pawl_log VALUES (new_seq, new_token, first_revision, last_revision, new_floor, current_lineage, lease_changes);
    INSERT INTO pawl_changes
    SELECT unnest(revisions), unnest(create_revisions), unnest(versions), unnest(key_leases), unnest(prev_revisions),
           unnest(ordinals), unnest(prev_ordinals), unnest(keys), unnest(vals);
    IF lease_changes IS NOT NULL THEN
        DELETE FROM pawl_leases WHERE id = ANY (ended || lease_ids);
        INSERT INTO pawl_leases SELECT * FROM unnest(lease_ids, ttls, deadlines);
    END IF;
    RETURN true;
END $$;

-- Returns the head (kind h), then each commit from after_seq on (c) with the changes (k) of all
-- but that first one. Being stable, it reads them all from the caller's snapshot.
CREATE FUNCTION pawl_pull(schema_version integer, after_seq bigint, max_commits integer)
RETURNS TABLE (kind text, seq bigint, token bigint, revision bigint, floor bigint, forked boolean, clock timestamptz, leases jsonb,
               key bytea, ordinal integer, create_revision bigint, version bigint, lease bigint, value bytea)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    entry pawl_log;
    -- Bytes, with an allowance for each row. The caller may hold the writers' lock.
    budget bigint := 8 * 1024 * 1024;
BEGIN
    PERFORM pawl_check_version(schema_version);
    SELECT * INTO STRICT entry FROM pawl_log l ORDER BY l.seq DESC LIMIT 1;
    kind := 'h'; seq := entry.seq; token := entry.token; revision := entry.revision; floor := entry.floor;
    forked := entry.lineage <> pawl_lineage(); clock := clock_timestamp();
    ordinal := 0; create_revision := 0; version := 0; lease := 0;
    RETURN NEXT;
    kind := 'c';
    IF entry.seq = after_seq THEN
        RETURN NEXT;
        RETURN;
    END IF;
    FOR entry IN SELECT * FROM pawl_log l WHERE l.seq BETWEEN after_seq AND after_seq + max_commits ORDER BY l.seq LOOP
        seq := entry.seq; token := entry.token; revision := entry.revision; floor := entry.floor; leases := entry.leases;
        RETURN NEXT;
        CONTINUE WHEN entry.seq = after_seq;
        RETURN QUERY
        SELECT 'k', seq, token, c.revision, floor, forked, clock, NULL::jsonb, c.key, c.ordinal, c.create_revision, c.version, c.lease, c.value
        FROM pawl_changes c WHERE c.revision BETWEEN entry.first_revision AND entry.revision ORDER BY c.revision, c.ordinal;
        budget := budget - (SELECT coalesce(sum(octet_length(c.value) + 1024), 0) FROM pawl_changes c
                            WHERE c.revision BETWEEN entry.first_revision AND entry.revision);
        EXIT WHEN budget <= 0;
    END LOOP;
END $$;
