/* upkeep.c: what time alone brings about: due jobs, expiry and the lease. Runs on the store's thread. */
#include "daemon/jobs/round.h"

#include "base/units.h"

#include <string.h>
#include <sys/param.h>

/* The limit on the number of finished jobs leaves a batch's results this long to be collected. */
#define BATCH_SPARED_NS NS_PER_DAY

/* Failures are the last to go, being what someone will want to look at. */
static const enum job_phase FINAL_PHASES[] = {PHASE_SUCCEEDED, PHASE_CANCELLED, PHASE_FAILED};
enum { FINAL_PHASE_COUNT = sizeof(FINAL_PHASES) / sizeof(FINAL_PHASES[0]) };

int upkeep_promote_due(struct round *round)
{
    struct ledger *ledger = &round->ledger;
    AUTO_JOB_LIST struct job_list due = {0};

    TRY(STORE(ledger, due, PHASE_DELAYED, ledger->now, LEDGER_CHUNK, &due));
    for (size_t i = 0; i < due.count; i++)
        machine_become_due(due.items[i]);
    return ledger_save(ledger, due.items, due.count, NULL);
}

int upkeep_prune(struct ledger *ledger, int64_t until, int64_t *removed, bool *ret_more)
{
    *ret_more = false;
    for (size_t i = 0; i < FINAL_PHASE_COUNT; i++) {
        AUTO_JOB_LIST struct job_list old = {0};

        TRY(STORE(ledger, due, FINAL_PHASES[i], until, LEDGER_CHUNK, &old));
        TRY(ledger_remove(ledger, old.items, old.count));
        *removed += (int64_t)old.count;
        *ret_more |= old.more;
    }
    return 0;
}

/* How many of `oldest`, from the first, may go for the sake of the count. */
static int count_expendable(struct ledger *ledger, const struct job_list *oldest, size_t *ret_count)
{
    const char *finished_batch = "";

    for (*ret_count = 0; *ret_count < oldest->count; ++*ret_count) {
        const struct job *job = oldest->items[*ret_count];
        struct job_counts counts;

        if (!job->spec.batch)
            continue;
        if (job->status.due_at > ledger->now - BATCH_SPARED_NS)
            break;
        if (strcmp(job->spec.batch, finished_batch) != 0) {
            TRY(STORE(ledger, counts, STORE_BATCH, job->spec.batch, &counts));
            if (job_counts_unfinished(&counts) > 0)
                break;
        }
        finished_batch = job->spec.batch;
    }
    return 0;
}

/* Stops at the first job that is spared: what follows it is newer. */
static int expire_excess(struct round *round)
{
    struct ledger *ledger = &round->ledger;

    for (size_t i = 0; i < FINAL_PHASE_COUNT; i++) {
        AUTO_JOB_LIST struct job_list oldest = {0};
        size_t count;

        TRY(STORE(ledger, due, FINAL_PHASES[i], ledger->now, (size_t)MIN(round->excess, LEDGER_CHUNK),
                  &oldest));
        TRY(count_expendable(ledger, &oldest, &count));
        TRY(ledger_remove(ledger, oldest.items, count));
        if (oldest.count > 0) {
            round->more_to_expire = count == oldest.count && (int64_t)count < round->excess;
            break;
        }
    }
    return 0;
}

int upkeep_expire(struct round *round)
{
    int64_t age = round->policy->settings.retention_ns, removed = 0;

    if (age > 0)
        TRY(upkeep_prune(&round->ledger, round->ledger.now - age, &removed, &round->more_to_expire));
    return removed == 0 && round->excess > 0 ? expire_excess(round) : 0;
}

int upkeep_heartbeat(struct round *round)
{
    struct ledger *ledger = &round->ledger;
    struct buffer nodes = {0};

    TRY(STORE(ledger, heartbeat, &round->self, round->lease_ns, &ledger->cancelling));

    int r = STORE(ledger, nodes, &nodes);
    for (size_t i = 0; i < ITEM_COUNT(nodes, struct store_node); i++) {
        const struct buffer *types = &ITEMS(nodes, struct store_node)[i].types;

        buffer_append(&round->cluster_types, types->data, types->size);
    }
    store_nodes_free(&nodes);
    return r;
}
