/* Files that are written for other programs to read, and their directories. */
#include "os/output.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int open_plain_file(const char *path, int flags, int *file)
{
    /* O_NONBLOCK keeps a planted FIFO from making us wait. */
    flags |= O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    int state = jm_hold_cancellation();
    int error;
    do
        error = jm_file_adopt(open(path, flags, 0600), file);
    while (error == -EINTR || (error == -EMFILE && jm_held_close_oldest()));
    jm_resume_cancellation(state);
    if (error)
        return error;
    struct stat status;
    if (fstat(*file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1)
        return 0;
    jm_file_close(*file);
    return -EACCES;
}

static int hold(jm_output *output, int flags)
{
    int file;
    int error = open_plain_file(
        output->path, output->is_shared ? O_WRONLY | O_APPEND | O_CREAT : O_RDWR | flags, &file);
    if (!error)
        error = jm_held_keep(&output->held, file);
    output->held.is_nonblocking = !error;
    return error;
}

int jm_output_open(jm_output *output, const char *path, bool is_shared)
{
    jm_output_close(output, false);
    output->path = jm_heap_zeroed(strlen(path) + 1, 1);
    if (!output->path)
        return -ENOMEM;
    stpcpy(output->path, path);
    output->is_shared = is_shared;
    int error = hold(output, O_CREAT | O_EXCL);
    if (error) {
        jm_output_close(output, false);
        return error;
    }
    output->generation = jm_process_generation();
    output->device = output->held.device;
    output->inode = output->held.inode;
    return 0;
}

bool jm_output_is_ours(const jm_output *output)
{
    return output->path && output->generation == jm_process_generation();
}

int jm_output_prepare(jm_output *output)
{
    if (jm_held_check(&output->held))
        return 0;
    int error = hold(output, 0);
    if (error || output->is_shared ||
        (output->held.device == output->device && output->held.inode == output->inode))
        return error;
    jm_held_close(&output->held);
    return -ESTALE;
}

/* After a short count the rest follows at once, so that no line is left without its end. */
static int write_all(int file, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)bytes + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return count == 0 ? -ENOSPC : -errno;
    }
    return 0;
}

/* Another writer may reach the limit between our check and our write. */
static int write_under_limit(int file, const void *bytes, size_t size)
{
    sigset_t blocked, before, pending;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = write_all(file, bytes, size);
    int signal_number;
    if (error == -EFBIG && sigpending(&pending) == 0 && sigismember(&pending, SIGXFSZ))
        sigwait(&blocked, &signal_number);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* On a full disk a write that needs a new block would stop halfway, and spoil the next line. */
static int make_room(int file, size_t end, size_t size)
{
#ifdef FALLOC_FL_KEEP_SIZE
    enum { BLOCK = 4096 };
    if (end / BLOCK != (end + size) / BLOCK &&
        fallocate(file, FALLOC_FL_KEEP_SIZE, (off_t)end, (off_t)size) != 0 &&
        (errno == ENOSPC || errno == EDQUOT))
        return -ENOSPC;
#else
    (void)file;
    (void)end;
    (void)size;
#endif
    return 0;
}

int jm_output_append(jm_output *output, const void *bytes, size_t size)
{
    int error = jm_output_prepare(output);
    if (error)
        return error;
    int file = output->held.file;
    off_t end = lseek(file, 0, SEEK_END);
    size_t limit = jm_file_size_limit();
    if (end < 0 || (uintmax_t)end + size > limit)
        return -EFBIG;
    int state = jm_hold_cancellation();
    error = make_room(file, (size_t)end, size);
    if (!error)
        error = (limit < PTRDIFF_MAX ? write_under_limit : write_all)(file, bytes, size);
    jm_resume_cancellation(state);
    return error;
}

void jm_output_close(jm_output *output, bool removes)
{
    jm_held_close(&output->held);
    if (removes && output->path)
        unlink(output->path);
    jm_heap_free(output->path);
    *output = (jm_output){0};
}

int jm_directory_make_unique(char *path)
{
    int state = jm_hold_cancellation(); /* it may call getrandom */
    int error = mkdtemp(path) ? 0 : -errno;
    jm_resume_cancellation(state);
    return error;
}

int jm_directory_make(const char *path)
{
    return mkdir(path, 0700) == 0 ? 0 : -errno;
}

void jm_directory_remove(const char *path)
{
    rmdir(path);
}

int jm_directory_check(const char *path, char *absolute)
{
    char *resolved = realpath(path, NULL);
    if (!resolved)
        return -errno;
    /* Room is left for what goes below it. */
    int error = strlen(resolved) < JM_PATH_SIZE / 2 ? 0 : -ENAMETOOLONG;
    if (!error)
        stpcpy(absolute, resolved);
    free(resolved);
    if (!error && access(absolute, W_OK | X_OK) != 0)
        error = -errno;
#ifdef ST_NOEXEC
    struct statvfs status;
    if (!error && statvfs(absolute, &status) == 0 && (status.f_flag & ST_NOEXEC))
        error = -EPERM;
#endif
    return error;
}
