#!/bin/sh
# Configure's choice of backend, its refusals and its summary.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

# Configure refuses a source tree that is itself configured, so give it links to what it reads.
mkdir "$scratch/source" "$scratch/build"
for file in configure build-aux include; do
    ln -s "$srcdir/$file" "$scratch/source/$file"
done
cd "$scratch/build" || exit 1

# Each run starts from the first one's cache; a cache variable among the arguments overrides it.
# Doing without C++ and bash makes it faster still.
configure() {
    [ ! -f first.cache ] || cp first.cache config.cache
    run env CONFIG_SHELL=/bin/sh ../source/configure --no-create --config-cache \
        --disable-dependency-tracking --build="${build:?}" --host="${host:?}" CXX=no \
        CC="$CC" CPPFLAGS="$CPPFLAGS" CFLAGS="$CFLAGS" LDFLAGS="$LDFLAGS" "$@"
    [ -f first.cache ] || cp config.cache first.cache
}

summary() {
    printf '%s\n' "$out" | sed -n "s/^  $1: *//p"
}

plan 11

configure --prefix=/opt/example
is "$status $(summary backend)" "0 ${BACKENDS%% *}" 'auto takes the first backend that is available'
is "$(summary 'tested backends')" "$BACKENDS" 'the summary lists the available backends'
is "$(summary prefix)" /opt/example 'the summary shows the prefix'

configure --with-backend=anon
is "$status $(summary backend)" '0 anon' 'a backend that is asked for is taken'

configure --with-backend=tape
like "$status $err" "1 *unknown backend 'tape'*auto, memfd, shm or anon*" 'an unknown one is refused'

others=${BACKENDS#memfd }
configure ac_cv_func_memfd_create=no
is "$status $(summary backend)" "0 ${others%% *}" 'without memfd_create auto takes the next'

configure ac_cv_func_memfd_create=no --with-backend=memfd
like "$status $err" "1 *memfd backend is not available*memfd_create*$others*" \
    'asking for a missing memfd gives the reason and the alternatives'

configure ac_cv_func_memfd_create=no ac_cv_search_shm_open=no
is "$status $(summary backend)" '0 anon' 'without shm_open too auto takes anon'

configure ac_cv_search_shm_open=no --with-backend=shm
like "$status $err" '1 *shm backend is not available: ?*' 'asking for a missing shm gives the reason'

configure ac_cv_func_memfd_create=no ac_cv_host=aarch64-apple-darwin23
is "$status $(summary 'tested backends')" '0 anon' 'macOS gets only anon, though it has shm_open'

configure ac_cv_func_memfd_create=yes ac_cv_have_decl_memfd_create=yes ac_cv_host=x86_64-unknown-netbsd11.0
is "$status $(summary 'tested backends')" "0 $others" 'NetBSD does not get memfd, though it has memfd_create'
