/* Preloaded, this puts two forks between the making of each closure and its use. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../exercise.h"

#include <dlfcn.h>
#include <ffi.h>

static void spoil(void *closure)
{
    memset(closure, 0, sizeof(ffi_closure));
    ffi_closure_free(closure);
}

ffi_status ffi_prep_closure_loc(ffi_closure *closure, ffi_cif *cif,
                                void (*fun)(ffi_cif *, void *, void **, void *), void *user_data,
                                void *codeloc)
{
    __typeof__(ffi_prep_closure_loc) *prepare = dlsym(RTLD_NEXT, "ffi_prep_closure_loc");
    ffi_status status = prepare(closure, cif, fun, user_data, codeloc);
    if (status == FFI_OK)
        survive_forks(spoil, closure);
    return status;
}
