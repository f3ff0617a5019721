# Other shapes of work beside Go.
# shellcheck shell=bash

suite shapes runtime sieve forkjoin rpc pubsub barrier hedge cache crawl workqueue gather ingest actors journal dial \
    dbpool bank build raft ordered sessions mux export

suite_shapes() {
    twin_table 'Other shapes' 'Patterns and small programs that combine several primitives; the scheduler was tuned on these too.'
    compare_with_mean shapes "$@"
}
