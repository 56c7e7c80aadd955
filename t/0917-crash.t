#!/bin/sh
# The example of a crash handler names the generated function that has faulted.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

have_machine_code || skip_all 'the example has no machine code for this processor'
case $host in *-linux*) ;; *) skip_all 'the example is for Linux' ;; esac
case $host in x86_64-*) offset=0x1 ;; *) offset=0x4 ;; esac
# shellcheck disable=SC3045 # every shell has it
ulimit -c 0

plan 2
run target examples/crash 2>/dev/null
is "$(echo "$err" | sed 1q)" "fault in my-jit: load_field+$offset" 'mapper, function and offset'
is "$(kill -l $status)" SEGV 'the signal still ends the process'
