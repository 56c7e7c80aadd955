#!/bin/sh
# The expression JIT computes the right values, and names the cause of a bad expression.
# The rest of the demo loads its objects.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

if ! have_machine_code; then
    plan 1
    run target examples/expr
    like "$status $err" '3 *only for x86-64 and aarch64' 'it says that it has no emitter'
    exit
fi

# computes EXPRESSION VALUES [NAME]: the values are those at 1, 2 and 10.
computes() {
    run target examples/expr "$1"
    is "$status$(printf '%s\n' "$out" | sed -n 's/ *f1([0-9]*) =//gp')" "0 $2" "${3:-$1}"
}

# refuses EXPRESSION CAUSE
refuses() {
    run target examples/expr "$1"
    like "$status $err" "2 expr: *$2*" "refused: $2"
}

if [ "$BACKEND" = anon ]; then plan 29; else plan 30; fi

computes 'x*x + 1' '2 5 101'
computes '2 + 3*x - 8/x' '-3 4 31.2'
computes '20 - x - 1' '18 17 9'
computes '40 / x / 2' '20 10 2'
computes '-(x + 1) * -2' '4 6 22'
computes '--x - +X + -x' '-1 -2 -10'
computes '.5 + 0.123456789*x + 1e2' '100.623456789 100.746913578 101.73456789'
computes '6 × x ÷ 4 − 1' '0.5 2 14' 'typographic operators'
computes "$(printf ' \tx\t*\n2 \r')" '2 4 20' 'white space'
computes '1 / (x - 1)' 'inf 1 0.111111111111111'
computes "$(repeat '1+(' 100)x$(repeat ')' 100)" '101 102 110' 'a hundred parentheses'
computes "$(repeat 'x+' 5000)0" '5000 10000 50000' 'code of many pages'

refuses '' 'at the end: expected a number'
refuses 'x + * 2' "at '* 2': expected a number"
refuses '(x + 1' 'never closed'
refuses 'x + 1)' "has no '('"
refuses '2x' 'an operator is missing'
refuses 'x % 2' 'expected one of the operators'
refuses 'x^2' 'no powers'
refuses '1,5' 'no comma'
refuses 'sin(x)' 'unknown name'
refuses '1e999' 'too large'
refuses "$(repeat '(' 20000)" 'nested too deeply'

run target examples/expr x 'x + 1'
if [ "$BACKEND" = anon ]; then
    : its regions have no names
elif [ ! -r /proc/self/maps ] || [ -n "$EMULATOR" ]; then
    skip 1 'there is no /proc, or it shows the emulator'
else
    like "$out" '*region * r-xp /*f1 = x *region * r-xp /*f2 = x + 1*' 'each region has its own name'
fi

if [ -z "$EMULATOR" ]; then
    run env PATH="$scratch" "$srcdir/examples/demo.sh" examples/expr
    like "$status $out" '0 *f3(10) = *No perf report: perf is not installed*' 'the demo without perf'

    printf '#!/bin/sh\necho not permitted >&2\nexit 1\n' >"$scratch/perf"
    chmod +x "$scratch/perf"
    run env PATH="$scratch:$PATH" CC=absent-cc "$srcdir/examples/demo.sh" examples/expr
    like "$status $out" '0 *No perf report: *paranoid*not permitted' 'the demo when perf is refused'
else
    skip 2 'the demo script runs only native programs'
fi

shares='input: 1 2 2 4*sum of squares = 25*: 4 16 16 64'
if compile -dM -E - </dev/null | grep -q __ELF__; then
    run target examples/host examples/kernel.o
    like "$status $out" "0 *$shares" 'a packed function uses its buffers and a binding'
    run target examples/host "$srcdir/examples/kernel.c"
    like "$status $err" '1 host: *kernel.c*' 'the host names a file that is no object'
else
    skip 2 'the engine loads only ELF'
fi

if linked_statically; then
    skip 2 'a statically linked command cannot give hello.o the C library'
elif [ -z "$EMULATOR" ] && compile -dM -E - </dev/null | grep -q __ELF__; then
    run env PATH="$scratch:$PATH" CC="$CC" "$srcdir/examples/demo.sh" examples/expr
    like "$status $out" "0 *$shares*jitmem run hello.o?Hello from an object file.*" \
        'the demo runs the kernel and hello.o'
    run env PATH="$scratch:$PATH" CC=absent-cc "$srcdir/examples/demo.sh" examples/expr
    like "$status $out" '0 *Not run: absent-cc is not installed*' 'the demo without a compiler'
else
    skip 2 'the demo script loads only native ELF objects'
fi
