/*
 * The library's locks, and all else about threads and fork. fork takes every lock, so that the
 * child finds each structure whole.
 */
#include "os/os.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#ifdef __GLIBC__
#include <dlfcn.h>
#include <link.h>
#endif

static pthread_mutex_t locks[JM_LOCK_COUNT] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                               PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                               PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                               PTHREAD_MUTEX_INITIALIZER};
static void (*before_hooks[JM_LOCK_COUNT])(void);
static void (*after_hooks[JM_LOCK_COUNT])(bool);
static pthread_once_t installed = PTHREAD_ONCE_INIT;
static int install_error;
static unsigned own_generation, fork_count;
static void (*child_hook)(void);
static bool is_starting_child;

void jm_lock(jm_lock_id lock)
{
    pthread_mutex_lock(&locks[lock]);
}

bool jm_try_lock(jm_lock_id lock)
{
    return pthread_mutex_trylock(&locks[lock]) == 0;
}

void jm_unlock(jm_lock_id lock)
{
    pthread_mutex_unlock(&locks[lock]);
}

int jm_hold_cancellation(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

void jm_resume_cancellation(int state)
{
    pthread_setcancelstate(state, &state);
}

void jm_pause(unsigned attempt)
{
    JM_KEEP_ERRNO;
    /* Yielding alone would never let in a thread of lower priority. */
    enum { YIELDS = 16, NANOSECONDS = 50000 };
    if (attempt < YIELDS) {
        sched_yield();
        return;
    }
    int state = jm_hold_cancellation();
    nanosleep(&(struct timespec){0, NANOSECONDS}, NULL);
    jm_resume_cancellation(state);
}

void jm_on_fork(jm_lock_id lock, void (*before)(void), void (*after)(bool))
{
    before_hooks[lock] = before;
    after_hooks[lock] = after;
}

void jm_on_new_child(void (*start)(void))
{
    child_hook = start;
}

bool jm_is_starting_child(void)
{
    return is_starting_child;
}

static void lock_all(void)
{
    JM_KEEP_ERRNO;
    for (jm_lock_id lock = 0; lock < JM_LOCK_COUNT; lock++) {
        jm_lock(lock);
        if (before_hooks[lock])
            before_hooks[lock]();
    }
    fork_count++;
}

static void unlock_all(bool is_child)
{
    for (jm_lock_id lock = JM_LOCK_COUNT; lock-- > 0;) {
        if (after_hooks[lock])
            after_hooks[lock](is_child);
        jm_unlock(lock);
    }
}

static void unlock_in_parent(void)
{
    JM_KEEP_ERRNO;
    unlock_all(false);
}

static void unlock_in_child(void)
{
    JM_KEEP_ERRNO;
    own_generation = fork_count;
    is_starting_child = true;
    unlock_all(true);
    if (child_hook)
        child_hook();
    is_starting_child = false;
}

#if defined __GLIBC__ && defined __PIC__
/* Weak, so that a static program links none of the dynamic linker for them. */
#pragma weak dlsym
#pragma weak _r_debug
#pragma weak _DYNAMIC
typedef int atfork_function(void (*)(void), void (*)(void), void (*)(void), void *owner);

static void (*finalize_in_host)(void *owner);

/* The list does not change meanwhile, because this runs among the constructors. */
static bool is_in_programs_namespace(void)
{
    const struct link_map *library = _r_debug.r_map;
    while (library && library->l_ld != _DYNAMIC)
        library = library->l_next;
    return library != NULL;
}

/*
 * Under dlmopen the library has a C library of its own, whose handlers the program's fork does not
 * run. So they are installed in the program's too. Its link map is its handle.
 */
static int install_in_host(void)
{
    if (!dlsym || !&_r_debug || !_r_debug.r_map || !_r_debug.r_map->l_ld ||
        is_in_programs_namespace())
        return 0;
    atfork_function *install =
        (atfork_function *)(uintptr_t)dlsym(_r_debug.r_map, "__register_atfork");
    if (!install)
        return 0;
    finalize_in_host = (void (*)(void *))(uintptr_t)dlsym(_r_debug.r_map, "__cxa_finalize");
    return -install(lock_all, unlock_in_parent, unlock_in_child, &finalize_in_host);
}

__attribute__((destructor(101))) static void remove_from_host(void)
{
    if (finalize_in_host)
        finalize_in_host(&finalize_in_host);
}
#else
static int install_in_host(void)
{
    return 0;
}
#endif

static void install_handlers(void)
{
    /*
     * We call malloc under our locks, so fork must take ours before the allocator's. It takes the
     * later installed first, and an allocator installs its handlers when it is first used.
     */
    void *volatile first_use = malloc(1);
    free(first_use);
    install_error = -pthread_atfork(lock_all, unlock_in_parent, unlock_in_child);
    if (!install_error)
        install_error = install_in_host();
}

int jm_locks_check(void)
{
    pthread_once(&installed, install_handlers);
    return install_error;
}

/* Early, so that ours run closer to the fork than the host's own, which may call the library. */
__attribute__((constructor(101))) static void install_early(void)
{
    jm_locks_check();
}

unsigned jm_process_generation(void)
{
    return own_generation;
}

unsigned jm_fork_count(void)
{
    return fork_count;
}
