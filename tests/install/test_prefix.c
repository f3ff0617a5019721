/* Installs the build outside the checkout, moves it, and uses it as a newcomer would. */
#include <signal.h>
#include <string.h>

#include "tests/support/support.h"

static const char *home;
static struct test_process gmpd;

/* Runs in `home`, where the prefix is on PATH. Programs that load a sanitized library must be built so too.
 */
static char *in_prefix(const char *script)
{
    struct test_result result =
        test_shell("set -e; cd %s; sanitize='" SANITIZE "'\n"
                   "export PATH=$PWD/prefix/bin:$PATH GMPD_SOCKET=$PWD/socket LC_ALL=C\n"
                   "export PKG_CONFIG_PATH=$PWD/prefix/" LIBDIR "/pkgconfig\n"
                   "strict=\"-Wall -Wextra -Werror ${sanitize:+-fsanitize=$sanitize}\"\n"
                   "%s",
                   home, script);

    if (result.exit_code != 0)
        test_fail("%s\nended with %d:\n%s%s", script, result.exit_code, result.out, result.err);
    return result.out;
}

static int install_move_and_start(void **state)
{
    (void)state;
    home = test_scratch_dir();
    in_prefix(CMAKE_PROGRAM " --install " GMPD_BUILD_DIR " --prefix $PWD/first\n"
                            "first/bin/gmpd run noop; mv first prefix; mkdir plugins");
    gmpd = test_spawn(&(struct test_command){
        .argv =
            ARGV("prefix/bin/gmpd", "--socket", "socket", "--state-dir", "state", "--plugin-dir", "plugins"),
        .cwd = home,
    });
    WAIT_UNTIL(test_shell("cd %s; GMPD_SOCKET=socket prefix/bin/gmpctl run noop", home).exit_code == 0);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    return gmpd.pid ? kill(gmpd.pid, SIGTERM) < 0 || test_finish(&gmpd).exit_code != 0 : 0;
}

static void test_nothing_is_loaded_from_the_build_tree(void **state)
{
    char *maps = in_prefix("cat /proc/$(gmpctl status --json | jq .workers[0].pid)/maps");

    (void)state;
    assert_contains(maps, "/prefix/" LIBDIR "/libgmpsched.so");
    assert_null(strstr(maps, GMPD_BUILD_DIR "/"));
    assert_null(strstr(in_prefix("pkg-config --cflags --libs gmpd-plugin"), "/first/"));
}

static void test_sha256_prints_exactly_what_sha256sum_does(void **state)
{
    (void)state;
    in_prefix(
        "mkdir odd; for name in 'a b' $'a\\nb' 'a\\b' $'\\xff\\xfe'; do echo \"$name\" >\"odd/$name\"; done\n"
        "for tree in /usr/include odd; do\n"
        "    gmpctl run sha256 $tree >ours\n"
        "    find $tree -type f -print0 | sort -z | xargs -0 sha256sum | cmp - ours\n"
        "done");
}

static void test_hello_plugin_builds_with_pkg_config_and_runs(void **state)
{
    (void)state;
    assert_string_equal(
        in_prefix("cc -shared -fPIC " GMPD_SOURCE_DIR "/tests/install/hello.c \\\n"
                  "    $(pkg-config --cflags --libs gmpd-plugin) -o plugins/hello.so\n"
                  "gmpctl reload >&2; gmpctl run hello; gmpd run --plugin-dir plugins hello you"),
        "hello world\nhello you\n");
}

static void test_plugin_builds_as_cxx(void **state)
{
    (void)state;
    assert_string_equal(in_prefix("mkdir cxx; c++ $strict -shared -fPIC -x c++ " GMPD_SOURCE_DIR
                                  "/tests/install/hello.c \\\n"
                                  "    $(pkg-config --cflags --libs gmpd-plugin) -o cxx/hello.so\n"
                                  "gmpd run --plugin-dir cxx hello"),
                        "hello world\n");
}

static void test_installed_examples_build_and_load(void **state)
{
    char *types =
        in_prefix("mkdir examples; for source in prefix/share/doc/gmpd/examples/*.c; do\n"
                  "    cc $strict -shared -fPIC $source $(pkg-config --cflags --libs gmpd-plugin) \\\n"
                  "        -o examples/$(basename $source .c).so\n"
                  "done; gmpd check --plugin-dir examples");

    (void)state;
    assert_contains(types, "primes");
    assert_contains(types, "echo-server");
}

static void test_library_works_beside_gnu_mp_from_c_and_cxx(void **state)
{
    (void)state;
    assert_string_equal(in_prefix("for compiler in 'cc -std=c11 -pedantic' 'c++ -std=c++11 -x c++'; do\n"
                                  "    $compiler $strict -O2 " GMPD_SOURCE_DIR
                                  "/tests/install/beside_gmp.c \\\n"
                                  "        $(pkg-config --cflags --libs gmpsched) -lgmp -o program\n"
                                  "    LD_LIBRARY_PATH=prefix/" LIBDIR " ./program\n"
                                  "done"),
                        "18446744073709551616\n18446744073709551616\n");
}

static void test_each_header_stands_alone_and_leaves_feature_macros_to_the_file(void **state)
{
    (void)state;
    in_prefix("for header in prefix/include/gmpd/*.h; do for language in c c++; do\n"
              "    printf '#define _GNU_SOURCE 1\\n#include <gmpd/%s>\\n#include <unistd.h>\\n%s\\n' "
              "${header##*/} \\\n"
              "        'int id(void) { return gettid(); }' |\n"
              "        cc $strict -fsyntax-only -x $language - $(pkg-config --cflags gmpd-plugin)\n"
              "done; done");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_nothing_is_loaded_from_the_build_tree),
        cmocka_unit_test(test_sha256_prints_exactly_what_sha256sum_does),
        cmocka_unit_test(test_hello_plugin_builds_with_pkg_config_and_runs),
        cmocka_unit_test(test_plugin_builds_as_cxx),
        cmocka_unit_test(test_installed_examples_build_and_load),
        cmocka_unit_test(test_library_works_beside_gnu_mp_from_c_and_cxx),
        cmocka_unit_test(test_each_header_stands_alone_and_leaves_feature_macros_to_the_file),
    };

    return cmocka_run_group_tests(tests, install_move_and_start, stop);
}
