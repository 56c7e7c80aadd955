#!/bin/sh
# Over its life, an engine does what the same object does as a library that dlopen has opened.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"

need_engine
predefines __GLIBC__ compile || skip_all 'only glibc closes libraries'
host_program=$build_directory/t/fixtures/hosts/plugins

# plugin NAME SOURCE [FLAG...]: NAME.o and NAME.so. Without flags, it is C.
plugin() {
    name=$1
    printf '#include <%s.h>\n' pthread stdio stdlib >"$name.c"
    printf '#ifdef __cplusplus\nextern "C"\n#endif\nvoid say(const char *);\n%s\n' "$2" >>"$name.c"
    shift 2
    fixture_cc -fPIC "$@" -c "$name.c" && fixture_cc -shared "$name.o" -o "$name.so" -pthread
}

# alike NAME EXPECTED STEP...
alike() {
    name=$1 expected=$2
    shift 2
    run target "$host_program" dlopen "$@"
    control="$out$err"
    run target "$host_program" engine "$@"
    is "$control/$out$err" "$expected/$expected" "$name"
}

minor=$(glibc_version compile | cut -d " " -f 3)

plan 16
plugin handlers 'static void before(void) { say("before"); } static void after(void) { say("after"); }
    static void end(void) { say("end"); } static void quick(void) { say("quick"); }
    __attribute__((constructor)) static void start(void) {
        atexit(end); at_quick_exit(quick); pthread_atfork(before, after, 0); }'
cp handlers.o second.o && cp handlers.so second.so
alike "handlers run in their turn with the host's" 'before host before after host after end host end ' \
    open=handlers handlers open=second fork
if [ "$minor" -ge 32 ]; then
    alike 'however many plug-ins came before' 'before host host after end host ' \
        reloads=handlers handlers open=second fork
else
    skip 1 'before 2.32, glibc does not say when a fork handler can safely be removed'
fi
alike 'also for a quick exit' 'quick host ' reloads=handlers handlers open=second quick
alike 'and they go with their plug-in' 'end closed ' open=handlers close say=closed fork quick

plugin status 'static void end(int status, void *word) { say(status == 3 ? word : "wrong"); }
    void start(void) { on_exit(end, "three"); }'
if sanitized; then
    skip 1 "the sanitizer's atexit passes no status on"
else
    alike 'on_exit gets the status' 'three ' open=status call=start
fi

plugin inner 'extern void *__dso_handle; static void called(void) { say("called"); }
    int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
    int __cxa_at_quick_exit(void (*)(void), void *);
    void start(void) {
        __register_atfork(called, 0, 0, __dso_handle); __cxa_at_quick_exit(called, __dso_handle); }'
alike "so do those that were installed by glibc's own names" 'called closed ' \
    open=inner call=start fork close say=closed fork quick

plugin keys 'static __thread volatile int own; static pthread_key_t key;
    static void end(void *value) { say(own ? "kept" : "lost"); pthread_setspecific(key, value); }
    void start(void) { own = 1; pthread_key_create(&key, end); pthread_setspecific(key, &key); }'
if sanitized; then
    skip 1 'the sanitizer ends a thread in the last round'
else
    alike 'a thread-local lasts through all rounds of destructors' 'kept kept kept kept ' \
        open=keys worker=start join
fi

plugin work '__attribute__((destructor)) static void end(void) { say("unloaded"); }
    void work(void) { say("work"); }'
plugin user 'void work(void); void use(void) { work(); }'
alike 'a plug-in holds the libraries that it uses, and lets go of them' 'work unloaded closed ' \
    library=./work.so open=user forget call=use close say=closed

plugin hidden 'extern void work(void) __attribute__((weak, visibility("hidden")));
    void use(void) { say(work ? "found" : "absent"); }'
alike 'a hidden weak reference stays inside' 'absent unloaded ' library=./work.so open=hidden call=use

# A library that imports something has a table of versions, and dlvsym then passes over it.
plugin bare 'int getpagesize(void) { return 7; }'
plugin importing 'int getpagesize(void) { return getenv("") ? 0 : 7; }'
echo 'OWN { global: getpagesize; };' >own.map
fixture_cc -shared importing.o -Wl,--version-script=own.map -o versioned.so
version=$(echo 'int getpagesize(void); int main(void) { return getpagesize(); }' >version.c &&
    fixture_cc -fno-builtin version.c -o version && grep -ao 'getpagesize@*GLIBC_[0-9.]*' version)
plugin pinned "int pinned(void); __asm__(\".symver pinned, getpagesize@${version##*@}\");
    void use(void) { say(pinned() == 7 ? \"replaced\" : \"original\"); }"
if sanitized || [ -n "$EMULATOR" ]; then
    skip 3 'LD_PRELOAD would come before the sanitizer, or reach the emulator'
else
    export LD_PRELOAD="$scratch/bare.so"
    alike 'an import with a version takes a replacement without one' 'replaced ' open=pinned call=use
    LD_PRELOAD=$scratch/importing.so
    alike 'also from a library whose imports have versions' 'replaced ' open=pinned call=use
    LD_PRELOAD=$scratch/versioned.so
    alike 'but not a replacement with another version' 'original ' open=pinned call=use
    unset LD_PRELOAD
fi

if ! plugin shared 'inline int level = 0; template <int> struct T { static thread_local int own; };
    template <int N> thread_local int T<N>::own;
    extern "C" void raise_level() { say(++level + ++T<1>::own == 4 ? "shared" : "first"); }
    static int first = (raise_level(), 0);' -x c++ -std=c++17 2>/dev/null || sanitized; then
    skip 4 'there is no C++ compiler, or the sanitizer must know its runtime from the start'
    exit 0
fi
cp shared.o other.o && cp shared.so other.so
alike 'a variable from a header exists once' 'first shared ' library=./shared.so open=other

plugin objects 'struct Own { ~Own() { say("destroyed"); } };
    extern "C" void touch() { thread_local Own own; }' -x c++
if [ "$minor" -ge 18 ]; then
    alike "another thread's objects are destroyed when it ends" 'closed destroyed joined ' \
        library=libstdc++.so.6 open=objects worker=touch close say=closed join say=joined
else
    skip 1 'before glibc 2.18, the library that dlopen has opened crashes'
fi

cat >throws.cpp <<'END'
#include <stdio.h>
#include <stdexcept>
struct Own : std::runtime_error { Own() : runtime_error("") {} ~Own() { puts("exception"); } };
static struct Early { ~Early() { puts("early"); } } early;
static int late = (throw Own(), 0);
int main() {}
END
fixture_cc -fPIC -c throws.cpp
run target "$jitmem" run throws.o
like "$status $err" '1 *constructor*throws.o*has thrown*' 'a constructor that throws fails the load'
is "$out" "$(printf 'exception\nearly')" 'and the exception and the earlier objects are destroyed'
