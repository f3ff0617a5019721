/* Mutexes, wait groups, semaphores, conditions, read-write locks and once. */
#include "scenario.h"

static gmp_mutex mutex;
static gmp_waitgroup waitgroup;
static gmp_semaphore semaphore;
static gmp_cond cond;
static gmp_rwlock rwlock;
static long guarded, copy;
static atomic_long counter;
static atomic_bool stop;

static void increment_slowly(long i)
{
    for (long round = 0; round < shrunk(2000); round++) {
        while (gmp_mutex_lock_until(&mutex, i % 4 ? GMP_FOREVER : gmp_now() + 20 * GMP_MICROSECOND) < 0)
            continue;

        long seen = guarded;
        if (round % 16 == 0)
            gmp_yield();
        guarded = seen + 1;
        CHECK_OK(gmp_mutex_unlock(&mutex));
    }
}

static void test_mutex_excludes_while_holders_yield_and_waiters_time_out(void)
{
    fan_out(32, increment_slowly);
    join();
    CHECK_EQ(guarded, 32 * shrunk(2000));
}

static void test_mutex_times_out_and_refuses_a_second_unlock(void)
{
    CHECK_OK(gmp_mutex_lock_until(&mutex, 0));
    CHECK_EQ(gmp_mutex_lock_until(&mutex, 0), -ETIMEDOUT);
    CHECK_EQ(gmp_mutex_lock_until(&mutex, SOON), -ETIMEDOUT);
    CHECK_OK(gmp_mutex_unlock(&mutex));
    CHECK_EQ(gmp_mutex_unlock(&mutex), -EPERM);
    CHECK_OK(gmp_mutex_lock(&mutex));
}

static void hog_mutex(long i)
{
    (void)i;
    while (!stop) {
        CHECK_OK(gmp_mutex_lock(&mutex));
        counter++;
        CHECK_OK(gmp_sleep(100 * GMP_MICROSECOND));
        CHECK_OK(gmp_mutex_unlock(&mutex));
    }
}

static void test_relocking_at_once_starves_no_waiter(void)
{
    fan_out(1, hog_mutex);
    SLEEP_UNTIL(counter > 0);
    CHECK_OK(gmp_mutex_lock(&mutex));
    stop = true;
    CHECK_OK(gmp_mutex_unlock(&mutex));
}

static void await_waitgroup(long i)
{
    (void)i;
    CHECK_OK(gmp_waitgroup_wait(&waitgroup));
    CHECK_EQ(guarded, 1);
}

static void test_waitgroup_releases_every_waiter_at_zero(void)
{
    CHECK_OK(gmp_waitgroup_wait(&waitgroup));
    CHECK_OK(gmp_waitgroup_add(&waitgroup, 3));
    fan_out(20, await_waitgroup);
    await_waiting(20);
    CHECK_OK(gmp_waitgroup_add(&waitgroup, -2));
    CHECK_EQ(gmp_waitgroup_wait_until(&waitgroup, SOON), -ETIMEDOUT);
    guarded = 1;
    CHECK_OK(gmp_waitgroup_done(&waitgroup));
}

static void test_waitgroup_refuses_to_go_negative_or_overflow(void)
{
    CHECK_EQ(gmp_waitgroup_done(&waitgroup), -EINVAL);
    CHECK_OK(gmp_waitgroup_add(&waitgroup, 1));
    CHECK_EQ(gmp_waitgroup_add(&waitgroup, -2), -EINVAL);
    CHECK_IS(gmp_waitgroup_add(&waitgroup, INT64_C(1) << 32), <, 0);
    CHECK_IS(gmp_waitgroup_add(&waitgroup, INT64_MAX), <, 0);
    CHECK_EQ(gmp_waitgroup_wait_until(&waitgroup, 0), -ETIMEDOUT);
    CHECK_OK(gmp_waitgroup_done(&waitgroup));
    CHECK_OK(gmp_waitgroup_wait_until(&waitgroup, 0));
}

struct locks {
    gmp_mutex mutex;
    gmp_waitgroup waitgroup;
    gmp_semaphore semaphore;
};

static void release_all(void *arg)
{
    struct locks *locks = arg;

    CHECK_OK(gmp_mutex_unlock(&locks->mutex));
    CHECK_OK(gmp_semaphore_release(&locks->semaphore, 1));
    CHECK_OK(gmp_waitgroup_done(&locks->waitgroup));
}

static void wait_and_free(long i)
{
    for (i = shrunk(3000); i > 0; i--) {
        AUTO_FREE struct locks *locks = calloc(1, sizeof *locks);

        CHECK(locks);
        CHECK_OK(gmp_mutex_lock(&locks->mutex));
        CHECK_OK(gmp_waitgroup_add(&locks->waitgroup, 1));
        CHECK_OK(gmp_go(release_all, locks));
        CHECK_OK(gmp_mutex_lock(&locks->mutex));
        CHECK_OK(gmp_semaphore_acquire(&locks->semaphore));
        CHECK_OK(gmp_waitgroup_wait(&locks->waitgroup));
    }
}

static void test_waiter_may_free_a_lock_as_soon_as_it_wakes(void)
{
    fan_out(8, wait_and_free);
}

static void hold_permit(long i)
{
    for (int round = 0; round < 20; round++) {
        while (gmp_semaphore_acquire_until(&semaphore, i % 2 ? GMP_FOREVER : gmp_now() + 50000) < 0)
            continue;
        CHECK_IS(++counter, <=, 3);
        gmp_yield();
        counter--;
        CHECK_OK(gmp_semaphore_release(&semaphore, 1));
    }
}

static void test_semaphore_neither_makes_nor_loses_permits(void)
{
    CHECK_EQ(gmp_semaphore_acquire_until(&semaphore, SOON), -ETIMEDOUT);
    fan_out(40, hold_permit);
    CHECK_OK(gmp_semaphore_release(&semaphore, 3));
    join();
    for (int i = 0; i < 3; i++)
        CHECK_OK(gmp_semaphore_acquire_until(&semaphore, 0));
    CHECK_EQ(gmp_semaphore_acquire_until(&semaphore, 0), -ETIMEDOUT);
}

static void take_permit(long i)
{
    (void)i;
    CHECK_OK(gmp_semaphore_acquire(&semaphore));
}

static void test_releasing_many_permits_wakes_as_many(void)
{
    fan_out(50, take_permit);
    await_waiting(50);
    CHECK_OK(gmp_semaphore_release(&semaphore, 50));
}

static void wait_for_turn(long i)
{
    CHECK_OK(gmp_mutex_lock(&mutex));
    while (guarded != i)
        CHECK_OK(gmp_cond_wait(&cond, &mutex));
    guarded++;
    CHECK_OK(gmp_cond_broadcast(&cond));
    CHECK_OK(gmp_mutex_unlock(&mutex));
}

static void test_broadcast_reaches_every_waiter(void)
{
    fan_out(100, wait_for_turn);
    join();
    CHECK_EQ(guarded, 100);
}

static void consume_items(long i)
{
    for (i = 0; i < 100; i++) {
        CHECK_OK(gmp_mutex_lock(&mutex));
        while (guarded == 0)
            CHECK_OK(gmp_cond_wait(&cond, &mutex));
        guarded--;
        CHECK_OK(gmp_mutex_unlock(&mutex));
    }
}

static void test_no_signal_is_lost(void)
{
    fan_out(10, consume_items);
    for (int i = 0; i < 1000; i++) {
        CHECK_OK(gmp_mutex_lock(&mutex));
        guarded++;
        CHECK_OK(gmp_mutex_unlock(&mutex));
        CHECK_OK(gmp_cond_signal(&cond));
        gmp_yield();
    }
    join();
    CHECK_EQ(guarded, 0);
}

/* Each side signals outside the mutex, often with nobody waiting yet; one lost signal stops both. */
static void take_alternate_turns(long side)
{
    static gmp_cond turns[2];

    for (long round = 0; round < shrunk(100000); round++) {
        CHECK_OK(gmp_mutex_lock(&mutex));
        while (guarded % 2 != side % 2)
            CHECK_OK(gmp_cond_wait(&turns[side % 2], &mutex));
        guarded++;
        CHECK_OK(gmp_mutex_unlock(&mutex));
        for (int again = 0; again < 2; again++)
            CHECK_OK((round % 5 ? gmp_cond_signal : gmp_cond_broadcast)(&turns[(side + 1) % 2]));
    }
}

static void test_signals_that_find_nobody_hide_no_later_waiter(void)
{
    fan_out(4, take_alternate_turns);
    join();
    CHECK_EQ(guarded, 4 * shrunk(100000));
}

static void test_condition_timeout_returns_with_the_mutex_held(void)
{
    int64_t deadline = SOON;
    int r;

    CHECK_OK(gmp_mutex_lock(&mutex));
    while ((r = gmp_cond_wait_until(&cond, &mutex, deadline)) == 0)
        continue;
    CHECK_EQ(r, -ETIMEDOUT);
    CHECK_OK(gmp_mutex_unlock(&mutex));
}

static void read_or_write(long i)
{
    for (int round = 0; round < 100; round++) {
        CHECK_OK(i % 4 ? gmp_rwlock_read_lock(&rwlock) : gmp_rwlock_write_lock(&rwlock));
        CHECK_EQ(guarded, copy);
        if (i % 4 == 0)
            guarded++;
        gmp_yield();
        if (i % 4 == 0)
            copy++;
        CHECK_OK(i % 4 ? gmp_rwlock_read_unlock(&rwlock) : gmp_rwlock_write_unlock(&rwlock));
    }
}

static void test_readers_never_see_half_a_write(void)
{
    fan_out(20, read_or_write);
    join();
    CHECK_EQ(copy, 500);
}

/* With no yield, readers that skip the queue race with writers that have just taken their turn. */
static void read_or_write_briskly(long i)
{
    static atomic_int readers, writers;

    for (long round = 0; round < shrunk(100000); round++) {
        bool writing = (round + i) % 8 == 0;

        CHECK_OK(writing ? gmp_rwlock_write_lock(&rwlock) : gmp_rwlock_read_lock(&rwlock));
        ++*(writing ? &writers : &readers);
        CHECK(writing ? writers == 1 && readers == 0 : writers == 0);
        --*(writing ? &writers : &readers);
        CHECK_OK(writing ? gmp_rwlock_write_unlock(&rwlock) : gmp_rwlock_read_unlock(&rwlock));
    }
}

static void test_readers_and_writers_that_race_exclude_each_other(void)
{
    fan_out(4, read_or_write_briskly);
    join();
}

static void test_readers_share_and_a_timed_out_writer_leaves_no_trace(void)
{
    CHECK_OK(gmp_rwlock_read_lock(&rwlock));
    CHECK_EQ(gmp_rwlock_write_lock_until(&rwlock, SOON), -ETIMEDOUT);
    CHECK_OK(gmp_rwlock_read_lock_until(&rwlock, 0));
    CHECK_OK(gmp_rwlock_read_unlock(&rwlock));
    CHECK_OK(gmp_rwlock_read_unlock(&rwlock));
    CHECK_IS(gmp_rwlock_read_unlock(&rwlock), <, 0);
    CHECK_OK(gmp_rwlock_write_lock_until(&rwlock, 0));
    CHECK_EQ(gmp_rwlock_read_lock_until(&rwlock, SOON), -ETIMEDOUT);
    CHECK_OK(gmp_rwlock_write_unlock(&rwlock));
}

static void test_waiting_writer_holds_back_new_readers(void)
{
    CHECK_OK(gmp_rwlock_read_lock(&rwlock));
    fan_out(1, read_or_write);
    await_waiting(1);
    CHECK_EQ(gmp_rwlock_read_lock_until(&rwlock, SOON), -ETIMEDOUT);
    CHECK_OK(gmp_rwlock_read_unlock(&rwlock));
}

static void initialise_slowly(void *value)
{
    CHECK_OK(gmp_sleep(GMP_MILLISECOND));
    ++*(long *)value;
}

static void use_once(long i)
{
    static gmp_once once;

    (void)i;
    CHECK_OK(gmp_once_do(&once, initialise_slowly, &guarded));
    CHECK_EQ(guarded, 1);
}

static void test_once_runs_once_and_everyone_waits_for_it(void)
{
    fan_out(50, use_once);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(test_mutex_excludes_while_holders_yield_and_waiters_time_out),
        SCENARIO(test_mutex_times_out_and_refuses_a_second_unlock),
        SCENARIO(test_relocking_at_once_starves_no_waiter),
        SCENARIO(test_waitgroup_releases_every_waiter_at_zero),
        SCENARIO(test_waitgroup_refuses_to_go_negative_or_overflow),
        SCENARIO(test_waiter_may_free_a_lock_as_soon_as_it_wakes),
        SCENARIO(test_semaphore_neither_makes_nor_loses_permits),
        SCENARIO(test_releasing_many_permits_wakes_as_many),
        SCENARIO(test_broadcast_reaches_every_waiter),
        SCENARIO(test_no_signal_is_lost),
        SCENARIO(test_signals_that_find_nobody_hide_no_later_waiter),
        SCENARIO(test_condition_timeout_returns_with_the_mutex_held),
        SCENARIO(test_readers_never_see_half_a_write),
        SCENARIO(test_readers_and_writers_that_race_exclude_each_other),
        SCENARIO(test_readers_share_and_a_timed_out_writer_leaves_no_trace),
        SCENARIO(test_waiting_writer_holds_back_new_readers),
        SCENARIO(test_once_runs_once_and_everyone_waits_for_it),
    };

    return RUN_SCENARIOS(tests, argc, argv);
}
