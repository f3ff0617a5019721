/* Random mixes of everything while P changes between 1 and 64: each goroutine must run exactly once, and each
 * value that was sent must arrive exactly once. GMPD_TEST_SEED is the first seed and GMPD_TEST_RUNS the
 * count.
 */
#include "scenario.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_ACTORS = 8000, STEPS = 8, CHANNELS = 6, CONSUMERS = 12 };

static uint64_t seed;
static long actors;
static atomic_long next_actor;
static atomic_bool actors_done;
static gmp_waitgroup acting;
static gmp_chan *channels[CHANNELS];

static atomic_int runs[MOST_ACTORS];
static bool sent[MOST_ACTORS * STEPS];
static atomic_int received[MOST_ACTORS * STEPS];

static gmp_mutex mutex;
static long guarded;
static atomic_long increments;

static int64_t random_deadline(uint64_t *random)
{
    return next_random(random) % 3 ? GMP_FOREVER : gmp_now() + (int64_t)(next_random(random) % 200000);
}

/* Three cases, not always on different channels. */
static int select_at_random(uint64_t *random, int op, long *value, int64_t deadline)
{
    gmp_case cases[3];

    for (int i = 0; i < 3; i++)
        cases[i] = (gmp_case){.chan = channels[next_random(random) % CHANNELS], .op = op, .elem = value};

    int chosen = gmp_select(cases, 3, deadline);
    return chosen < 0 ? chosen : cases[chosen].closed ? -EPIPE : 0;
}

static void send_value(uint64_t *random, long value)
{
    int64_t deadline = random_deadline(random);
    int r = next_random(random) % 2
                ? gmp_chan_send_until(channels[next_random(random) % CHANNELS], &value, deadline)
                : select_at_random(random, GMP_SEND, &value, deadline);

    CHECK(r == 0 || (r == -ETIMEDOUT && deadline != GMP_FOREVER) || (r == -ECANCELED && gmp_cancelled()));
    sent[value] = r == 0;
}

/* Every channel has a consumer of its own; the others roam. */
static void consume(long i)
{
    uint64_t random = seed + (uint64_t)i;

    for (int r = 0; r != -EPIPE;) {
        long value;

        r = i < CHANNELS ? gmp_chan_recv_until(channels[i], &value, random_deadline(&random))
                         : select_at_random(&random, GMP_RECV, &value, random_deadline(&random));
        CHECK(r == 0 || r == -ETIMEDOUT || r == -EPIPE);
        if (r == 0)
            received[value]++;
    }
}

static void increment(bool yielding)
{
    CHECK_OK(gmp_mutex_lock(&mutex));

    long before = guarded;
    if (yielding)
        gmp_yield();
    guarded = before + 1;
    CHECK_OK(gmp_mutex_unlock(&mutex));
    increments++;
}

static void nap_in_kernel(void *arg)
{
    (void)arg;
    CHECK_OK(usleep(100));
}

static void use_socket(void)
{
    int ends[2];
    char byte;

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return;

    ssize_t r = gmp_read_until(ends[0], &byte, 1, gmp_now() + 50 * GMP_MICROSECOND);
    CHECK(r == -ETIMEDOUT || r == -ECANCELED);
    CHECK_OK(gmp_close(ends[0]));
    CHECK_OK(gmp_close(ends[1]));
}

static void do_something_costly(uint64_t *random)
{
    switch (next_random(random) % 64 / 13) {
    case 0:
        gmp_blocking(nap_in_kernel, NULL);
        break;
    case 1:
        nap_in_kernel(NULL);
        break;
    case 2:
        use_socket();
        break;
    case 3:
        if (gmp_pin() == 0) {
            gmp_yield();
            CHECK_OK(gmp_unpin());
        }
        break;
    default: /* now and then, past the end of the time slice */
        for (int64_t end = gmp_now() + (next_random(random) % 40 ? 50000 : 15 * GMP_MILLISECOND);
             gmp_now() < end;)
            continue;
    }
}

static void act(void *arg);

/* Returns false once all have been started. */
static bool start_actor(uint64_t *random)
{
    intptr_t id = next_actor++;

    if (id >= actors)
        return false;
    CHECK_OK(gmp_waitgroup_add(&acting, 1));
    if (next_random(random) % 10) {
        CHECK_OK(gmp_go(act, (void *)id));
        return true;
    }

    gmp_group_options options = {
        .weight = 1 + next_random(random) % 500,
        .deadline = next_random(random) % 4 ? 0 : SOON,
        .detached = next_random(random) % 2,
    };
    gmp_group *group = start_group(&options, act, (void *)id);
    if (next_random(random) % 4 == 0)
        CHECK_OK(gmp_group_cancel(group));
    gmp_group_release(group);
    return true;
}

static void act(void *arg)
{
    long id = (intptr_t)arg;
    uint64_t random = seed * MOST_ACTORS + (uint64_t)id;

    runs[id]++;
    for (long step = 0; step < STEPS; step++) {
        uint64_t roll = next_random(&random) % 100;

        if (roll < 45)
            send_value(&random, id * STEPS + step);
        else if (roll < 60)
            gmp_yield();
        else if (roll < 72)
            gmp_sleep((int64_t)(next_random(&random) % 300000));
        else if (roll < 86)
            increment(roll < 74);
        else if (roll < 97)
            start_actor(&random);
        else
            do_something_costly(&random);
    }
    CHECK_OK(gmp_waitgroup_done(&acting));
}

static void resize_constantly(long i)
{
    for (uint64_t random = seed + (uint64_t)i; !actors_done;) {
        uint64_t most = next_random(&random) % 2 ? 4 : 64;

        CHECK_OK(gmp_set_procs((int)(1 + next_random(&random) % most)));
        CHECK_OK(gmp_sleep((int64_t)(next_random(&random) % 2000000)));
    }
}

static void *start_actors(void *salt)
{
    uint64_t random = seed ^ (uintptr_t)salt;

    while (start_actor(&random))
        if (next_random(&random) % 4 == 0)
            CHECK_OK(gmp_self() ? gmp_sleep(300 * GMP_MICROSECOND) : usleep(300));
    CHECK_OK(gmp_waitgroup_done(&acting));
    return NULL;
}

static void test_everything_happens_exactly_once_while_p_changes(void)
{
    pthread_t outsider;

    dprintf(STDERR_FILENO, "seed %ju\n", (uintmax_t)seed);
    actors = shrunk(MOST_ACTORS);
    for (size_t i = 0; i < CHANNELS; i++)
        channels[i] = long_chan(i * i / 3);
    fan_out(CONSUMERS, consume);
    fan_out(1, resize_constantly);

    CHECK_OK(gmp_waitgroup_add(&acting, 2));
    CHECK_OK(pthread_create(&outsider, NULL, start_actors, (void *)1));
    start_actors((void *)2);
    CHECK_OK(gmp_waitgroup_wait(&acting));
    CHECK_OK(pthread_join(outsider, NULL));

    actors_done = true;
    for (size_t i = 0; i < CHANNELS; i++)
        CHECK_OK(gmp_chan_close(channels[i]));
}

static void check_counts(void)
{
    long delivered = 0;

    for (long id = 0; id < actors; id++)
        CHECK_EQ(runs[id], 1);
    for (long value = 0; value < actors * STEPS; value++) {
        CHECK_EQ(received[value], sent[value]);
        delivered += sent[value];
    }
    CHECK_IS(delivered, >, actors / 4);
    CHECK_EQ(guarded, increments);
}

static void test_seeds(void **state)
{
    seed = (uint64_t)test_setting("GMPD_TEST_SEED", 1);
    for (long left = test_setting("GMPD_TEST_RUNS", 4); left > 0; left--, seed++)
        scenario_run(state);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[] = {
        SCENARIO(test_everything_happens_exactly_once_while_p_changes, .options.procs = 2,
                 .after = check_counts),
    };

    tests[0].test_func = test_seeds;
    return RUN_SCENARIOS(tests, argc, argv);
}
