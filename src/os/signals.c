/* Keeps signal handlers from doing harm in the middle of a call. */
#include "os/os.h"

#include <pthread.h>

void jm_hold_signals(jm_signals *signals)
{
    /* The kernel kills a thread that causes one of these while it is blocked. */
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    if (signals->are_held)
        return;
    sigset_t others;
    sigfillset(&others);
    for (size_t index = 0; index < sizeof faults / sizeof *faults; index++)
        sigdelset(&others, faults[index]);
    pthread_sigmask(SIG_BLOCK, &others, &signals->before);
    signals->are_held = true;
}

void jm_resume_signals(jm_signals *signals)
{
    if (!signals->are_held)
        return;
    signals->are_held = false;
    pthread_sigmask(SIG_SETMASK, &signals->before, NULL);
}

#ifdef __GLIBC__

/* The functions behind pthread_cleanup_push in old programs, which longjmp still honours. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*undo)(void *),
                           void *data);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int runs);

_Static_assert(sizeof(jm_jump_guard) >= sizeof(struct _pthread_cleanup_buffer), "it holds one");

bool jm_jump_guard_begin(jm_jump_guard *guard, void (*undo)(void *))
{
    _pthread_cleanup_push((struct _pthread_cleanup_buffer *)guard, undo, guard);
    return true;
}

void jm_jump_guard_end(jm_jump_guard *guard)
{
    _pthread_cleanup_pop((struct _pthread_cleanup_buffer *)guard, 0);
}

#else

bool jm_jump_guard_begin(jm_jump_guard *guard, void (*undo)(void *))
{
    (void)guard;
    (void)undo;
    return false;
}

void jm_jump_guard_end(jm_jump_guard *guard)
{
    (void)guard;
}

#endif
