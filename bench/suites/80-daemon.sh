# What the daemon costs when idle, and what it costs to look at.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with bench/run and lib/

suite daemon daemon idle-daemon status

suite_daemon() {
    begin_daemon_suite
    table 'The daemon' 'One run each.' Measure Figure Unit
    each_row "$@"
}

pss_mib() {
    local pid
    for pid in $(process_tree "$server"); do
        cat "/proc/$pid/smaps_rollup"
    done | awk '/^Pss:/ { sum += $2 } END { printf "%.1f", sum / 1024 }'
}

row_idle_daemon() {
    local before seconds
    seconds=$(sized 5 2)
    start_gmpd
    gmpctl run noop
    sleep 1
    before=$(cpu_ns "$server")
    sleep "$seconds"
    row 'idle: CPU, all processes' "$(calc %.3f "($(cpu_ns "$server") - $before) / $seconds / 1e7")" '% of one'
    row 'idle: memory, all processes' "$(pss_mib)" 'MiB PSS'

    cp -r "$root/daemon" files
    seq "$(sized 200000 30000)" | gmpctl submit --each noop >/dev/null 2>&1
    gmpctl run zstd files
    gmpctl run exec head -c 50M /dev/zero >/dev/null
    gmpctl wait --all >/dev/null 2>&1
    sleep 3
    row 'idle: memory after a burst of jobs' "$(pss_mib)" 'MiB PSS'
}

# status_row WHEN
status_row() {
    local p95
    p95=$(latency_ms 'times | sort[94]' 'gmpctl status')
    row "gmpctl status, $1: p95" "$p95" ms
}

row_status() {
    local worker
    start_gmpd --plugin-dir "$scratch/plugins"
    seq 4000000001 4000000008 | gmpctl submit --each primes >/dev/null 2>&1
    await status_is '.jobs.running == 8 and .idleprocs == 0'
    status_row 'every P busy'

    worker=$(gmpctl status --json | jq '.workers[0].pid')
    kill -STOP "$worker"
    status_row 'worker stopped'
    kill -CONT "$worker"
    gmpctl cancel --all >/dev/null
}
