/* run.c: a job's first and last goroutines. */
#include "base/cleanup.h"
#include "daemon/worker/process/backtrace.h"
#include "daemon/worker/process/job.h"
#include "daemon/worker/process/mailbox.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

enum { STUCK_REPORT_SIZE = 32 * 1024 };

/* Two jobs may do this at once, to the same effect. */
static int open_directory(struct directory *directory)
{
    if (atomic_load(&directory->opened))
        return 0;

    AUTO_CLOSE int fd = open(directory->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || dup3(fd, directory->fd, O_CLOEXEC) < 0)
        return -errno;
    atomic_store(&directory->opened, true);
    return 0;
}

static void run(void *arg)
{
    gmpd_job *job = arg;

    int r = open_directory(job->directory);
    if (r < 0) {
        gmpd_fail(job, "could not enter \"%s\": %s", job->spec.directory, strerror(-r));
        job->returned = EXIT_CANNOT_START;
        return;
    }
    job->returned = job->type->run(job, job->argc, job->argv);
    if (job->returned < 0)
        gmpd_fail(job, "%s", strerror(-job->returned));
}

static int remember_stuck(const gmp_goroutine *goroutine, void *arg)
{
    gmpd_job *job = arg;

    if (job->stuck_count < MAX_STUCK_REPORTED)
        job->storage->stuck[job->stuck_count] = *goroutine;
    job->stuck_count++;
    return 0;
}

/* Must not wait, so the stacks are only copied here, and named by the last goroutine. */
static void on_stuck(gmp_group *group, int error, const char *why)
{
    gmpd_job *job = gmp_group_data(group);

    (void)error;
    gmpd_fail(job, "%s", why);
    atomic_store(&job->cancelled, true);
    if (job->stuck_count == 0)
        gmp_goroutines(group, remember_stuck, job);
}

static void report_stuck(gmpd_job *job)
{
    struct backtrace_request *request = gmpd_alloc(job, sizeof *request);
    char *text = gmpd_alloc(job, STUCK_REPORT_SIZE);
    size_t shown = 0;

    if (!request || !text)
        return;
    for (; shown < job->stuck_count && shown < MAX_STUCK_REPORTED; shown++) {
        const gmp_goroutine *goroutine = &job->storage->stuck[shown];

        backtrace_add_heading(request, goroutine->id, goroutine->status);
        for (size_t i = 0; i < goroutine->frame_count; i++)
            backtrace_add_address(request, goroutine->frames[i]);
    }
    backtrace_symbolize(request, text, STUCK_REPORT_SIZE);
    gmpd_eprintf(job, "%s", strchr(text, '\n') + 1);
    if (shown < job->stuck_count)
        gmpd_eprintf(job, "and %zu more goroutines\n", job->stuck_count - shown);
}

static void on_end(void *arg)
{
    gmpd_job *job = arg;

    if (job->stuck_count > 0)
        report_stuck(job);
    if (job->follow_ups.failed)
        gmpd_fail(job, "out of memory for its follow-up jobs");
    for (struct stack_node *node = stack_take_all(&job->allocations), *next; node; node = next) {
        next = node->next;
        free(node);
    }
    stack_push(&mailbox.finished, &job->finished_node);
    mailbox_ring(true);
}

int job_launch(gmpd_job *job)
{
    gmp_group_options options = {.name = job->type->name,
                                 .tag = (uint64_t)job->spec.id,
                                 .data = job,
                                 .weight = job->spec.weight,
                                 .dir_fd = job->directory->fd,
                                 .detached = true,
                                 .on_end = on_end,
                                 .on_stuck = on_stuck};

    return gmp_group_start(&options, run, job, &job->group);
}
