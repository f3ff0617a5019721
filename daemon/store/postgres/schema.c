/* schema.c: a new session's settings, and bringing the database's schema up to date.
 *
 * `version` counts the migrations applied; one that has been released never changes. In a rolling update,
 * daemons of the release before go on using the new schema. A migration that would break them must raise
 * `oldest_supported`, and so belongs one release after the change that made it possible.
 */
#include "daemon/store/postgres/internal.h"

#include <inttypes.h>
#include <string.h>

/* Migrations, and waiting for another daemon's, take as long as the tables are large. */
#define MIGRATION_PATIENCE_NS NS_PER_HOUR

static const char SCHEMA_1[] = {
#include "schema-1.inc"
};

static const char *const MIGRATIONS[] = {SCHEMA_1};

/* A queue's size changes by the second, so statistics say little about it. Every statement is written for
 * one index, and these settings leave the planner no other way. A vanished or frozen daemon must not keep
 * its locks: nodes.c fits those timeouts to the lease. */
static const char SETTINGS[] =
    "SET client_encoding = 'UTF8'; SET standard_conforming_strings = on; SET search_path = pg_catalog;"
    "SET default_transaction_isolation = 'read committed';"
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;"
    "SET enable_mergejoin = off; SET enable_memoize = off; SET plan_cache_mode = force_generic_plan;"
    "SET jit = off; SET max_parallel_workers_per_gather = 0;"
    "SET statement_timeout = 0; SET idle_session_timeout = 0; SET tcp_user_timeout = '10s';"
    "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '6s';"
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = "
    "'off'";

/* The schema may have been made beforehand, for a role that may not create one. */
static const char BEGIN_MIGRATION[] =
    "BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(x'676d7064'::integer, 0);"
    "DO $$ BEGIN"
    " IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'gmpd') THEN CREATE SCHEMA gmpd; END IF; "
    "END $$;"
    "CREATE TABLE IF NOT EXISTS gmpd.schema_version AS SELECT 0 AS version, 1 AS oldest_supported";

/* `ret_number`, unless NULL, gets the first value of the last statement. */
static int run_script(struct pg_store *store, const char *sql, int64_t patience_ns, int64_t *ret_number)
{
    if (!PQsendQuery(store->connection, sql))
        return pg_fail(store, NULL);
    TRY(pg_flush(store));
    for (;;) {
        PGresult *result;

        TRY(pg_next_result(store, patience_ns, &result));
        if (!result)
            return 0;
        if (ret_number)
            *ret_number = PQntuples(result) > 0 ? strtoll(PQgetvalue(result, 0, 0), NULL, 10) : 0;
        PQclear(result);
    }
}

static int ask(struct pg_store *store, const char *sql, int64_t *ret_number)
{
    return run_script(store, sql, PG_PATIENCE_NS, ret_number);
}

static int read_version(struct pg_store *store, int64_t *ret_version)
{
    int64_t exists = 0, oldest = 0;

    *ret_version = 0;
    TRY(ask(store, "SELECT 1 FROM pg_tables WHERE schemaname = 'gmpd' AND tablename = 'schema_version'",
            &exists));
    if (!exists)
        return 0;
    TRY(ask(store, "SELECT version FROM gmpd.schema_version", ret_version));
    TRY(ask(store, "SELECT oldest_supported FROM gmpd.schema_version", &oldest));
    if (*ret_version >= 0 && oldest <= (int64_t)ARRAY_SIZE(MIGRATIONS))
        return 0;
    error_set(&store->base.error, -EPROTO,
              "the PostgreSQL store has schema version %" PRId64 ", which this gmpd's %zu cannot use",
              *ret_version, ARRAY_SIZE(MIGRATIONS));
    error_hint(&store->base.error, "Upgrade gmpd.");
    return -EPROTO;
}

static int migrate(struct pg_store *store)
{
    int64_t version;

    TRY(run_script(store, BEGIN_MIGRATION, MIGRATION_PATIENCE_NS, NULL));
    TRY(read_version(store, &version));
    for (; version < (int64_t)ARRAY_SIZE(MIGRATIONS); version++) {
        TRY(run_script(store, MIGRATIONS[version], MIGRATION_PATIENCE_NS, NULL));
        TRY(ask(store, "UPDATE gmpd.schema_version SET version = version + 1", NULL));
    }
    return ask(store, "COMMIT", NULL);
}

/* Daemons that died leave a row in each of these. */
static const char FORGET_THE_DEAD[] =
    "DELETE FROM gmpd.nodes WHERE id = ANY (ARRAY(SELECT id FROM gmpd.nodes"
    " WHERE lease_ends_at < gmpd.clock() - gmpd.nanoseconds('1 day') FOR UPDATE SKIP LOCKED));"
    "DELETE FROM gmpd.commits WHERE writer = ANY (ARRAY(SELECT writer FROM gmpd.commits"
    " WHERE seen_at < gmpd.clock() - gmpd.nanoseconds('7 days') FOR UPDATE SKIP LOCKED))";

int pg_prepare_session(struct pg_store *store)
{
    int64_t version;

    if (PQserverVersion(store->connection) < 140000)
        return error_set(&store->base.error, -EPROTO,
                         "gmpd needs PostgreSQL 14 or later, but the server is %s",
                         PQparameterStatus(store->connection, "server_version"));
    TRY(ask(store, SETTINGS, NULL));
    TRY(read_version(store, &version));

    int r = version < (int64_t)ARRAY_SIZE(MIGRATIONS) ? migrate(store) : 0;
    if (r < 0)
        return error_prefix(&store->base.error, r, "could not set up the schema \"gmpd\"");
    return ask(store, FORGET_THE_DEAD, NULL);
}
