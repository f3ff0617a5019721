# The stock plugins, through a daemon, beside the usual tools on the same CPUs.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with bench/run and lib/

suite plugins daemon sha256 sha256-openssl zstd-large zstd-small scaling

suite_plugins() {
    tree=$(realpath -e "${BENCH_TREE:-/usr/include}") cpus=$(nproc)
    begin_daemon_suite
    files=$(find "$tree" -type f | wc -l)
    tar -cf large -C "$tree" .
    versus_table Plugins "The tree is $tree, cached: $files files and $(du -m large | cut -f1) MiB. \
gmpd syncs what it compresses, and zstd does not."
    start_gmpd --plugin-dir "$scratch/plugins"
    each_row "$@"
}

# on_each_file DIR COMMAND...: in enough batches to keep every CPU busy, and few enough to cost nothing.
on_each_file() {
    find "$1" -type f -print0 | xargs -0 -P"$cpus" -n $((files / cpus / 8 + 1)) "${@:2}"
}

hash_tree() {
    elapsed_ms gmpctl run sha256 "$tree"
    find "$tree" -type f -print0 | sort -z | xargs -0 sha256sum | cmp -s - out || die 'sha256 gave other lines'
}

sha256sum_tree() {
    elapsed_ms on_each_file "$tree" sha256sum
}

openssl_tree() {
    elapsed_ms on_each_file "$tree" openssl dgst -sha256
}

row_sha256() {
    versus 'sha256 of the tree' "xargs -P$cpus sha256sum" ms sha256sum_tree hash_tree
}

row_sha256_openssl() {
    need openssl openssl
    versus 'sha256 of the tree' "xargs -P$cpus openssl dgst" ms openssl_tree hash_tree
}

compress_large() {
    rm -f large.zst
    sync -f .
    elapsed_ms "$@" large
    zstd -dc large.zst | cmp -s - large || die "$* made a wrong file"
    stat -c %s large.zst >"size.$1"
}

row_zstd_large() {
    need zstd zstd
    versus 'zstd of its tar file' "zstd -T$cpus" ms "compress_large zstd -q -T$cpus" 'compress_large gmpctl run zstd'
    rounds=1 versus 'that file, compressed' "zstd -T$cpus" bytes 'cat size.zstd' 'cat size.gmpctl'
}

# Each run has a new set of links, since deleting the last run's files would slow the making of the next's.
compress_small() {
    local copy
    copy=$(mktemp -d small.XXXXXX)
    cp -al small/. "$copy"
    sync -f .
    elapsed_ms "$1" "$copy"
    (($(find "$copy" -type f | wc -l) == 2 * files)) || die "$1 missed some files"
}

zstd_each() {
    on_each_file "$1" zstd -q
}

gmpd_zstd() {
    gmpctl run zstd "$1"
}

row_zstd_small() {
    need zstd zstd
    cp -r "$tree" small
    versus 'zstd of each file' "xargs -P$cpus zstd" ms 'compress_small zstd_each' 'compress_small gmpd_zstd'
}

primes_at() {
    gmpctl procs "$1" >/dev/null
    await status_is ".gomaxprocs == $1"
    elapsed_ms gmpctl run primes 5000000
    grep -q '^348513 primes' out || die "primes printed $(<out)"
    gmpctl procs auto >/dev/null
}

row_scaling() {
    versus 'a CPU-bound job at P=2' 'itself at P=1' ms 'primes_at 1' 'primes_at 2'
}
