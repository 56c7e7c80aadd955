/* What else lies in the address space. */
#include "os/os.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#if defined __linux__ && defined HAVE_GETAUXVAL
#include <sys/auxv.h>
#endif

#ifdef __linux__
/* -ENOMEM if a page is not mapped. */
static int ask_mincore(uintptr_t address, size_t size)
{
    /* Room for the smallest pages: qemu-user answers in its host's, not in those it reports. */
    unsigned char residency[JM_MAPPED_MOST / (4 * JM_KIB)];
    return mincore(jm_pointer(address), size, residency) == 0 ? 0 : -errno;
}

/* That of qemu-user 7.2 takes inaccessible pages for unmapped ones. */
static bool mincore_is_blind(void)
{
    enum { UNKNOWN, SEEING, BLIND };
    static atomic_int known;
    size_t page = jitmem_page_size();
    uintptr_t address = 0;
    if (known == UNKNOWN && jm_map(&address, page, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0) == 0) {
        known = ask_mincore(address, page) == -ENOMEM ? BLIND : SEEING;
        jm_drop(address, page);
    }
    return known == BLIND;
}
#endif

bool jm_is_mapped(uintptr_t address, size_t size)
{
#ifdef __linux__
    /* msync would always do, but valgrind reports it for pages that are not mapped. */
    int error = mincore_is_blind() ? -ENOTSUP : ask_mincore(address, size);
    if (error == 0 || error == -ENOMEM)
        return error == 0;
#endif
    int state = jm_hold_cancellation();
    bool is_mapped = msync(jm_pointer(address), size, MS_ASYNC) == 0;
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
