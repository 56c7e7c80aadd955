/*
 * The anonymous backend: it works wherever mmap does. Without files there are no names, and no way
 * around a policy that forbids making written pages executable.
 */
#include "backend.h"

const jm_backend *jm_backend_get(void)
{
    static const jm_backend backend = {
        .name = "anon",
        .why_refused = "the anon backend has no named memory; configure jitmem "
                       "--with-backend=memfd or shm",
    };
    return &backend;
}
