/* Decides which call fails, and counts what the others take and give back. */
#include "calls.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

/* Traits: a signal can interrupt the call; it moves bytes, and may move too few. */
enum { SLOW = 1, TRANSFERS = 2 };

enum { INTERRUPTIONS = 3 };

/* A call of libc that succeeds may change errno too, and these stand-ins always do. */
enum { STRAY_ERRNO = EILSEQ };

static fault_mode mode;
static size_t countdown, struck, struck_fstats;
static const char *first_struck; /* NULL once the faults have stopped */
static holdings held;
static const char *refused_name;
static int refusal;
static code_policy module;

void faults_start(fault_mode new_mode, size_t nth)
{
    mode = new_mode;
    countdown = nth;
    struck = struck_fstats = 0;
    first_struck = NULL;
}

void faults_stop(void)
{
    countdown = 0;
    first_struck = NULL;
}

void faults_restart(size_t nth)
{
    countdown = nth;
    first_struck = NULL;
}

void refuse_calls(const char *name, int error)
{
    refused_name = name;
    refusal = error;
}

void set_code_policy(code_policy policy)
{
    module = policy;
}

size_t faults_struck(void)
{
    return struck;
}

size_t fstats_struck(void)
{
    return struck_fstats;
}

holdings holdings_now(void)
{
    return held;
}

#ifdef __linux__

static bool is_refused(const char *name)
{
    if (!refused_name || strcmp(name, refused_name) != 0)
        return false;
    if (refusal == EFBIG)
        (void)raise(SIGXFSZ);
    errno = refusal;
    return true;
}

static bool strikes(const char *name, int error, unsigned traits)
{
    if (is_refused(name))
        return true;
    errno = STRAY_ERRNO;
    if ((mode == INTERRUPTED && !(traits & SLOW)) || (mode == SHORT_COUNT && !(traits & TRANSFERS)))
        return false;
    if (countdown > 0 && --countdown == 0)
        first_struck = name;
    else if (!first_struck ||
             !(mode == FROM_THEN_ON || (mode == INTERRUPTED && struck < INTERRUPTIONS) ||
               (mode == SAME_CALL_AGAIN && strcmp(name, first_struck) == 0)))
        return false;
    struck++;
    struck_fstats += strcmp(name, "fstat") == 0;
    errno = mode == INTERRUPTED ? EINTR : error;
    return true;
}

#define DEFINE(result, name, failure, error, traits, parameters, arguments)                        \
    result failing_##name parameters                                                               \
    {                                                                                              \
        return strikes(#name, error, traits) ? (failure) : name arguments;                         \
    }
PLAIN_CALLS(DEFINE)

static void *count_block(void *memory)
{
    held.heap_blocks += memory != NULL;
    return memory;
}

void *failing_calloc(size_t count, size_t size)
{
    return strikes("heap", ENOMEM, 0) ? NULL : count_block(calloc(count, size));
}

int failing_posix_memalign(void **memory, size_t alignment, size_t size)
{
    const int error = strikes("heap", ENOMEM, 0) ? ENOMEM : posix_memalign(memory, alignment, size);
    held.heap_blocks += error == 0;
    return error;
}

char *failing_realpath(const char *path, char *resolved)
{
    char *found = strikes("heap", ENOMEM, 0) ? NULL : realpath(path, resolved);
    return resolved ? found : count_block(found);
}

void failing_free(void *memory)
{
    held.heap_blocks -= memory != NULL;
    free(memory);
    errno = STRAY_ERRNO;
}

void *failing_mmap(void *address, size_t size, int prot, int flags, int file, off_t offset)
{
    if (strikes("mmap", ENOMEM, 0))
        return MAP_FAILED;
    if ((prot & PROT_EXEC) && module.denies_mapping && module.denies_mapping(file >= 0)) {
        errno = EACCES;
        return MAP_FAILED;
    }
    void *got = mmap(address, size, prot, flags, file, offset);
    held.mapped_bytes += got == MAP_FAILED || (flags & MAP_FIXED) ? 0 : size;
    return got;
}

void *failing_mremap(void *address, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *target = flags & MREMAP_FIXED ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    if (strikes("mremap", ENOMEM, 0))
        return MAP_FAILED;
    void *got = mremap(address, old_size, size, flags, target);
    held.mapped_bytes += got == MAP_FAILED ? 0 : (target ? 0 : size) - old_size;
    return got;
}

/* The kernel may fail halfway. That can be undone only if the next call works. */
int failing_mprotect(void *address, size_t size, int prot)
{
    if ((prot & PROT_EXEC) && module.denies_protection && module.denies_protection(address)) {
        errno = EACCES;
        return -1;
    }
    if (!strikes("mprotect", ENOMEM, 0))
        return mprotect(address, size, prot);
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (mode == ONCE && size > page)
        (void)mprotect(address, page, prot);
    errno = ENOMEM;
    return -1;
}

int failing_munmap(void *address, size_t size)
{
    const int result = strikes("munmap", ENOMEM, 0) ? -1 : munmap(address, size);
    held.mapped_bytes -= result == 0 ? size : 0;
    return result;
}

/* As on Linux, the descriptor is gone whatever the result. */
int failing_close(int file)
{
    const int result = close(file);
    return strikes("close", EIO, SLOW) ? -1 : result;
}

static bool transfer_fails(const char *name, int error, size_t *size)
{
    if (!strikes(name, error, SLOW | TRANSFERS))
        return false;
    *size -= *size / 2;
    return mode != SHORT_COUNT;
}

ssize_t failing_pread(int file, void *bytes, size_t size, off_t offset)
{
    return transfer_fails("pread", EIO, &size) ? -1 : pread(file, bytes, size, offset);
}

ssize_t failing_pwrite(int file, const void *bytes, size_t size, off_t offset)
{
    return transfer_fails("pwrite", ENOSPC, &size) ? -1 : pwrite(file, bytes, size, offset);
}

/* Asking for the position fails only for a descriptor that is not a file's. */
off_t failing_lseek(int file, off_t offset, int from)
{
    return from != SEEK_CUR && strikes("lseek", EIO, 0) ? -1 : lseek(file, offset, from);
}

#endif
