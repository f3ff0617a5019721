#include "shell.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define EXAMPLES GMPD_BUILD_DIR "/examples"
#define RUN_EXAMPLE "gmpd run --plugin-dir " EXAMPLES

static void test_pipeline_counts_primes(void **state)
{
    (void)state;
    assert_script("[[ $(" RUN_EXAMPLE " primes 2000000) == '148933 primes, with sum 142913828922' ]]\n"
                  "[[ $(" RUN_EXAMPLE " primes 11) == '4 primes, with sum 17' ]]\n"
                  "fails usage " RUN_EXAMPLE " primes ten");
}

static void test_server_echoes_until_cancelled(void **state)
{
    const char *program = GMPD_PROGRAM, *examples = EXAMPLES;
    struct test_process server = test_spawn(
        &(struct test_command){.argv = ARGV(program, "run", "--plugin-dir", examples, "echo-server", "0")});

    (void)state;
    WAIT_UNTIL(strchr(test_output_so_far(&server), '\n'));

    long port = strtol(strrchr(test_output_so_far(&server), ':') + 1, NULL, 10);
    assert_script(
        test_format("port=%ld; exec 3<>/dev/tcp/127.0.0.1/$port 4<>/dev/tcp/127.0.0.1/$port\n"
                    "echo one >&3; echo two >&4; read -r b <&4; read -r a <&3; [[ $a$b == onetwo ]]\n"
                    "fails 'Address already in use' " RUN_EXAMPLE " echo-server $port\n"
                    "kill %d; cat <&3",
                    port, server.pid));
    assert_int_equal(test_finish(&server).exit_code, 128 + SIGTERM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pipeline_counts_primes),
        cmocka_unit_test(test_server_echoes_until_cancelled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
