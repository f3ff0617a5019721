#include "ctl/top/model.h"

#include "ctl/diagnose.h"
#include "ctl/print.h"

#include <stdlib.h>
#include <string.h>

/* Two statuses of one daemon. `before` is NULL for its first. */
struct interval {
    const json_t *before, *after;
    double seconds;
};

static void push(struct series *series, double value)
{
    memmove(series->values + 1, series->values, sizeof series->values - sizeof value);
    series->values[0] = value;
    series->count += series->count < HISTORY;
}

/* Counters fall when a worker is replaced. */
static double rate(double before, double after, double seconds)
{
    return after > before && seconds > 0 ? (after - before) / seconds : 0;
}

/* The daemon reads its CPU time about once a second, however often it is asked. */
static double latest_cpus(const struct model *model, const struct interval *interval)
{
    double seconds = number_at(interval->after, "sampled_at") - number_at(interval->before, "sampled_at");

    if (!interval->before)
        return number_at(interval->after, "recent.cpus_used");
    if (seconds <= 0)
        return model->cpus.values[0];
    return rate(number_at(interval->before, "cpu_time"), number_at(interval->after, "cpu_time"), seconds);
}

static void update_totals(struct model *model, const struct interval *interval)
{
    const json_t *local = value_at(interval->after, "local_runqueues");
    double runnable = number_at(interval->after, "runqueue");

    for (size_t i = 0; i < json_array_size(local); i++)
        runnable += json_number_value(json_array_get(local, i));
    push(&model->runnable, runnable);
    push(&model->memory, number_at(interval->after, "memory.used"));
    push(&model->cpus, latest_cpus(model, interval));
    push(&model->finished, interval->before
                               ? rate(number_at(interval->before, "finished_here"),
                                      number_at(interval->after, "finished_here"), interval->seconds)
                               : 0);
}

static bool update_procs(struct model *model, const struct interval *interval)
{
    const json_t *before = value_at(interval->before, "ps"), *after = value_at(interval->after, "ps");
    size_t count = json_array_size(after);
    struct series *procs = reallocarray(model->procs, count + 1, sizeof *procs);
    if (!procs)
        return false;

    for (size_t i = 0; i < count; i++) {
        const json_t *then = json_array_get(before, i), *now = json_array_get(after, i);
        double busy = then ? rate(number_at(then, "busy"), number_at(now, "busy"), interval->seconds)
                           : strcmp(string_at(now, "state"), "running") == 0;
        if (i >= model->proc_count)
            procs[i] = (struct series){.count = 0};
        push(&procs[i], busy < 1 ? busy : 1);
    }
    model->procs = procs;
    model->proc_count = count;
    return true;
}

static double job_cpus(const json_t *job, const struct interval *interval)
{
    const json_t *earlier = value_at(interval->before, "running_jobs");
    long long id = integer_at(job, "id");

    for (size_t i = 0; i < json_array_size(earlier); i++) {
        const json_t *then = json_array_get(earlier, i);
        if (integer_at(then, "id") == id && number_at(then, "elapsed") <= number_at(job, "elapsed"))
            return rate(number_at(then, "cpu_time"), number_at(job, "cpu_time"), interval->seconds);
    }
    return rate(0, number_at(job, "cpu_time"), number_at(job, "elapsed"));
}

static int busiest_first(const void *left, const void *right)
{
    const struct job_row *a = left, *b = right;

    if (a->cpus != b->cpus)
        return a->cpus < b->cpus ? 1 : -1;
    return integer_at(a->job, "id") > integer_at(b->job, "id") ? 1 : -1;
}

static bool update_jobs(struct model *model, const struct interval *interval)
{
    const json_t *running = value_at(interval->after, "running_jobs");
    size_t count = json_array_size(running);
    struct job_row *jobs = reallocarray(model->jobs, count + 1, sizeof *jobs);
    if (!jobs)
        return false;

    for (size_t i = 0; i < count; i++)
        jobs[i] =
            (struct job_row){json_array_get(running, i), job_cpus(json_array_get(running, i), interval)};
    qsort(jobs, count, sizeof *jobs, busiest_first);
    model->jobs = jobs;
    model->job_count = count;
    return true;
}

bool model_update(struct model *model, json_t *status)
{
    struct interval interval = {model->status, status,
                                number_at(status, "uptime") - number_at(model->status, "uptime")};

    if (interval.seconds <= 0 || integer_at(status, "pid") != integer_at(model->status, "pid"))
        interval.before = NULL;
    update_totals(model, &interval);
    if (!update_procs(model, &interval) || !update_jobs(model, &interval))
        return false;
    json_decref(model->status);
    json_decref(model->diagnoses);
    model->status = json_incref(status);
    model->diagnoses = diagnose(status);
    return true;
}

void model_free(struct model *model)
{
    json_decref(model->status);
    json_decref(model->diagnoses);
    free(model->procs);
    free(model->jobs);
}
