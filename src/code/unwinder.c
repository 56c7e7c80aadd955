/* Finds the unwinder that the process uses, or will use. */
#include "code/unwind.h"

#include <stdatomic.h>

/* A static program has no dynamic symbols, but its unwinder is in the same file. */
#ifdef __ELF__
#define LINKED(name) extern char(name)[] __attribute__((weak, visibility("default")))
LINKED(__register_frame);
LINKED(__deregister_frame);
LINKED(__register_frame_info);
LINKED(__deregister_frame_info);
LINKED(_Unwind_Find_FDE);
LINKED(unw_local_addr_space);
#define FIND(name) (find ? find(#name) : (uintptr_t)(name))
#else
#define FIND(name) (find ? find(#name) : 0)
#endif

void jm_unwinder_find(void)
{
    static atomic_bool is_found;
    if (is_found)
        return;
    /* The unwinder keeps pointers into the library from now on. */
    jm_stay_loaded();
    uintptr_t (*find)(const char *) = jm_process_symbol;
    if (!FIND(__register_frame))
        find = NULL;
    if (!FIND(__register_frame)) /* glibc's backtrace and a C++ library will open it later */
        find = jm_runtime_symbol;
    uintptr_t add = FIND(__register_frame), llvm = FIND(unw_local_addr_space);
    const jm_unwinder found = {
        .add = (void (*)(uintptr_t))add,
        .remove = (void (*)(uintptr_t))FIND(__deregister_frame),
        .takes_functions = find ? jm_in_same_library(add, llvm) : llvm != 0,
        .add_object = (void (*)(uintptr_t, jm_libgcc_object *))FIND(__register_frame_info),
        .remove_object = (jm_libgcc_object * (*)(uintptr_t)) FIND(__deregister_frame_info),
        .find = (uintptr_t(*)(uintptr_t, uintptr_t *))FIND(_Unwind_Find_FDE)};
    jm_lock(JM_LOCK_CODE);
    if (!is_found && found.add && found.remove)
        jm_unwinder_use(&found);
    is_found = true;
    jm_unlock(JM_LOCK_CODE);
}
