# What a long queue costs.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with bench/run and lib/

suite backlog daemon backlog

# top_up N: pauses the daemon with at least N jobs queued.
top_up() {
    local queued
    gmpctl pause >/dev/null
    await status_is '.jobs.running == 0'
    queued=$(gmpctl status --json | jq .jobs.queued)
    seq "$(($1 - queued))" | gmpctl submit --each noop >/dev/null 2>&1
}

resume_and_wait() {
    gmpctl resume
    gmpctl wait --batch "$1" 2>&1
}

# backlog_costs N: adds one figure to each of costs[submit N], costs[status N] and costs[dispatch N].
backlog_costs() {
    local -x GMPD_SOCKET=$sockets/$1
    local batch=ahead$round ms
    top_up "$1"
    costs[status $1]+=" $("$scratch/client" ask "$GMPD_SOCKET" 1000 '{"command":"status"}')"
    costs[submit $1]+=" $("$scratch/client" ask "$GMPD_SOCKET" 300 '{"command":"submit","type":"noop"}')"
    seq 10000 | gmpctl submit --each --priority 1 --batch "$batch" noop >/dev/null 2>&1
    ms=$(elapsed_ms resume_and_wait "$batch")
    gmpctl pause >/dev/null
    costs[dispatch $1]+=" $(calc %.2f "$ms / 10")"
}

suite_backlog() {
    local -A costs
    local few=1000 many round cost short long
    many=$(sized 1000000 200000)
    begin_daemon_suite
    GMPD_SOCKET=$sockets/$few add_gmpd
    GMPD_SOCKET=$sockets/$many add_gmpd
    for ((round = 0; round < rounds; round++)); do
        backlog_costs $few
        backlog_costs "$many"
    done

    table Backlog 'submit and status are one request on the socket; dispatch is each of 10,000 jobs put ahead of the rest.' \
        Cost "$few queued" "$many queued" Unit Growth
    for cost in submit status dispatch; do
        # shellcheck disable=SC2086 # each holds a list
        short=$(median ${costs[$cost $few]}) long=$(median ${costs[$cost $many]})
        row "$cost" "$short" "$long" µs "$(ratio "$long" "$short")"
    done
    short=$(peak_mib "${servers[0]}") long=$(peak_mib "${servers[1]}")
    row "the supervisor's peak memory" "$short" "$long" MiB "$(ratio "$long" "$short")"
}

peak_mib() {
    awk '/^VmHWM/ { printf "%.1f", $2 / 1024 }' "/proc/$1/status"
}
