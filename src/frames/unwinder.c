/*
 * Finds the unwinders of the process. Code throws through the one that its C++ runtime is bound to,
 * which may be none that the program itself sees, so each that has been loaded gets our frames.
 */
#include "frames/chunks.h"
#include "frames/libunwind.h"

#ifdef __GLIBC__
#include <link.h>
#endif

/* In the order of jm_unwinder, and of jitmem_host_unwinder. */
enum { UNWINDER_CALLS = 5 };
static const char *const unwinder_calls[UNWINDER_CALLS] = {
    "__register_frame", "__deregister_frame", "_Unwind_Find_FDE", "__register_frame_info",
    "__deregister_frame_info"};

typedef enum unwinder_scope {
    IN_PROCESS,
    IN_FILE,
    IN_PROGRAM,
    IN_RUNTIME,
    IN_LIBRARY
} unwinder_scope;

static bool is_behind; /* an unwinder lacks frames that came before it; under JM_LOCK_CODE */

#ifdef __ELF__
/* A static program has no dynamic symbols, but its unwinder is in the same file. */
#define LINKED(name) static void linked##name(void) __attribute__((weakref(#name)))
LINKED(__register_frame);
LINKED(__deregister_frame);
LINKED(_Unwind_Find_FDE);
LINKED(__register_frame_info);
LINKED(__deregister_frame_info);
#undef LINKED

static uintptr_t find_linked(unwinder_scope where, size_t call)
{
    void (*const own[])(void) = {linked__register_frame, linked__deregister_frame,
                                 linked_Unwind_Find_FDE, linked__register_frame_info,
                                 linked__deregister_frame_info};
    void (*const *volatile calls)(void) = where == IN_FILE ? own : jitmem_host_unwinder;
    return calls ? (uintptr_t)calls[call] : 0;
}
#else
static uintptr_t find_linked(unwinder_scope where, size_t call)
{
    (void)where;
    (void)call;
    return 0;
}
#endif

static uintptr_t find_call(unwinder_scope where, jm_library *library, size_t call)
{
    if (where == IN_LIBRARY)
        return jm_library_symbol(library, unwinder_calls[call]);
    if (where == IN_RUNTIME)
        return jm_runtime_symbol(unwinder_calls[call]);
    return where == IN_PROCESS ? jm_process_symbol(unwinder_calls[call]) : find_linked(where, call);
}

#ifdef __GLIBC__
/* range starts as an address in a file's code, and ends as that file's last writable segment. */
static int find_variables(struct dl_phdr_info *library, size_t size, void *range)
{
    jm_bounds *result = range, writable = {0, 0};
    bool holds = false;
    (void)size;
    for (size_t index = 0; index < library->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[index];
        const jm_bounds own = jm_bounds_of(library->dlpi_addr + segment->p_vaddr, segment->p_memsz);
        if (segment->p_type != PT_LOAD)
            continue;
        holds |= jm_bounds_hold(own, result->low, 1);
        if (segment->p_flags & PF_W)
            writable = own;
    }
    if (holds)
        *result = writable;
    return holds;
}
#endif

/* Those of the file that has this function. Empty outside glibc, whose mutex alone we know. */
static jm_bounds variables_beside(uintptr_t function)
{
    jm_bounds range = {function, function};
#ifdef __GLIBC__
    jm_libraries_visit(find_variables, &range);
#endif
    return range;
}

/* Returns whether that scope has an unwinder with libgcc's interface. */
static bool use_unwinder(unwinder_scope where, jm_library *library)
{
    uintptr_t calls[UNWINDER_CALLS];
    for (size_t call = 0; call < UNWINDER_CALLS; call++)
        calls[call] = find_call(where, library, call);
    jm_unwinder found;
    _Static_assert(sizeof found == sizeof calls, "jm_unwinder has only those calls");
    memcpy(&found, calls, sizeof found);
    if (!found.add || !found.remove || !found.find)
        return false;
    const jm_bounds variables = variables_beside((uintptr_t)found.find);
    jm_lock(JM_LOCK_CODE);
    is_behind |= jm_unwinder_use(&found);
    if (variables.low < variables.high)
        jm_libgcc_find_locks(variables);
    jm_unlock_unwinders();
    return true;
}

static void use_library(jm_library *library)
{
    use_unwinder(IN_LIBRARY, library);
    jm_libunwind found;
    if (!jm_libunwind_find(library, &found))
        return;
    jm_lock(JM_LOCK_CODE);
    is_behind |= jm_unwinder_use_libunwind(&found);
    jm_unlock_unwinders();
}

static int search_for_unwinders(void)
{
    static const char *const names[] = {"libgcc_s.", "libunwind.", "libc++.", "libc++abi."};
    /* An unwinder keeps pointers into the library from now on. */
    jm_stay_loaded();
    const bool is_dynamic = use_unwinder(IN_PROCESS, NULL);
    const bool is_linked = use_unwinder(IN_FILE, NULL);
    use_unwinder(IN_PROGRAM, NULL);
    /* glibc's backtrace and a C++ library will open libgcc_s later. */
    if (is_dynamic || !is_linked)
        use_unwinder(IN_RUNTIME, NULL);
    for (size_t name = 0; name < sizeof names / sizeof *names; name++) {
        jm_library *library;
        for (size_t index = 0; (library = jm_library_like(names[name], index)); index++)
            use_library(library);
    }
    jm_lock(JM_LOCK_CODE);
    jm_listen(&jm_frames_listener);
    int error = is_behind ? jm_unwind_catch_up() : 0;
    if (is_behind && !error)
        error = jm_chunk_tables_catch_up();
    is_behind = error != 0;
    jm_unlock_unwinders();
    return error ? jm_fail_heap("the unwinder's tables") : 0;
}

int jm_unwinder_find(void)
{
    static _Atomic uint64_t searched = UINT64_MAX;
    const uint64_t count = jm_library_count();
    int error = count == searched ? 0 : search_for_unwinders();
    if (!error)
        searched = count;
    jm_search_is_due = error != 0;
    return error;
}
