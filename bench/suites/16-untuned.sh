# Programs of yet other shapes beside Go. Tune nothing on these: they show whether gains elsewhere are general.
# shellcheck shell=bash

suite untuned runtime compact watch autosave elastic proxy resolver

suite_untuned() {
    twin_table 'Untuned shapes' 'Workloads that the scheduler was not tuned on.'
    compare_with_mean untuned "$@"
}
