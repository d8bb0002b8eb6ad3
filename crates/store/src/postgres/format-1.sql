CREATE TABLE toolgate.format (version integer NOT NULL);
INSERT INTO toolgate.format VALUES (0);

-- Committed records that are not yet in the chain. A row holds many.
CREATE TABLE toolgate.inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    replica bigint NOT NULL,
    lines bytea NOT NULL
);

-- A row holds the records from `first` on, each ended by a line feed, and 32 bytes of hash for each.
CREATE TABLE toolgate.journal (first bigint PRIMARY KEY, records bytea NOT NULL, hashes bytea NOT NULL);
ALTER TABLE toolgate.journal ALTER hashes SET STORAGE EXTERNAL;

-- One row, whose lock is the right to add to the chain. It carries the summary of the block that is not yet full.
CREATE TABLE toolgate.head (
    seq bigint NOT NULL,
    hash bytea NOT NULL,
    start_seq bigint NOT NULL,
    start_hash bytea NOT NULL,
    signed bigint NOT NULL,
    earliest bigint NOT NULL,
    latest bigint NOT NULL,
    names bytea NOT NULL
);
ALTER TABLE toolgate.head ALTER names SET STORAGE EXTERNAL;
INSERT INTO toolgate.head
SELECT 0, zeros, 0, zeros, 0, 9223372036854775807, -9223372036854775808, '' FROM decode(repeat('00', 32), 'hex') zeros;

CREATE TABLE toolgate.blocks (
    block bigint PRIMARY KEY,
    earliest bigint NOT NULL,
    latest bigint NOT NULL,
    names bytea NOT NULL
);
ALTER TABLE toolgate.blocks ALTER names SET STORAGE EXTERNAL;

-- A call belongs to its replica, or to none if it has a time `until` which it may stay open.
CREATE TABLE toolgate.open_calls (
    call bytea PRIMARY KEY,
    seq bigint NOT NULL,
    replica bigint NOT NULL,
    until bigint,
    given_up timestamptz
);

-- `place` is the key, shortened if an index could not hold it. A null `value` tells other replicas of a deletion.
CREATE TABLE toolgate.state (
    space text COLLATE "C",
    place bytea,
    key bytea NOT NULL,
    value bytea,
    lane bytea,
    version bigint NOT NULL,
    PRIMARY KEY (space, place)
);
CREATE INDEX ON toolgate.state (lane, version) WHERE lane IS NOT NULL;
CREATE INDEX ON toolgate.state (version) WHERE value IS NULL;

-- The changes since a version can be told only if it is at least `floor`.
CREATE TABLE toolgate.lanes (lane bytea PRIMARY KEY, version bigint NOT NULL, floor bigint NOT NULL);

-- The last commit of each process, so that one which is sent again is applied once.
CREATE TABLE toolgate.replicas (id bigint PRIMARY KEY, commits bigint NOT NULL, seen timestamptz NOT NULL);

-- The last record that the collector has, and who sends the next.
CREATE TABLE toolgate.export (seq bigint NOT NULL, replica bigint, until timestamptz);
INSERT INTO toolgate.export VALUES (0, NULL, NULL);

CREATE TABLE toolgate.notes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    space text COLLATE "C" NOT NULL,
    owner bytea NOT NULL,
    names text[] COLLATE "C" NOT NULL,
    value bytea NOT NULL,
    until timestamptz NOT NULL
);
CREATE INDEX ON toolgate.notes USING gin (names) WITH (fastupdate = off);
-- With a plain `id`, a plan made for the empty table would read this whole index to find one.
CREATE INDEX ON toolgate.notes (owner, (id + 0));
CREATE INDEX ON toolgate.notes (until);

DO $$
DECLARE
    name text;
BEGIN
    -- These stay small and change all the time. Shortening their files would lock them.
    FOREACH name IN ARRAY ARRAY['inbox', 'head', 'open_calls', 'state', 'lanes', 'notes'] LOOP
        EXECUTE format('ALTER TABLE toolgate.%I SET (autovacuum_vacuum_scale_factor = 0.02,
            autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off, toast.vacuum_truncate = off)', name);
    END LOOP;
    BEGIN
        ALTER TABLE toolgate.inbox ALTER lines SET COMPRESSION lz4;
        ALTER TABLE toolgate.journal ALTER records SET COMPRESSION lz4;
    EXCEPTION WHEN feature_not_supported THEN
        -- The other method is too slow for the path of a call.
        ALTER TABLE toolgate.inbox ALTER lines SET STORAGE EXTERNAL;
    END;
END $$;

-- For people: one row for each record. An agent can send a NUL or half of a surrogate pair, and one of those would
-- fail every query that reads `record` as JSON, so `fields` has U+FFFD in their place.
CREATE VIEW toolgate.records AS
SELECT first + n - 1 AS seq, record, substring(hashes FROM n::integer * 32 - 31 FOR 32) AS hash,
    regexp_replace(replace(record, E'\\\\', E'\\u005c'),
        E'\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..', E'\\\\ufffd', 'gi')::json AS fields
FROM toolgate.journal,
    unnest(string_to_array(rtrim(convert_from(records, 'UTF8'), E'\n'), E'\n')) WITH ORDINALITY AS line (record, n);

CREATE FUNCTION toolgate.microseconds(timestamptz) RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT (date_part('epoch', $1) * 1000000)::bigint $$;

-- Every connection of a replica holds this lock.
CREATE FUNCTION toolgate.is_connected(replica bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
        AND classid::bigint = replica >> 31 AND objid::bigint = replica & 2147483647)
$$;

CREATE FUNCTION toolgate.expect_format(known integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stored integer := (SELECT version FROM toolgate.format);
BEGIN
    IF stored IS DISTINCT FROM known THEN
        RAISE 'a newer toolgate wrote it in format %, and this one knows format %; upgrade toolgate', stored, known;
    END IF;
END $$;

-- One commit, in one round trip. It gives the new version of the lanes that it wrote.
CREATE FUNCTION toolgate.write(
    known_format integer, writer bigint, commit_number bigint, is_durable boolean,
    locks bigint[], written_lanes bytea[], parcels bytea[],
    prefix_spaces text[], prefix_places bytea[], prefixes bytea[],
    spaces text[], places bytea[], keys bytea[], contents bytea[], key_lanes bytea[]
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    made bigint := 0;
BEGIN
    PERFORM toolgate.expect_format(known_format);
    IF NOT is_durable THEN
        PERFORM set_config('synchronous_commit', 'off', true);
    END IF;
    IF commit_number IS NOT NULL THEN
        INSERT INTO toolgate.replicas AS r VALUES (writer, commit_number, now())
        ON CONFLICT (id) DO UPDATE SET commits = commit_number, seen = now() WHERE r.commits < commit_number;
        IF NOT FOUND THEN
            RETURN made;
        END IF;
    END IF;
    IF cardinality(locks) > 0 THEN
        PERFORM pg_advisory_xact_lock(id) FROM unnest(locks) id;
    END IF;
    IF cardinality(written_lanes) > 0 THEN
        -- The clock keeps a version from being used again after its lane was deleted, or its commit was lost.
        SELECT greatest(max(version) + 1, toolgate.microseconds(clock_timestamp()),
            toolgate.microseconds(pg_postmaster_start_time()) + 1)
        INTO made FROM toolgate.lanes WHERE lane = ANY (written_lanes);
        INSERT INTO toolgate.lanes SELECT lane, made, made FROM unnest(written_lanes) lane
        ON CONFLICT (lane) DO UPDATE SET version = made;
    END IF;
    FOR i IN 1 .. cardinality(prefixes) LOOP
        -- No UTF-8 text holds the byte ff.
        UPDATE toolgate.state SET value = NULL, version = made
        WHERE space = prefix_spaces[i] AND place >= prefix_places[i] AND place < prefix_places[i] || '\xff'::bytea
            AND substring(key FOR length(prefixes[i])) = prefixes[i] AND value IS NOT NULL;
    END LOOP;
    IF cardinality(keys) > 0 THEN
        INSERT INTO toolgate.state SELECT *, made FROM unnest(spaces, places, keys, contents, key_lanes)
        ON CONFLICT (space, place) DO UPDATE SET value = excluded.value, lane = excluded.lane, version = made;
    END IF;
    -- The ids are drawn under the lanes' locks, so the chain has the order in which each lane changed.
    INSERT INTO toolgate.inbox (replica, lines) SELECT writer, parcel FROM unnest(parcels) parcel;
    RETURN made;
END $$;
