/*
 * The shm_open backend: plain POSIX, at the price of a file system that may be small, noexec or
 * missing. An object is unlinked as soon as it is open.
 */
#include "mapper/backend.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ATTEMPTS = 100 };

static int open_shm(const char *name, int *file)
{
    char path[JM_NAME_MOST + 40];
    snprintf(path, sizeof path, "/%s", name);
    for (unsigned attempt = 1;; attempt++) {
        int opened = shm_open(path, O_RDWR | O_CREAT | O_EXCL, 0600); /* close-on-exec by POSIX */
        if (opened >= 0)
            shm_unlink(path);
        /* The name is someone else's, or is "." or "..". */
        bool unusable = opened < 0 && (errno == EEXIST || errno == EINVAL);
        if (!unusable || attempt == MOST_ATTEMPTS)
            return jm_file_adopt(opened, file);
        snprintf(path, sizeof path, "/%s.%ld.%u", name, (long)getpid(), attempt);
    }
}

const jm_backend *jm_backend_get(void)
{
    static const jm_backend backend = {
        .name = "shm",
        .open = open_shm,
        .must_reserve = true,
        .why_refused = "/dev/shm is missing, read-only, mounted noexec or forbidden by a policy; "
                       "mount it rw,exec, or configure jitmem --with-backend=memfd",
    };
    return &backend;
}
