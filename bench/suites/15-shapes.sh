# Other shapes of work beside Go. Tune nothing on these: they show whether gains elsewhere are general.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with bench/run and lib/

suite shapes runtime sieve forkjoin rpc pubsub barrier hedge

suite_shapes() {
    twin_table 'Other shapes' 'Workloads that the scheduler was not tuned on.'
    local p
    for p in "${procs[@]}"; do
        compare_all "$p" "$@"
        [[ $* != "${suite_rows[shapes]}" ]] || mean_row "$p" all "${ratios[@]}"
    done
}
