/* The memfd backend: names need no file system, but they need Linux 3.17 or FreeBSD 13. */
#include "backend.h"
#include "os/os.h"

#include <errno.h>
#include <sys/mman.h>

/* From Linux 6.3. It forbids execve of the file, which vm.memfd_noexec asks for, and not mmap. */
#if defined __linux__ && !defined MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 8U
#elif !defined MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0U
#endif

static int open_memfd(const char *name, int *file)
{
    int opened = memfd_create(name, MFD_CLOEXEC | MFD_NOEXEC_SEAL);
    if (opened < 0 && errno == EINVAL)
        opened = memfd_create(name, MFD_CLOEXEC);
    return jm_file_adopt(opened, file);
}

const jm_backend *jm_backend_get(void)
{
    static const jm_backend backend = {
        .name = "memfd",
        .open = open_memfd,
        .suits_jitdump = true,
        .why_refused = "the kernel, a seccomp filter or a security module refuses memfd_create or "
                       "code in its files; allow both",
    };
    return &backend;
}
