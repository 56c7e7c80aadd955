/*
 * The list of loaded libraries, and the calls that change it.
 *
 * dl_iterate_phdr takes a lock of the dynamic linker's. A profiler's signal handler may want that
 * too, so signals wait meanwhile. glibc resets its other locks in a child of fork, but not this
 * one, which any thread holds for a moment when it throws. So we do, or the child would hang.
 */
#include "os/dynamic.h"

#include <dlfcn.h>
#include <stdatomic.h>

#ifdef __ELF__
#include <link.h>
#endif

/* The threads between jm_enter_libc and jm_leave_libc. It rises only under JM_LOCK_LIBC. */
static atomic_uint libc_visitors;
/* A fork has come amid the host's dlopen or dlclose, and dlopen would abort. */
static bool is_linker_broken;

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

/* Finds the lock in the dynamic linker's data that this thread holds once for each nested call. */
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

/* The wait has a limit, since this thread may hold the dynamic linker's lock, which they need. */
static void await_libc_visitors(void)
{
    enum { SECOND = 1000000000 };
    const uint64_t start = libc_visitors ? jm_nanoseconds() : 0;
    for (unsigned attempt = 0; libc_visitors && jm_nanoseconds() - start < SECOND; attempt++)
        jm_pause(attempt);
}

static void reset_linker(bool is_child)
{
    static const pthread_mutex_t unlocked = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    if (!is_child)
        return;
    if (list_lock)
        memcpy(list_lock, &unlocked, sizeof(pthread_mutex_t));
    libc_visitors = 0;
    is_linker_broken = _r_debug.r_state != RT_CONSISTENT;
}

__attribute__((constructor)) static void watch_list_lock(void)
{
    JM_KEEP_ERRNO;
    unsigned depth = 1;
    if (getauxval(AT_BASE))
        dl_iterate_phdr(find_list_lock, &depth);
    jm_lock(JM_LOCK_LIBC);
    jm_on_fork(JM_LOCK_LIBC, await_libc_visitors, reset_linker);
    jm_unlock(JM_LOCK_LIBC);
}

#endif

void jm_library_clear_error(void)
{
#ifdef __GLIBC__
    /* A success clears it too. dlerror would translate it, under locks that fork does not reset. */
    if (dlsym(RTLD_DEFAULT, "malloc"))
        return;
#endif
    dlerror();
}

jm_libc_visit jm_enter_libc(void)
{
    jm_lock(JM_LOCK_LIBC);
    libc_visitors++;
    jm_unlock(JM_LOCK_LIBC);
    return (jm_libc_visit){jm_process_generation(), jm_hold_cancellation()};
}

void jm_leave_libc(jm_libc_visit visit)
{
    jm_resume_cancellation(visit.cancellation);
    if (visit.generation == jm_process_generation()) /* a destructor may have forked */
        libc_visitors--;
}

jm_library *jm_library_open(const char *path, int mode, const char **why)
{
    if (is_linker_broken) {
        if (why)
            *why = "the process was forked while another thread was in dlopen";
        return NULL;
    }
    const jm_libc_visit visit = jm_enter_libc();
    jm_library *library = dlopen(path, mode);
    if (!library && why)
        *why = dlerror();
    else if (!library)
        jm_library_clear_error();
    jm_leave_libc(visit);
    return library;
}

void jm_library_close(jm_library *library)
{
    if (!library || is_linker_broken)
        return;
    const jm_libc_visit visit = jm_enter_libc();
    dlclose(library);
    jm_leave_libc(visit);
}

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
    return 1;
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
    return jm_library_open(path, RTLD_LAZY | RTLD_NOLOAD, NULL);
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
