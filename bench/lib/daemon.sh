# Starts daemons for a suite, and times commands beside their peers.
# shellcheck shell=bash disable=SC2154 # bench/run sets the shared variables

build_daemon_tools() {
    need hyperfine hyperfine jq jq
    mkdir -p "$scratch/plugins"
    quietly cc -O2 -pthread -o "$scratch/client" "$bench/client/client.c"
    build_against gmpd-plugin "$scratch/plugins/crowd.so" -shared -fPIC "$bench/plugin/crowd.c"
    build_against gmpd-plugin "$scratch/plugins/pipeline.so" -shared -fPIC "$root/plugins/examples/pipeline.c"
    PATH=$prefix/bin:$PATH
}

# need PROGRAM PACKAGE...
need() {
    while (($#)); do
        command -v "$1" >/dev/null || die "$1 is missing: run scripts/install-packages bench, or install $2"
        shift 2
    done
}

# Gives the suite a directory for data, in `work`, and one with a short path for sockets. Both go when it ends.
begin_daemon_suite() {
    work=$(mktemp -d "$scratch/work.XXXXXX") sockets=$(mktemp -d) servers=()
    trap 'stop_servers; rm -rf "$work" "$sockets"' EXIT
    export GMPD_SOCKET=$sockets/gmpd
    cd "$work" || return
}

# serve COMMAND...: runs it until stop_servers, and leaves its process id in `server`.
serve() {
    "$@" >>"$work/log" 2>&1 &
    server=$!
    servers+=("$server")
}

stop_servers() {
    while ((${#servers[@]})); do
        kill "${servers[-1]}" || true
        wait "${servers[-1]}" || true
        unset 'servers[-1]'
    done
}

await() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "gave up waiting for: $*"$'\n'"$(tail "$work/log")"
        sleep 0.02
    done
}

# start_gmpd [FLAG...]: with an empty store and default settings, in place of whatever was being served.
start_gmpd() {
    stop_servers
    add_gmpd "$@"
}

add_gmpd() {
    serve gmpd --config /dev/null --state-dir "$(mktemp -d "$work/state.XXXXXX")" "$@"
    await gmpctl status
}

# status_is FILTER: whether jq finds it true of the daemon's status.
status_is() {
    gmpctl status --json | jq -e "$1" >/dev/null
}

expect_succeeded() {
    status_is ".jobs.succeeded == $1" || die "$1 jobs should have succeeded: $(gmpctl status --json | jq -c .jobs)"
}

# elapsed_ms COMMAND...: its output goes to $work/out.
elapsed_ms() {
    local start=$EPOCHREALTIME
    "$@" >"$work/out"
    calc %.1f "($EPOCHREALTIME - $start) * 1000"
}

# latency_ms STATISTIC COMMAND: of many runs, without a shell's own start-up.
latency_ms() {
    hyperfine --shell=none --warmup 5 --runs 100 --export-json "$work/latency.json" "$2" >"$work/out" 2>&1 ||
        die "$2 failed: $(<"$work/out")"
    calc %.2f "$(jq ".results[0].$1" "$work/latency.json") * 1000"
}

versus_table() {
    table "$1" "$2 Lower figures are better; a ratio over 1 favours gmpd." Work Peer "Peer's" "gmpd's" Unit 'Peer ÷ gmpd'
}

# versus WORK PEER UNIT THEIRS OURS: alternates two commands that each print a figure, and prints their row.
versus() {
    local round theirs=() ours=()
    for ((round = 0; round < rounds; round++)); do
        theirs+=("$($4)")
        ours+=("$($5)")
    done

    local peer gmpd
    peer=$(median "${theirs[@]}") gmpd=$(median "${ours[@]}")
    row "$1" "$2" "$peer" "$gmpd" "$3" "$(ratio "$peer" "$gmpd")"
}

# Calls row_NAME for each row named.
each_row() {
    local name
    for name; do
        "row_${name//-/_}"
    done
}

# process_tree PID: it and its descendants, one to a line.
process_tree() {
    local child
    echo "$1"
    for child in $(pgrep -P "$1"); do
        process_tree "$child"
    done
}

# cpu_ns PID: used so far by the living threads of its process tree.
cpu_ns() {
    local pid
    for pid in $(process_tree "$1"); do
        cat /proc/"$pid"/task/*/schedstat 2>/dev/null || true
    done | awk '{ sum += $1 } END { printf "%.0f", sum }'
}
