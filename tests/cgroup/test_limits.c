/* Each folder in cases/ is the root of a host, most of them rebuilt from the bug reports in cases.tsv. The
 * other tests vary those hosts further. */
#include <glob.h>
#include <libgen.h>
#include <sched.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/units.h"
#include "cgroup/stats.h"
#include "tests/support/support.h"

#define CASES GMPD_SOURCE_DIR "/tests/cgroup/cases"
#define V2_MOUNT "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n"

static struct cgroup_limits limits;

/* Reads a host made of the given paths and contents. Returns its root. */
static const char *read_host(const char *const *files)
{
    const char *root = test_scratch_dir();

    test_write_file(test_format("%s/proc/self/status", root), "Name:\tgmpd\nCpus_allowed_list:\t0-5,8,10\n");
    for (; *files; files += 2)
        test_write_file(test_format("%s/%s", root, files[0]), files[1]);
    cgroup_limits_read(root, &limits);
    return root;
}

#define HOST(cgroup, mounts, ...) \
    read_host(ARGV("proc/self/cgroup", cgroup, "proc/self/mountinfo", mounts, __VA_ARGS__))

static void test_each_recorded_host_has_its_quota(void **state)
{
    glob_t found;

    (void)state;
    assert_int_equal(glob(CASES "/*/expected", 0, NULL, &found), 0);
    assert_true(found.gl_pathc >= 21);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        double expected = strtod(test_read_file(found.gl_pathv[i], NULL), NULL); /* "none" gives 0 */
        const char *root = dirname(found.gl_pathv[i]);
        cgroup_limits_read(root, &limits);
        if (limits.cpu_quota != expected)
            test_fail("%s: found %g, not %g (%s)", root, limits.cpu_quota, expected, limits.cpu.problem);
        assert_int_equal(expected > 0, test_file_exists(limits.cpu.file));
        assert_in_range(limits.procs, 1, limits.affinity);
    }
    globfree(&found);

    cgroup_limits_read(CASES "/v2-k8s-static-cpuset", &limits);
    assert_int_equal(limits.procs, 4);
    cgroup_limits_read(CASES "/v2-dotdot-outside-namespace", &limits);
    assert_contains(limits.cpu.problem, "no mount shows this process's cgroup, /../other.scope");
    cgroup_limits_read(CASES "/no-cgroup-mount", &limits);
    assert_contains(limits.cpu.problem, "is mounted");
}

static void test_tightest_ratio_wins_and_its_file_is_named(void **state)
{
    (void)state;
    const char *root = HOST("0::/a/b/c\n", V2_MOUNT, "cg/a/cpu.max", "700000 100000\n", "cg/a/b/cpu.max",
                            "1250000 500000\n", "cg/a/b/c/cpu.max", "30000 10000\n");
    assert_true(limits.cpu_quota == 2.5);
    assert_int_equal(limits.cpu_period_ns, 500 * NS_PER_MS);
    assert_int_equal(limits.procs, 3);
    assert_string_equal(limits.cpu.file, test_format("%s/cg/a/b/cpu.max", root));
    assert_string_equal(limits.cpu.problem, "");
}

static void test_affinity_caps_the_quota(void **state)
{
    (void)state;
    HOST("0::/\n", V2_MOUNT, "cg/cpu.max", "6400000 100000\n");
    assert_true(limits.cpu_quota == 64);
    assert_true(limits.cpus == 8);
    assert_int_equal(limits.procs, 8);
}

static void test_real_affinity_is_followed(void **state)
{
    cpu_set_t before, one;

    (void)state;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    cgroup_limits_read(NULL, &limits);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_int_equal(limits.procs, 1);
    cgroup_limits_read(NULL, &limits);
    assert_int_equal(limits.affinity, CPU_COUNT(&before));
}

static void test_malformed_quota_falls_back_and_says_why(void **state)
{
    (void)state;
    for (const char *const *text = ARGV("", "lots", "0 100000", "100000 0", "-5 100000", "1 2 3", "1.5",
                                        "99999999999999999999999 100000", test_format("%0200d", 7));
         *text; text++) {
        HOST("0::/\n", V2_MOUNT, "cg/cpu.max", *text);
        assert_true(limits.cpu_quota == 0);
        assert_int_equal(limits.procs, 8);
        assert_contains(limits.cpu.problem, "/cg/cpu.max");
    }
}

static void test_unreadable_level_does_not_hide_the_others(void **state)
{
    (void)state;
    HOST("0::/a\n", V2_MOUNT, "cg/a/cpu.max/is-a-directory", "", "cg/cpu.max", "200000 100000\n");
    assert_true(limits.cpu_quota == 2);
    assert_contains(limits.cpu.problem, "/cg/a/cpu.max: Is a directory");
}

static void test_missing_proc_falls_back_and_says_why(void **state)
{
    (void)state;
    read_host(ARGV("proc/self/cgroup", "0::/\n"));
    assert_int_equal(limits.procs, 8);
    assert_contains(limits.cpu.problem, "/proc/self/mountinfo: No such file");
}

static void test_names_may_hold_spaces_colons_and_backslashes(void **state)
{
    (void)state;
    HOST("0::/my pods/a\\x2db:cri:1..2\n",
         "30 1 0:26 /my\\040pods /c\\134g\\040-\\040x rw shared:1 master:2 - cgroup2  rw",
         "c\\g - x/a\\x2db:cri:1..2/cpu.max", "50000 100000\n");
    assert_true(limits.cpu_quota == 0.5);
}

static void test_subtree_matches_whole_names_only(void **state)
{
    (void)state;
    HOST("0::/pod12\n", "30 1 0:26 /pod1 /cg rw - cgroup2 none rw\n", "cg/cpu.max", "100000 100000\n",
         "cg2/cpu.max", "100000 100000\n");
    assert_true(limits.cpu_quota == 0);
}

static void test_mount_that_shows_most_ancestors_wins(void **state)
{
    const char *own = "31 1 0:26 /pod/app /own rw - cgroup2 none rw\n";
    const char *other = "32 1 0:26 /elsewhere /other rw - cgroup2 none rw\n";

    (void)state;
    for (const char *const *mounts =
             ARGV(test_format("%s%s%s", other, own, V2_MOUNT), test_format("%s%s%s", V2_MOUNT, own, other));
         *mounts; mounts++) {
        HOST("0::/pod/app\n", *mounts, "own/cpu.max", "max 100000\n", "other/cpu.max", "10000 100000\n",
             "cg/pod/app/cpu.max", "max 100000\n", "cg/pod/cpu.max", "300000 100000\n");
        assert_true(limits.cpu_quota == 3);
    }
}

static void test_covered_mount_is_passed_over(void **state)
{
    (void)state;
    HOST("0::/pod/app\n", test_format("%s31 30 0:26 /pod/app /cg rw - cgroup2 none rw\n", V2_MOUNT),
         "cg/cpu.max", "150000 100000\n");
    assert_true(limits.cpu_quota == 1.5);
}

static void test_mount_from_outside_the_namespace_is_used_if_it_names_us(void **state)
{
    (void)state;
    HOST("0::/../b\n", "30 1 0:26 /.. /cg rw - cgroup2 none rw\n", "cg/b/cpu.max", "200000 100000\n");
    assert_true(limits.cpu_quota == 2);
}

static void test_each_controller_is_found_in_its_own_hierarchy(void **state)
{
    (void)state;
    HOST("0::/unit\n3:memory:/m\n2:cpuacct:/x\n1:cpuset:/x\n",
         test_format(
             "%s%s", V2_MOUNT,
             "31 1 0:27 / /mem rw - cgroup cgroup rw,memory\n32 1 0:28 / /acct rw - cgroup cpu rw,cpuacct\n"),
         "cg/unit/cpu.max", "100000 100000\n", "cg/unit/memory.max", "5\n", "mem/m/memory.limit_in_bytes",
         "1073741824\n", "acct/x/cpu.cfs_quota_us", "1000\n");
    assert_true(limits.cpu_quota == 1);
    assert_int_equal(limits.memory_limit, GIB);
}

static void test_mount_is_found_among_thousands(void **state)
{
    AUTO_FREE char *mounts = NULL;
    size_t size;
    FILE *out = open_memstream(&mounts, &size);

    (void)state;
    for (int i = 0; i < 5000; i++)
        fprintf(out, "%d 1 0:9 / /run/pod%0*d rw - tmpfs tmpfs rw\n%s", i, i % 97, i,
                i == 4321 ? V2_MOUNT : "");
    fclose(out);
    HOST("0::/\n", mounts, "cg/cpu.max", "200000 100000\n");
    assert_true(limits.cpu_quota == 2);
}

static void test_v2_memory_counts_the_high_mark_and_leaves_out_cache(void **state)
{
    uint64_t used;

    (void)state;
    HOST("0::/a/b\n", V2_MOUNT, "cg/a/b/memory.max", "9000\n", "cg/a/b/memory.current", "1\n",
         "cg/a/memory.max", "max\n", "cg/a/memory.high", "8000\n", "cg/a/memory.current", "7000\n",
         "cg/a/memory.stat",
         "anon 900\nfile 6000\nshmem 1000\ninactive_file 3000\nactive_file 2000\nslab_reclaimable 50\n");
    assert_int_equal(limits.memory_limit, 8000);
    assert_true(cgroup_read_memory_used(&limits, &used));
    assert_int_equal(used, 1950);
}

static void test_v1_memory_limit_of_a_hidden_ancestor_is_found(void **state)
{
    const char *mount = "31 1 0:27 /task/app /mem rw - cgroup cgroup rw,memory\n";

    (void)state;
    HOST("3:memory:/task/app\n", mount, "mem/memory.limit_in_bytes", "9223372036854771712\n",
         "mem/memory.stat", "cache 1\nhierarchical_memory_limit 9223372036854771712\n");
    assert_int_equal(limits.memory_limit, 0);
    HOST("3:memory:/task/app\n", mount, "mem/memory.limit_in_bytes", "9223372036854771712\n",
         "mem/memory.stat", "cache 1\nhierarchical_memory_limit 536870912\n");
    assert_int_equal(limits.memory_limit, 512 * MIB);
}

static void test_pids_come_from_the_level_with_least_room(void **state)
{
    (void)state;
    HOST("0::/a/b\n", V2_MOUNT, "cg/a/b/pids.max", "100\n", "cg/a/b/pids.current", "3\n", "cg/a/pids.max",
         "1000\n", "cg/a/pids.current", "990\n", "cg/pids.max", "max\n");
    assert_int_equal(limits.pids_limit, 1000);
    assert_int_equal(limits.pids_current, 990);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_recorded_host_has_its_quota),
        cmocka_unit_test(test_tightest_ratio_wins_and_its_file_is_named),
        cmocka_unit_test(test_affinity_caps_the_quota),
        cmocka_unit_test(test_real_affinity_is_followed),
        cmocka_unit_test(test_malformed_quota_falls_back_and_says_why),
        cmocka_unit_test(test_unreadable_level_does_not_hide_the_others),
        cmocka_unit_test(test_missing_proc_falls_back_and_says_why),
        cmocka_unit_test(test_names_may_hold_spaces_colons_and_backslashes),
        cmocka_unit_test(test_subtree_matches_whole_names_only),
        cmocka_unit_test(test_mount_that_shows_most_ancestors_wins),
        cmocka_unit_test(test_covered_mount_is_passed_over),
        cmocka_unit_test(test_mount_from_outside_the_namespace_is_used_if_it_names_us),
        cmocka_unit_test(test_each_controller_is_found_in_its_own_hierarchy),
        cmocka_unit_test(test_mount_is_found_among_thousands),
        cmocka_unit_test(test_v2_memory_counts_the_high_mark_and_leaves_out_cache),
        cmocka_unit_test(test_v1_memory_limit_of_a_hidden_ancestor_is_found),
        cmocka_unit_test(test_pids_come_from_the_level_with_least_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
