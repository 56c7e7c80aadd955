/* What else lies in the address space. */
#include "os/os.h"

#include <sys/mman.h>
#include <sys/resource.h>
#if defined __linux__ && defined HAVE_GETAUXVAL
#include <sys/auxv.h>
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

void jm_stack_zone(uintptr_t *low, uintptr_t *high)
{
    *low = *high = 0;
#if defined __linux__ && defined HAVE_GETAUXVAL
    /* Other systems map their stacks whole. AT_RANDOM points near the top of this one. */
    const size_t unlimited = 256 * (size_t)JM_MIB;
    const size_t guard_gap = 256 * jitmem_page_size();
    struct rlimit limit;
    bool limited = getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < SIZE_MAX / 4;
    size_t depth = (limited ? (size_t)limit.rlim_cur : unlimited) + guard_gap;
    *high = jm_round_down(getauxval(AT_RANDOM), jitmem_page_size());
    *low = jm_round_down(*high - jm_min(*high, depth), jitmem_page_size());
#endif
}
