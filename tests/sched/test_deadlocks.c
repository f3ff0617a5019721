/* The edges of deadlock detection: groups that only look stuck, and stuck ones that keep threads. */
#include "scenario.h"

#include <unistd.h>

/* Longer than the runtime takes to call a group deadlocked. */
#define LONG_WHILE (1300 * GMP_MILLISECOND)

/* What a group that waits shares with the one that wakes it, much later. */
struct pair {
    gmp_mutex mutex;
    gmp_waitgroup done;
    gmp_chan *ready, *channel;
    atomic_bool published, taken;
};

static void receive_late(struct pair *pair)
{
    CHECK_OK(gmp_chan_recv(pair->channel, NULL));
    gmp_chan_free(pair->channel);
}

static void send_late(struct pair *pair)
{
    CHECK_OK(gmp_sleep(LONG_WHILE));
    CHECK_OK(gmp_chan_send(pair->channel, &(long){1}));
}

static void publish_under_mutex(void *arg)
{
    struct pair *pair = arg;

    CHECK_OK(gmp_mutex_lock(&pair->mutex));
    pair->channel = long_chan(0);
    CHECK_OK(gmp_mutex_unlock(&pair->mutex));
    pair->published = true;
    receive_late(pair);
}

static void find_under_mutex(void *arg)
{
    struct pair *pair = arg;

    SLEEP_UNTIL(pair->published);
    CHECK_OK(gmp_mutex_lock(&pair->mutex));
    CHECK_OK(gmp_mutex_unlock(&pair->mutex));
    send_late(pair);
}

static void publish_by_closing(void *arg)
{
    struct pair *pair = arg;

    pair->channel = long_chan(0);
    CHECK_OK(gmp_chan_close(pair->ready));
    receive_late(pair);
}

static void find_when_closed(void *arg)
{
    CHECK_EQ(gmp_chan_recv(((struct pair *)arg)->ready, NULL), -EPIPE);
    send_late(arg);
}

static void publish_by_waitgroup(void *arg)
{
    struct pair *pair = arg;

    pair->channel = long_chan(0);
    CHECK_OK(gmp_waitgroup_done(&pair->done));
    receive_late(pair);
}

static void find_when_done(void *arg)
{
    CHECK_OK(gmp_waitgroup_wait(&((struct pair *)arg)->done));
    send_late(arg);
}

static void publish_and_wait(void *arg)
{
    struct pair *pair = arg;

    pair->channel = long_chan(0);
    pair->published = true;
    receive_late(pair);
}

static void try_channel_first(void *arg)
{
    struct pair *pair = arg;

    SLEEP_UNTIL(pair->published);
    CHECK_EQ(gmp_chan_recv_until(pair->channel, NULL, 0), -ETIMEDOUT);
    send_late(pair);
}

static void lock_twice(void *arg)
{
    struct pair *pair = arg;

    for (int i = 0; i < 2; i++) {
        CHECK_OK(gmp_mutex_lock(&pair->mutex));
        CHECK_OK(gmp_mutex_unlock(&pair->mutex));
        pair->published = true;
        SLEEP_UNTIL(pair->taken);
    }
}

static void hold_mutex_for_long(void *arg)
{
    struct pair *pair = arg;

    CHECK_OK(gmp_mutex_lock(&pair->mutex));
    pair->taken = true;
    usleep(LONG_WHILE / GMP_MICROSECOND);
    CHECK_OK(gmp_mutex_unlock(&pair->mutex));
}

static void hold_mutex_in_blocking_call(void *arg)
{
    SLEEP_UNTIL(((struct pair *)arg)->published);
    CHECK_OK(gmp_blocking(hold_mutex_for_long, arg));
}

static const struct {
    const char *name;
    void (*wait)(void *), (*wake)(void *);
} ways[] = {
    {"mutex", publish_under_mutex, find_under_mutex},
    {"close", publish_by_closing, find_when_closed},
    {"wait group", publish_by_waitgroup, find_when_done},
    {"used channel", publish_and_wait, try_channel_first},
    {"blocking call", lock_twice, hold_mutex_in_blocking_call},
};

static void meet(long i)
{
    struct pair pair = {.ready = long_chan(0)};

    CHECK_OK(gmp_waitgroup_add(&pair.done, 1));

    gmp_group *waker = start_group(NULL, ways[i].wake, &pair);
    CHECK_OK(finish_group(start_group(&(gmp_group_options){.name = ways[i].name}, ways[i].wait, &pair)));
    CHECK_OK(finish_group(waker));
    gmp_chan_free(pair.ready);
}

static void test_group_that_has_met_another_is_not_deadlocked_while_that_one_runs(void)
{
    fan_out(ARRAY_SIZE(ways), meet);
}

static void await_cancellation(void *arg)
{
    (void)arg;
    CHECK_EQ(gmp_select(NULL, 0, GMP_FOREVER), -ECANCELED);
}

static void await_cancellation_inside(void *arg)
{
    CHECK_EQ(finish_group(start_group(NULL, await_cancellation, arg)), -ETIMEDOUT);
}

static void test_group_that_waits_for_its_deadline_times_out(void)
{
    gmp_group_options options = {.deadline = gmp_now() + LONG_WHILE};
    gmp_group *outer = start_group(&options, await_cancellation_inside, NULL);

    CHECK_EQ(finish_group(start_group(&options, await_cancellation, NULL)), -ETIMEDOUT);
    CHECK_EQ(finish_group(outer), -ETIMEDOUT);
}

static void lock_twice_while_pinned(void *arg)
{
    CHECK_OK(gmp_pin());
    CHECK_OK(gmp_mutex_lock(arg));
    gmp_mutex_lock(arg);
    CHECK(!"a deadlocked goroutine went on");
}

static void test_deadlock_of_a_pinned_goroutine_is_found_and_frees_its_thread(void)
{
    gmp_mutex mutex = {0};

    CHECK_EQ(finish_group(start_group(NULL, lock_twice_while_pinned, &mutex)), -EDEADLK);
    CHECK_EQ(totals().preempted, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(test_group_that_has_met_another_is_not_deadlocked_while_that_one_runs, .options.procs = 2),
        SCENARIO(test_group_that_waits_for_its_deadline_times_out, .options.procs = 2),
        SCENARIO(test_deadlock_of_a_pinned_goroutine_is_found_and_frees_its_thread, .options.procs = 2,
                 .set_up = needs_plain_process, .complaint = "deadlock"),
    };

    return RUN_SCENARIOS(tests, argc, argv);
}
