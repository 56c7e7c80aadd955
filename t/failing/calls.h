/*
 * Stand-ins for every call of src/os and the backends that can fail. The files beside this one
 * compile those sources once more with the names redirected, so the library itself has no hooks.
 */
#ifndef FAILING_CALLS_H
#define FAILING_CALLS_H

/* Before the macros, which would rename their declarations. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

int __cxa_atexit(void (*function)(void *), void *argument, void *owner);

typedef enum fault_mode {
    ONCE,
    SAME_CALL_AGAIN, /* and every later call of that function */
    FROM_THEN_ON,    /* and every later call of any function */
    INTERRUPTED,     /* EINTR, three times running; counts only the calls that can give it */
    SHORT_COUNT      /* half of the bytes; counts only reads and writes */
} fault_mode;

/* Makes the nth call from now on fail, or none for 0. */
void faults_start(fault_mode mode, size_t nth);
void faults_stop(void);
/* Starts the countdown again, and goes on counting the faults. */
void faults_restart(size_t nth);

/*
 * Makes every call of one function fail with error, until it is given NULL. All allocations are
 * called "heap". EFBIG comes with SIGXFSZ, as it does from the kernel.
 */
void refuse_calls(const char *name, int error);

/* A security module, which is asked before pages become executable. A denial gives EACCES. */
typedef struct code_policy {
    bool (*denies_mapping)(bool is_file);
    bool (*denies_protection)(const void *page);
} code_policy;

void set_code_policy(code_policy policy);

/* The calls that were made to fail since the start. */
size_t faults_struck(void);
/* Those of fstat among them. Each may cost a descriptor, which could be the host's by then. */
size_t fstats_struck(void);

/* What the library holds, by the calls that it has made. */
typedef struct holdings {
    size_t heap_blocks, mapped_bytes;
} holdings;

holdings holdings_now(void);

/* Each row: result, name, value on failure, errno, traits, parameters, arguments. */
// clang-format off
#define PLAIN_CALLS(X) \
    X(int, access, -1, ENOMEM, 0, (const char *a, int b), (a, b)) \
    X(int, __cxa_atexit, -1, ENOMEM, 0, (void (*a)(void *), void *b, void *c), (a, b, c)) \
    X(int, fchmod, -1, EIO, 0, (int a, mode_t b), (a, b)) \
    X(int, fcntl, -1, EMFILE, 0, (int a, int b, intptr_t c), (a, b, c)) \
    X(int, fstat, -1, ENOMEM, 0, (int a, struct stat *b), (a, b)) \
    X(int, ftruncate, -1, ENOSPC, SLOW, (int a, off_t b), (a, b)) \
    X(int, mkdir, -1, ENOSPC, 0, (const char *a, mode_t b), (a, b)) \
    X(char *, mkdtemp, NULL, ENOSPC, 0, (char *a), (a)) \
    X(int, msync, -1, EIO, 0, (void *a, size_t b, int c), (a, b, c)) \
    X(int, munlock, -1, ENOMEM, 0, (const void *a, size_t b), (a, b)) \
    X(int, open, -1, EMFILE, SLOW, (const char *a, int b, mode_t c), (a, b, c)) \
    X(int, pthread_key_create, EAGAIN, EAGAIN, 0, (pthread_key_t *a, void (*b)(void *)), (a, b)) \
    X(int, pthread_setspecific, ENOMEM, ENOMEM, 0, (pthread_key_t a, const void *b), (a, b)) \
    X(int, statvfs, -1, EIO, 0, (const char *a, struct statvfs *b), (a, b)) \
    X(int, unlink, -1, EIO, 0, (const char *a), (a)) \
    X(int, getrlimit, -1, EPERM, 0, (unsigned char a, struct rlimit *b), (a, b)) \
    X(int, fallocate, -1, ENOSPC, SLOW, (int a, int b, off_t c, off_t d), (a, b, c, d)) \
    X(int, posix_fallocate, errno, ENOSPC, SLOW, (int a, off_t b, off_t c), (a, b, c)) \
    X(int, madvise, -1, ENOMEM, SLOW, (void *a, size_t b, int c), (a, b, c)) \
    X(int, shm_open, -1, EMFILE, SLOW, (const char *a, int b, mode_t c), (a, b, c)) \
    X(int, shm_unlink, -1, ENOMEM, 0, (const char *a), (a)) \
    MEMFD_CALL(X)
#ifdef CAN_BUILD_MEMFD
#define MEMFD_CALL(X) X(int, memfd_create, -1, EMFILE, 0, (const char *a, unsigned b), (a, b))
#else
#define MEMFD_CALL(X)
#endif
// clang-format on

#define DECLARE(result, name, failure, error, traits, parameters, arguments)                       \
    result failing_##name parameters;
PLAIN_CALLS(DECLARE)

void *failing_calloc(size_t count, size_t size);
int failing_posix_memalign(void **memory, size_t alignment, size_t size);
char *failing_realpath(const char *path, char *resolved);
void failing_free(void *memory);
void *failing_mmap(void *address, size_t size, int prot, int flags, int file, off_t offset);
void *failing_mremap(void *address, size_t old_size, size_t size, int flags, ...);
int failing_mprotect(void *address, size_t size, int prot);
int failing_munmap(void *address, size_t size);
int failing_close(int file);
off_t failing_lseek(int file, off_t offset, int from);
ssize_t failing_pread(int file, void *bytes, size_t size, off_t offset);
ssize_t failing_pwrite(int file, const void *bytes, size_t size, off_t offset);

#endif
