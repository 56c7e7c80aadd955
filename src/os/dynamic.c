/* The dynamic linker, which may call constructors under its lock. So none of ours may be held. */
#include "os/dynamic.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/stat.h>

void jm_library_clear_error(void)
{
#ifdef __GLIBC__
    /* A success clears it too. dlerror would translate it, under locks that fork does not reset. */
    if (dlsym(RTLD_DEFAULT, "malloc"))
        return;
#endif
    dlerror();
}

uintptr_t jm_library_symbol(jm_library *library, const char *name)
{
    void *address = dlsym(library, name);
    if (!address)
        jm_library_clear_error();
    return (uintptr_t)address;
}

/* Before glibc 2.33 these are only in libc_nonshared.a. */
static uintptr_t find_unshared(const char *name)
{
#if defined __GLIBC__ && __GLIBC__ * 100 + __GLIBC_MINOR__ < 233
#define UNSHARED(function)                                                                         \
    {                                                                                              \
#function, (void (*)(void))(function)                                                      \
    }
    static const struct {
        const char *name;
        void (*function)(void);
    } unshared[] = {UNSHARED(stat),   UNSHARED(fstat),   UNSHARED(lstat),   UNSHARED(fstatat),
                    UNSHARED(stat64), UNSHARED(fstat64), UNSHARED(lstat64), UNSHARED(fstatat64),
                    UNSHARED(mknod),  UNSHARED(mknodat)};
    for (size_t index = 0; index < sizeof unshared / sizeof unshared[0]; index++)
        if (strcmp(name, unshared[index].name) == 0)
            return (uintptr_t)unshared[index].function;
#endif
    (void)name;
    return 0;
}

uintptr_t jm_process_symbol(const char *name)
{
#ifdef __GLIBC__
    /* The assembler's .symver asks for NAME@VERSION. */
    const char *at = strchr(name, '@');
    char plain[256];
    if (at && (size_t)(at - name) < sizeof plain) {
        memcpy(plain, name, (size_t)(at - name));
        plain[at - name] = '\0';
        void *address = dlvsym(RTLD_DEFAULT, plain, at + 1);
        jm_library_clear_error();
        return (uintptr_t)address;
    }
#endif
    uintptr_t address = jm_library_symbol(RTLD_DEFAULT, name);
    return address ? address : find_unshared(name);
}

uintptr_t jm_runtime_symbol(const char *name)
{
    static void *_Atomic opened;
    void *library = opened;
    if (!library)
        opened = library = dlopen("libgcc_s.so.1", RTLD_NOW);
    if (!library)
        jm_library_clear_error();
    return library ? jm_library_symbol(library, name) : 0;
}

void jm_stay_loaded(void)
{
    static atomic_uint is_done;
    Dl_info own;
    if (is_done || atomic_exchange(&is_done, true) || !dladdr(&is_done, &own))
        return;
    /* Never closed, since old glibc ignores the flag. It fails for the program, which stays. */
    if (!dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE))
        jm_library_clear_error();
}
