/* reader.c: giving a client the output of a job or a batch, and following it.
 *
 * A reader pulls pages from the store, so a slow client costs no memory and holds no job up. The exception
 * is the reader of jobs_run() on a store that is not shared: it is handed the output as the job writes it,
 * which escapes the cap, and looks at the store only to learn how the job ended.
 */
#include "daemon/jobs/state.h"

#include "base/cleanup.h"

#include <inttypes.h>
#include <sys/param.h>

enum { PAGE_BYTES = 512 * 1024, READ_BYTES = PAGE_BYTES + STORE_CHUNK_BYTES, MIN_PAGE_JOBS = 16 };

struct jobs_reader {
    struct jobs_call call;
    char *batch;
    int wanted_attempt;
    bool follow, direct;

    /* How far it has come. */
    int64_t id;
    int32_t attempt, starts; /* 0 until the job's first page */
    int64_t position;
    int64_t chunk_position; /* where to read from: before `position` if only part of a chunk was given */

    size_t page_jobs;
    struct job_list page;
    struct store_output output;
    bool restarted;

    /* The loop's alone. */
    const struct jobs_reader_events *events;
    int64_t run_id; /* the job of jobs_run() */
    struct run *run;
    bool submitting, created, has_run;
    bool held, behind, closed, cancel_on_close;
};

/* Where a job's output is to be read from, if it has not been begun. */
static int32_t first_attempt(const struct jobs_reader *reader, const struct job *job)
{
    if (reader->wanted_attempt > 0)
        return reader->wanted_attempt;
    return reader->created ? 1 : MAX(1, job->status.attempts);
}

static int load_page(struct ledger *ledger, struct jobs_reader *reader)
{
    struct store_filter filter = {
        .phases = ALL_PHASES,
        .batch = reader->batch,
        .after_id = MAX(0, reader->id - 1),
        .limit = reader->page_jobs,
    };

    if (!reader->batch)
        return call_load(ledger, &reader->call, &reader->id, 1, &reader->page);
    TRY(STORE(ledger, list, &filter, &reader->page));
    return reader->page.count > 0 || reader->id > 0 ? 0
                                                    : call_refuse_unknown_batch(&reader->call, reader->batch);
}

static void rewind_output(struct jobs_reader *reader)
{
    reader->position = reader->chunk_position = 0;
}

static void place_cursor(struct jobs_reader *reader, const struct job *job)
{
    if (job->id != reader->id || reader->attempt == 0) {
        reader->id = job->id;
        reader->attempt = first_attempt(reader, job);
        rewind_output(reader);
    } else if (job->status.starts != reader->starts && job->status.attempts == reader->attempt) {
        /* It was interrupted, and is making the same attempt again. */
        reader->restarted = reader->position > 0;
        rewind_output(reader);
    }
    reader->starts = job->status.starts;
}

/* The jobs are read before their output, so one that is seen finished is seen with all of it. */
static int perform_read(struct ledger *ledger, struct jobs_call *call)
{
    struct jobs_reader *reader = (struct jobs_reader *)call;
    AUTO_BUFFER struct buffer attempts = {0};

    job_list_free(&reader->page);
    store_output_free(&reader->output);
    TRY(load_page(ledger, reader));
    if (reader->direct || reader->page.count == 0)
        return 0;

    const struct job *first = reader->page.items[0];
    if (!reader->batch && !reader->follow && reader->wanted_attempt > first->status.attempts) {
        call->code = error_set(&call->error, -ENOENT, "job %" PRId64 " has no attempt %d; it has made %d",
                               first->id, reader->wanted_attempt, first->status.attempts);
        return 0;
    }
    place_cursor(reader, first);
    for (size_t i = 0; i < reader->page.count; i++) {
        const struct job *job = reader->page.items[i];
        struct store_attempt attempt = {job->id, i == 0 ? reader->attempt : first_attempt(reader, job)};

        buffer_append(&attempts, &attempt, sizeof(attempt));
        if (reader->follow && !job_phase_is_final(job->status.phase))
            break;
    }
    if (attempts.failed)
        return ledger_out_of_memory(ledger);
    return STORE(ledger, read_output, ITEMS(attempts, struct store_attempt),
                 ITEM_COUNT(attempts, struct store_attempt), reader->chunk_position, PAGE_BYTES,
                 &reader->output);
}

/* The client may close the reader from any event. */
#define TELL(reader, event, ...)                                          \
    do {                                                                  \
        if (!(reader)->closed && (reader)->events->event)                 \
            (reader)->events->event((reader)->call.context, __VA_ARGS__); \
    } while (0)

static void leave_run(struct jobs_reader *reader)
{
    struct run *run = TAKE_PTR(reader->run);

    if (!run)
        return;
    run->reader = NULL;
    run->held_for_reader = false;
    if (run->execution)
        capture_apply_hold(run);
}

static void end(struct jobs_reader *reader, int code, const struct error *error)
{
    leave_run(reader);
    if (!reader->submitting)
        call_retire(&reader->call);
    TELL(reader, end, code, code < 0 ? error : NULL);
    reader->closed = true;
}

static void read_on(struct jobs_reader *reader)
{
    reader->behind = reader->held;
    if (!reader->held)
        call_queue(&reader->call);
}

/* Returns false if the client has no room for all of it. */
static bool deliver_chunk(struct jobs_reader *reader, const struct store_chunk *chunk)
{
    int64_t end = chunk->position + (int64_t)chunk->size;

    if (chunk->position > reader->position)
        TELL(reader, truncated, reader->id, chunk->position - reader->position);
    reader->position = MAX(reader->position, chunk->position);
    reader->chunk_position = chunk->position;
    while (reader->position < end && !reader->closed) {
        size_t room = reader->events->room ? reader->events->room(reader->call.context) : SIZE_MAX;
        size_t given = (size_t)(reader->position - chunk->position), size = MIN(room, chunk->size - given);

        if (size == 0)
            return false;
        reader->position += (int64_t)size;
        TELL(reader, output, reader->id, chunk->stream, reader->output.bytes.data + chunk->offset + given,
             size);
    }
    reader->chunk_position = end;
    return true;
}

/* All that is stored of the cursor's attempt has been given. Returns whether the job is done with. */
static bool conclude_job(struct jobs_reader *reader, struct job *job)
{
    bool superseded = job->status.attempts > reader->attempt && !reader->direct;

    if (reader->follow && superseded && reader->wanted_attempt == 0) {
        reader->attempt++;
        rewind_output(reader);
        TELL(reader, restarted, job->id, reader->attempt);
        read_on(reader);
        return false;
    }
    if (reader->follow && !superseded && !job_phase_is_final(job->status.phase))
        return false;

    /* The gap in a running job's output is not stored until its end. */
    const struct run *run =
        job->status.phase == PHASE_RUNNING ? runs_find(&reader->call.jobs->running, job->id) : NULL;
    if (run && !superseded && run->ending.outcome.output_dropped > 0)
        TELL(reader, truncated, job->id, run->ending.outcome.output_size - reader->position);
    TELL(reader, job_done, job);
    return true;
}

static void deliver_page(struct jobs_reader *reader)
{
    const struct store_chunk *chunks = ITEMS(reader->output.chunks, struct store_chunk);
    size_t chunk_count = ITEM_COUNT(reader->output.chunks, struct store_chunk), next = 0;

    if (reader->restarted)
        TELL(reader, restarted, reader->id, reader->attempt);
    reader->restarted = false;
    for (size_t i = 0; i < reader->page.count; i++) {
        struct job *job = reader->page.items[i];

        reader->page_jobs = MIN(MAX(4 * (i + 1), MIN_PAGE_JOBS), JOBS_MAX_PAGE);
        if (i > 0)
            place_cursor(reader, job);
        for (; next < chunk_count && chunks[next].of.job == job->id; next++)
            if (!deliver_chunk(reader, &chunks[next]))
                break;
        if (next < chunk_count ? chunks[next].of.job == job->id : reader->output.more) {
            read_on(reader);
            return;
        }
        if (!conclude_job(reader, job))
            return;
        reader->id++;
        reader->attempt = 0;
    }
    if (reader->page.more)
        read_on(reader);
    else
        end(reader, 0, NULL);
}

static void finish_read(struct jobs_call *call)
{
    struct jobs_reader *reader = (struct jobs_reader *)call;

    if (call->code == 0)
        deliver_page(reader);
    else if (!reader->follow || !call_rides_out_failure(call))
        end(reader, call->code, &call->error);
    job_list_free(&reader->page);
    store_output_free(&reader->output);
}

static bool wakes_reader(struct jobs_call *call, const struct round *round)
{
    struct jobs_reader *reader = (struct jobs_reader *)call;

    if (reader->submitting)
        return false;
    if (reader->direct)
        return !round || round_finished(round, reader->id);
    if (round && !round_touched(round, reader->id))
        return false;
    reader->behind = reader->held;
    return !reader->held;
}

static void release_reader(struct jobs_call *call)
{
    struct jobs_reader *reader = (struct jobs_reader *)call;

    job_list_free(&reader->page);
    store_output_free(&reader->output);
    free(reader->batch);
}

static const struct call_type READER_TYPE = {
    .size = sizeof(struct jobs_reader),
    .perform = perform_read,
    .finish = finish_read,
    .wakes = wakes_reader,
    .release = release_reader,
};

struct jobs_reader *jobs_read(struct jobs *jobs, const struct jobs_read_options *options,
                              const struct jobs_reader_events *events, void *context)
{
    struct jobs_reader *reader = call_new(jobs, &READER_TYPE, NULL, context);
    if (!reader)
        return NULL;

    if (!call_copy_string(&reader->batch, options->id ? NULL : options->batch))
        return call_discard(&reader->call);
    reader->id = options->id;
    reader->wanted_attempt = options->attempt;
    reader->follow = options->follow;
    reader->page_jobs = MIN_PAGE_JOBS;
    reader->call.read_bytes = READ_BYTES;
    reader->events = events;
    call_queue(&reader->call);
    return reader;
}

static void dispose(struct jobs_reader *reader)
{
    if (reader->cancel_on_close && reader->created)
        jobs_cancel(reader->call.jobs, &(struct jobs_selection){.ids = &reader->run_id, .id_count = 1}, NULL,
                    NULL);
    call_retire(&reader->call);
}

static void on_submitted(void *context, const struct jobs_reply *reply)
{
    struct jobs_reader *reader = context;
    struct jobs *jobs = reader->call.jobs;
    struct error refusal;

    reader->submitting = false;
    if (reply->code < 0) {
        end(reader, reply->code, reply->error);
        return;
    }

    const struct jobs_receipt *receipt = reply->receipts;
    if (receipt->id == 0) {
        end(reader, error_set(&refusal, -EINVAL, "%s", receipt->error ? receipt->error : "refused"),
            &refusal);
        return;
    }
    reader->id = reader->run_id = receipt->id;
    reader->created = !receipt->existed;
    reader->direct = reader->created && !jobs->store->shared;
    reader->call.read_bytes = reader->direct ? 0 : READ_BYTES;
    if (reader->closed) {
        dispose(reader);
        return;
    }
    TELL(reader, accepted, receipt);
    if (!reader->direct || round_finished(&jobs->round, reader->id))
        call_queue(&reader->call);
}

struct jobs_reader *jobs_run(struct jobs *jobs, const struct job_spec *spec,
                             const struct jobs_reader_events *events, void *context)
{
    struct job_spec streamed = *spec;
    struct jobs_reader *reader = call_new(jobs, &READER_TYPE, NULL, context);
    if (!reader)
        return NULL;

    reader->events = events;
    reader->follow = reader->submitting = streamed.streamed = true;
    return jobs_submit(jobs, &streamed, 1, on_submitted, reader) ? reader : call_discard(&reader->call);
}

void jobs_reader_hold(struct jobs_reader *reader, bool hold)
{
    reader->held = hold;
    if (reader->run && reader->run->held_for_reader != hold) {
        reader->run->held_for_reader = hold;
        capture_apply_hold(reader->run);
    }
    if (!hold && reader->behind)
        read_on(reader);
}

void jobs_reader_close(struct jobs_reader *reader, bool cancel)
{
    reader->closed = true;
    reader->cancel_on_close = cancel;
    leave_run(reader);
    if (!reader->submitting)
        dispose(reader);
}

void reader_attach(struct run *run)
{
    const struct job *job = run->ending.job;
    struct jobs_call *call;

    TAILQ_FOREACH (call, &run->jobs->watchers, watch_link) {
        struct jobs_reader *reader = (struct jobs_reader *)call;

        if (call->type != &READER_TYPE || call->retired || !reader->direct || reader->run_id != job->id)
            continue;
        reader->run = run;
        run->reader = reader;
        jobs_reader_hold(reader, reader->held);
        if (reader->has_run)
            TELL(reader, restarted, job->id, job->status.attempts);
        reader->has_run = true;
        return;
    }
}

void reader_deliver(struct run *run, enum job_stream stream, const char *data, size_t size)
{
    for (size_t done = 0; done < size && run->reader; done += STORE_CHUNK_BYTES)
        TELL(run->reader, output, run->ending.job->id, stream, data + done,
             MIN(size - done, STORE_CHUNK_BYTES));
}

/* Queued now, the reader looks right after the commit of the result and saves a round. */
void reader_detach(struct run *run)
{
    struct jobs_reader *reader = run->reader;

    if (reader) {
        leave_run(reader);
        call_queue(&reader->call);
    }
}
