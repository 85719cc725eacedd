-- One row, which names the newest commit and is the writers' lock. A dump restores tables in order of name,
-- so from its first step until pawl_log is back, this row disagrees with the log and nothing is served.
-- So every table that changes has a name between the two.
CREATE TABLE IF NOT EXISTS pawl_anchor (
    id      tinyint        PRIMARY KEY,
    seq     bigint         NOT NULL,
    token   bigint         NOT NULL,
    lineage varbinary(255) NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS pawl_changes (
    revision        bigint   NOT NULL,
    ordinal         integer  NOT NULL,
    create_revision bigint   NOT NULL,
    version         bigint   NOT NULL,
    lease           bigint   NOT NULL,
    prev_revision   bigint   NOT NULL,
    prev_ordinal    integer  NOT NULL,
    `key`           longblob NOT NULL,
    value           longblob NOT NULL,
    PRIMARY KEY (revision, ordinal)
) ENGINE = InnoDB;

-- What the changes before this one replaced has been deleted.
CREATE TABLE IF NOT EXISTS pawl_cursor (
    id       tinyint PRIMARY KEY,
    revision bigint  NOT NULL,
    ordinal  integer NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS pawl_leases (
    id       bigint PRIMARY KEY,
    ttl      bigint NOT NULL,
    -- Milliseconds since 1970.
    deadline bigint NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS pawl_log (
    seq      bigint PRIMARY KEY,
    token    bigint NOT NULL,
    revision bigint NOT NULL,
    floor    bigint NOT NULL,
    -- How many rows the commit added to pawl_changes, and the size of their values.
    changes  bigint NOT NULL,
    bytes    bigint NOT NULL,
    leases   longblob
) ENGINE = InnoDB;

-- Creating a table is no part of a transaction, so the store exists only once this one has its row.
CREATE TABLE IF NOT EXISTS pawl_meta (
    version   integer PRIMARY KEY,
    -- The last id in the table kine of this database when the store was seeded, or 0.
    kine_head bigint  NOT NULL
) ENGINE = InnoDB
