/* view.c: what the job system can tell without asking the store. */
#include "daemon/jobs/state.h"

#include <stdlib.h>
#include <string.h>

struct job_counts survey_total(const struct store_survey *survey)
{
    struct job_counts total = {0};

    for (size_t i = 0; i < ITEM_COUNT(survey->queues, struct store_queue); i++)
        job_counts_add(&total, &ITEMS(survey->queues, struct store_queue)[i].counts);
    return total;
}

static void add_queue_view(struct jobs *jobs, const char *name, const struct store_queue *stored)
{
    const struct queue_settings *settings = policy_queue(jobs->policy, name);
    struct queue_view view = {
        .name = name,
        .concurrency = settings->concurrency,
        .rate = settings->rate,
        .weight = settings->weight,
    };

    if (stored) {
        view.counts = stored->counts;
        view.paused = stored->paused;
        if (view.counts.phase[PHASE_RUNNING] > 0)
            dispatch_correct_counts(jobs, name, NULL, &view.counts);
    }
    buffer_append(&jobs->queue_views, &view, sizeof(view));
}

static int compare_queue_views(const void *left, const void *right)
{
    return strcmp(((const struct queue_view *)left)->name, ((const struct queue_view *)right)->name);
}

static void note_oldest_jobs(struct jobs *jobs, size_t view_count)
{
    for (size_t i = 0; view_count > 0 && i < ITEM_COUNT(jobs->survey.lanes, struct store_lane); i++) {
        const struct store_lane *lane = &ITEMS(jobs->survey.lanes, struct store_lane)[i];
        struct queue_view *view = bsearch(&(struct queue_view){.name = lane->queue}, jobs->queue_views.data,
                                          view_count, sizeof(*view), compare_queue_views);

        if (view && view->counts.phase[PHASE_READY] > 0 &&
            (view->oldest_ready_at == 0 || lane->oldest_submitted_at < view->oldest_ready_at))
            view->oldest_ready_at = lane->oldest_submitted_at;
    }
}

static void view_queues(struct jobs *jobs, struct jobs_view *view)
{
    const struct store_queue *stored = ITEMS(jobs->survey.queues, struct store_queue);

    buffer_clear(&jobs->queue_views);
    for (size_t i = 0; i < ITEM_COUNT(jobs->survey.queues, struct store_queue); i++)
        add_queue_view(jobs, stored[i].name, &stored[i]);
    for (size_t i = 0; i < jobs->policy->settings.queue_count; i++)
        if (!store_survey_queue(&jobs->survey, jobs->policy->queues[i].name))
            add_queue_view(jobs, jobs->policy->queues[i].name, NULL);

    view->queues = ITEMS(jobs->queue_views, struct queue_view);
    view->queue_count = ITEM_COUNT(jobs->queue_views, struct queue_view);
    if (view->queue_count > 1)
        qsort(jobs->queue_views.data, view->queue_count, sizeof(struct queue_view), compare_queue_views);
    note_oldest_jobs(jobs, view->queue_count);
    for (size_t i = 0; i < view->queue_count; i++)
        job_counts_add(&view->counts, &view->queues[i].counts);
}

void jobs_view(struct jobs *jobs, struct jobs_view *ret_view)
{
    const struct capacity *capacity = &jobs->capacity;

    *ret_view = (struct jobs_view){
        .running = jobs->running_load.jobs,
        .max_running = capacity->slots,
        .shared = jobs->store->shared,
        .paused = jobs->survey.paused,
        .draining = jobs->draining,
        .stopping = jobs->shutdown.stage != SHUTDOWN_NONE,
        .store_error = jobs->failures > 0 ? jobs->failure.message : NULL,
        .store_busy_ns = jobs->busy ? clock_monotonic_ns() - jobs->launched_at : 0,
        .node = jobs->node,
        .submitted = jobs->submitted,
        .started = jobs->starts,
        .commits = jobs->commits,
    };
    memcpy(ret_view->finished, jobs->finished, sizeof(jobs->finished));
    view_queues(jobs, ret_view);
    /* Not while the number of jobs is merely doubling its way up. */
    ret_view->memory_pressure =
        ret_view->counts.phase[PHASE_READY] > 0 && ret_view->running > 0 &&
        (capacity->full_of[0] || (capacity->memory_limit > 0 && capacity->memory_headroom <= 0));
}

static struct running_view view_run(const struct run *run)
{
    return (struct running_view){
        .job = run->ending.job,
        .elapsed_ns = clock_monotonic_ns() - run->started_at,
        .cpu_ns = run->ending.outcome.cpu_ns,
        .done = run->progress_done,
        .total = run->progress_total,
    };
}

void jobs_each_running(struct jobs *jobs, void (*visit)(void *context, const struct running_view *view),
                       void *context)
{
    struct ending *ending;

    TAILQ_FOREACH (ending, &jobs->running, link) {
        struct running_view view = view_run(run_of(ending));

        visit(context, &view);
    }
}

bool jobs_find_running(struct jobs *jobs, int64_t id, struct running_view *ret_view)
{
    const struct run *run = runs_find(&jobs->running, id);

    if (run)
        *ret_view = view_run(run);
    return run != NULL;
}
