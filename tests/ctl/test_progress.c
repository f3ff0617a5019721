#include "ctl/progress.h"
#include "tests/support/support.h"

#include <string.h>

static void update(struct progress *progress, double now, long long queued, long long finished,
                   long long failed)
{
    progress_update(progress, &(struct progress_counts){queued, 0, finished, failed}, now);
}

static const char *rendered(const struct progress *progress, int width)
{
    AUTO_BUFFER struct buffer line = {0};

    progress_render(progress, width, &line);
    return test_format("%s", buffer_string(&line));
}

static void test_steady_work_gives_its_rate_and_time_left(void **state)
{
    struct progress progress = {0};

    (void)state;
    for (int second = 0; second <= 10; second++)
        update(&progress, second, 910 - 40 * second, 90 + 40 * second, 3);
    assert_string_equal(rendered(&progress, 79),
                        "[============>             ]  49%  490/1000  3 failed  40/s  ETA 13s");
    for (int width = 0; width < 200; width++)
        assert_in_range(strlen(rendered(&progress, width)), 0, width);
}

static void test_jobs_that_take_minutes_keep_a_usable_estimate(void **state)
{
    struct progress progress = {0};

    (void)state;
    for (int second = 0; second < 50 * 100; second++)
        update(&progress, second, 100 - second / 100, second / 100, 0);
    assert_contains(rendered(&progress, 79), "0.01/s  ETA 1h");
}

static void test_earlier_and_expired_jobs_do_not_move_the_bar(void **state)
{
    struct progress progress = {.only_unfinished = true};

    (void)state;
    update(&progress, 0, 10, 5000, 7);
    assert_contains(rendered(&progress, 79), "  0%  0/10  0/s");
    update(&progress, 1, 6, 4, 0);
    assert_contains(rendered(&progress, 79), " 40%  4/10  4.00/s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steady_work_gives_its_rate_and_time_left),
        cmocka_unit_test(test_jobs_that_take_minutes_keep_a_usable_estimate),
        cmocka_unit_test(test_earlier_and_expired_jobs_do_not_move_the_bar),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
