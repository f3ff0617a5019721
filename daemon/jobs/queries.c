/* queries.c: the calls that look once and answer: show, list, count and nodes. */
#include "daemon/jobs/state.h"

#include "base/cleanup.h"

#include <sys/param.h>

struct listing {
    struct jobs_call call;
    int64_t id; /* for jobs_show() */
    struct store_filter filter;
    char *queue, *batch;
    struct job_list found;
};

static int perform_listing(struct ledger *ledger, struct jobs_call *call)
{
    struct listing *listing = (struct listing *)call;

    if (listing->filter.limit == 0)
        return call_load(ledger, call, &listing->id, 1, &listing->found);
    return STORE(ledger, list, &listing->filter, &listing->found);
}

static void finish_listing(struct jobs_call *call)
{
    struct listing *listing = (struct listing *)call;
    struct job_list *found = &listing->found;
    size_t kept = 0;

    for (size_t i = 0; i < found->count; i++) {
        struct job *job = found->items[i];
        bool is_cursor = found->more && i + 1 == found->count;

        dispatch_correct_job(call->jobs, job);
        if (listing->filter.phases >> job->status.phase & 1 || is_cursor)
            found->items[kept++] = job;
        else
            job_free(job);
    }
    found->count = kept;
    call_reply(call, (struct jobs_reply){.jobs = found->items, .count = found->count, .more = found->more});
}

static void release_listing(struct jobs_call *call)
{
    struct listing *listing = (struct listing *)call;

    job_list_free(&listing->found);
    free(listing->queue);
    free(listing->batch);
}

static const struct call_type LISTING_TYPE = {
    .size = sizeof(struct listing),
    .perform = perform_listing,
    .finish = finish_listing,
    .release = release_listing,
};

struct jobs_call *jobs_show(struct jobs *jobs, int64_t id, jobs_reply_fn *reply, void *context)
{
    struct listing *listing = call_new(jobs, &LISTING_TYPE, reply, context);
    if (!listing)
        return NULL;

    listing->id = id;
    listing->call.read_bytes = STORE_READ_BYTES;
    listing->filter.phases = ALL_PHASES;
    return call_queue(&listing->call);
}

static unsigned phases_of(unsigned states)
{
    unsigned phases = 0;

    for (enum job_phase phase = PHASE_READY; phase <= PHASE_CANCELLED; phase++)
        if (states == 0 || states >> job_phase_state(phase) & 1)
            phases |= 1u << phase;
    return phases;
}

struct jobs_call *jobs_list(struct jobs *jobs, const struct jobs_filter *filter, jobs_reply_fn *reply,
                            void *context)
{
    struct listing *listing = call_new(jobs, &LISTING_TYPE, reply, context);
    if (!listing)
        return NULL;

    if (!call_copy_string(&listing->queue, filter->queue) ||
        !call_copy_string(&listing->batch, filter->batch))
        return call_discard(&listing->call);
    listing->call.read_bytes = STORE_READ_BYTES;
    listing->filter = (struct store_filter){
        .phases = phases_of(filter->states),
        .queue = listing->queue,
        .batch = listing->batch,
        .descending = filter->descending,
        .after_id = filter->after_id,
        .limit = filter->limit == 0 ? JOBS_MAX_PAGE : MIN(filter->limit, JOBS_MAX_PAGE),
    };
    return call_queue(&listing->call);
}

struct counting {
    struct jobs_call call;
    struct selection selection;
    struct job_counts counts;
};

static int perform_counting(struct ledger *ledger, struct jobs_call *call)
{
    struct counting *counting = (struct counting *)call;

    return selection_count(ledger, call, &counting->selection, &counting->counts);
}

static void finish_counting(struct jobs_call *call)
{
    struct counting *counting = (struct counting *)call;

    if (counting->selection.id_count == 0)
        dispatch_correct_counts(call->jobs, NULL, counting->selection.batch, &counting->counts);
    call_reply(call, (struct jobs_reply){.counts = counting->counts});
}

static void release_counting(struct jobs_call *call)
{
    selection_free(&((struct counting *)call)->selection);
}

struct jobs_call *jobs_count(struct jobs *jobs, const struct jobs_selection *selection, jobs_reply_fn *reply,
                             void *context)
{
    static const struct call_type type = {
        .size = sizeof(struct counting),
        .perform = perform_counting,
        .finish = finish_counting,
        .release = release_counting,
    };
    struct counting *counting = call_new(jobs, &type, reply, context);
    if (!counting)
        return NULL;

    return selection_copy(&counting->selection, selection) ? call_queue(&counting->call)
                                                           : call_discard(&counting->call);
}

struct roll_call {
    struct jobs_call call;
    struct buffer nodes; /* struct store_node */
};

static int perform_roll_call(struct ledger *ledger, struct jobs_call *call)
{
    return ledger->store->shared ? STORE(ledger, nodes, &((struct roll_call *)call)->nodes) : 0;
}

static void finish_roll_call(struct jobs_call *call)
{
    struct buffer *nodes = &((struct roll_call *)call)->nodes;
    AUTO_BUFFER struct buffer views = {0};

    if (!call->jobs->store->shared) {
        struct store_node self = {0};

        lease_describe_self(call->jobs, &self);
        buffer_append(nodes, &self, sizeof(self));
    }
    for (size_t i = 0; i < ITEM_COUNT(*nodes, struct store_node); i++) {
        const struct store_node *node = &ITEMS(*nodes, struct store_node)[i];
        struct node_view view = {
            .id = node->id,
            .host = node->host,
            .cpus = node->cpus,
            .running = node->running,
            .max_running = node->max_running,
            .draining = node->draining,
            .types = {node->types.data, node->types.size},
            .started_at = node->started_at,
            .seen_at = node->seen_at,
        };

        buffer_append(&views, &view, sizeof(view));
    }
    if (nodes->failed || views.failed)
        call->code = error_set(&call->error, -ENOMEM, "out of memory");
    call_reply(call, (struct jobs_reply){.nodes = ITEMS(views, struct node_view),
                                         .count = ITEM_COUNT(views, struct node_view)});
}

static void release_roll_call(struct jobs_call *call)
{
    store_nodes_free(&((struct roll_call *)call)->nodes);
}

struct jobs_call *jobs_nodes(struct jobs *jobs, jobs_reply_fn *reply, void *context)
{
    static const struct call_type type = {
        .size = sizeof(struct roll_call),
        .perform = perform_roll_call,
        .finish = finish_roll_call,
        .release = release_roll_call,
    };
    struct jobs_call *call = call_new(jobs, &type, reply, context);

    return call ? call_queue(call) : NULL;
}
