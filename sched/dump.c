/* dump.c: goroutines' stacks, read by frame pointer while the program runs on.
 *
 * Any G may change under the reader. Gs and stacks stay mapped throughout, each walk stays inside its stack,
 * and a goroutine that moved meanwhile is reported without frames.
 */
#include "sched/group.h"
#include "sched/monitor.h"
#include "sched/wait.h"

#include <dlfcn.h>
#include <inttypes.h>

enum { MAX_REPORTED = 20 };

struct dump {
    const gmp_group *group;
    int (*visit)(const gmp_goroutine *, void *);
    void *arg;
};

#define PEEK(object) __atomic_load_n(&(object), __ATOMIC_ACQUIRE)

RACY_READER static void walk_frames(gmp_goroutine *out, const struct stack *stack, uintptr_t pc, uintptr_t fp)
{
    uintptr_t low = (uintptr_t)stack->fiber.low;

    if (pc)
        out->frames[out->frame_count++] = pc;
    while (out->frame_count < GMP_MAX_FRAMES && fp >= low && fp <= (uintptr_t)stack - 2 * sizeof fp &&
           fp % sizeof fp == 0) {
        const volatile uintptr_t *frame = (const uintptr_t *)fp;
        uintptr_t caller_fp = frame[0];

        /* The outermost frame is stack_main()'s, which has no caller. */
        if (caller_fp <= fp)
            break;
        out->frames[out->frame_count++] = frame[1] - 1;
        fp = caller_fp;
    }
}

RACY_READER static const struct m *m_running(const struct g *g)
{
    const struct m *m = PEEK(sched.ms);

    while (m && load_relaxed(&m->curg) != g)
        m = m->next;
    return m;
}

RACY_READER static void describe_on_thread(gmp_goroutine *out, const struct g *g, const struct stack *stack)
{
    const struct m *m = m_running(g);

    if (m == arch_current_m() && m) {
        walk_frames(out, stack, 0, (uintptr_t)__builtin_frame_address(0));
    } else if (m) {
        if (load_relaxed(&m->state) == GMP_M_PREEMPTED)
            out->status = "preempted";
        else if (load_relaxed(&m->state) == GMP_M_BLOCKED)
            out->status = "blocked";
        walk_frames(out, stack, PEEK(m->stopped_pc), PEEK(m->stopped_fp));
    }
}

RACY_READER static void describe_started(gmp_goroutine *out, const struct g *g)
{
    const struct stack *stack = PEEK(g->stack);
    const volatile uintptr_t *context = load_acquire(&g->sp);

    /* Had the G been reused by now, `stack` could be its new argument. */
    if (!PEEK(g->started) || PEEK(g->id) != out->id)
        return;
    if (out->state == GMP_G_WAITING) {
        out->status = wait_reason_name(stack->wait_reason);
        out->waited_ns = gmp_now() - stack->waiting_since;
    }
    if (context)
        walk_frames(out, stack, context[CONTEXT_PC] - 1, context[CONTEXT_FP]);
    else
        describe_on_thread(out, g, stack);
    if (load_acquire(&g->sp) != context)
        out->frame_count = 0;
}

RACY_READER static bool is_within(const gmp_group *group, const gmp_group *top)
{
    /* Bounded, since the chain of a group that has just ended may lead anywhere. */
    for (int depth = 0; group && depth < 1024; depth++, group = PEEK(group->parent))
        if (group == top)
            return true;
    return false;
}

RACY_READER static int visit_g(struct g *g, void *arg)
{
    static const char *const statuses[] = {[GMP_G_RUNNABLE] = "runnable",
                                           [GMP_G_RUNNING] = "running",
                                           [GMP_G_WAITING] = "waiting",
                                           [GMP_G_SYSCALL] = "syscall"};
    const struct dump *dump = arg;
    gmp_g_state state = load_acquire(&g->state);
    const gmp_group *group = PEEK(g->group);

    if (state == GMP_G_IDLE || state == GMP_G_DEAD || !group ||
        (dump->group && !is_within(group, dump->group)))
        return 0;

    gmp_goroutine out = {.id = PEEK(g->id),
                         .tag = group->tag,
                         .state = state,
                         .status = statuses[state],
                         .entry = PEEK(g->fn)};
    if (PEEK(g->started))
        describe_started(&out, g);
    return dump->visit(&out, dump->arg);
}

int gmp_goroutines(const gmp_group *group, int (*visit)(const gmp_goroutine *g, void *arg), void *arg)
{
    struct dump dump = {.group = group, .visit = visit, .arg = arg};

    /* This also keeps the runtime from being torn down. */
    lock_acquire(&stack_trim_lock);
    int r = load_relaxed(&sched.running) ? gpool_each(visit_g, &dump) : -EPERM;
    lock_release(&stack_trim_lock);
    return r;
}

static int report_goroutine(const gmp_goroutine *g, void *arg)
{
    int *reported = arg;

    if ((*reported)++ == MAX_REPORTED) {
        report("and more");
        return 1;
    }
    report("goroutine %" PRIu64 " [%s]:", g->id, g->status);
    for (size_t i = 0; i < g->frame_count; i++) {
        Dl_info place;

        /* The offset is what addr2line takes, for functions that are not exported. */
        if (dladdr((void *)g->frames[i], &place))
            report("    %s(%s+%#" PRIxPTR ")", place.dli_sname ? place.dli_sname : "", place.dli_fname,
                   g->frames[i] - (uintptr_t)place.dli_fbase);
    }
    return 0;
}

void dump_to_stderr(const gmp_group *group)
{
    int reported = 0;

    gmp_goroutines(group, report_goroutine, &reported);
}
