# What it costs to look at the scheduler.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with bench/run and lib/

suite observe daemon trace-off trace-on profile-on dump

suite_observe() {
    tree=$(realpath -e "${BENCH_TREE:-/usr/include}")
    begin_daemon_suite
    table 'Looking at the scheduler' "The job is sha256 of $tree, cached, five times over." \
        Work Without With Unit Cost
    each_row "$@"
}

hash_five_times() {
    elapsed_ms gmpctl run sha256 "$tree" "$tree" "$tree" "$tree" "$tree"
}

# cost_row WORK WITHOUT WITH: alternates two commands that each print milliseconds.
cost_row() {
    local round without=() with=()
    for ((round = 0; round < 3 * rounds; round++)); do
        without+=("$($2)")
        with+=("$($3)")
    done

    local before after
    before=$(median "${without[@]}") after=$(median "${with[@]}")
    row "$1" "$before" "$after" ms "$(calc %+.1f%% "($after / $before - 1) * 100")"
}

hash_without_hooks() {
    GMPD_SOCKET=$sockets/bare hash_five_times
}

row_trace_off() {
    quietly cmake -S "$root" -B "$scratch/bare" -DBUILD_TESTING=OFF -DGMPD_SCHED_ONLY=ON \
        -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_C_FLAGS=-DGMP_WITHOUT_TRACING
    quietly cmake --build "$scratch/bare" --parallel "$(nproc)"
    start_gmpd
    LD_LIBRARY_PATH=$scratch/bare/lib GMPD_SOCKET=$sockets/bare add_gmpd
    grep -q "$scratch/bare/lib" "/proc/$(GMPD_SOCKET=$sockets/bare gmpctl status --json | jq '.workers[0].pid')/maps" ||
        die 'the worker did not load the library without tracing'
    cost_row 'tracing compiled in, and off' hash_without_hooks hash_five_times
}

is_recording() {
    [[ $(gmpctl "$1" --duration 1ms --output /dev/null 2>&1) == *'recording another'* ]]
}

# hash_while_recording trace|profile: the recording is abandoned, so that only its taking is timed.
hash_while_recording() {
    local recorder
    await gmpctl "$1" --duration 1ms --output /dev/null
    gmpctl "$1" --duration 2m --output /dev/null >/dev/null 2>&1 &
    recorder=$!
    sleep 0.05
    is_recording "$1" || die "the $1 did not start"
    hash_five_times
    kill "$recorder"
    await gmpctl "$1" --duration 1ms --output /dev/null
}

row_trace_on() {
    start_gmpd
    cost_row 'gmpctl trace' hash_five_times 'hash_while_recording trace'
}

row_profile_on() {
    start_gmpd
    cost_row 'gmpctl profile' hash_five_times 'hash_while_recording profile'
}

row_dump() {
    local round times=()
    start_gmpd --plugin-dir "$scratch/plugins"
    gmpctl submit crowd 100000 >/dev/null
    await status_is '.goroutines == 100000 and .idleprocs == .gomaxprocs'
    for ((round = 0; round < rounds; round++)); do
        times+=("$(elapsed_ms gmpctl goroutines 2>/dev/null)")
        grep -q '^100000 goroutines \[sleep' out || die "the dump is wrong: $(head out)"
    done
    row 'gmpctl goroutines, of 100,000' '' "$(median "${times[@]}")" ms ''
    gmpctl cancel --all >/dev/null
}
