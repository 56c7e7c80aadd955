/* Facts about this process. */
#include "os/os.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/syscall.h>
#endif

unsigned jm_process_id(void)
{
    return (unsigned)getpid();
}

unsigned jm_thread_id(void)
{
#ifdef __linux__
    return (unsigned)syscall(SYS_gettid);
#else
    return jm_process_id();
#endif
}

#ifdef __GLIBC__
extern char __libc_single_threaded __attribute__((weak, visibility("default"))); /* from 2.32 */
const char *const jm_single_threaded = &__libc_single_threaded;
#else
const char *const jm_single_threaded = NULL;
#endif

uint64_t jm_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

const char *jm_environment(const char *variable)
{
#ifdef __linux__
    return getauxval(AT_SECURE) ? NULL : getenv(variable);
#else
    return issetugid() ? NULL : getenv(variable);
#endif
}
