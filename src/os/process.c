/* Facts about this process, for the files that describe it. */
#include "os/elf.h"
#include "os/os.h"

#include <time.h>
#include <unistd.h>
#ifdef __linux__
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

uint64_t jm_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

jm_elf_header jm_own_elf_header(void)
{
#ifdef __ELF__
    extern const jm_elf_header __ehdr_start __attribute__((weak, visibility("hidden")));
    if (&__ehdr_start)
        return __ehdr_start;
#endif
    return (jm_elf_header){0};
}
