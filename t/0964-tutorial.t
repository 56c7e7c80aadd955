#!/bin/sh
# The tutorial's files and commands, word for word, give the output that it shows.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

case ${host:?} in x86_64-*-linux-gnu) ;; *) skip_all 'the tutorial is for x86-64 with glibc' ;; esac
have_machine_code || skip_all 'the tutorial is for 64-bit programs'
! sanitized || skip_all 'the tutorial builds its program without a sanitizer'
have pkg-config || skip_all 'pkg-config is not installed'

tutorial=$srcdir/docs/tutorial.md
# As in a prefix of the user's own, only the page's commands tell the loader where the library is.
cat >"$scratch/jitmem.pc" <<END
libdir=$PWD/.libs
Name: jitmem
Description: as built
Version: $VERSION
Cflags: -I$srcdir/include
Libs: -L\${libdir} -ljitmem $LIBS
END
# The page's cc is the compiler that built the library, which may have a C library of its own.
printf '#!/bin/sh\nPATH="%s" exec %s "$@"\n' "$PATH" "$CC" >"$scratch/cc" && chmod +x "$scratch/cc"
export PATH="$scratch:$PWD:$PATH" PKG_CONFIG_PATH="$scratch" HOME="$scratch" JITDUMPDIR="$scratch"
unset JITMEM_TOOLS JITMEM_STRATEGY DEBUGINFOD_URLS
cd "$scratch" || exit 1

# blocks LANGUAGE [NUMBER]
blocks() {
    awk -v start="\`\`\`$1" -v wanted="${2-}" '/^```$/ { inside = 0 } inside
        $0 == start { inside = !wanted || ++seen == wanted }' "$tutorial"
}

# Shares of the time differ from run to run, and so do the widths of perf's columns.
steady() {
    sed -e 's/[0-9.]*%//' -e 's/[[:space:]][[:space:]]*/ /g' -e 's/^ //; s/ $//'
}

# follow NUMBER NAME: each line that the page shows is in the output.
follow() {
    blocks console "$1" | sed -n 's/^\$ //p' >commands
    blocks console "$1" | grep -v '^\$ ' | steady >shown
    run sh -e commands </dev/null
    echo "$out" | steady >seen
    is "$status:$([ -s shown ] && grep -Fxv -f seen shown)" 0: "$2"
}

plan 4
blocks c >tiny.c
blocks tiny >job.tiny
run cc -Wall -Wextra -Werror -I"$srcdir/include" -fsyntax-only tiny.c
is $status 0 'the compiler has nothing to say'
follow 1 'it runs, and a backtrace passes through it'
if perf record -q -e cpu-clock:u -o trial.data true 2>/dev/null; then
    follow 2 'perf shows its lines'
else
    skip 1 'perf is not installed, or may not record'
fi
if gdb -batch -ex run true 2>&1 | grep -q 'exited normally'; then
    follow 3 'GDB stops at a line'
else
    skip 1 'GDB is not installed, or may not trace'
fi
