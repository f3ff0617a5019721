# Goroutines, channels, timers and locks beside Go.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with bench/run and lib/

suite sched runtime spawn churn skynet yield pingpong mpmc select sleep mutex

suite_sched() {
    twin_table Scheduler 'The cost of one operation, or of the whole tree for skynet.'
    local p
    for p in "${procs[@]}"; do
        compare_all "$p" "$@"
        if [[ $* == "${suite_rows[sched]}" ]]; then
            mean_row "$p" 'spawn to mpmc' "${ratios[@]:0:6}"
            mean_row "$p" 'spawn to sleep' "${ratios[@]:0:8}"
        fi
    done
}
