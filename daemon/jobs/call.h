/* call.h: a request that crosses from the loop to the store's thread and back.
 *
 * While a call is queued or in a round, its type's own fields belong to perform(). A call is never freed
 * from inside a callback: it is retired, and freed at the end of the loop's turn.
 */
#pragma once

#include "daemon/jobs/jobs.h"
#include "daemon/jobs/ledger.h"

#include <sys/queue.h>

struct round;

struct call_type {
    size_t size; /* of the struct that starts with the call */
    bool writes; /* perform() runs in the transaction; otherwise after it */
    /* On the store's thread. Fails only if the store does; a refusal goes in the call's code and error. */
    int (*perform)(struct ledger *ledger, struct jobs_call *call);
    /* On the loop, after the round. Replies, queues the call again, or leaves it watching. */
    void (*finish)(struct jobs_call *call);
    /* For a call that watches: whether the round that has just ended gives it reason to look again.
     * `round` is NULL when other daemons may have changed anything. */
    bool (*wakes)(struct jobs_call *call, const struct round *round);
    /* For a call that may add jobs: those, in a list that is only borrowed. */
    struct job_list (*new_jobs)(struct jobs_call *call);
    void (*release)(struct jobs_call *call);
};

struct jobs_call {
    const struct call_type *type;
    struct jobs *jobs;
    TAILQ_ENTRY(jobs_call) link;       /* waiting for a round, in one, or retired */
    TAILQ_ENTRY(jobs_call) watch_link; /* if its type watches */
    jobs_reply_fn *reply;
    void *context;
    size_t read_bytes; /* about the most that perform() fetches, if that is much */
    bool queued;
    bool stale; /* poked while it was in a round */
    bool in_round;
    bool retired;
    bool postponed;          /* left out of this round: see contest.c */
    int64_t postponed_since; /* monotonic, or 0 */
    int code;
    struct error error;
};

TAILQ_HEAD(call_list, jobs_call);

/* Zeroed but for the header; NULL without memory. */
void *call_new(struct jobs *jobs, const struct call_type *type, jobs_reply_fn *reply, void *context);

/* Has it performed in a round that begins after now. Returns `call`. */
struct jobs_call *call_queue(struct jobs_call *call);
void call_retire(struct jobs_call *call);

/* Adds the call's code and error to `reply`, delivers it and retires the call. */
void call_reply(struct jobs_call *call, struct jobs_reply reply);
void call_finish_plainly(struct jobs_call *call);

/* For a watcher: whether to keep quiet about its failure, because a shared store is down and the poll will
 * try again. */
bool call_rides_out_failure(const struct jobs_call *call);

/* For a call that could not be set up. Returns NULL. */
void *call_discard(struct jobs_call *call);

/* A copy of a jobs_selection, with the ids ascending and distinct. */
struct selection {
    int64_t *ids;
    size_t id_count;
    char *batch;
};

bool selection_copy(struct selection *copy, const struct jobs_selection *selection);
void selection_free(struct selection *selection);

/* Refuses the call if an id is unknown or the batch is empty. */
int selection_count(struct ledger *ledger, struct jobs_call *call, const struct selection *selection,
                    struct job_counts *ret_counts);

/* Loads jobs into an empty list, and refuses the call if an id is unknown. */
int call_load(struct ledger *ledger, struct jobs_call *call, const int64_t *ids, size_t count,
              struct job_list *jobs);
int call_refuse_unknown_job(struct jobs_call *call, int64_t id);
int call_refuse_unknown_batch(struct jobs_call *call, const char *batch);

/* `string` may be NULL. False without memory. */
bool call_copy_string(char **copy, const char *string);

/* submit.c. Submissions that follow one another in a round are stored together. */
struct submission {
    struct jobs_call call;
    struct job_list jobs;
    struct jobs_receipt *receipts;
};
extern const struct call_type SUBMISSION_TYPE;

/* Performs `*cursor` and the submissions right after it, and leaves `*cursor` at the last of them. */
int submissions_perform(struct ledger *ledger, struct jobs_call **cursor);
