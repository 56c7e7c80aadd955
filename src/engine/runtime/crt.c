/* What the C runtime does for a library: it calls constructors, and handlers at fork and exit. */
#include "engine/runtime/runtime.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

/* Only glibc gives the function its second argument. */
int __cxa_atexit(void (*function)(void *), void *argument, void *owner);

int jm_at_exit(void (*function)(void *argument, int status), void *argument, void *owner)
{
    const jm_libc_visit visit = jm_enter_libc();
    int result = __cxa_atexit((void (*)(void *))(jm_function)function, argument, owner);
    jm_leave_libc(visit);
    return result == 0 ? 0 : -ENOMEM;
}

#ifdef __GLIBC__

/* What glibc's own wrappers call, with the __dso_handle of the library that holds them. */
int __register_atfork(jm_function prepare, jm_function parent, jm_function child, void *owner);
int __cxa_at_quick_exit(jm_function handler, void *owner);
void __cxa_finalize(void *owner);

int jm_add_fork_handlers(jm_function prepare, jm_function parent, jm_function child, void *owner)
{
    return -__register_atfork(prepare, parent, child, owner);
}

int jm_add_quick_exit_handler(jm_function handler, void *owner)
{
    const jm_libc_visit visit = jm_enter_libc();
    int result = __cxa_at_quick_exit(handler, owner);
    jm_leave_libc(visit);
    return result == 0 ? 0 : -ENOMEM;
}

void jm_forget_handlers(void *owner)
{
    const jm_libc_visit visit = jm_enter_libc();
    __cxa_finalize(owner);
    jm_leave_libc(visit);
}

#else

int jm_add_fork_handlers(jm_function prepare, jm_function parent, jm_function child, void *owner)
{
    (void)owner;
    return -pthread_atfork(prepare, parent, child);
}

int jm_add_quick_exit_handler(jm_function handler, void *owner)
{
    (void)owner;
#ifdef __ELF__
    return at_quick_exit(handler) == 0 ? 0 : -ENOMEM;
#else
    (void)handler;
    return -ENOTSUP;
#endif
}

void jm_forget_handlers(void *owner)
{
    (void)owner;
}

#endif

uintptr_t jm_call_resolver(uintptr_t resolver)
{
#ifdef __aarch64__
    const uint64_t has_second_argument = (uint64_t)1 << 62;
    const uint64_t features[] = {3 * sizeof(uint64_t), jm_hardware_features(0),
                                 jm_hardware_features(1)};
    return ((uintptr_t(*)(uint64_t, const uint64_t *))resolver)(features[1] | has_second_argument,
                                                                features);
#else
    return ((uintptr_t(*)(uint64_t, uintptr_t, uintptr_t))resolver)(jm_hardware_features(0), 0, 0);
#endif
}

char *const *jm_variables(void)
{
    return environ;
}

typedef struct catcher {
    jmp_buf back;
    jm_exception *volatile thrown;
    struct catcher *outer;
} catcher;

static _Thread_local catcher *innermost_catcher;

/*
 * A personality routine that catches everything. The compiler's own would need libgcc_s. It is not
 * static, because link-time optimisation may put the assembly into another object.
 */
int jm_catch_all(int version, int actions, uint64_t language, jm_exception *thrown);
__attribute__((used, visibility("hidden"))) int
jm_catch_all(int version, int actions, uint64_t language, jm_exception *thrown)
{
    enum { SEARCHES = 1, IS_HANDLER = 4, HANDLER_FOUND = 6, GO_ON = 8 };
    (void)version;
    (void)language;
    if (actions & SEARCHES)
        return HANDLER_FOUND;
    if (!(actions & IS_HANDLER)) /* the thread ends */
        return GO_ON;
    innermost_catcher->thrown = thrown;
    _longjmp(innermost_catcher->back, 1);
}

__attribute__((noinline)) static void call_catching(uintptr_t constructor, int argument_count,
                                                    char **arguments)
{
    ((void (*)(int, char **, char **))constructor)(argument_count, arguments, environ);
#if defined __ELF__ && defined __LP64__ && defined __GCC_HAVE_DWARF2_CFI_ASM
    __asm__ volatile(".cfi_personality 0x1b, jm_catch_all");
#endif
}

jm_exception *jm_call_constructor(uintptr_t constructor, int argument_count, char **arguments)
{
    catcher own = {.outer = innermost_catcher};
    innermost_catcher = &own;
    if (_setjmp(own.back) == 0)
        call_catching(constructor, argument_count, arguments);
    innermost_catcher = own.outer;
    return own.thrown;
}

void jm_exception_end(jm_exception *thrown, uintptr_t begin_catch, uintptr_t end_catch)
{
    enum { CAUGHT_BY_FOREIGNER = 1 };
    if (begin_catch && end_catch) {
        ((void *(*)(jm_exception *))begin_catch)(thrown);
        ((jm_function)end_catch)();
    } else if (thrown->destroy) {
        thrown->destroy(CAUGHT_BY_FOREIGNER, thrown);
    }
}

/* A thread's clock can be read for as long as the thread exists. */
jm_thread_mark jm_own_thread_mark(void)
{
    clockid_t clock = CLOCK_MONOTONIC;
#ifdef __ELF__
    pthread_getcpuclockid(pthread_self(), &clock);
#endif
    return (jm_thread_mark){clock};
}

bool jm_has_thread_ended(jm_thread_mark mark)
{
    JM_KEEP_ERRNO;
    return clock_gettime((clockid_t)mark.clock, &(struct timespec){0}) != 0 && errno == EINVAL;
}

__attribute__((used, visibility("hidden"))) struct jm_thread_key jm_thread_key;
static pthread_key_t thread_key;
static atomic_uint has_thread_key;

#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 218
static void call_at_thread_exit(void *function)
{
    ((jm_function)function)();
}
#endif

int jm_with_thread_locals(jm_function function)
{
#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 218
    int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *in_library);
    int result = __cxa_thread_atexit_impl(call_at_thread_exit, (void *)function, &thread_key);
    return result == 0 ? 0 : -ENOMEM;
#else
    (void)function;
    return -ENOTSUP;
#endif
}

/* Not through pthread_once, which would make one failure final. */
bool jm_thread_key_make(void (*destructor)(void *value))
{
    if (has_thread_key)
        return true;
    jm_lock(JM_LOCK_LIBC);
    if (!has_thread_key && pthread_key_create(&thread_key, destructor) == 0) {
        jm_thread_key =
            (struct jm_thread_key){(uintptr_t)thread_key, (jm_function)pthread_getspecific};
        has_thread_key = true;
    }
    jm_unlock(JM_LOCK_LIBC);
    return has_thread_key;
}

/* After dlclose, threads that end must not call into what is no longer mapped. */
__attribute__((destructor)) static void delete_thread_key(void)
{
    if (atomic_exchange(&has_thread_key, false))
        pthread_key_delete(thread_key);
}

int jm_thread_key_set(void *value)
{
    return has_thread_key ? -pthread_setspecific(thread_key, value) : -EAGAIN;
}

#ifdef __ELF__
__attribute__((weak, visibility("default"))) void __lsan_register_root_region(const void *, size_t);
__attribute__((weak, visibility("default"))) void __lsan_unregister_root_region(const void *,
                                                                                size_t);
#endif

void jm_mark_roots(jm_bounds range, bool are_roots)
{
#ifdef __ELF__
    if (!__lsan_register_root_region || range.low >= range.high)
        return;
    if (are_roots)
        __lsan_register_root_region(jm_pointer(range.low), jm_bounds_size(range));
    else
        __lsan_unregister_root_region(jm_pointer(range.low), jm_bounds_size(range));
#else
    (void)range;
    (void)are_roots;
#endif
}
