/* backend.h: the store under test. Each kind of store implements this, and the same tests link with each. */
#pragma once

#include "daemon/store/store.h"

/* Names a new, empty database. It may take the place of the one before. */
const char *backend_create(void);

/* Opens it, again and again if need be. Fails the test if it cannot. */
struct store *backend_open(const char *name);
