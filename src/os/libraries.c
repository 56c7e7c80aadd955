/*
 * The list of loaded libraries.
 *
 * dl_iterate_phdr takes a lock of the dynamic linker's. A profiler's signal handler may want that
 * too, so signals wait meanwhile. glibc resets its other locks in a child of fork, but not this
 * one, which any thread holds for a moment when it throws. So we do, or the child would hang.
 */
#include "os/dynamic.h"

#include <dlfcn.h>

#ifdef __ELF__
#include <link.h>
#endif

#ifdef __GLIBC__
#include <pthread.h>
#include <sys/auxv.h>

static pthread_mutex_t *list_lock;

static bool is_held_times(const pthread_mutex_t *lock, unsigned count, int thread)
{
    return lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP && lock->__data.__owner == thread &&
           lock->__data.__count == count;
}

static void search_segment(jm_bounds data, unsigned count)
{
    const int thread = (int)jm_thread_id();
    for (uintptr_t at = jm_round_up(data.low, sizeof at); at + sizeof(pthread_mutex_t) <= data.high;
         at += sizeof at)
        if (is_held_times(jm_pointer(at), count, thread))
            list_lock = jm_pointer(at);
}

/* It is the lock in the dynamic linker's data that this thread holds as often as it has nested. */
static int find_list_lock(struct dl_phdr_info *library, size_t size, void *data)
{
    enum { DEPTH = 13 };
    unsigned *depth = data;
    (void)size;
    if (*depth < DEPTH) {
        ++*depth;
        dl_iterate_phdr(find_list_lock, depth);
        return 1;
    }
    if (library->dlpi_addr != getauxval(AT_BASE))
        return 0;
    for (size_t index = 0; index < library->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[index];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            search_segment(jm_bounds_of(library->dlpi_addr + segment->p_vaddr, segment->p_memsz),
                           DEPTH);
    }
    return 1;
}

static void reset_list_lock(bool is_child)
{
    static const pthread_mutex_t unlocked = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    if (is_child && list_lock)
        memcpy(list_lock, &unlocked, sizeof(pthread_mutex_t));
}

__attribute__((constructor)) static void watch_list_lock(void)
{
    JM_KEEP_ERRNO;
    unsigned depth = 1;
    if (getauxval(AT_BASE))
        dl_iterate_phdr(find_list_lock, &depth);
    jm_lock(JM_LOCK_LIBC);
    jm_on_fork(JM_LOCK_LIBC, NULL, reset_list_lock);
    jm_unlock(JM_LOCK_LIBC);
}

/* dlopen aborts in a child of fork that came amid another thread's call of it. */
static bool may_open_libraries(void)
{
    return jm_process_generation() == 0 || _r_debug.r_state == RT_CONSISTENT;
}

#elif defined __ELF__

static bool may_open_libraries(void)
{
    return true;
}

#endif

#ifdef __ELF__

bool jm_libraries_visit(jm_library_visitor *visit, void *data)
{
    jm_signals signals = {.are_held = false};
    jm_lock(JM_LOCK_LIBC);
    jm_hold_signals(&signals);
    bool is_found = dl_iterate_phdr(visit, data);
    jm_resume_signals(&signals);
    jm_unlock(JM_LOCK_LIBC);
    return is_found;
}

typedef struct library_search {
    const char *text; /* or NULL, to get only the count */
    size_t passed_over;
    uint64_t count;
    char *path;
} library_search;

static int match_library(struct dl_phdr_info *library, size_t size, void *data)
{
    library_search *self = data;
    (void)size;
    self->count = library->dlpi_adds;
    if (!self->text)
        return 1;
    const char *path = library->dlpi_name;
    const char *slash = path ? strrchr(path, '/') : NULL;
    if (!slash || strncmp(slash + 1, self->text, strlen(self->text)) != 0 ||
        strlen(path) >= JM_PATH_SIZE || self->passed_over--)
        return 0;
    stpcpy(self->path, path);
    return may_open_libraries();
}

uint64_t jm_library_count(void)
{
    library_search all = {0};
    jm_libraries_visit(match_library, &all);
    return all.count;
}

jm_library *jm_library_like(const char *text, size_t index)
{
    char path[JM_PATH_SIZE];
    if (!jm_libraries_visit(match_library, &(library_search){text, index, 0, path}))
        return NULL;
    jm_library *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        jm_library_clear_error();
    return library;
}

#else

uint64_t jm_library_count(void)
{
    return 0;
}

jm_library *jm_library_like(const char *text, size_t index)
{
    (void)text;
    (void)index;
    return NULL;
}

#endif
