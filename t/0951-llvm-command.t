#!/bin/sh
# The command jitmem-llvm: its options, the objects that it writes, and its complaints.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/llvm.sh
. "$srcdir/t/lib/llvm.sh"
need_companion
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"
need_engine

cp "$fixtures/hello.ll" .
fixture_cc -fPIC -c "$fixtures/caller.c"
echo 'define nonsense' >bad.ll
echo 'declare i32 @absent() define i32 @main() { %a = call i32 @absent() ret i32 %a }' >lonely.ll

# gives STATUS:OUTPUT:ERRORS ARGUMENT...
gives() {
    expected=$1
    shift
    run target "$jitmem_llvm" "$@"
    like "$status:$out:$err" "$expected" "jitmem-llvm $*"
}

plan 28
gives "0:jitmem-llvm $VERSION:" --version
gives '0:Usage: *--export*:' compile --help
gives '3:two:' run --name chosen hello.ll -- one two
gives '11::' run --entry folded hello.ll
gives '10::' run -O0 --entry folded hello.ll
gives '11::' run -O0 --passes mem2reg --entry folded hello.ll
is "$(target "$jitmem_llvm" run - -- piped <hello.ll)" piped 'IR comes from the standard input'

gives '0::' compile hello.ll -o hello.o --export twice
gives '0:42 with LLVM:' run --entry call_twice hello.o caller.o
run target "$jitmem" run --entry call_twice hello.o caller.o
is "$status:$out" '0:42 without LLVM' 'the object runs in a process without LLVM'
is "$(target "$jitmem_llvm" compile hello.ll -o - --export=twice | cksum)" "$(cksum <hello.o)" \
    'the object goes to the standard output'

gives '1::jitmem-llvm: bad.ll does not parse*1:8*' run bad.ll
gives '1::jitmem-llvm: *absent*' run lonely.ll
gives '1::jitmem-llvm: *absent*' run hello.ll --library absent
gives '1::jitmem-llvm: cannot open missing.ll*' run missing.ll
gives '1::jitmem-llvm: *nonsense*' run --passes nonsense hello.ll
gives '1::jitmem-llvm: *main does not return void*' compile hello.ll -o none.o --export main
gives '1::jitmem-llvm: *does not define*thrice' compile hello.ll -o none.o --export thrice
is "$(find . -name none.o)" '' 'a failure leaves no object'
gives '1::jitmem-llvm: cannot write missing/hello.o*' compile hello.ll -o missing/hello.o

gives '2::*a command is missing*'
gives '1::jitmem-llvm: cannot write ./hello.ll: it is the input*' compile hello.ll -o ./hello.ll
gives '0::' compile hello.ll -o plain.o --cpu generic
gives "2::*knows no processor 'imaginary'*" compile hello.ll -o none.o --cpu imaginary
gives '2::*needs a file and -o*' compile hello.ll
gives '2::*one file*' compile hello.ll bad.ll -o none.o
gives '2::*missing after*--export*' compile hello.ll -o none.o --export
gives '2::*-O4*' run -O4 hello.ll
