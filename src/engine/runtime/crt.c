/* What the C runtime does for a library: it calls constructors, and handlers at fork and exit. */
#include "engine/runtime/runtime.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

extern char **environ;

/*
 * glibc has locks that fork does not reset, and a child would wait on them forever. So we keep fork
 * out while we are in a call that takes one. Before 2.36, fork waits for us holding a lock that the
 * calls on exit handlers may need, so there they go unguarded.
 */
static void guard_handlers(void (*lock_or_unlock)(jm_lock_id))
{
#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 236
    lock_or_unlock(JM_LOCK_LIBC);
#else
    (void)lock_or_unlock;
#endif
}

#ifdef __GLIBC__

/* What glibc's own wrappers call, with the __dso_handle of the library that holds them. */
int __register_atfork(jm_function prepare, jm_function parent, jm_function child, void *owner);
int __cxa_at_quick_exit(jm_function handler, void *owner);
void __cxa_finalize(void *owner);

int jm_add_fork_handlers(jm_function prepare, jm_function parent, jm_function child, void *owner,
                         bool *removable)
{
    *removable = true;
    return -__register_atfork(prepare, parent, child, owner);
}

int jm_add_quick_exit_handler(jm_function handler, void *owner, bool *removable)
{
    *removable = true;
    guard_handlers(jm_lock);
    int result = __cxa_at_quick_exit(handler, owner);
    guard_handlers(jm_unlock);
    return result == 0 ? 0 : -ENOMEM;
}

void jm_forget_handlers(void *owner)
{
    guard_handlers(jm_lock);
    __cxa_finalize(owner);
    guard_handlers(jm_unlock);
}

#else

int jm_add_fork_handlers(jm_function prepare, jm_function parent, jm_function child, void *owner,
                         bool *removable)
{
    (void)owner;
    *removable = false;
    return -pthread_atfork(prepare, parent, child);
}

int jm_add_quick_exit_handler(jm_function handler, void *owner, bool *removable)
{
    (void)owner;
    *removable = false;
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

uint64_t jm_hardware_features(unsigned index)
{
#if defined __linux__ && defined AT_HWCAP2
    return getauxval(index ? AT_HWCAP2 : AT_HWCAP);
#else
    (void)index;
    return 0;
#endif
}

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

void jm_call_constructor(uintptr_t constructor, int argument_count, char **arguments)
{
    ((void (*)(int, char **, char **))constructor)(argument_count, arguments, environ);
}

int jm_at_exit(jm_function function)
{
    guard_handlers(jm_lock);
    int result = atexit(function);
    guard_handlers(jm_unlock);
    return result == 0 ? 0 : -ENOMEM;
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
    return __cxa_thread_atexit_impl(call_at_thread_exit, (void *)function, &thread_key) ? -ENOMEM
                                                                                        : 0;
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
    if (__lsan_register_root_region && range.low < range.high)
        (are_roots ? __lsan_register_root_region
                   : __lsan_unregister_root_region)(jm_pointer(range.low), range.high - range.low);
#else
    (void)range;
    (void)are_roots;
#endif
}
