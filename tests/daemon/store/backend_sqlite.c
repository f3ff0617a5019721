/* backend_sqlite.c: SQLite as the store under test. */
#include "tests/daemon/store/backend.h"

#include "tests/support/support.h"

const char *backend_create(void)
{
    return test_scratch_dir();
}

struct store *backend_open(const char *name)
{
    struct store *store;
    struct error error;

    if (store_open(name, NULL, NULL, &store, &error) < 0)
        test_fail("%s", error.message);
    return store;
}
