# shellcheck shell=bash
# Runs CTest tests that were built outside, each in a delegated cgroup. tests.sh has a `ctest_check` line for each.
source ./lib.sh

diagnose() {
    :
}

# ctest_check NAME [VARIABLE=VALUE...] COMMAND...
ctest_check() {
    eval "check_$1() {
        systemd-run --quiet --pipe -p Delegate=yes -p OOMPolicy=continue -p TasksMax=infinity \
            env GMPD_TEST_DELEGATED=1 $(printf '%q ' "${@:2}")
    }"
}

# shellcheck source=/dev/null
source ./tests.sh
run_checks
