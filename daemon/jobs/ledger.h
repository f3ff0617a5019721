/* ledger.h: one transaction's bookkeeping. Jobs reach the store only through here, which keeps the counts
 * and the dependencies in step with them. Runs on the store's thread.
 *
 * An edge exists for exactly those of a job's parents that were unfinished when it was admitted or retried
 * and still are, so a blocked job's `blockers` is the number of its edges.
 */
#pragma once

#include "daemon/jobs/machine.h"
#include "daemon/store/store.h"

/* How many jobs are read at a time by work that can go on in the next transaction. */
enum { LEDGER_CHUNK = 2000 };

#define ALL_PHASES ((1u << JOB_PHASES) - 1)

/* STORE(ledger, load, ids, ...) calls that operation of the ledger's store. */
#define STORE(ledger, operation, ...) ((ledger)->store->ops->operation((ledger)->store, __VA_ARGS__))

struct finish {
    int64_t id;
    enum job_phase phase;
};

struct ledger {
    struct store *store;
    int64_t now;
    struct buffer tallies;    /* struct store_tally, not yet written */
    struct buffer finishes;   /* struct finish, for every job that finished in this transaction */
    size_t cascaded;          /* how many of them have been told to their dependents */
    struct buffer cancelling; /* int64_t: running jobs to stop */
    uint64_t admitted, removed;
    bool added_bulk; /* a large job has finished */
};

/* Forgets the transaction. */
void ledger_clear(struct ledger *ledger);

/* Explains it in the store's error, like any other failure, and returns -ENOMEM. */
int ledger_out_of_memory(struct ledger *ledger);

/* Loads and locks the jobs with these int64_t ids, which it sorts. */
int ledger_lock(struct ledger *ledger, struct buffer *ids, struct job_list *jobs);

/* Stores new jobs. One that names an unknown dependency is left with id 0 and the reason in its error. */
int ledger_admit(struct ledger *ledger, struct job *const *jobs, size_t count, bool *existed);

/* Stores changed jobs; see store_ops.update. */
int ledger_save(struct ledger *ledger, struct job *const *jobs, size_t count, bool *applied);
int ledger_remove(struct ledger *ledger, struct job *const *jobs, size_t count);

/* Queues locked jobs, ordered by id, again. An empty `refusal` is told why the first could not be. */
int ledger_retry(struct ledger *ledger, const struct job_list *jobs, int64_t *changed, struct error *refusal);

/* Releases or cancels the dependents of every job that has finished so far, and theirs in turn. */
int ledger_cascade(struct ledger *ledger);

/* Writes the counts. Needed before they are read, and before the commit. */
int ledger_flush(struct ledger *ledger);
