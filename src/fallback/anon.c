/*
 * The anonymous backend: it works wherever mmap does, and without files there are no names. Only
 * where a policy such as SELinux's lets no anonymous page run does it take memfds.
 */
#include "backend.h"
#include "os/os.h"

static int open_memfd_instead(const char *name, int *file, int *reader)
{
    (void)reader;
    return jm_file_open_memory(name, file);
}

const jm_backend *jm_backend_get(void)
{
    static const jm_backend backend = {
        .name = "anon",
        .why_refused = "the anon backend has no named memory; configure jitmem "
                       "--with-backend=memfd or shm",
    };
    static const jm_backend under_policy = {
        .name = "anon",
        .open = open_memfd_instead,
        .is_memfd = true,
        .why_refused = "a security module refuses code both in anonymous memory and in memfds; "
                       "allow one of them",
    };
    return JM_CAN_MOVE && jm_anonymous_code_is_refused() ? &under_policy : &backend;
}
