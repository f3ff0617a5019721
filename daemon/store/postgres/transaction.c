/* transaction.c: beginning and committing, and finding out what became of a commit that got no answer.
 *
 * Every transaction that writes also stores its serial number in this daemon's row of gmpd.commits. After a
 * lost answer, closing that number waits for the transaction if it is still under way, bars it if it is yet
 * to arrive, and tells whether it was committed.
 */
#include "daemon/store/postgres/internal.h"

/* Dead index entries at the head of a lane slow every claim, and autovacuum looks only once a minute. */
enum { DEAD_ROWS_BEFORE_VACUUM = 50000 };

static int close_serial(struct pg_store *store, bool *ret_committed)
{
    QUERY(query, &store->base,
          "INSERT INTO gmpd.commits VALUES ($1, 0, $2, gmpd.clock()) "
          "ON CONFLICT (writer) DO UPDATE SET closed = $2 RETURNING serial");

    bind_int(&query, store->writer);
    bind_int(&query, store->serial);
    TRY(query_fetch(&query));
    *ret_committed = next_row(&query) && read_int(&query) == store->serial;
    return 0;
}

/* The caller was told that the commit failed, so it will not run what that claimed. With no node, those
 * jobs are recovered like a dead daemon's. */
static int end_doubt(struct pg_store *store)
{
    QUERY(disown, &store->base,
          "UPDATE gmpd.jobs SET node = 0 WHERE phase = 4 AND node = $1::bigint AND started_at = $2::bigint");
    bool committed;

    TRY(close_serial(store, &committed));
    bind_int(&disown, store->node);
    bind_int(&disown, store->now);
    if (committed)
        TRY(query_fetch(&disown));
    store->in_doubt = false;
    return 0;
}

static int start(struct pg_store *store)
{
    QUERY(begin, &store->base, "BEGIN");
    QUERY(clock, &store->base, "SELECT gmpd.clock()");

    store->in_transaction = false;
    TRY(query_send(&begin));
    store->in_transaction = true;
    TRY(query_fetch(&clock));
    store->now = next_row(&clock) ? read_int(&clock) : 0;
    return 0;
}

int pg_begin(struct store *base, int64_t *ret_now)
{
    struct pg_store *store = pg_store_of(base);

    if (base->changed && !store->listener)
        TRY(pg_listener_start(store));
    if (store->in_doubt)
        TRY(end_doubt(store));
    store->serial++;
    store->wrote = false;
    store->news = NEWS_NONE;

    int r = start(store);
    TRY(r == -EAGAIN ? start(store) : r);
    *ret_now = store->now;
    return 0;
}

static int send_commit(struct pg_store *store)
{
    /* A closed number leaves NULL, which the column refuses. */
    QUERY(mark, &store->base,
          "INSERT INTO gmpd.commits AS own VALUES ($1, $2, 0, $3) ON CONFLICT (writer) "
          "DO UPDATE SET serial = CASE WHEN own.closed < $2 THEN $2 END, seen_at = $3");
    QUERY(commit, &store->base, "COMMIT");

    bind_int(&mark, store->writer);
    bind_int(&mark, store->serial);
    bind_int(&mark, store->now);
    if (store->wrote)
        TRY(query_send(&mark));
    return query_fetch(&commit);
}

static int resolve_commit(struct pg_store *store)
{
    struct error loss = store->base.error;
    bool committed;

    if (close_serial(store, &committed) < 0) {
        store->in_doubt = true;
        return error_prefix(&store->base.error, -ENOLINK, "could not learn whether a commit was stored");
    }
    store->base.error = loss;
    return committed ? 0 : -EAGAIN;
}

/* Not in the transaction, where NOTIFY would make all daemons take turns at syncing their commits. */
static void tell_others(struct pg_store *store)
{
    QUERY(query, &store->base, "SELECT pg_notify('gmpd', $1::bigint || ' ' || $2::bigint)");

    bind_int(&query, store->writer);
    bind_int(&query, store->news);
    query_send(&query); /* they also poll */
}

int pg_commit(struct store *base)
{
    struct pg_store *store = pg_store_of(base);
    int r = send_commit(store);

    store->in_transaction = false;
    if (r < 0 && store->wrote && store->lost_at != 0)
        r = resolve_commit(store);
    if (r < 0) {
        pg_disconnect(store);
        return r;
    }
    if (store->news != NEWS_NONE)
        tell_others(store);
    if (store->listener && store->dead_rows >= DEAD_ROWS_BEFORE_VACUUM) {
        store->dead_rows = 0;
        pg_listener_want_vacuum(store->listener);
    }
    return 0;
}

void pg_rollback(struct store *base)
{
    struct pg_store *store = pg_store_of(base);
    QUERY(query, base, "ROLLBACK");

    if (store->in_transaction && store->connection && query_fetch(&query) < 0)
        pg_disconnect(store);
    store->in_transaction = false;
}
