#!/bin/sh
# The Brainfuck JIT prints the right output on both strategies, and compiles a loop once, if it runs.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

have_machine_code || skip_all 'the example generates code only for x86-64 and aarch64'

# brainfuck INPUT ARGUMENT...
brainfuck() {
    input=$1
    shift
    printf %s "$input" | target examples/brainfuck/brainfuck "$@"
}

# prints PROGRAM INPUT OUTPUT NAME
prints() {
    run brainfuck "$2" "$1"
    is "$status $out" "0 $3" "$JITMEM_STRATEGY: $4"
}

# refuses PROGRAM CAUSE
refuses() {
    run brainfuck '' "$1"
    is "$status $err" "2 brainfuck: $2" "refused: $2"
}

plan 23

export JITMEM_STRATEGY
for JITMEM_STRATEGY in auto flip; do
    prints '++++++++[>+++++++++<-]>. and then <++++[>++++++++<-]>+.' '' Hi 'loops and comments'
    prints '' '' '' 'the empty program'
    prints '>,[>,]<[.<]' stressed desserts 'input, up to its end'
    prints ',>,<[>[>+>+<<-]>[<+>-]<<-]>>>.' "$(printf '\007\015')" '[' 'seven times thirteen'
    prints '-[>+<---]>.' '' U 'cells wrap'
    prints ",<$(repeat '<' 65535)." a a 'the tape is a ring, and code may take many pages'
    prints ",>+$(repeat '[>+' 200)-$(repeat '<-]' 200)<." b b 'nested loops'
    prints ",$(repeat '>+[-]<' 200)." c c 'many stubs at once'

    # The loop at 6 is entered three times, and that at 12 never.
    run brainfuck '' --trace '+++[>+[-]<-][.]'
    is "$status $(echo "$err" | tr '\n' ,)" \
        '0 compiling program,compiling loop_at_3,compiling loop_at_6,' \
        "$JITMEM_STRATEGY: only loops that run are compiled, and only once"
done

refuses '+[' "a '[' is never closed"
refuses '[]]' "a ']' has no '['"
refuses "$(repeat '[' 1001)" 'the loops are nested too deeply'

run brainfuck ''
like "$status $err" '2 Usage: *' 'without a program it shows its usage'

JITMEM_STRATEGY=neither
run brainfuck '' +
like "$status $err" '1 brainfuck: *JITMEM_STRATEGY*' "it passes on the library's error"
