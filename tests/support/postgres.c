#include "tests/support/postgres.h"

#include <glob.h>
#include <grp.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>

#include "base/cleanup.h"

/* PostgreSQL refuses to run as root. */
enum { NOBODY = 65534 };

static struct test_postgres server;
static struct test_process process;
static const char *dir;
static pid_t owner;

static const char *program(const char *name)
{
    glob_t found;

    if (glob(test_format("/usr/lib/postgresql/*/bin/%s", name), 0, NULL, &found) != 0)
        test_fail("PostgreSQL's %s is missing: run scripts/install-packages test", name);

    const char *newest = test_format("%s", found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
    return newest;
}

static void drop_root(void *unused)
{
    (void)unused;
    if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0))
        _exit(126);
}

static const char *address(const char *user)
{
    return test_format("postgresql://%s@127.0.0.1:%d/postgres", user, server.port);
}

static bool is_up(void)
{
    if (test_process_gone(process.pid))
        test_fail("PostgreSQL did not start:\n%s", test_read_file(test_format("%s/log", dir), NULL));
    return PQping(address("postgres")) == PQPING_OK;
}

/* Nothing here cuts the power, so a commit is safe without fsync. */
void test_postgres_start(void)
{
    process = test_spawn(&(struct test_command){
        .argv =
            ARGV(program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", test_format("%d", server.port),
                 "-k", "", "-c", "fsync=off", "-c", "dynamic_shared_memory_type=mmap"),
        .cwd = dir,
        .log = test_format("%s/log", dir),
        .prepare = drop_root,
    });
    WAIT_UNTIL(is_up());
}

void test_postgres_stop(int signal_number)
{
    kill(process.pid, signal_number);
    test_finish(&process);
}

static void stop_at_exit(void)
{
    if (owner == getpid() && process.pid > 0)
        test_postgres_stop(SIGQUIT);
}

static void create_cluster(void)
{
    uint64_t secret;

    dir = test_scratch_dir();
    if (getrandom(&secret, sizeof(secret), 0) < 0 || (geteuid() == 0 && chown(dir, NOBODY, NOBODY) < 0))
        test_fail("could not prepare %s: %m", dir);
    server.password = test_format("secret%016llx", (unsigned long long)secret);
    server.password_file = test_format("%s/password", dir);
    test_write_file(server.password_file, test_format("%s\n", server.password));

    /* MD5, because SCRAM is slow on purpose and tests connect often. */
    struct test_result result = test_run(&(struct test_command){
        .argv = ARGV(program("initdb"), "--pgdata=data", "--username=postgres", "--auth=md5",
                     "--pwfile=password", "--encoding=UTF8", "--locale=C", "--no-sync"),
        .cwd = dir,
        .prepare = drop_root,
    });
    if (result.exit_code != 0)
        test_fail("initdb failed:\n%s", result.err);
}

const struct test_postgres *test_postgres(void)
{
    if (owner)
        return &server;
    create_cluster();
    owner = getpid();
    atexit(stop_at_exit);
    server.port = test_free_port();
    server.url = address("gmpd");
    test_postgres_start();
    test_sql(NULL, "CREATE ROLE gmpd LOGIN PASSWORD '%s'; ALTER DATABASE postgres OWNER TO gmpd",
             server.password);
    return &server;
}

void test_postgres_clear(void)
{
    test_postgres();
    if (process.pid == 0)
        test_postgres_start();
    test_sql(NULL, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'gmpd';"
                   "SET client_min_messages = warning; DROP SCHEMA IF EXISTS gmpd CASCADE");
}

PGconn *test_postgres_connect(void)
{
    const char *password = test_postgres()->password;
    PGconn *session = PQconnectdb(test_format("%s?password=%s", address("postgres"), password));

    if (PQstatus(session) != CONNECTION_OK)
        test_fail("%s", PQerrorMessage(session));
    return session;
}

const char *test_sql_try(PGconn *session, const char *sql)
{
    PGresult *result = PQexec(session, sql);
    const char *answer =
        PQresultStatus(result) == PGRES_FATAL_ERROR
            ? test_format("%s", PQerrorMessage(session))
            : test_format("%s", PQntuples(result) * PQnfields(result) > 0 ? PQgetvalue(result, 0, 0) : "");

    PQclear(result);
    return answer;
}

const char *test_sql(PGconn *session, const char *format, ...)
{
    PGconn *own = session ? NULL : test_postgres_connect();
    va_list args;
    char *sql;

    va_start(args, format);
    test_keep(vasprintf(&sql, format, args) < 0 ? NULL : sql);
    va_end(args);

    const char *answer = test_sql_try(session ? session : own, sql);
    if (PQerrorMessage(session ? session : own)[0])
        test_fail("%s\n%s", sql, answer);
    PQfinish(own);
    return answer;
}
