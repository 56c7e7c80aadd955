#!/bin/sh
# The recipes' programs and commands, word for word, give the output that their page shows.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

have_machine_code || skip_all 'the recipes have machine code only for x86-64 and aarch64'
have pkg-config || skip_all 'pkg-config is not installed'

# This copy of the library takes its backend from JITMEM_TEST_BACKEND.
printf 'Name: jitmem\nDescription: as built\nVersion: %s\nCflags: -I%s\nLibs: %s %s\n' \
    "$VERSION" "$srcdir/include" "$PWD/t/.libs/libtest.a" "$LIBS" >"$scratch/jitmem.pc"

# provide NAME COMMAND [LIBRARIES]: makes the command of that name on the page run this one.
provide() {
    printf '#!/bin/sh\nPATH="%s" exec %s "$@" %s\n' "$PATH" "$2" "${3-}" >"$scratch/$1"
    chmod +x "$scratch/$1"
}

provide cc "$CC $CPPFLAGS $CFLAGS $LDFLAGS" "$LIBS"
provide c++ "$CXX $CPPFLAGS $CFLAGS $LDFLAGS"
provide jitmem "$EMULATOR '$PWD/jitmem'"
export PATH="$scratch:$PATH" PKG_CONFIG_PATH="$scratch" JITMEM="$srcdir"
unset JITMEM_TOOLS JITMEM_STRATEGY PKG_CONFIG_SYSROOT_DIR
cd "$scratch" || exit 1

# block HEADING LANGUAGE
block() {
    awk -v heading="## $1" -v start="\`\`\`$2" '/^## / { wanted = $0 == heading }
        /^```$/ { inside = 0 } inside; wanted && $0 == start { inside = 1 }' "$srcdir/docs/recipes.md"
}

# follow HEADING BACKENDS: one test. The section's last command runs the program that it builds.
follow() {
    block "$1" console | sed -n 's/^\$ //p' >commands
    shown=$(block "$1" console | grep -v '^\$ ')
    sed '$d' commands >build
    run sh -e build
    for backend in $2; do
        [ $status -eq 0 ] || break
        export JITMEM_TEST_BACKEND="$backend"
        run target "$(tail -n 1 commands)"
        [ "$out" = "$shown" ] || break
    done
    is "$backend $status $out" "${2##* } 0 ${shown:-some output}" "$1, on $2"
}

# build_strictly COMPILER FILE
build_strictly() {
    # shellcheck disable=SC2046 # pkg-config prints several words
    run "$1" -Wall -Wextra -Werror -pthread -o strict "$2" $(pkg-config --cflags --libs jitmem)
}

# is_clean COMPILER FILE
is_clean() {
    build_strictly "$@"
    is $status 0 "the compiler has nothing to say about $2"
}

plan 8
block 'Use it from C++' cpp >owner.cpp
block 'Call a distant function' c >distant.c
block 'Replace a hot function' c >replace.c

# A C++ compiler may be missing, or be for another C library or sanitizer runtime than CC is.
printf '#include <memory>\nextern "C" const char *jitmem_version();\n%s\n' \
    'int main() { return !jitmem_version(); }' >trial.cpp
build_strictly c++ trial.cpp
if [ $status -eq 0 ] && target ./strict 2>/dev/null; then
    is_clean c++ owner.cpp
    follow 'Use it from C++' "$BACKENDS"
else
    skip 2 'no C++ compiler can link with this build'
fi
is_clean cc distant.c
follow 'Call a distant function' "$BACKENDS"
is_clean cc replace.c
follow 'Replace a hot function' "$BACKENDS"

follow 'Vendor the library' "${BACKENDS%% *}"
# The sources are read-only under "make distcheck", and so is their copy.
chmod -R u+w vendor

block 'Report a fault' sh >report
run sh report
like "$status:$err:$out" "0::jitmem $VERSION*backend*$(uname -srm)*" 'the commands for a report work'
