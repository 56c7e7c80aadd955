#!/bin/sh
# perf has the names where services really run: in workers, jails and containers.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_perf
mkdir files jail

# A process may change its root in a user namespace, but only root has another user to become.
jailer='' steps='chdir=jail pool=in_directory' names='in_directory '
if [ "$(id -u)" -eq 0 ] && "$service" chroot=jail setuid 2>/dev/null; then
    steps="$steps chroot=. pool=in_root block=in_rootblock setuid pool=in_user block=in_userblock"
    names="${names}in_root in_rootblock in_user in_userblock "
elif unshare -r "$service" chroot=jail 2>/dev/null; then
    jailer='unshare -r' steps="$steps chroot=. pool=in_root block=in_rootblock"
    names="${names}in_root in_rootblock "
fi

plan 10
for tool in perf perfmap jitdump; do
    start env JITMEM_TOOLS=$tool "$service" pool=in_pool block=in_block fork listen
    attach perf record --no-buildid-cache -k 1
    tell run
    detach
    stop
    inject $tool
    is "$(sampled 'in_[a-z]*')" 'in_block in_pool ' "$tool: a forked worker that compiles nothing"
    rm -f "/tmp/perf-$started.map" "/tmp/perf-$pid.map"

    # shellcheck disable=SC2086 # lists of words
    record $jailer env JITMEM_TOOLS=$tool "$service" listen $steps run
    inject $tool
    is "$status $(sampled 'in_[a-z]*')" "0 $names" "$tool: names go on, ${names% }"
    rm -f "/tmp/perf-$out.map"
done

# shellcheck disable=SC2016 # the inner shell expands it
run env JITMEM_TOOLS=perfmap sh -c 'echo 1000 10 stale >/tmp/perf-$$.map &&
    touch -t 200001010000 /tmp/perf-$$.map && exec "$@"' sh "$service" pool=fresh listen
is "$(cut -d' ' -f3 "/tmp/perf-$out.map")" fresh 'the map of an earlier process with this id is emptied'
rm -f "/tmp/perf-$out.map"

for first in we they; do
    record env JITMEM_TOOLS=jitdump "$built/t/fixtures/tools/other-jit" $first
    inject jitdump
    is "$status $(sampled '[a-z]*_[01]')" '0 our_0 our_1 their_0 their_1 ' \
        "two JITs write a jitdump, and $first begin"
done

# perf keeps a copy, under HOME, of each file that has a build id.
start env JITMEM_TOOLS=perf "$service" pool=in_pool block=in_block listen
attach perf record
tell run
detach
stop
rm -r files
is "$(sampled 'in_[a-z]*')" 'in_block in_pool ' 'a recording outlives the image'
