# Other shapes of work beside Go.
# shellcheck shell=bash

suite shapes runtime sieve forkjoin rpc pubsub barrier hedge

suite_shapes() {
    twin_table 'Other shapes' 'Patterns that combine several primitives; the scheduler was tuned on these too.'
    compare_with_mean shapes "$@"
}
