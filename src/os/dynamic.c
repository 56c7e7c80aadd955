/* The dynamic linker, which may call constructors under its lock. So none of ours may be held. */
#include "os/dynamic.h"

#include <dlfcn.h>
#include <stdatomic.h>

uintptr_t jm_library_symbol(jm_library *library, const char *name)
{
    void *address = dlsym(library, name);
    if (!address)
        jm_library_clear_error();
    return (uintptr_t)address;
}

uintptr_t jm_process_symbol(const char *name)
{
    return jm_library_symbol(RTLD_DEFAULT, name);
}

jm_library *jm_program(void)
{
    static _Atomic(jm_library *) opened;
    if (!opened)
        opened = jm_library_open(NULL, RTLD_LAZY, NULL);
    return opened;
}

uintptr_t jm_runtime_symbol(const char *name)
{
    static _Atomic(jm_library *) opened;
    jm_library *library = opened;
    if (!library)
        opened = library = jm_library_open("libgcc_s.so.1", RTLD_NOW, NULL);
    return library ? jm_library_symbol(library, name) : 0;
}

void jm_stay_loaded(void)
{
    static atomic_uint is_done;
    Dl_info own;
    if (is_done || atomic_exchange(&is_done, true) || !dladdr(&is_done, &own))
        return;
    /* Never closed, since old glibc ignores the flag. It fails for the program, which stays. */
    jm_library_open(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE, NULL);
}
