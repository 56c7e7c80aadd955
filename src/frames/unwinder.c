/*
 * Finds the unwinders of the process. Code throws through the one that its C++ runtime is bound to,
 * which may be none that the program itself sees, so each that has been loaded gets our frames.
 */
#include "frames/unwind.h"

#include "frames/libunwind.h"
#include "os/dynamic.h"

#include <stdatomic.h>

/* A static program has no dynamic symbols, but its unwinder is in the same file. */
#ifdef __ELF__
#define LINKED(name) extern char(name)[] __attribute__((weak, visibility("default")))
LINKED(__register_frame);
LINKED(__deregister_frame);
LINKED(__register_frame_info);
LINKED(__deregister_frame_info);
LINKED(_Unwind_Find_FDE);
#define FIND(name) (where == IN_FILE ? (uintptr_t)(name) : find(where, library, #name))
#else
#define FIND(name) find(where, library, #name)
#endif

typedef enum scope { IN_PROCESS, IN_FILE, IN_RUNTIME, IN_LIBRARY } scope;

static uintptr_t find(scope where, jm_library *library, const char *name)
{
    return where == IN_LIBRARY   ? jm_library_symbol(library, name)
           : where == IN_RUNTIME ? jm_runtime_symbol(name)
                                 : jm_process_symbol(name);
}

/* Whether there is one with libgcc's interface. */
static bool use(scope where, jm_library *library)
{
    const jm_unwinder found = {
        .add = (void (*)(uintptr_t))FIND(__register_frame),
        .remove = (void (*)(uintptr_t))FIND(__deregister_frame),
        .add_object = (void (*)(uintptr_t, jm_libgcc_object *))FIND(__register_frame_info),
        .remove_object = (jm_libgcc_object * (*)(uintptr_t)) FIND(__deregister_frame_info),
        .find = (uintptr_t(*)(uintptr_t, uintptr_t *))FIND(_Unwind_Find_FDE)};
    if (!found.add || !found.remove || !found.find)
        return false;
    jm_lock(JM_LOCK_CODE);
    jm_unwinder_use(&found);
    jm_unlock(JM_LOCK_CODE);
    return true;
}

static int use_libunwind(jm_library *library)
{
    jm_libunwind found;
    if (!jm_libunwind_find(library, &found))
        return 0;
    jm_lock(JM_LOCK_CODE);
    int error = jm_unwinder_use_libunwind(&found);
    jm_unlock(JM_LOCK_CODE);
    return error;
}

int jm_unwinder_find(void)
{
    static const char *const names[] = {"libgcc_s.", "libunwind.", "libc++.", "libc++abi."};
    static _Atomic uint64_t searched = UINT64_MAX;
    const uint64_t count = jm_library_count();
    if (count == searched)
        return 0;
    /* An unwinder keeps pointers into the library from now on. */
    jm_stay_loaded();
    jm_lock(JM_LOCK_CODE);
    jm_listen(&jm_frames_listener);
    jm_unlock(JM_LOCK_CODE);
    /* glibc's backtrace and a C++ library will open libgcc_s later. */
    const bool is_dynamic = use(IN_PROCESS, NULL), is_linked = use(IN_FILE, NULL);
    if (is_dynamic || !is_linked)
        use(IN_RUNTIME, NULL);
    int error = 0;
    for (size_t name = 0; name < sizeof names / sizeof *names; name++) {
        jm_library *library;
        for (size_t index = 0; !error && (library = jm_library_like(names[name], index)); index++) {
            use(IN_LIBRARY, library);
            error = use_libunwind(library);
        }
    }
    if (!error)
        searched = count;
    return error;
}
