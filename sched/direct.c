/* direct.c: container runtimes block io_uring but allow this older interface. RWF_NOWAIT makes it refuse
 * whatever would block the submitter. */
#include "sched/direct.h"

#include "base/cleanup.h"
#include "sched/netpoll.h"
#include "sched/slots.h"
#include "sched/waitq.h"

#include <linux/aio_abi.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_DEPTH = 1024, COLLECT_BATCH = 64 };

struct pending_read {
    _Atomic uint32_t done;
    _Atomic int64_t result;
};

static struct lock start_lock;
static _Atomic bool tried;
static _Atomic aio_context_t context; /* 0 if the kernel gave none */
static int event_fd = -1;

/* At the first read, since a context is a limited resource and slow to destroy. */
static void start_once(void)
{
    int depth = settings.options.max_blocking < MAX_DEPTH ? settings.options.max_blocking : MAX_DEPTH;
    struct m *m = runtime_enter();
    aio_context_t made = 0;

    lock_acquire(&start_lock);
    if (!load_relaxed(&tried) && (event_fd = eventfd(0, EFD_CLOEXEC)) >= 0 &&
        netpoll_watch_disk(event_fd) == 0 && syscall(SYS_io_setup, depth, &made) == 0)
        store_release(&context, made);
    store_release(&tried, true);
    lock_release(&start_lock);
    runtime_leave(m);
}

/* Not cancellable, since the kernel is writing to the buffer. */
static ssize_t submit_and_wait(int fd, void *buf, size_t size, off_t offset)
{
    struct pending_read pending;
    struct iocb request = {.aio_data = (uintptr_t)&pending,
                           .aio_lio_opcode = IOCB_CMD_PREAD,
                           .aio_rw_flags = RWF_NOWAIT,
                           .aio_fildes = (uint32_t)fd,
                           .aio_buf = (uintptr_t)buf,
                           .aio_nbytes = size,
                           .aio_offset = offset,
                           .aio_flags = IOCB_FLAG_RESFD,
                           .aio_resfd = (uint32_t)event_fd};

    store_release(&pending.done, 0);
    if (syscall(SYS_io_submit, load_relaxed(&context), 1, (struct iocb *[]){&request}) != 1)
        return -EAGAIN;
    while (!load_acquire(&pending.done))
        netpoll_await(&pending.done, 0, WAIT_DISK, GMP_FOREVER);

    /* Whatever the error, a plain call will either succeed or give the one that users know. */
    int64_t result = load_relaxed(&pending.result);
    return result < 0 ? -EAGAIN : result;
}

ssize_t direct_read(int fd, void *buf, size_t size, off_t offset)
{
    if (!load_acquire(&tried))
        start_once();
    if (!load_relaxed(&context))
        return -EAGAIN;

    ssize_t r = slot_acquire(WAIT_CANCELLABLE);
    if (r < 0)
        return r;
    r = submit_and_wait(fd, buf, size, offset);
    slot_release(gmp_group_self());
    return r;
}

void direct_collect(struct woken *woken)
{
    struct io_event events[COLLECT_BATCH];
    long count;

    do {
        count = syscall(SYS_io_getevents, load_acquire(&context), 0, COLLECT_BATCH, events,
                        &(struct timespec){0});
        for (long i = 0; i < count; i++) {
            struct pending_read *pending = (struct pending_read *)(uintptr_t)events[i].data;

            /* The load orders this after the submitter's store, for ThreadSanitizer, which cannot see the
             * kernel. */
            (void)load_acquire(&pending->done);
            store_relaxed(&pending->result, events[i].res);
            store_release(&pending->done, 1);
            waitq_collect(&pending->done, 1, 0, &woken->gs);
        }
    } while (count == COLLECT_BATCH);
}

void direct_destroy(void)
{
    if (load_relaxed(&context))
        syscall(SYS_io_destroy, load_relaxed(&context));
    cleanup_close(&event_fd);
    event_fd = -1;
    store_relaxed(&context, 0);
    store_relaxed(&tried, false);
}
