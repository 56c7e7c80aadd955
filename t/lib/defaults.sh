# shellcheck shell=sh
# Objects as compilers make them by default, in a default host and against the system linker.
# The test sets host_program, architecture, and gxx and clang19 to commands or to nothing.

# shellcheck disable=SC2034 # the tests read it
default_cases=7

# fixed_object ARGUMENT...: as object, without -fPIE. riscv64's default would reach only low data.
fixed_object() {
    [ "${architecture:?}" != riscv64 ] || set -- "$@" -mcmodel=medany
    object "$@" -fno-pie
}

# in_host ARGUMENT...: as agrees.
in_host() {
    command=${jitmem?} jitmem=${host_program:?}
    agrees "$@"
    jitmem=$command
}

# without_plus COMPILER ARGUMENT...: links the files of all engines into one program.
without_plus() {
    for word; do
        shift
        case $word in + | *.so.6) ;; *) set -- "$@" "$word" ;; esac
    done
    "$@"
}

# shellcheck disable=SC2120
check_copies() {
    source='#include <signal.h>
        #include <unistd.h>
        extern char **environ;
        int main(int argc, char **argv) { FILE **volatile place = &stdout; opterr = 0; optind += 1;
            fprintf(stderr, "%c\n", getopt(argc, argv, "n:v")); fprintf(*place, "%d %s\n", optind, optarg);
            FILE *old = stderr; stderr = stdout; psignal(SIGINT, 0); stderr = old; return *environ ? 42 : 1; }'
    object copies "$source" -O2
    in_host "the executable's copies and the library's own data" fixture_cc copies.o
    if sanitized; then
        skip 1 'a sanitizer takes the low addresses'
        return
    fi
    fixed_object fixed 'int main(void) { fputs("out\n", stdout); fputs("error", stderr); return 42; }' -O2
    in_host 'the same without -fPIE' 'fixture_cc -no-pie' fixed.o
}

check_links() {
    if [ -z "${gxx?}" ]; then
        skip 2 'there is no C++ compiler for this target'
        return
    fi
    $gxx -std=c++17 -fPIE -c "${srcdir:?}"/t/fixtures/hosts/first.cpp "$srcdir"/t/fixtures/hosts/second.cpp
    in_host 'two engines of one C++ program' "without_plus $gxx" libstdc++.so.6 first.o + second.o
    agrees "the C++ library's thread-locals in jitmem run" "$gxx" first.o second.o
}

check_newer_objects() {
    if [ -z "${clang19?}" ]; then
        skip 3 'clang 19 is not installed'
        return
    fi
    $clang19 -O1 -fPIC -Wa,--crel,--allow-experimental-crel -c "${programs:?}"/threads/*.c
    for file in "$programs"/threads/*.c; do set -- "$@" "$(basename "$file" .c).o"; done
    observe "$jitmem" run "$@" -- >seen
    $clang19 -O1 -fPIC -c "$programs"/threads/*.c
    like "$(observe "$jitmem" run "$@" -- | diff - seen):$(cat seen)" ':*status 42*' 'CREL relocations'

    cat >floats.ll <<'END'
; 42.1, which becomes 42
@wide = global float 0x40450CCCC0000000
define i32 @main() {
  %wide = load volatile float, ptr @wide
  %brain = fptrunc float %wide to bfloat
  %back = fpext bfloat %brain to float
  %tenfold = fmul float %back, 10.0
  %whole = fptosi float %tenfold to i32
  %result = sub i32 %whole, 378
  ret i32 %result
}
END
    $clang19 -w -fPIC -c floats.ll
    run target "$jitmem" run floats.o
    is "${status?}:${err?}" 42: 'bfloat'

    echo '__attribute__((target_clones(FEATURE, "default"))) int answer(void) { return 42; }
        int main(void) { return answer() + !__builtin_cpu_supports(USUAL); }' >clones.c
    case ${architecture:?} in
    aarch64) $clang19 -rtlib=compiler-rt -w -DFEATURE='"sve2"' -DUSUAL='"simd"' -c clones.c ;;
    *) $clang19 -DFEATURE='"avx2"' -DUSUAL='"sse2"' -c clones.c ;;
    esac
    run target "$jitmem" run clones.o
    is "$status:$err" 42: 'versions of a function for several processors'
}

check_defaults() {
    # shellcheck disable=SC2119 # it uses its arguments only as a list
    check_copies
    check_links
    check_newer_objects
}
