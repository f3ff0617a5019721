# Arithmetic and Markdown. Tables go to standard output and everything else to standard error.
# shellcheck shell=bash

progress() {
    echo "bench: $*" >&2
}

die() {
    progress "$@"
    exit 1
}

# calc FORMAT EXPRESSION
calc() {
    awk "BEGIN { printf \"$1\", ($2) }"
}

ratio() {
    calc %.2fx "$1 / $2"
}

median() {
    printf '%s\n' "$@" | sort -g |
        awk '{ v[NR] = $1 } END { printf "%.10g", (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

geometric_mean() {
    printf '%s\n' "$@" | awk '{ sum += log($1) } END { printf "%.2fx", exp(sum / NR) }'
}

# table TITLE CAPTION COLUMN...
table() {
    printf '\n### %s\n\n%s\n\n' "$1" "$2"
    shift 2
    row "$@"
    row "${@/*/---}"
}

row() {
    printf '| %s ' "$@"
    echo '|'
}

describe_machine() {
    echo "$(nproc) CPUs ($(lscpu | sed -n 's/^Model name: *//p')), Linux $(uname -r), load $(cut -d' ' -f1 /proc/loadavg)."
    echo "Peers and gmpd alternate; figures are medians of ${rounds:?} unless a table says otherwise."
}
