#!/bin/sh
# The command line of "jitmem run": options, arguments, files and exit statuses.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"

need_engine

jitmem_run() {
    target "$jitmem" run "$@"
}

# gives STATUS OUTPUT ARGUMENT...
gives() {
    expected="$1:$2:"
    shift 2
    run jitmem_run "$@"
    like "$status:$out:$err" "$expected" "run $*"
}

# refuses STATUS COMPLAINT ARGUMENT...
refuses() {
    expected="$1::jitmem: *$2*"
    shift 2
    run jitmem_run "$@"
    like "$status:$out:$err" "$expected" "refused: run $*"
}

# piped FILE ARGUMENT...
piped() {
    file=$1
    shift
    # shellcheck disable=SC2002 # a pipe has no size and cannot seek
    cat "$file" | jitmem_run "$@"
}

strictly() (
    export POSIXLY_CORRECT=1
    "$@"
)

object echo 'int main(int argc, char **argv) {
        for (int index = 0; index < argc; index++) printf("<%s>", argv[index]);
        return argv[argc] != NULL; }
    int other(int argc) { printf("other %d", argc); return 3; }
    char ballast[300000] = {1};'
object leave '#include <signal.h>
    int main(int argc, char **argv) { return atoi(argv[argc - 1]); }
    int by_exit(void) { printf("flushed"); exit(5); }
    int by_signal(void) { return raise(SIGKILL); }'
object maps 'int main(void) { FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; maps && (byte = getc(maps)) != EOF;) putchar(byte); return 0; }'
object needy 'int one(void), two(void); int main(void) { return one() + two(); }
    __attribute__((constructor)) static void start(void) { printf("started"); }'
object one 'int one(void) { return 10; }' -fPIC
object two 'int two(void) { return 20; }' -fPIC
fixture_cc -shared one.o -o libone.so
fixture_cc -shared two.o -o libtwo.so.3

if [ "$BACKEND" = anon ]; then plan 51; else plan 54; fi

gives 0 '<echo.o>' echo.o
gives 0 '<echo.o>' echo.o --
gives 0 '<echo.o><a b><><--help><--><--entry>' echo.o -- 'a b' '' --help -- --entry
gives 30 started needy.o one.o two.o
gives 0 'Usage: *run*--entry*' --help

gives 1 '' leave.o -- 1
gives 255 '' leave.o -- -1
gives 5 flushed --entry by_exit leave.o
run jitmem_run --entry by_signal leave.o
is "$status" 137 'a signal ends the command as it would the program'

gives 3 'other 1' --entry other echo.o
gives 3 'other 2' echo.o --entry=other -- argument
gives 10 '' --entry one one.o
refuses 1 main one.o
refuses 1 absent --entry absent needy.o one.o two.o
refuses 1 puts --entry puts echo.o
refuses 1 ballast --entry ballast echo.o

if [ "$BACKEND" = anon ]; then
    : its regions have no names
elif [ ! -r /proc/self/maps ] || [ -n "$EMULATOR" ]; then
    skip 3 'there is no /proc, or it shows the emulator'
else
    gives 0 '* r-xp *maps.o*' maps.o
    gives 0 '* r-xp *my kernel*' --name 'my kernel' maps.o
    gives 0 '* r-xp *a=b*' --name=a=b maps.o
fi

gives 30 started --library ./libone.so --library=./libtwo.so.3 needy.o
LD_LIBRARY_PATH=$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH
gives 30 started --library one --library two needy.o
gives 30 started --library libone.so --library libtwo.so.3 needy.o
gives 0 '<echo.o>' --library m echo.o
refuses 1 'library absent' --library absent echo.o
refuses 1 'library ./one.o' --library ./one.o echo.o
fixture_cc -shared -fPIC needy.c -o libneedy.so
refuses 1 'library needy: *libneedy.so*symbol' --library needy echo.o

refuses 1 'one, two*needy.o' needy.o
refuses 1 'main*echo.o' echo.o leave.o
refuses 1 'absent.o: No such file' echo.o absent.o
mkdir directory
refuses 1 'directory: Is a directory' directory
: >empty.o
refuses 1 empty.o empty.o
refuses 1 echo.c echo.c
refuses 1 'libone.so*shared library' echo.o libone.so
cp echo.o secret.o
chmod 0 secret.o
if [ -r secret.o ]; then
    skip 1 'this user can read every file'
else
    refuses 1 'secret.o: Permission denied' secret.o
fi

run piped echo.o - -- argument
is "$status:$out:$err" '0:<-><argument>:' 'an object on standard input'
run piped echo.o /dev/stdin
is "$status:$out:$err" '0:</dev/stdin>:' 'a pipe by its name'
cp echo.o ./'-odd name'
gives 0 '<./-odd name>' './-odd name'

is "$(strictly jitmem_run echo.o --entry other -- argument)" 'other 2' \
    'options may follow files under POSIXLY_CORRECT too'

# The program's first argument gives getopt its letters, whose first may choose the order.
object scan '#include <getopt.h>
    int main(int argc, char **argv) {
        const char *letters = argv[1];
        printf("%d %d %d %d:", optind, opterr, optopt, optarg != NULL);
        for (int key; (key = getopt_long(argc - 1, argv + 1, letters, NULL, NULL)) != -1;)
            printf(" %d", key);
        printf(" %d", optind);
        return 0; }'
fixture_cc scan.o -o scan
for letters in ab +ab -ab; do
    gives 0 "$(target ./scan $letters -a file -b)" --name scan scan.o -- $letters -a file -b
done
gives 0 "$(target ./scan +ab -a file -b)" scan.o -- +ab -a file -b
is "$(strictly jitmem_run --name scan scan.o -- ab -a file -b)" \
    "$(strictly target ./scan ab -a file -b)" "the program's getopt heeds POSIXLY_CORRECT"
if [ -n "$EMULATOR" ] || sanitized; then
    skip 1 'a library cannot be preloaded'
else
    object nofork 'int fork(void) { return -1; }' -fPIC
    fixture_cc -shared nofork.o -o nofork.so
    run env LD_PRELOAD=./nofork.so "$jitmem" run --name scan scan.o -- ab -a file -b
    is "$status:${out#*:}" "0:$(./scan ab -a file -b | cut -d: -f2)" 'options work where fork fails'
fi

refuses 2 "'-xyz'" -xyz echo.o
refuses 2 'needs an object'
refuses 2 'needs an object' -- echo.o
refuses 2 "'--dance'" --dance echo.o
refuses 2 "'--entryway'" --entryway echo.o
for option in --entry --name --library --entry=; do
    refuses 2 "missing*'$option'" echo.o $option
done
refuses 2 "''" ''
