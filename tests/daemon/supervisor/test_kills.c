/* Kills the supervisor or its worker at seeded random moments while jobs are being submitted and run.
 * GMPD_KILLS sets how many times, and GMPD_SEED which and when.
 *
 * Each job keeps a file of its own: S for each start, E for each end, and ! if it found another run of itself
 * alive. Some jobs wait at a gate until after the next kill, so that a survivor would meet its rerun.
 */
#include "base/cleanup.h"
#include "tests/daemon/supervisor/witnessed.h"

#define COMMAND_SCRIPT                                                      \
    "exec 9>>\"$1\"; if flock -n 9; then printf S; else printf !; fi >&9; " \
    "while [ -e \"$0\" ]; do sleep 0.02; done; printf E >&9"

static const struct kind {
    int jobs;
    bool command, at_most_once, gated;
} KINDS[] = {
    {.jobs = 1, .gated = true},
    {.jobs = 1, .gated = true, .command = true},
    {.jobs = 60},
    {.jobs = 30, .at_most_once = true},
    {.jobs = 3, .command = true},
    {.jobs = 3, .command = true, .at_most_once = true},
};

struct round {
    const char *dir, *gate;
    struct test_process submitters[ARRAY_SIZE(KINDS)];
    const char *ids[ARRAY_SIZE(KINDS)]; /* what each submitter printed */
};

struct tally {
    int accepted, reran, failed_once, failed_alone;
};

static const char *record_of(const struct round *round, size_t kind, int job)
{
    return test_format("%s/%zu-%d", round->dir, kind, job);
}

static struct test_process submit(const struct test_daemon *daemon, const struct round *round, size_t kind)
{
    const struct kind *how = &KINDS[kind];
    const char *option = how->at_most_once ? "--at-most-once" : "--attempts=1";
    const char *gate = how->gated ? round->gate : "/nonexistent";
    const char *script = COMMAND_SCRIPT;
    struct test_command command = gmpctl_command(
        daemon, how->command ? ARGV("submit", "--each", option, "exec", "sh", "-c", script, gate)
                             : ARGV("submit", "--each", option, "testify", gate));

    command.input = "";
    for (int job = 0; job < how->jobs; job++)
        command.input = test_format("%s%s\n", command.input, record_of(round, kind, job));
    return test_spawn(&command);
}

static void kill_a_worker(const struct test_daemon *daemon, unsigned *seed)
{
    json_t *workers;

    WAIT_UNTIL(json_array_size(workers = test_json_at(status_of(daemon), "workers")) > 0);
    json_t *victim = json_array_get(workers, (size_t)rand_r(seed) % json_array_size(workers));
    pid_t pid = (pid_t)test_json_integer(victim, "pid");
    assert_true(pid > 1);
    kill(pid, SIGKILL);
}

/* Another daemon, killed somewhere in its recovery. */
static void kill_a_start(struct test_daemon *daemon, unsigned *seed)
{
    test_daemon_spawn(daemon);
    usleep((useconds_t)rand_r(seed) % 50000);
    if (test_daemon_stop(daemon, SIGKILL) != 128 + SIGKILL)
        test_fail("gmpd could not start after a kill");
}

static void play(struct test_daemon *daemon, struct round *round, unsigned *seed)
{
    round->dir = test_scratch_dir();
    round->gate = close_gate();
    for (size_t kind = 0; kind < ARRAY_SIZE(KINDS); kind++) {
        round->submitters[kind] = submit(daemon, round, kind);
        if (KINDS[kind].gated)
            WAIT_UNTIL(test_file_exists(record_of(round, kind, 0)));
    }

    usleep((useconds_t)rand_r(seed) % 60000);
    int victim = rand_r(seed) % 5;
    if (victim < 2)
        kill_a_worker(daemon, seed);
    else
        assert_int_equal(test_daemon_stop(daemon, SIGKILL), 128 + SIGKILL);
    if (victim == 4)
        kill_a_start(daemon, seed);
    if (victim >= 2)
        test_daemon_start(daemon);

    for (size_t kind = 0; kind < ARRAY_SIZE(KINDS); kind++)
        round->ids[kind] = test_finish(&round->submitters[kind]).out;
}

static int count_of(char mark, const char *record)
{
    int count = 0;

    for (; *record; record++)
        count += *record == mark;
    return count;
}

/* `job` is NULL if no id was printed for it. It may still have been stored and run. */
static void judge(const struct kind *kind, const char *path, json_t *job, struct tally *tally)
{
    const char *record = test_file_exists(path) ? test_read_file(path, NULL) : "";

    if (count_of('!', record))
        test_fail("%s ran twice at once: %s", path, record);
    if (kind->at_most_once && count_of('S', record) > 1)
        test_fail("%s is at-most-once and ran again: %s", path, record);
    tally->reran += count_of('S', record) > 1;
    if (!job)
        return;

    const char *shown = test_keep(json_dumps(job, 0));
    assert_contains(shown, test_format("\"%s\"", path));
    tally->accepted++;
    if (strcmp(test_json_string(job, "state"), "succeeded") == 0 && count_of('E', record))
        return;
    assert_string_equal(test_json_string(job, "state"), "failed");
    if (kind->at_most_once)
        tally->failed_once++;
    else if (strstr(test_json_string(job, "error"), "alone"))
        tally->failed_alone++;
    else
        test_fail("%s was lost, with the record \"%s\": %s", path, record, shown);
}

/* By id. */
static json_t *all_jobs(const struct test_daemon *daemon)
{
    json_t *list = gmpctl_json(daemon, "jobs", "--json", "--limit", "1000000");
    json_t *jobs = test_parse_json("{}");

    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *job = json_array_get(list, i);
        json_object_set(jobs, test_format("%lld", test_json_integer(job, "id")), job);
    }
    return jobs;
}

static void judge_round(const struct round *round, json_t *jobs, struct tally *tally)
{
    for (size_t kind = 0; kind < ARRAY_SIZE(KINDS); kind++) {
        char *ids = test_format("%s", round->ids[kind]);
        for (int i = 0; i < KINDS[kind].jobs; i++) {
            const char *id = strsep(&ids, "\n");
            json_t *job = id && id[0] ? json_object_get(jobs, id) : NULL;
            if (id && id[0] && !job)
                test_fail("job %s was accepted, and is gone", id);
            judge(&KINDS[kind], record_of(round, kind, i), job, tally);
        }
    }
}

static void test_kills_lose_no_job_and_never_double_one(void **state)
{
    struct test_daemon *daemon = start_with(state, "procs: 8");
    size_t kills = (size_t)test_setting("GMPD_KILLS", 10);
    unsigned seed = (unsigned)test_setting("GMPD_SEED", 1);
    struct round *rounds = test_keep(calloc(kills, sizeof *rounds));
    struct tally tally = {0};

    for (size_t i = 0; i < kills; i++) {
        play(daemon, &rounds[i], &seed);
        if (i > 0)
            unlink(rounds[i - 1].gate);
    }
    unlink(rounds[kills - 1].gate);
    assert_in_range(gmpctl(daemon, "wait", "--all").exit_code, 0, 1);

    json_t *jobs = all_jobs(daemon);
    for (size_t i = 0; i < kills; i++)
        judge_round(&rounds[i], jobs, &tally);
    print_message(
        "%zu kills: %d jobs accepted, %d rerun, %d at-most-once failed, %d failed after dying alone\n", kills,
        tally.accepted, tally.reran, tally.failed_once, tally.failed_alone);
    assert_true(tally.reran > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {stopped_daemon_test(test_kills_lose_no_job_and_never_double_one)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
