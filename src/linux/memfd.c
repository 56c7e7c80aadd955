/* The memfd backend: names need no file system, but they need Linux 3.17 or FreeBSD 13. */
#include "backend.h"
#include "os/os.h"

static int open_memfd(const char *name, int *file, int *reader)
{
    (void)reader;
    return jm_file_open_memory(name, file);
}

const jm_backend *jm_backend_get(void)
{
    static const jm_backend backend = {
        .name = "memfd",
        .open = open_memfd,
        .is_memfd = true,
        .why_refused = "the kernel, a seccomp filter or a security module refuses memfd_create or "
                       "code in its files; allow both",
    };
    return &backend;
}
