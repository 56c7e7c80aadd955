/* Files that are written for other programs to read, and their directories. */
#include "os/output.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

/*
 * We write only with pwrite, so the file's position is free to be the mark. Unlike the inode it
 * belongs to this descriptor alone, and it is the cheapest thing that the kernel can be asked.
 */
static off_t new_mark(void)
{
    static uintptr_t given;
    const uintptr_t least = (uintptr_t)1 << 30;
    return (off_t)(least + ((uintptr_t)&given + given++) % least);
}

int jm_file_open(const char *path, unsigned opening, int *file, off_t *mark)
{
    /* O_NONBLOCK keeps a planted FIFO from making us wait. */
    int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY |
                (opening & JM_CREATE ? O_CREAT : 0) | (opening & JM_EXCLUSIVE ? O_EXCL : 0) |
                (opening & JM_APPEND ? O_APPEND : 0);
    int state = jm_hold_cancellation();
    int error;
    do
        error = jm_file_adopt(open(path, flags, 0600), file);
    while (error == -EINTR);
    jm_resume_cancellation(state);
    if (error)
        return error;
    struct stat status;
    *mark = new_mark();
    if (fstat(*file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1 && jm_file_seek(*file, *mark, SEEK_SET) == *mark)
        return 0;
    jm_file_close(*file);
    return -EACCES;
}

bool jm_file_has_mark(int file, off_t mark)
{
    return jm_file_seek(file, 0, SEEK_CUR) == mark;
}

void jm_file_remove(const char *path)
{
    unlink(path);
}

bool jm_file_is_writable(const char *path)
{
    return access(path, W_OK) == 0;
}

bool jm_file_predates_process(int file)
{
#ifdef __linux__
    enum { FIELDS_BEFORE_START = 20 };
    const double margin = 0.02; /* the times of files come from a clock that ticks slowly */
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_size == 0)
        return false;
    char text[512];
    jm_read_setting("/proc/self/stat", text, sizeof text);
    const char *field = strrchr(text, ')');
    for (size_t count = 0; field && count < FIELDS_BEFORE_START; count++)
        field = strchr(field + 1, ' ');
    struct timespec now, up;
    if (!field || clock_gettime(CLOCK_REALTIME, &now) != 0 ||
        clock_gettime(CLOCK_BOOTTIME, &up) != 0)
        return false;
    double ticks = 0;
    for (field++; *field >= '0' && *field <= '9'; field++)
        ticks = 10 * ticks + (*field - '0');
    double file_age = (double)(now.tv_sec - status.st_mtim.tv_sec) +
                      (double)(now.tv_nsec - status.st_mtim.tv_nsec) / 1e9;
    return file_age > (double)up.tv_sec + (double)up.tv_nsec / 1e9 -
                          ticks / (double)sysconf(_SC_CLK_TCK) + margin;
#else
    (void)file;
    return false;
#endif
}

/*
 * With O_APPEND, Linux ignores the offset. After a short count the rest follows at once, so that no
 * line is left without its end.
 */
static int append_whole(int file, const void *bytes, size_t size, off_t end)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file, (const char *)bytes + done, size - done, end + (off_t)done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return count == 0 ? -ENOSPC : -errno;
    }
    return 0;
}

/* Another writer may reach the limit between our check and our write. */
static int append_under_limit(int file, const void *bytes, size_t size, off_t end)
{
    sigset_t blocked, before, pending;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = append_whole(file, bytes, size, end);
    int signal_number;
    if (error == -EFBIG && sigpending(&pending) == 0 && sigismember(&pending, SIGXFSZ))
        sigwait(&blocked, &signal_number);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* On a full disk a write that needs a new block would stop halfway, and spoil the next line. */
static int reserve_file_room(int file, off_t end, size_t size, size_t limit, size_t *room)
{
#ifdef FALLOC_FL_KEEP_SIZE
    /* We count on half of it, and leave the rest to the file's other writers. */
    size = jm_max(size, jm_min(jm_max((size_t)end, (size_t)4 * JM_KIB), (size_t)128 * JM_KIB));
    /* On tmpfs, even room beyond the file's end raises SIGXFSZ if it passes the limit. */
    size_t wanted = jm_min(2 * size, limit - (size_t)end - 1);
    if (fallocate(file, FALLOC_FL_KEEP_SIZE, end, (off_t)wanted) != 0 &&
        (errno == ENOSPC || errno == EDQUOT))
        return -ENOSPC;
#else
    (void)file;
    (void)end;
    (void)limit;
#endif
    *room = size;
    return 0;
}

int jm_file_append(int file, const void *bytes, size_t size, size_t *room)
{
    size_t limit = jm_file_size_limit();
    bool is_limited = limit < PTRDIFF_MAX;
    struct stat status = {0};
    if ((is_limited || size > *room) &&
        (fstat(file, &status) != 0 || (uintmax_t)status.st_size + size > limit))
        return -EFBIG;
    int state = jm_hold_cancellation();
    int error = size > *room ? reserve_file_room(file, status.st_size, size, limit, room) : 0;
    if (!error) {
        *room -= size;
        error = (is_limited ? append_under_limit : append_whole)(file, bytes, size, status.st_size);
    }
    jm_resume_cancellation(state);
    return error;
}

int jm_file_set_appending(int file)
{
    return fcntl(file, F_SETFL, O_APPEND) == 0 ? 0 : -errno;
}

int jm_file_measure(int file, jm_file_id *id, uint64_t *stored)
{
    enum { BLOCK_SIZE = 512 };
    struct stat status;
    if (fstat(file, &status) != 0)
        return -errno;
    *id = (jm_file_id){status.st_dev, status.st_ino};
    *stored = (uint64_t)status.st_blocks * BLOCK_SIZE;
    return 0;
}

/* Linux's F_OFD_GETLK and F_OFD_SETLK, by number because C libraries lag behind. */
enum { TEST_OPEN_FILE_LOCK = 36, SET_OPEN_FILE_LOCK = 37 };

static struct flock lock_of_byte(off_t byte)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

int jm_file_lock(int file, off_t byte)
{
    struct flock lock = lock_of_byte(byte);
    return fcntl(file, SET_OPEN_FILE_LOCK, &lock) == 0 ? 0 : -errno;
}

bool jm_file_is_locked(int file, off_t byte)
{
    struct flock lock = lock_of_byte(byte);
    return fcntl(file, TEST_OPEN_FILE_LOCK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int jm_copy_carefully(void *to, uintptr_t from, size_t size)
{
    int file;
    int error = jm_file_open_memory("jitmem", &file);
    if (error)
        return error;
    error = jm_file_write(file, jm_pointer(from), size, 0);
    if (!error)
        error = jm_file_read(file, to, size, 0);
    jm_file_close(file);
    return error;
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
