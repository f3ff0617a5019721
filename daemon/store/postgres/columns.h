/* columns.h: the numeric columns of gmpd.jobs, from which both the SQL and the code that fills it are made.
 *
 * Each is X(name of the column and of the field, its parameter where a statement writes it).
 */
#pragma once

#include "daemon/store/postgres/internal.h"

/* Of struct job_status. $1 is the id, and $2 the error. */
#define STATUS_COLUMNS(X) \
    X(phase, 3)           \
    X(attempts, 4)        \
    X(attempts_spent, 5)  \
    X(starts, 6)          \
    X(blockers, 7)        \
    X(suspicions, 8)      \
    X(lone_deaths, 9)     \
    X(exit_code, 10)      \
    X(apart, 11)          \
    X(cancelling, 12)     \
    X(node, 13)           \
    X(due_at, 14)         \
    X(started_at, 15)     \
    X(finished_at, 16)    \
    X(cpu_ns, 17)         \
    X(peak_memory, 18)    \
    X(output_size, 19)    \
    X(output_dropped, 20)

/* Of struct job_spec. */
#define OPTION_COLUMNS(X) \
    X(priority, 21)       \
    X(max_attempts, 22)   \
    X(timeout_ns, 23)     \
    X(delay_ns, 24)       \
    X(millicpus, 25)      \
    X(memory, 26)         \
    X(uid, 27)            \
    X(at_most_once, 28)   \
    X(streamed, 29)       \
    X(submission, 30)

#define COLUMN_NAME(name, parameter) ", " #name
#define COLUMN_FROM_ARRAY(name, parameter) ", unnest($" #parameter "::bigint[]) AS " #name

#define STATUS_NAMES "id, error" STATUS_COLUMNS(COLUMN_NAME)
#define STATUS_FROM_ARRAYS \
    "unnest($1::bigint[]) AS id, unnest($2::bytea[]) AS error" STATUS_COLUMNS(COLUMN_FROM_ARRAY)

/* Binds an array with `value` for each of `jobs`, written in terms of `job`. */
#define BIND_EACH(query, type, add, jobs, count, value) \
    do {                                                \
        bind_array(query, type, count);                 \
        for (size_t i_ = 0; i_ < (count); i_++) {       \
            const struct job *job = (jobs)[i_];         \
            add(query, value);                          \
        }                                               \
    } while (0)
#define BIND_INTS(query, ...) BIND_EACH(query, INT_ELEMENTS, add_int, __VA_ARGS__)
#define BIND_STRINGS(query, ...) BIND_EACH(query, BYTES_ELEMENTS, add_string, __VA_ARGS__)
#define BIND_BYTES(query, ...) BIND_EACH(query, BYTES_ELEMENTS, add_bytes, __VA_ARGS__)

/* The parameters of STATUS_FROM_ARRAYS. */
void bind_statuses(struct query *query, struct job *const *jobs, size_t count);

/* With "=", the planner may take a table that was empty at its last vacuum for the small side of a join,
 * and scan all of it. This can only be an index lookup for each `value`. */
#define LOOKED_UP(column, value) " " column " BETWEEN " value " AND " value " "
