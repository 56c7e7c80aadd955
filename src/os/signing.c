/* What a program's signature lets it run on macOS, which kills a process that runs more. */
#include "os/os.h"

#ifdef JM_HAS_SIGNING

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* The C library has it, and the SDK does not declare it. */
int csops(pid_t process, unsigned operation, void *result, size_t size);

enum { GET_STATUS = 0, GET_ENTITLEMENTS = 7, HARDENED = 0x10000, BLOB_HEAD = 8 };
enum { IS_KNOWN = 1, RUNS_ANY_PAGES = 2, RUNS_JIT_PAGES = 4 };

static bool has_entitlement(const char *list, const char *key)
{
    const char *value = strstr(list, key);
    value = value ? value + strlen(key) : "";
    return strncmp(value + strspn(value, " \t\r\n"), "<true", 5) == 0;
}

/* The entitlements are a property list, after a magic number and a size. 0 without heap. */
static unsigned read_rights(void)
{
    enum { LARGEST = 256 * JM_KIB };
    uint32_t status = 0;
    if (csops(getpid(), GET_STATUS, &status, sizeof status) != 0 || !(status & HARDENED))
        return IS_KNOWN | RUNS_ANY_PAGES | RUNS_JIT_PAGES;
    char *blob = jm_heap_zeroed(LARGEST + 1, 1);
    if (!blob)
        return 0;
    const char *list =
        csops(getpid(), GET_ENTITLEMENTS, blob, LARGEST) == 0 ? blob + BLOB_HEAD : "";
    unsigned rights = IS_KNOWN;
    if (has_entitlement(list, "com.apple.security.cs.allow-jit</key>"))
        rights |= RUNS_JIT_PAGES;
    if (has_entitlement(list, "com.apple.security.cs.allow-unsigned-executable-memory</key>") ||
        has_entitlement(list, "com.apple.security.cs.disable-executable-page-protection</key>"))
        rights |= RUNS_ANY_PAGES;
    jm_heap_free(blob);
    return rights;
}

static unsigned rights(void)
{
    static atomic_uint known;
    if (!known)
        known = read_rights();
    return known;
}

bool jm_needs_jit_pages(void)
{
    return !(rights() & RUNS_ANY_PAGES);
}

bool jm_may_have_jit_pages(void)
{
    return rights() & RUNS_JIT_PAGES;
}

/* Every macOS for Apple silicon has the call, and on Intel it would do nothing. */
#if defined __aarch64__ && !defined JM_JIT_FOLLOWS_THREAD
#define JM_JIT_FOLLOWS_THREAD true
#endif
#ifdef JM_JIT_FOLLOWS_THREAD

bool jm_jit_pages_follow_thread(void)
{
    return JM_JIT_FOLLOWS_THREAD;
}

void jm_jit_pages_set_writable(bool is_writable)
{
    pthread_jit_write_protect_np(!is_writable);
}

#endif

bool jm_jit_pages_discard(uintptr_t address, size_t size)
{
    return madvise(jm_pointer(address), size, MADV_FREE) == 0;
}

#else

bool jm_needs_jit_pages(void)
{
    return false;
}

bool jm_jit_pages_discard(uintptr_t address, size_t size)
{
    (void)address;
    (void)size;
    return false;
}

#endif

#ifndef JM_JIT_FOLLOWS_THREAD

bool jm_jit_pages_follow_thread(void)
{
    return false;
}

void jm_jit_pages_set_writable(bool is_writable)
{
    (void)is_writable;
}

#endif
