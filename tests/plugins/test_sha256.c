#include "shell.h"

#include "tests/support/daemon.h"

#define SAME_AS_SHA256SUM(path)                     \
    "gmpd run sha256 " path " >ours; find -H " path \
    " -type f -print0 | sort -z | xargs -0 sha256sum | cmp - ours\n"

static void test_lines_are_sha256sums_for_any_name_and_size(void **state)
{
    (void)state;
    assert_script("mkdir -p t/{a,a.b,a-b/$'new\\nline',empty}\n"
                  "for name in 'a b' $'a\\nb' $'a\\rb' 'a\\b' $'\\xff\\xfe' -d .hidden a0 a/z a.b/z "
                  "a-b/$'new\\nline'/z \\\n"
                  "    \"$(printf %0255d 0)\"; do echo \"$name\" >\"t/$name\"; done\n"
                  "for size in 0 1 65535 65536 65537 3000000; do head -c $size /dev/urandom >t/$size; "
                  "done\n" SAME_AS_SHA256SUM("t") SAME_AS_SHA256SUM("./t/") SAME_AS_SHA256SUM("$PWD/t/a0"));
}

static void test_only_named_links_are_followed_and_special_files_are_passed_over(void **state)
{
    (void)state;
    assert_script("mkdir t; echo x >t/file; ln -s file t/link; ln -s . t/loop; ln -s nowhere t/dangling\n"
                  "mkfifo t/fifo; ln -s t top\n" SAME_AS_SHA256SUM("top") SAME_AS_SHA256SUM(
                      "t/link") "fails 't/fifo: not a regular file' gmpd run sha256 t/fifo");
}

static void test_paths_are_taken_in_the_order_given(void **state)
{
    (void)state;
    assert_script("echo 1 >b; echo 2 >./-a\n"
                  "gmpd run sha256 -- b -a b /proc/version | cmp - <(sha256sum -- b -a b /proc/version)\n"
                  "fails 'usage: sha256 PATH' gmpd run sha256");
}

static void test_unreadable_files_are_reported_and_the_rest_hashed(void **state)
{
    (void)state;
    assert_script("mkdir -p t/shut; echo x | tee t/{a,b,c}; chmod 0 t/b t/shut\n"
                  "fails 'sha256: t/b: Permission denied' unprivileged gmpd run sha256 t missing ''\n"
                  "chmod 700 t/shut; sha256sum t/a t/c | cmp - out\n"
                  "grep -F 't/shut/: Permission denied' err; grep -F 'missing: No such file' err\n"
                  "grep -F '(and 3 more)' err");
}

static void test_path_too_long_to_open_is_reported(void **state)
{
    (void)state;
    assert_script("name=$(printf %0250d 0); mkdir t; echo x >t/z\n"
                  "(cd t; for i in {1..20}; do mkdir $name; cd $name; done; touch file)\n"
                  "fails 'File name too long' gmpd run sha256 t; rm -r t/$name; sha256sum t/z | cmp - out");
}

static void test_many_files_behind_a_slow_one_need_few_descriptors(void **state)
{
    (void)state;
    assert_script(
        "mkdir t; truncate -s 100M t/0; seq -f t/%g 6000 | xargs touch; ulimit -n 64\n" SAME_AS_SHA256SUM(
            "t"));
}

static void test_cancelled_job_stops_inside_a_file(void **state)
{
    struct test_daemon *daemon = *state;

    assert_int_equal(test_shell("cd %s; mkdir t; truncate -s 1T t/{1..50}", daemon->dir).exit_code, 0);

    const char *id = gmpctl_ok(daemon, "submit", "sha256", "t");
    long long worker = test_daemon_status(daemon, "workers.0.pid");

    WAIT_UNTIL(test_daemon_status(daemon, "goroutines") > 20);
    gmpctl_ok(daemon, "cancel", id);
    WAIT_UNTIL(test_job_is(daemon, id, "cancelled"));
    assert_int_equal(test_daemon_status(daemon, "workers.0.pid"), worker);
    assert_string_equal(gmpctl(daemon, "logs", id).out, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lines_are_sha256sums_for_any_name_and_size),
        cmocka_unit_test(test_only_named_links_are_followed_and_special_files_are_passed_over),
        cmocka_unit_test(test_paths_are_taken_in_the_order_given),
        cmocka_unit_test(test_unreadable_files_are_reported_and_the_rest_hashed),
        cmocka_unit_test(test_path_too_long_to_open_is_reported),
        cmocka_unit_test(test_many_files_behind_a_slow_one_need_few_descriptors),
        daemon_test(test_cancelled_job_stops_inside_a_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
