/* Making and changing mappings. */
#include "os/os.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

/*
 * NetBSD lets a mapping gain only the protections that were announced when it was made. It may
 * announce both write and exec: PaX refuses only to have them at once.
 */
#ifdef PROT_MPROTECT
#define PROT_LATER PROT_MPROTECT(PROT_READ | PROT_WRITE | PROT_EXEC)
#else
#define PROT_LATER 0
#endif

/* In src/jitmem.c, its inlined copies would be a tenth of the core. */
__attribute__((noinline)) size_t jitmem_page_size(void)
{
    static atomic_size_t known;
    size_t size = atomic_load_explicit(&known, memory_order_relaxed);
    if (size == 0) {
        size = (size_t)sysconf(_SC_PAGESIZE);
        atomic_store_explicit(&known, size, memory_order_relaxed);
    }
    return size;
}

static int system_protection(unsigned prot)
{
#ifndef __linux__
    prot |= prot & JITMEM_WRITE ? JITMEM_READ : 0;
#endif
    return (prot & JITMEM_READ ? PROT_READ : 0) | (prot & JITMEM_WRITE ? PROT_WRITE : 0) |
           (prot & JITMEM_EXEC ? PROT_EXEC : 0);
}

#ifdef __ELF__
void AnnotateIgnoreWritesBegin(const char *file, int line)
    __attribute__((weak, visibility("default")));
void AnnotateIgnoreWritesEnd(const char *file, int line)
    __attribute__((weak, visibility("default")));
#endif

/* ThreadSanitizer takes mmap for a write, but we replace pages in use only with their equals. */
static void hide_writes(bool hides)
{
#ifdef __ELF__
    if (AnnotateIgnoreWritesBegin && AnnotateIgnoreWritesEnd)
        (hides ? AnnotateIgnoreWritesBegin : AnnotateIgnoreWritesEnd)("", 0);
#else
    (void)hides;
#endif
}

/*
 * Without a flag the address is a hint, so the result is checked in any case. A hint has to do
 * for a search, since Linux 4.17 lets MAP_FIXED_NOREPLACE replace all but the first page.
 */
static int flags_for(jm_placement placement)
{
    if (placement == JM_ANYWHERE || placement == JM_RATHER)
        return 0;
    if (placement == JM_REPLACE)
        return MAP_FIXED;
#if defined MAP_EXCL /* FreeBSD, which moves a mere hint at random */
    return MAP_FIXED | MAP_EXCL;
#elif defined MAP_FIXED_NOREPLACE
    return placement == JM_IN_HOLE ? MAP_FIXED_NOREPLACE : 0;
#else
    return 0;
#endif
}

/* Under macOS's hardened runtime the call would succeed, and the process be killed later. */
static bool would_kill(unsigned prot)
{
    return (prot & JITMEM_EXEC) && !(prot & JM_JIT_PAGES) && jm_needs_jit_pages();
}

/*
 * Without a hint, musl turns EPERM into ENOMEM, and would hide a seccomp filter's refusal of
 * executable pages. Linux ignores a hint that is taken, as our stack is.
 */
static void *no_hint(unsigned prot)
{
#if defined __linux__ && !defined __GLIBC__
    return prot & JITMEM_EXEC ? jm_pointer(jm_round_down((uintptr_t)&prot, jitmem_page_size()))
                              : NULL;
#else
    (void)prot;
    return NULL;
#endif
}

static int map_pages(uintptr_t *address, size_t size, unsigned prot, jm_placement placement,
                     int sharing, int file, size_t offset)
{
    if (would_kill(prot))
        return -EACCES;
    int flags = sharing | flags_for(placement) | (file == JM_NO_FILE ? MAP_ANON : 0);
#ifdef MAP_JIT
    flags |= prot & JM_JIT_PAGES ? MAP_JIT : 0;
    if ((prot & JM_JIT_PAGES) && !jm_may_have_jit_pages())
        return -EACCES;
#endif
    void *wanted = placement == JM_ANYWHERE ? no_hint(prot) : jm_pointer(*address);
    hide_writes(true);
    void *got = mmap(wanted, size, system_protection(prot) | PROT_LATER, flags, file,
                     file == JM_NO_FILE ? 0 : (off_t)offset);
    int error = got == MAP_FAILED ? errno : 0;
    hide_writes(false);
    if (got == MAP_FAILED) /* EAGAIN is RLIMIT_MEMLOCK, after mlockall */
        return error == EAGAIN || error == EOVERFLOW ? -ENOMEM : -error;
    if (placement != JM_ANYWHERE && placement != JM_RATHER && got != wanted) {
        jm_drop((uintptr_t)got, size);
        return -EEXIST;
    }
    *address = (uintptr_t)got;
    return 0;
}

int jm_map(uintptr_t *address, size_t size, unsigned prot, jm_placement placement, int file,
           size_t offset)
{
    return map_pages(address, size, prot, placement, MAP_PRIVATE, file, offset);
}

int jm_map_shared(uintptr_t *address, size_t size, unsigned prot, jm_placement placement, int file,
                  size_t offset)
{
    return map_pages(address, size, prot, placement, MAP_SHARED, file, offset);
}

int jm_set_protection(uintptr_t address, size_t size, unsigned prot)
{
    if (would_kill(prot))
        return -EACCES;
    return mprotect(jm_pointer(address), size, system_protection(prot)) == 0 ? 0 : -errno;
}

int jm_move(uintptr_t from, uintptr_t to, size_t size)
{
#ifdef __linux__
    void *got = mremap(jm_pointer(from), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, jm_pointer(to));
    return got == MAP_FAILED ? -errno : 0;
#else
    (void)from;
    (void)to;
    (void)size;
    return -ENOTSUP;
#endif
}

bool jm_discard(uintptr_t address, size_t size, unsigned prot)
{
#ifdef __linux__
    (void)prot;
    enum { DONTNEED_LOCKED = 24 }; /* from Linux 5.18, for pages that mlock holds */
    return madvise(jm_pointer(address), size, MADV_DONTNEED) == 0 ||
           madvise(jm_pointer(address), size, DONTNEED_LOCKED) == 0;
#else
    return jm_map(&address, size, prot, JM_REPLACE, JM_NO_FILE, 0) == 0;
#endif
}

bool jm_discard_is_sure(void)
{
#ifdef __linux__
    enum { UNKNOWN, SURE, UNSURE, NO_SUCH_ADVICE = -1 };
    static atomic_int known;
    if (known == UNKNOWN)
        known = madvise(jm_pointer(jitmem_page_size()), 0, NO_SUCH_ADVICE) == 0 ? UNSURE : SURE;
    return known == SURE;
#else
    return false;
#endif
}

bool jm_ask_for_huge_pages(uintptr_t address, size_t size)
{
#ifdef MADV_HUGEPAGE
    int result;
    do
        result = madvise(jm_pointer(address), size, MADV_HUGEPAGE);
    while (result != 0 && errno == EINTR);
    return result == 0;
#else
    (void)address;
    (void)size;
    return false;
#endif
}

void jm_copy_unseen(uintptr_t to, uintptr_t from, size_t size)
{
    hide_writes(true);
    memcpy(jm_pointer(to), jm_pointer(from), size);
    hide_writes(false);
}

void jm_keep_apart(uintptr_t address, size_t size)
{
    /* The advice is about reading ahead, and serves only to make neighbours differ. */
    for (size_t page = jitmem_page_size(), done = 0; done < size; done += 2 * page)
        madvise(jm_pointer(address + done), page, MADV_RANDOM);
}

bool jm_is_locked(uintptr_t address)
{
    int state = jm_hold_cancellation();
    bool is_locked =
        msync(jm_pointer(address), jitmem_page_size(), MS_ASYNC | MS_INVALIDATE) != 0 &&
        errno == EBUSY;
    jm_resume_cancellation(state);
    return is_locked;
}

bool jm_unlock_pages(uintptr_t address, size_t size)
{
    return jm_is_locked(address) && munlock(jm_pointer(address), size) == 0;
}

void jm_interrupt_cores(void)
{
#ifdef SYS_membarrier
    JM_KEEP_ERRNO;
    enum { SYNC_CORE = 1 << 5, REGISTER_SYNC_CORE = 1 << 6 }; /* MEMBARRIER_CMD_*, Linux 4.16 */
    if (syscall(SYS_membarrier, SYNC_CORE, 0, 0) != 0 && errno == EPERM &&
        syscall(SYS_membarrier, REGISTER_SYNC_CORE, 0, 0) == 0)
        syscall(SYS_membarrier, SYNC_CORE, 0, 0);
#endif
}
