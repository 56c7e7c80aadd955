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

/* Makes an object under a name that is free, and leaves that in path. */
static int create_object(const char *name, char *path)
{
    snprintf(path, PATH_SIZE, "/%s", name);
    for (unsigned attempt = 1;; attempt++) {
        int opened = shm_open(path, O_RDWR | O_CREAT | O_EXCL, 0600); /* close-on-exec by POSIX */
        /* The name is someone else's, or is "." or "..". */
        bool is_unusable = opened < 0 && (errno == EEXIST || errno == EINVAL);
        if (!is_unusable || attempt == MOST_ATTEMPTS)
            return opened;
        snprintf(path, PATH_SIZE, "/%s.%ld.%u", name, (long)getpid(), attempt);
    }
}

static int open_shm(const char *name, int *file, int *reader)
{
    int error = unlink_stuck();
    if (error)
        return error;
    char path[PATH_SIZE];
    int created = create_object(name, path);
    if (created < 0)
        return -errno;
    stpcpy(stuck, path);

    int files[2] = {JM_NO_FILE, JM_NO_FILE};
    error = jm_file_adopt(created, &files[0]);
    if (!error && reader)
        error = jm_file_adopt(shm_open(path, O_RDONLY, 0), &files[1]);
    int unlink_error = unlink_stuck();
    if (error || unlink_error) {
        for (size_t index = 0; index < 2 && files[index] >= 0; index++)
            jm_file_close(files[index]);
        return error ? error : unlink_error;
    }
    *file = files[0];
    if (reader)
        *reader = files[1];
    return 0;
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
