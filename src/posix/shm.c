/*
 * The shm_open backend: plain POSIX, at the price of a file system that may be small, noexec or
 * missing. An object is unlinked as soon as it is open.
 */
#include "backend.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ATTEMPTS = 100, PATH_SIZE = JM_NAME_MOST + 40 };

/* An object that could not be unlinked, or "". No other is made until it has gone. */
static char stuck[PATH_SIZE];

static int unlink_stuck(void)
{
    if (*stuck && shm_unlink(stuck) != 0 && errno != ENOENT)
        return -errno;
    *stuck = '\0';
    return 0;
}

static int adopt(int opened, const char *path, int *file)
{
    int error = jm_file_adopt(opened, file);
    if (opened < 0)
        return error;
    stpcpy(stuck, path);
    int unlink_error = unlink_stuck();
    if (!error && unlink_error)
        jm_file_close(*file);
    return error ? error : unlink_error;
}

static int open_shm(const char *name, int *file)
{
    int error = unlink_stuck();
    if (error)
        return error;
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/%s", name);
    for (unsigned attempt = 1;; attempt++) {
        int opened = shm_open(path, O_RDWR | O_CREAT | O_EXCL, 0600); /* close-on-exec by POSIX */
        /* The name is someone else's, or is "." or "..". */
        bool unusable = opened < 0 && (errno == EEXIST || errno == EINVAL);
        if (!unusable || attempt == MOST_ATTEMPTS)
            return adopt(opened, path, file);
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
                       "mount it rw,exec and allow its use",
    };
    return &backend;
}
