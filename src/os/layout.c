/* What else lies in the address space. */
#include "os/os.h"

#include <sys/mman.h>
#include <sys/resource.h>
#ifdef __linux__
#include <sys/auxv.h>
#include <unistd.h>
#endif

/* Not by mincore, which systemd's @system-service forbids. valgrind takes msync for a read. */
bool jm_is_mapped(uintptr_t address, size_t size)
{
    int state = jm_hold_cancellation();
    jm_quiet_valgrind(true);
    bool is_mapped = msync(jm_pointer(address), size, MS_ASYNC) == 0;
    jm_quiet_valgrind(false);
    jm_resume_cancellation(state);
    return is_mapped;
}

jm_bounds jm_stack_zone(void)
{
#ifdef __linux__
    /* AT_RANDOM points near the top of the stack. */
    const size_t unlimited = 256 * (size_t)JM_MIB;
    const size_t page = jitmem_page_size(), guard_gap = 256 * page;
    struct rlimit limit;
    bool is_limited = getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < SIZE_MAX / 4;
    size_t depth = (is_limited ? (size_t)limit.rlim_cur : unlimited) + guard_gap;
    uintptr_t high = jm_round_down(getauxval(AT_RANDOM), page);
    return (jm_bounds){jm_round_down(high - jm_min(high, depth), page), high};
#else
    return (jm_bounds){0, 0}; /* other systems map their stacks whole */
#endif
}

jm_bounds jm_heap_zone(void)
{
#ifdef __linux__
    const size_t room = (sizeof(uintptr_t) > sizeof(uint32_t) ? 1024 : 128) * (size_t)JM_MIB;
    uintptr_t low = jm_round_up((uintptr_t)sbrk(0), jitmem_page_size()); /* 0 if sbrk fails */
    if (low && low + room > low)
        return (jm_bounds){low, low + room};
#endif
    return (jm_bounds){0, 0};
}
