/*
 * All that the library asks of the operating system. Nothing outside src/os and the backends calls
 * the kernel or malloc.
 *
 * These functions return 0 or a negative errno and never set the thread's error text: whether a
 * failure is final is for the caller to know. None is a cancellation point or raises a signal.
 */
#ifndef JM_OS_H
#define JM_OS_H

#include <jitmem/mapper.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { JM_KIB = 1024, JM_MIB = 1024 * 1024 };
enum { JM_READ_WRITE = JITMEM_READ | JITMEM_WRITE, JM_READ_EXEC = JITMEM_READ | JITMEM_EXEC };

/* Addresses are integers inside the library, because most of them point at no C object. */
static inline void *jm_pointer(uintptr_t address)
{
    return (void *)address;
}

static inline size_t jm_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t jm_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* unit is a power of two. Rounding up wraps to 0 when the result does not fit. */
static inline size_t jm_round_up(size_t value, size_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

static inline size_t jm_round_down(size_t value, size_t unit)
{
    return value & ~(unit - 1);
}

/* heap.c: each gives NULL when memory is short. */

void *jm_heap_zeroed(size_t count, size_t size);
void *jm_heap_aligned(size_t alignment, size_t size);
void jm_heap_free(void *memory);
void jm_heap_mark_initialized(const void *memory, size_t size);

/* memory.c: addresses and sizes are whole pages. */

typedef enum jm_placement {
    JM_ANYWHERE, /* the kernel chooses, and *address is set */
    JM_IF_FREE,  /* exactly at *address, or -EEXIST */
    JM_REPLACE   /* exactly at *address, over pages that the caller owns */
} jm_placement;

enum { JM_NO_FILE = -1 };

/* Maps private pages: a view of file from offset, or anonymous ones for JM_NO_FILE. */
int jm_map(uintptr_t *address, size_t size, unsigned prot, jm_placement placement, int file,
           size_t offset);
/* Maps a view of a whole file, or new shared pages for JM_NO_FILE. */
int jm_map_shared(uintptr_t *address, size_t size, unsigned prot, jm_placement placement, int file);
int jm_unmap(uintptr_t address, size_t size);
int jm_set_protection(uintptr_t address, size_t size, unsigned prot);

/* Extends the mapping that ends at end over size free bytes. -ENOTSUP but on Linux. */
int jm_stretch(uintptr_t end, size_t size);

/* Puts pages in the place of others at one stroke. -ENOTSUP but on Linux. */
int jm_move(uintptr_t from, uintptr_t to, size_t size);

/* Frees private pages whose contents no longer matter. They stay mapped, with prot. */
void jm_discard(uintptr_t address, size_t size, unsigned prot);

enum { JM_MAPPED_MOST = 16 * JM_MIB };

/* Whether every page of the range is known to be mapped, by anyone. */
bool jm_is_mapped(uintptr_t address, size_t size);

/* The addresses that the main thread's stack has or may grow into; empty if not known. */
void jm_stack_zone(uintptr_t *low, uintptr_t *high);

/* leftovers.c */

/* Unmaps, for a caller that cannot fail. What the kernel refuses waits for jm_drop_leftovers. */
void jm_drop(uintptr_t address, size_t size);
void jm_drop_leftovers(void);

/* shared.c: pages that several views show. */

/* Maps a second view of shared pages, with the protection of the first. -ENOTSUP but on Linux. */
int jm_map_again(uintptr_t *address, size_t size, jm_placement placement, uintptr_t view);

/* Takes the write faults of any pages now. It fails where they would raise SIGBUS, or it cannot. */
int jm_populate(uintptr_t address, size_t size);

/* Maps pages that have storage, so that writing to them does not fault one by one. */
void jm_shared_prefault(uintptr_t address, size_t size);

/* These two are advice that the system may ignore. */
void jm_shared_make_huge(uintptr_t address, size_t size);
void jm_shared_discard(uintptr_t address, size_t size);

/* environment.c */

/* NULL if the variable is unset or the program is set-uid. */
const char *jm_environment(const char *variable);

/* process.c */

unsigned jm_process_id(void);
unsigned jm_thread_id(void);
uint64_t jm_nanoseconds(void); /* of the monotonic clock, which perf record -k 1 uses */

/* file.c */

/* Takes over a descriptor that was just opened, or the errno of the failure if it is negative. */
int jm_file_adopt(int opened, int *file);
void jm_file_close(int file);

/* The size that RLIMIT_FSIZE allows. Passing it raises SIGXFSZ, so these calls check it first. */
size_t jm_file_size_limit(void);

/* With reserve the storage is allocated now, so that touching a mapping of it cannot fail. */
int jm_file_grow(int file, size_t old_size, size_t size, bool reserve);
int jm_file_write(int file, const void *bytes, size_t size, size_t offset);
int jm_file_read(int file, void *bytes, size_t size, size_t offset);
void jm_file_cut(int file, size_t size);

/* Frees the storage of a file of zeros, where the system can. */
void jm_file_discard(int file, size_t size);

/* diagnose.c: each gives a clause that names the cause and the remedy. */

const char *jm_why_no_memory(void);
const char *jm_why_no_exec(void);
const char *jm_why_no_file(int error);

/* cpu.c */

/* Makes every thread see the instructions that are now in a readable range. */
void jm_sync_code(uintptr_t address, size_t size);

/* Fills with instructions that raise a signal. */
void jm_fill_traps(unsigned char *code, size_t size);

/* Copies bytes; at one stroke if they land inside one aligned 8-byte word. */
void jm_store_code(unsigned char *code, const void *bytes, size_t size);

enum { JM_SAMPLE_SIZE = 12 };

/* Writes a function that returns value (below 128). False on a processor that we do not know. */
bool jm_sample_write(unsigned char *code, unsigned value);
unsigned jm_sample_call(uintptr_t address);

/* lock.c */

/*
 * One lock a layer, for the whole process. What they guard ends in system calls that the kernel
 * serialises anyway, and a fixed set is what lets fork take them all. A thread that holds one takes
 * only those listed after it.
 */
typedef enum jm_lock_id {
    JM_LOCK_LIBC,
    JM_LOCK_ENGINE,
    JM_LOCK_POOL,
    JM_LOCK_MAPPER,
    JM_LOCK_LEFTOVERS,
    JM_LOCK_COUNT
} jm_lock_id;

void jm_lock(jm_lock_id lock);
bool jm_try_lock(jm_lock_id lock);
void jm_unlock(jm_lock_id lock);

/* Has fork call before once it holds lock, and after on both sides. The caller holds lock. */
void jm_on_fork(jm_lock_id lock, void (*before)(void), void (*after)(void));

/* For calls that are cancellation points, since our callers hold locks. */
int jm_hold_cancellation(void);
void jm_resume_cancellation(int state);

/* Lets another thread run, for a caller that has found it in the way attempt times. */
void jm_pause(unsigned attempt);

/* Fails if the fork handlers could not be installed. */
int jm_locks_check(void);

/* Differs between a process and each of its ancestors. */
unsigned jm_process_generation(void);

/* Changes at each fork, in the parent too. */
unsigned jm_fork_count(void);

#endif
