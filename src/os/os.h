/*
 * All that the library asks of the operating system. Only src/os, the backends and the engine's
 * glue to the dynamic linker call the kernel or malloc. What only the tools and the engine ask is
 * in output.h and dynamic.h.
 *
 * These functions return 0 or a negative errno and never set the thread's error text: whether a
 * failure is final is for the caller to know. None is a cancellation point or raises a signal.
 */
#ifndef JM_OS_H
#define JM_OS_H

#include "arch/arch.h"
#include "base/error.h"

#include <signal.h>
#include <sys/types.h>

/* heap.c: each gives NULL when memory is short. */

void *jm_heap_zeroed(size_t count, size_t size);
void *jm_heap_aligned(size_t alignment, size_t size);
void jm_heap_free(void *memory);
void jm_heap_mark_initialized(const void *memory, size_t size);

#define jm_fail_heap(what)                                                                         \
    jm_fail(-ENOMEM, "the heap has no room for %s: %s", what, jm_why_no_memory())

/* unmap.c */

int jm_unmap(uintptr_t address, size_t size);
/* Unmaps, for a caller that cannot fail. What the kernel refuses waits for jm_retry_unmaps. */
void jm_drop(uintptr_t address, size_t size);
void jm_retry_unmaps(void);

/* signing.c: macOS's hardened runtime, under which code may run only in pages that have MAP_JIT. */

/* Beside a protection. Such pages are anonymous, and cannot replace others or be replaced. */
enum { JM_JIT_PAGES = 0x80 };

#ifdef __APPLE__
#define JM_HAS_SIGNING
#endif

bool jm_needs_jit_pages(void);
bool jm_may_have_jit_pages(void);

/* On Apple silicon each thread sees all of them as either writable or executable. */
bool jm_jit_pages_follow_thread(void);
void jm_jit_pages_set_writable(bool is_writable);
bool jm_jit_pages_discard(uintptr_t address, size_t size);

/* memory.c: addresses and sizes are whole pages. */

typedef enum jm_placement {
    JM_ANYWHERE, /* the kernel chooses, and *address is set */
    JM_RATHER,   /* at *address if that is free, and else the same */
    JM_IF_FREE,  /* exactly at *address, or -EEXIST; the kernel may pass over a tight fit */
    JM_IN_HOLE,  /* the same, for a range that is expected to be free and may fit tightly */
    JM_REPLACE   /* exactly at *address, over pages that the caller owns */
} jm_placement;

enum { JM_NO_FILE = -1 };

/* Maps private pages: a view of file from offset, or anonymous ones for JM_NO_FILE. */
int jm_map(uintptr_t *address, size_t size, unsigned prot, jm_placement placement, int file,
           size_t offset);
/* The same for shared pages. */
int jm_map_shared(uintptr_t *address, size_t size, unsigned prot, jm_placement placement, int file,
                  size_t offset);
int jm_set_protection(uintptr_t address, size_t size, unsigned prot);

/* Puts pages in the place of others at one stroke. -ENOTSUP but on Linux. */
int jm_move(uintptr_t from, uintptr_t to, size_t size);
#ifdef __linux__
enum { JM_CAN_MOVE = true };
#else
enum { JM_CAN_MOVE = false };
#endif

/* For a large static buffer: with 64 KiB pages, qemu-user loses the part of .bss that shares a page
 * with .data. */
#if defined __linux__ && defined __aarch64__
enum { JM_BUFFER_ALIGNMENT = 64 * JM_KIB };
#else
enum { JM_BUFFER_ALIGNMENT = 64 };
#endif

/* Frees private pages whose contents no longer matter. They stay mapped, with prot. */
bool jm_discard(uintptr_t address, size_t size, unsigned prot);

/* Whether they then show their file, or zeros. qemu-user reports success for advice it ignores. */
bool jm_discard_is_sure(void);

/* Asks for huge pages in private anonymous memory, as it is touched. */
bool jm_ask_for_huge_pages(uintptr_t address, size_t size);

/* Copies pages that other threads may be writing to, unseen by ThreadSanitizer. */
void jm_copy_unseen(uintptr_t to, uintptr_t from, size_t size);

/* Keeps anonymous pages from merging into one mapping, where the system would do that. */
void jm_keep_apart(uintptr_t address, size_t size);

/* Whether mlock or mlockall holds the page, and an end to that for a whole mapping. */
bool jm_is_locked(uintptr_t address);
bool jm_unlock_pages(uintptr_t address, size_t size);

void jm_interrupt_cores(void);

/* Makes the other cores fetch their instructions again, after jm_flush_code. */
static inline void jm_sync_cores(void)
{
    if (!JM_FETCH_IS_COHERENT)
        jm_interrupt_cores();
}

/* Makes every thread see the instructions that are now in a readable range. */
static inline void jm_sync_code(uintptr_t address, size_t size)
{
    jm_flush_code(address, size);
    jm_sync_cores();
}

/* layout.c */

/* Whether every page of the range is known to be mapped, by anyone. */
bool jm_is_mapped(uintptr_t address, size_t size);

/* The addresses that the main thread's stack has or may grow into; empty if not known. */
jm_bounds jm_stack_zone(void);

/* The addresses that the brk heap should be able to grow into; empty if there is no such heap. */
jm_bounds jm_heap_zone(void);

/* shared.c: pages that several views show. */

/* Puts a second view of shared pages at address, with the same protection. Only on Linux. */
int jm_map_again(uintptr_t view, uintptr_t address, size_t size);

/* Takes the write faults of any pages now, where the system can. */
int jm_populate(uintptr_t address, size_t size);

/* Gives storage to writable pages that hold nothing yet. It fails where they would raise SIGBUS. */
int jm_shared_back(uintptr_t address, size_t size);

/* Each says whether the system has done it. */
bool jm_shared_make_huge(uintptr_t address, size_t size);
bool jm_shared_discard(uintptr_t address, size_t size);

/* Takes a view's pages out of the resident size until their next use. They keep their bytes. */
void jm_shared_forget_view(uintptr_t address, size_t size);

/*
 * A core file gets all of a mapping or nothing. By default it gets shared ones whose file has no
 * name on a disk, and private ones that have been written to. This keeps pages out, or lets them
 * back.
 */
bool jm_set_dumped(uintptr_t address, size_t size, bool is_dumped);

/* Leaves a hole in the place of these pages in every child of fork, _Fork and clone. */
int jm_keep_from_children(uintptr_t address, size_t size);

/* In a child: maps inaccessible pages into such a hole. -EEXIST if someone else was faster. */
int jm_claim_hole(uintptr_t address, size_t size);

/* process.c */

/* NULL if the variable is unset or the program is set-uid. */
const char *jm_environment(const char *variable);

unsigned jm_process_id(void);
unsigned jm_thread_id(void);
uint64_t jm_nanoseconds(void); /* of the monotonic clock, which perf record -k 1 uses */

extern const char *const jm_single_threaded; /* the C library's flag, or NULL */

/* False also if the C library does not say. */
static inline bool jm_is_only_thread(void)
{
    return jm_single_threaded && *jm_single_threaded;
}

/* file.c */

enum { JM_PATH_SIZE = 4096 };

/* Takes over a descriptor that was just opened, or the errno of the failure if it is negative. */
int jm_file_adopt(int opened, int *file);
void jm_file_close(int file);
off_t jm_file_seek(int file, off_t offset, int from);

typedef struct jm_file_id {
    dev_t device;
    ino_t inode;
} jm_file_id;

int jm_file_identify(int file, jm_file_id *id);

int jm_file_size(int file, size_t *size);

/* The start of a file of the kernel's, as text; empty if it cannot be read. */
void jm_read_setting(const char *path, char *text, size_t capacity);

/* Opens a memfd that can be sealed. -ENOTSUP on a system that has none. */
int jm_file_open_memory(const char *name, int *file);

/* Forbids all writes to a memfd. -EBUSY while any process has a shared mapping that may write. */
int jm_file_seal(int file);

/* The same, but mappings that exist may go on writing, and read-only ones can still be shared. */
int jm_file_seal_future(int file);

typedef enum jm_access { JM_TO_READ, JM_TO_WRITE, JM_ONLY_TO_WRITE, JM_TO_SEEK } jm_access;

/* Opens the same file again. A descriptor to seek can neither read nor write. Only on Linux. */
int jm_file_reopen(int file, jm_access access, int *reopened);

/* Swaps a descriptor for one that allows less, and that other users cannot open again either. */
int jm_file_restrict(int *file, jm_access access);

/* The directory in which any process finds a descriptor of this one's; JM_PATH_SIZE bytes. */
int jm_descriptor_directory(int file, char *path);

/* The size that RLIMIT_FSIZE allows. Passing it raises SIGXFSZ, so these calls check it first. */
size_t jm_file_size_limit(void);

/* With reserve the storage is allocated now, so that touching a mapping of it cannot fail. */
int jm_file_grow(int file, size_t old_size, size_t size, bool reserve);
int jm_file_write(int file, const void *bytes, size_t size, size_t offset);
int jm_file_read(int file, void *bytes, size_t size, size_t offset);
void jm_file_cut(int file, size_t size);

/* The first part from part->offset on, up to size, that is no hole; or an empty one. */
int jm_file_find_data(int file, size_t size, jm_file_range *part);

/* Frees storage whose contents are zeros or no longer matter, where the system can. */
void jm_file_discard(int file, size_t offset, size_t size);

/* diagnose.c */

/* Whether a file in memory may be refused a page that it was promised: vm.overcommit_memory=2. */
bool jm_commit_is_strict(void);
/* -EACCES if anonymous pages cannot even start out executable, as without SELinux's execmem. */
int jm_try_anonymous_code(void);
bool jm_anonymous_code_is_refused(void);
/* Files say -ENOSPC at the system's commit limit too. This makes that -ENOMEM. */
int jm_storage_error(int error, size_t size);

/* Each gives a clause that names the cause and the remedy. */

const char *jm_why_no_memory(void);
size_t jm_address_limit(void); /* RLIMIT_AS, or SIZE_MAX */
const char *jm_why_no_exec(void);
const char *jm_why_no_file(int error);
/* NULL if nothing is known to stand in their way. */
const char *jm_why_no_huge_pages(void);
const char *jm_why_no_code_in_files(void);

/* signals.c */

/* Keeps signals from this thread, except those of faults. Each call does nothing if repeated. */
typedef struct jm_signals {
    sigset_t before;
    bool are_held;
} jm_signals;

void jm_hold_signals(jm_signals *signals);
void jm_resume_signals(jm_signals *signals);

/*
 * Has a longjmp that leaves the caller's frame call undo with the guard's address. False where the
 * C library cannot. Both are async-signal-safe.
 */
typedef struct jm_jump_guard {
    uintptr_t words[4];
} jm_jump_guard;

bool jm_jump_guard_begin(jm_jump_guard *guard, void (*undo)(void *guard));
void jm_jump_guard_end(jm_jump_guard *guard);

/* lock.c */

/*
 * One lock a layer, for the whole process. What they guard ends in system calls that the kernel
 * serialises anyway, and a fixed set is what lets fork take them all. A thread that holds one takes
 * only those listed after it.
 */
typedef enum jm_lock_id {
    JM_LOCK_LIBC,    /* keeps fork out of calls that take locks of the C library's */
    JM_LOCK_ENGINE,  /* links, exit handlers, thread-locals and the pools that engines share */
    JM_LOCK_POOL,    /* chunks and their free space; a shard has a lock of its own */
    JM_LOCK_MAPPER,  /* blocks, caches and descriptors */
    JM_LOCK_CODE,    /* the records and their listeners */
    JM_LOCK_JOURNAL, /* its file and its stream */
    JM_LOCK_UNMAPS,  /* pages that the kernel has refused to unmap */
    JM_LOCK_COUNT
} jm_lock_id;

void jm_lock(jm_lock_id lock);
bool jm_try_lock(jm_lock_id lock);
void jm_unlock(jm_lock_id lock);

/* Has fork call before once it holds lock, and after on both sides. The caller holds lock. */
void jm_on_fork(jm_lock_id lock, void (*before)(void), void (*after)(bool is_child));

/* Has a child call start after all of those, with no lock held. The caller holds JM_LOCK_CODE. */
void jm_on_new_child(void (*start)(void));

/* Whether fork has yet to return in this child, where other libraries' locks may be stuck. */
bool jm_is_starting_child(void);

/* For calls that are cancellation points, since our callers hold locks. */
int jm_hold_cancellation(void);
void jm_resume_cancellation(int state);

/* Lets another thread run, for a caller that has found it in the way attempt times. */
void jm_pause(unsigned attempt);

/* ThreadSanitizer cannot see a lock that is made of atomics, in a library built without it. */
#ifdef __ELF__
void __tsan_acquire(void *lock) __attribute__((weak, visibility("default")));
void __tsan_release(void *lock) __attribute__((weak, visibility("default")));
#define jm_note_acquire(lock) (__tsan_acquire ? __tsan_acquire(lock) : (void)0)
#define jm_note_release(lock) (__tsan_release ? __tsan_release(lock) : (void)0)
#else
#define jm_note_acquire(lock) ((void)0)
#define jm_note_release(lock) ((void)0)
#endif

/* Fails if the fork handlers could not be installed. */
int jm_locks_check(void);

/* Rises at each fork, in the parent too, once all hooks before it have run. */
unsigned jm_fork_count(void);

/* What that count was when this process began, and so more than any ancestor's. */
unsigned jm_process_generation(void);

#endif
