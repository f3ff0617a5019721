# shellcheck shell=bash
# Completion for gmpd(8). The options come from --help, so they cannot fall out of date.
_gmpd() {
    local current=$2 previous=$3 words
    case $previous in
    --state-dir | --plugin-dir | --root)
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -d -- "$current")
        return
        ;;
    --config | --socket) return ;;
    esac

    if [[ $current == -* ]]; then
        words=$("$1" --help | grep -oE -- '--[a-z-]+')
    elif ((COMP_CWORD == 1)); then
        words='run check limits'
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _gmpd gmpd
