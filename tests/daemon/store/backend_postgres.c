/* backend_postgres.c: PostgreSQL as the store under test. */
#include "tests/daemon/store/backend.h"

#include "daemon/store/postgres/postgres.h"
#include "tests/support/postgres.h"

const char *backend_create(void)
{
    test_postgres_clear();
    return test_postgres()->url;
}

struct store *backend_open(const char *name)
{
    struct store *store;
    struct error error;

    if (postgres_store_open(name, test_postgres()->password_file, &store, &error) < 0)
        test_fail("%s", error.message);
    return store;
}
