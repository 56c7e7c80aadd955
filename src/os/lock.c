/*
 * The library's locks, and all else about threads and fork. fork takes every lock, so that the
 * child finds each structure whole.
 */
#include "os/os.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

static pthread_mutex_t locks[JM_LOCK_COUNT] = {
    PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
    PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static void (*before_hooks[JM_LOCK_COUNT])(void);
static void (*after_hooks[JM_LOCK_COUNT])(bool);
static pthread_once_t installed = PTHREAD_ONCE_INIT;
static int install_error;
static unsigned generation, forks;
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

static void before_fork(void)
{
    JM_KEEP_ERRNO;
    for (jm_lock_id lock = 0; lock < JM_LOCK_COUNT; lock++) {
        jm_lock(lock);
        if (before_hooks[lock])
            before_hooks[lock]();
    }
    forks++;
}

static void after_fork(bool is_child)
{
    for (jm_lock_id lock = JM_LOCK_COUNT; lock-- > 0;) {
        if (after_hooks[lock])
            after_hooks[lock](is_child);
        jm_unlock(lock);
    }
}

static void after_fork_in_parent(void)
{
    JM_KEEP_ERRNO;
    after_fork(false);
}

static void after_fork_in_child(void)
{
    JM_KEEP_ERRNO;
    generation = forks;
    is_starting_child = true;
    after_fork(true);
    if (child_hook)
        child_hook();
    is_starting_child = false;
}

static void install(void)
{
    /*
     * We call malloc under our locks, so fork must take ours before the allocator's. It takes the
     * later installed first, and an allocator installs its handlers when it is first used.
     */
    void *volatile first_use = malloc(1);
    free(first_use);
    install_error = -pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int jm_locks_check(void)
{
    pthread_once(&installed, install);
    return install_error;
}

/* Early, so that ours run closer to the fork than the host's own, which may call the library. */
__attribute__((constructor(101))) static void install_early(void)
{
    jm_locks_check();
}

unsigned jm_process_generation(void)
{
    return generation;
}

unsigned jm_fork_count(void)
{
    return forks;
}
