-- The tables are private to gmpd. Applications use enqueue() and the views.
--
-- Times are nanoseconds since the epoch, and phases are those of enum job_phase. Names are bytea, so that
-- neither the database's encoding nor its collation has a say in them.

CREATE SEQUENCE gmpd.job_ids;

CREATE TABLE gmpd.jobs (
    id bigint PRIMARY KEY,
    submitted_at bigint NOT NULL,
    timeout_ns bigint NOT NULL DEFAULT 0,
    delay_ns bigint NOT NULL DEFAULT 0,
    memory bigint NOT NULL DEFAULT 0,
    uid bigint NOT NULL DEFAULT 65534,
    submission bigint NOT NULL DEFAULT 0,
    node bigint NOT NULL DEFAULT 0,
    due_at bigint NOT NULL DEFAULT 0,
    started_at bigint NOT NULL DEFAULT 0,
    finished_at bigint NOT NULL DEFAULT 0,
    cpu_ns bigint NOT NULL DEFAULT 0,
    peak_memory bigint NOT NULL DEFAULT 0,
    output_size bigint NOT NULL DEFAULT 0,
    output_dropped bigint NOT NULL DEFAULT 0,
    priority integer NOT NULL,
    max_attempts integer NOT NULL,
    millicpus integer NOT NULL DEFAULT 0,
    attempts integer NOT NULL DEFAULT 0,
    attempts_spent integer NOT NULL DEFAULT 0,
    starts integer NOT NULL DEFAULT 0,
    blockers integer NOT NULL DEFAULT 0,
    exit_code integer NOT NULL DEFAULT -1,
    phase smallint NOT NULL,
    suspicions smallint NOT NULL DEFAULT 0,
    lone_deaths smallint NOT NULL DEFAULT 0,
    apart smallint NOT NULL DEFAULT 0,
    cancelling smallint NOT NULL DEFAULT 0,
    at_most_once smallint NOT NULL,
    streamed smallint NOT NULL DEFAULT 0,
    queue bytea NOT NULL,
    type bytea NOT NULL,
    batch bytea,
    unique_key bytea,
    digest bytea, -- of the batch and the work, if the job came with a submission
    error bytea,
    directory bytea NOT NULL,
    parents bytea NOT NULL DEFAULT '', -- ids of eight bytes, big-endian
    args bytea NOT NULL,
    env bytea NOT NULL,
    input bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_index_cleanup = on, vacuum_truncate = off);

CREATE INDEX jobs_ready ON gmpd.jobs (queue, type, apart, priority DESC, id) WHERE phase = 1;
CREATE INDEX jobs_ranked ON gmpd.jobs (queue, type, apart, id) WHERE phase = 1 AND priority <> 0;
CREATE INDEX jobs_due ON gmpd.jobs (phase, due_at, id) WHERE phase > 1;
CREATE INDEX jobs_large ON gmpd.jobs (phase, due_at, id)
WHERE phase > 4 AND length(args) + length(env) + length(input) >= 1024;
CREATE INDEX jobs_queue ON gmpd.jobs (queue, id);
CREATE INDEX jobs_batch ON gmpd.jobs (batch, id) WHERE batch IS NOT NULL;
CREATE INDEX jobs_item ON gmpd.jobs (digest, submission) WHERE digest IS NOT NULL;
CREATE UNIQUE INDEX jobs_unique ON gmpd.jobs (unique_key) WHERE unique_key IS NOT NULL AND phase < 5;

CREATE TABLE gmpd.edges (parent bigint, child bigint, PRIMARY KEY (parent, child));

CREATE TABLE gmpd.output (
    job bigint,
    start bigint,
    attempt integer,
    stream smallint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (job, attempt, start)
);
CREATE INDEX output_held ON gmpd.output (job, attempt) WHERE length(data) > 0;
-- Compressing it would take the database's CPU, which all daemons share.
ALTER TABLE gmpd.output ALTER data SET STORAGE EXTERNAL;

-- A name's counts are the sum of its rows, so that no writer waits for another: see tally().
CREATE TABLE gmpd.counts (
    ready bigint NOT NULL DEFAULT 0,
    delayed bigint NOT NULL DEFAULT 0,
    blocked bigint NOT NULL DEFAULT 0,
    running bigint NOT NULL DEFAULT 0,
    succeeded bigint NOT NULL DEFAULT 0,
    failed bigint NOT NULL DEFAULT 0,
    cancelled bigint NOT NULL DEFAULT 0,
    scope smallint NOT NULL, -- an enum store_scope, or 2 for the bytes of output, in `ready`
    name bytea NOT NULL,
    enqueued boolean NOT NULL DEFAULT false -- by an application
) WITH (fillfactor = 50, vacuum_index_cleanup = on, vacuum_truncate = off);
CREATE INDEX counts_name ON gmpd.counts (scope, name) WITH (deduplicate_items = off);

-- The empty name stands for every queue.
CREATE TABLE gmpd.pauses (queue bytea PRIMARY KEY);

CREATE TABLE gmpd.named_values (key bytea PRIMARY KEY, value bigint NOT NULL) WITH (fillfactor = 50);

CREATE TABLE gmpd.nodes (
    id bigint PRIMARY KEY,
    started_at bigint NOT NULL,
    seen_at bigint NOT NULL,
    lease_ends_at bigint NOT NULL,
    millicpus integer NOT NULL,
    running integer NOT NULL,
    max_running integer NOT NULL,
    draining smallint NOT NULL,
    host bytea NOT NULL,
    types bytea NOT NULL
) WITH (fillfactor = 20);

-- Each daemon's last commit, for when the connection is lost before the answer comes.
CREATE TABLE gmpd.commits (
    writer bigint PRIMARY KEY,
    serial bigint NOT NULL,
    closed bigint NOT NULL, -- no transaction up to this one may commit any more
    seen_at bigint NOT NULL
) WITH (fillfactor = 20);

CREATE FUNCTION gmpd.nanoseconds(span interval) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN (extract(epoch FROM span) * 1000000000)::bigint;

CREATE FUNCTION gmpd.clock() RETURNS bigint LANGUAGE sql
RETURN (extract(epoch FROM clock_timestamp()) * 1000000000)::bigint;

CREATE FUNCTION gmpd.moment(ns bigint) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN to_timestamp(nullif(ns, 0) / 1e9);

-- Merges the change, and every row of its name that nobody else holds, into one row.
CREATE FUNCTION gmpd.tally(its_scope bigint, its_name bytea, change bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    held tid[];
    n bigint[];
BEGIN
    SELECT array_agg(ctid),
           ARRAY[change[1] + sum(ready), change[2] + sum(delayed), change[3] + sum(blocked),
                 change[4] + sum(running), change[5] + sum(succeeded), change[6] + sum(failed),
                 change[7] + sum(cancelled)]
    INTO held, n
    FROM (SELECT ctid, * FROM gmpd.counts WHERE scope = its_scope AND name = its_name
          FOR UPDATE SKIP LOCKED) AS unheld;

    IF held IS NULL THEN
        INSERT INTO gmpd.counts
        VALUES (change[1], change[2], change[3], change[4], change[5], change[6], change[7], its_scope, its_name);
    ELSIF 0 = ALL (n) THEN
        DELETE FROM gmpd.counts WHERE ctid = ANY (held);
    ELSE
        UPDATE gmpd.counts SET (ready, delayed, blocked, running, succeeded, failed, cancelled) =
            (n[1], n[2], n[3], n[4], n[5], n[6], n[7]) WHERE ctid = held[1];
        IF cardinality(held) > 1 THEN
            DELETE FROM gmpd.counts WHERE ctid = ANY (held[2:]);
        END IF;
    END IF;
END $$;

CREATE FUNCTION gmpd.tally_output() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    bytes bigint := (SELECT sum(length(data)) FROM chunks);
BEGIN
    IF bytes > 0 THEN
        PERFORM gmpd.tally(2, '', ARRAY[TG_ARGV[0]::bigint * bytes, 0, 0, 0, 0, 0, 0]);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER added AFTER INSERT ON gmpd.output REFERENCING NEW TABLE AS chunks
EXECUTE FUNCTION gmpd.tally_output('1');
CREATE TRIGGER replacing AFTER UPDATE ON gmpd.output REFERENCING NEW TABLE AS chunks
EXECUTE FUNCTION gmpd.tally_output('1');
CREATE TRIGGER replaced AFTER UPDATE ON gmpd.output REFERENCING OLD TABLE AS chunks
EXECUTE FUNCTION gmpd.tally_output('-1');
CREATE TRIGGER removed AFTER DELETE ON gmpd.output REFERENCING OLD TABLE AS chunks
EXECUTE FUNCTION gmpd.tally_output('-1');

-- Each string with a NUL after it.
CREATE FUNCTION gmpd.pack(strings text[]) RETURNS bytea LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (SELECT string_agg(convert_to(string, 'UTF8') || '\x00'::bytea, '' ORDER BY place)
            FROM unnest(strings) WITH ORDINALITY AS given (string, place));
END $$;

-- It only adds rows, so the caller's transaction holds no daemon up and meets no serialization failure,
-- unless it shares a unique key. NULL means the default. The limits are those of jobs_check_form().
CREATE FUNCTION gmpd.enqueue(
    type text, args text[] DEFAULT NULL, queue text DEFAULT NULL, priority integer DEFAULT NULL,
    batch text DEFAULT NULL, unique_key text DEFAULT NULL, attempts integer DEFAULT NULL,
    timeout interval DEFAULT NULL, delay interval DEFAULT NULL, env text[] DEFAULT NULL,
    input bytea DEFAULT NULL, directory text DEFAULT NULL, at_most_once boolean DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET standard_conforming_strings = on AS $$
#variable_conflict use_column
DECLARE
    job gmpd.jobs;
    holder bigint;
    complaint text;
BEGIN
    job.type := convert_to(type, 'UTF8');
    job.queue := convert_to(coalesce(queue, 'default'), 'UTF8');
    job.batch := convert_to(batch, 'UTF8');
    job.unique_key := convert_to(unique_key, 'UTF8');
    job.directory := convert_to(coalesce(directory, '/'), 'UTF8');
    job.args := coalesce(gmpd.pack(args), '');
    job.env := coalesce(gmpd.pack(env), '');
    job.input := coalesce(input, '');
    job.priority := coalesce(priority, 0);
    job.max_attempts := coalesce(attempts, 1);
    job.at_most_once := coalesce(at_most_once, false)::integer;
    timeout := coalesce(timeout, '0');
    delay := coalesce(delay, '0');

    complaint := CASE
        WHEN coalesce(length(job.type), 0) NOT BETWEEN 1 AND 255 THEN 'a job type must have 1 to 255 bytes'
        WHEN length(job.queue) NOT BETWEEN 1 AND 255 THEN 'a queue name must have 1 to 255 bytes'
        WHEN length(job.batch) NOT BETWEEN 1 AND 255 THEN 'a batch name must have 1 to 255 bytes'
        WHEN length(job.unique_key) NOT BETWEEN 1 AND 255 THEN 'a unique key must have 1 to 255 bytes'
        WHEN array_ndims(args) > 1 OR array_ndims(env) > 1 THEN 'args and env must have one dimension'
        WHEN array_position(args || env, NULL) IS NOT NULL THEN 'an argument or variable cannot be NULL'
        WHEN length(job.args) + length(job.env) + length(job.input) > 8 << 20
            THEN 'a job''s arguments, environment and input may total 8Mi'
        WHEN job.type = 'exec' AND job.args = '' THEN 'exec needs a command to run'
        WHEN substr(job.directory, 1, 1) <> '/' OR length(job.directory) >= 4096
            THEN 'the directory must be an absolute path'
        WHEN job.max_attempts NOT BETWEEN 1 AND 10000 THEN 'attempts must be from 1 to 10000'
        WHEN at_most_once AND job.max_attempts > 1 THEN 'an at-most-once job can have only one attempt'
        WHEN least(timeout, delay) < '0' OR greatest(timeout, delay) > '100 years'
            THEN 'a timeout or delay must be from 0 to 100 years'
    END;
    IF complaint IS NULL AND env IS NOT NULL THEN
        SELECT 'each variable must be NAME=VALUE' INTO complaint FROM unnest(env) AS v WHERE strpos(v, '=') < 2;
    END IF;
    IF complaint IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'gmpd.enqueue: ' || complaint;
    END IF;

    job.id := nextval('gmpd.job_ids');
    job.submitted_at := gmpd.clock();
    job.timeout_ns := greatest(gmpd.nanoseconds(timeout), 0);
    job.delay_ns := greatest(gmpd.nanoseconds(delay), 0);
    job.phase := CASE WHEN job.delay_ns > 0 THEN 2 ELSE 1 END;
    job.due_at := CASE WHEN job.delay_ns > 0 THEN job.submitted_at + job.delay_ns ELSE 0 END;

    -- The job that holds the key may finish between the two statements.
    LOOP
        INSERT INTO gmpd.jobs (id, submitted_at, timeout_ns, delay_ns, due_at, priority, max_attempts, phase,
                               at_most_once, queue, type, batch, unique_key, directory, args, env, input)
        VALUES (job.id, job.submitted_at, job.timeout_ns, job.delay_ns, job.due_at, job.priority,
                job.max_attempts, job.phase, job.at_most_once, job.queue, job.type, job.batch, job.unique_key,
                job.directory, job.args, job.env, job.input)
        ON CONFLICT (unique_key) WHERE unique_key IS NOT NULL AND phase < 5 DO NOTHING;
        EXIT WHEN FOUND;
        SELECT id INTO holder FROM gmpd.jobs WHERE unique_key = job.unique_key AND phase < 5;
        IF FOUND THEN
            RETURN holder;
        END IF;
    END LOOP;

    INSERT INTO gmpd.counts (scope, name, ready, delayed, enqueued)
    SELECT scope, name, (job.phase = 1)::integer, (job.phase = 2)::integer, scope = 0
    FROM (VALUES (0, job.queue), (1, job.batch)) AS names (scope, name) WHERE name IS NOT NULL;
    RETURN job.id;
END $$;

-- Tries the keys, and takes that back. The SET clause makes the timeout end with the call.
CREATE FUNCTION gmpd.is_contested(keys bytea[], milliseconds bigint) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = 0 AS $$
BEGIN
    PERFORM set_config('lock_timeout', milliseconds::text, true);
    INSERT INTO gmpd.jobs (id, submitted_at, priority, max_attempts, phase, at_most_once, queue, type, unique_key,
                           directory, args, env, input)
    SELECT nextval('gmpd.job_ids'), 0, 0, 0, 0, 0, '', '', key, '', '', '', ''
    FROM unnest(keys) AS key WHERE key IS NOT NULL
    ON CONFLICT (unique_key) WHERE unique_key IS NOT NULL AND phase < 5 DO NOTHING;
    RAISE no_data_found;
EXCEPTION
    WHEN no_data_found THEN RETURN false;
    WHEN lock_not_available THEN RETURN true;
END $$;

-- Transactions that notify take turns at syncing their commits. So of those that commit together only one
-- does, and the daemons look again a little later for the rest.
CREATE FUNCTION gmpd.announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.pg_try_advisory_xact_lock(x'676d7064'::integer, 1) THEN
        NOTIFY gmpd;
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON gmpd.counts INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.enqueued) EXECUTE FUNCTION gmpd.announce();

REVOKE ALL ON FUNCTION gmpd.enqueue, gmpd.tally, gmpd.is_contested FROM PUBLIC;

CREATE VIEW gmpd.job_states AS
SELECT id, convert_from(type, 'UTF8') AS type, convert_from(queue, 'UTF8') AS queue,
       convert_from(batch, 'UTF8') AS batch,
       (ARRAY['queued', 'queued', 'queued', 'running', 'succeeded', 'failed', 'cancelled'])[phase] AS state,
       attempts, nullif(exit_code, -1) AS exit_code, encode(error, 'escape') AS error, nullif(node, 0) AS node,
       gmpd.moment(submitted_at) AS submitted_at, gmpd.moment(started_at) AS started_at,
       gmpd.moment(finished_at) AS finished_at
FROM gmpd.jobs;

-- One row for the whole cluster. More daemons would do nothing for a paused queue.
CREATE VIEW gmpd.backlog AS
SELECT coalesce(sum(ready) FILTER (WHERE NOT EXISTS (SELECT FROM gmpd.pauses WHERE queue IN ('', name))),
                0)::bigint AS ready,
       coalesce(sum(running), 0)::bigint AS running
FROM gmpd.counts WHERE scope = 0;
