# shellcheck shell=bash
# Sourced inside the guest. A check is a function named check_*; the first command in it that fails, fails it.
# What it writes to /payload/note is shown when it passes.

# eventually COMMAND...: retries until it succeeds. The limit is generous, as emulation is slow.
eventually() {
    local - deadline=$((SECONDS + ${PATIENCE:-120})) output
    set +x
    until output=$("$@" 2>&1); do
        ((SECONDS < deadline)) || { echo "gave up on: $*"$'\n'"$output" >&2 && return 1; }
        sleep "${POLL:-0.3}"
    done
}

# says PATTERN COMMAND...: the command succeeds, and its output matches the extended regular expression.
says() {
    local output status=0
    output=$("${@:2}" 2>&1) || status=$?
    echo "$output"
    ((status == 0)) && [[ $output =~ $1 ]]
}

# refuses PATTERN COMMAND...: the command fails, and its output matches.
refuses() {
    local output status=0
    output=$("${@:2}" 2>&1) || status=$?
    echo "$output"
    ((status != 0)) && [[ $output =~ $1 ]]
}

# json_is FILTER COMMAND...: the jq filter holds for the command's output. jq -e alone passes an empty one.
json_is() {
    local output
    output=$("${@:2}") && echo "$output" && [[ $output ]] && jq -e "$1" <<<"$output"
}

# Runs the checks in the order of their definition. The caller defines `diagnose`, to run after a failure.
# ONLY, if set, is a regular expression that picks checks by name.
run_checks() {
    local name started passed=0 failed=0
    shopt -s extdebug
    local -a names
    # shellcheck disable=SC2046 # Function names hold no spaces.
    mapfile -t names < <(declare -F $(compgen -A function check_) | sort -k3,3 -k2n | cut -d' ' -f1)
    shopt -u extdebug

    for name in "${names[@]}"; do
        [[ $name =~ ${ONLY:-.} ]] || continue
        started=$SECONDS
        : >/payload/note
        (BASH_XTRACEFD=9 && set -ex -o pipefail && "$name") &>/payload/check.log 9>&1 </dev/null &
        if wait $!; then
            echo "ok    ${name#check_} ($((SECONDS - started)) s)"
            [[ ! -s /payload/note ]] || sed 's/^/      /' /payload/note
            passed=$((passed + 1))
        else
            echo "FAIL  ${name#check_} ($((SECONDS - started)) s)"
            { tail -n 40 /payload/check.log && diagnose; } 2>&1 | cut -c1-400 | sed 's/^/      /'
            failed=$((failed + 1))
        fi
    done
    echo "$passed passed, $failed failed"
    ((passed > 0 && failed == 0))
}
