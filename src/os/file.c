/* Calls on open files. */
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

int jm_file_adopt(int opened, int *file)
{
    *file = opened;
    if (opened < 0)
        return -errno;
    if (opened > STDERR_FILENO)
        return 0;
    /* A host that has closed a standard stream may still print to it, and so into our pages. */
    *file = fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    jm_file_close(opened);
    return *file < 0 ? -EMFILE : 0;
}

void jm_file_close(int file)
{
    /* Never retried: after EINTR the number may already be someone else's. */
    int state = jm_hold_cancellation();
    close(file);
    jm_resume_cancellation(state);
}

int jm_file_identify(int file, jm_file_id *id)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return errno == EOVERFLOW ? -EBADF : -errno;
    *id = (jm_file_id){status.st_dev, status.st_ino};
    return 0;
}

int jm_file_size(int file, size_t *size)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return -errno;
    *size = (size_t)status.st_size;
    return 0;
}

void jm_read_setting(const char *path, char *text, size_t capacity)
{
    int state = jm_hold_cancellation();
    int file = open(path, O_RDONLY | O_CLOEXEC, 0);
    jm_resume_cancellation(state);
    memset(text, 0, capacity);
    if (file >= 0) {
        jm_file_read(file, text, capacity - 1, 0);
        jm_file_close(file);
    }
}

static int create_memfd(const char *name, unsigned flags)
{
#if defined MFD_CLOEXEC
    return memfd_create(name, flags);
#elif defined SYS_memfd_create /* glibc has no wrapper before 2.27 */
    return (int)syscall(SYS_memfd_create, name, flags);
#else
    (void)name;
    (void)flags;
    errno = ENOTSUP;
    return -1;
#endif
}

int jm_file_open_memory(const char *name, int *file)
{
    /* MFD_NOEXEC_SEAL forbids execve and not mmap. vm.memfd_noexec asks for it, from Linux 6.3. */
    enum { CLOSE_ON_EXEC = 1, ALLOW_SEALING = 2, NOEXEC_SEAL = 8 };
    int opened = create_memfd(name, CLOSE_ON_EXEC | ALLOW_SEALING | NOEXEC_SEAL);
    if (opened < 0 && errno == EINVAL)
        opened = create_memfd(name, CLOSE_ON_EXEC | ALLOW_SEALING);
    return jm_file_adopt(opened, file);
}

/* F_SEAL_*, by number because C libraries lag behind. The last is from Linux 5.1. */
enum { SEAL_SHRINK = 2, SEAL_WRITE = 8, SEAL_FUTURE_WRITE = 16 };
#if defined __linux__ && !defined F_ADD_SEALS
#define F_ADD_SEALS 1033
#endif

static int add_seals(int file, int seals)
{
#ifdef F_ADD_SEALS
    int error;
    do
        error = fcntl(file, F_ADD_SEALS, seals) == 0 ? 0 : -errno;
    while (error == -EINTR);
    return error;
#else
    (void)file;
    (void)seals;
    return -ENOTSUP;
#endif
}

int jm_file_seal(int file)
{
    return add_seals(file, SEAL_SHRINK | SEAL_WRITE);
}

/* gVisor accepts the seal against future writes, and ignores it. */
static bool is_future_sealed(int file)
{
    static atomic_bool is_enforced;
    if (is_enforced)
        return true;
    uintptr_t view = 0;
    const int error = jm_map_shared(&view, jitmem_page_size(), JM_READ_WRITE, JM_ANYWHERE, file, 0);
    if (!error)
        jm_drop(view, jitmem_page_size());
    if (error == -EPERM)
        is_enforced = true;
    return error == -EPERM;
}

int jm_file_seal_future(int file)
{
    const int error = add_seals(file, SEAL_SHRINK | SEAL_FUTURE_WRITE);
    if (error)
        return error;
    return is_future_sealed(file) ? 0 : -ENOTSUP;
}

int jm_file_reopen(int file, jm_access access, int *reopened)
{
    /* For the last, see "File access mode" in open(2). */
    static const int modes[] = {[JM_TO_READ] = O_RDONLY,
                                [JM_TO_WRITE] = O_RDWR,
                                [JM_ONLY_TO_WRITE] = O_WRONLY,
                                [JM_TO_SEEK] = 3};
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", file);
    int state = jm_hold_cancellation();
    int error;
    do
        error = jm_file_adopt(open(path, modes[access] | O_CLOEXEC, 0), reopened);
    while (error == -EINTR);
    jm_resume_cancellation(state);
    return error;
}

int jm_file_restrict(int *file, jm_access access)
{
    if (fchmod(*file, 0600) != 0)
        return -errno;
    int reopened;
    int error = jm_file_reopen(*file, access, &reopened);
    if (error)
        return error;
    jm_file_close(*file);
    *file = reopened;
    return 0;
}

/* The process's own directory is empty once its first thread has ended. */
int jm_descriptor_directory(int file, char *path)
{
    char own[64];
    snprintf(own, sizeof own, "/proc/self/fd/%d", file);
    const char *directory = access(own, F_OK) == 0 ? "/proc/self/fd" : "/proc/thread-self/fd";
    return realpath(directory, path) ? 0 : -errno;
}

size_t jm_file_size_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return 0;
    return limit.rlim_cur > PTRDIFF_MAX ? PTRDIFF_MAX : (size_t)limit.rlim_cur;
}

static int grow_once(int file, size_t old_size, size_t size, bool reserve, size_t limit)
{
#if !defined __APPLE__ && !defined __OpenBSD__
    if (reserve) {
        /* gVisor raises SIGXFSZ for the last byte that the limit allows. Its page comes anyway. */
        size_t end = size == limit && size % jitmem_page_size() == 0 ? size - 1 : size;
        int error = posix_fallocate(file, (off_t)old_size, (off_t)(end - old_size));
        if (error ? error != EOPNOTSUPP && error != ENODEV && error != EINVAL : end == size)
            return -error;
    }
#else
    (void)old_size;
    (void)limit;
#endif
    struct stat status; /* a part in the middle may have been asked for */
    if (reserve && fstat(file, &status) == 0 && (uintmax_t)status.st_size >= size)
        return 0;
    return ftruncate(file, (off_t)size) == 0 ? 0 : -errno;
}

int jm_file_grow(int file, size_t old_size, size_t size, bool reserve)
{
    size_t limit = jm_file_size_limit();
    if (size > limit)
        return -EFBIG;
    int state = jm_hold_cancellation();
    int error;
    do
        error = grow_once(file, old_size, size, reserve, limit);
    while (error == -EINTR);
    jm_resume_cancellation(state);
    return error;
}

/* Goes on after a signal and after a short count. */
static int transfer(int file, uintptr_t bytes, size_t size, size_t offset, bool writes)
{
    int state = jm_hold_cancellation();
    int error = 0;
    for (size_t done = 0; done < size && !error;) {
        void *at = jm_pointer(bytes + done);
        off_t position = (off_t)(offset + done);
        ssize_t count = writes ? pwrite(file, at, size - done, position)
                               : pread(file, at, size - done, position);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0)
            error = writes ? -ENOSPC : -EIO;
        else if (errno != EINTR)
            error = -errno;
    }
    jm_resume_cancellation(state);
    return error;
}

int jm_file_write(int file, const void *bytes, size_t size, size_t offset)
{
    size_t limit = jm_file_size_limit();
    if (size > limit || offset > limit - size)
        return -EFBIG;
    return transfer(file, (uintptr_t)bytes, size, offset, true);
}

int jm_file_read(int file, void *bytes, size_t size, size_t offset)
{
    return transfer(file, (uintptr_t)bytes, size, offset, false);
}

void jm_file_cut(int file, size_t size)
{
    while (ftruncate(file, (off_t)size) != 0 && errno == EINTR)
        continue;
}

off_t jm_file_seek(int file, off_t offset, int from)
{
    int state = jm_hold_cancellation(); /* in glibc 2.17, lseek is a cancellation point */
    off_t position = lseek(file, offset, from);
    jm_resume_cancellation(state);
    return position;
}

int jm_file_find_data(int file, size_t size, jm_file_range *part)
{
#ifdef SEEK_DATA
    off_t start = jm_file_seek(file, (off_t)part->offset, SEEK_DATA);
    if (start < 0 && errno != ENXIO)
        return -errno;
    if (start < 0 || (uintmax_t)start >= size) {
        *part = (jm_file_range){size, 0};
        return 0;
    }
    off_t end = jm_file_seek(file, start, SEEK_HOLE);
    if (end < 0)
        return -errno;
    *part = (jm_file_range){(size_t)start, jm_min((size_t)end, size) - (size_t)start};
    return 0;
#else
    (void)file;
    (void)size;
    (void)part;
    return -ENOTSUP;
#endif
}

void jm_file_discard(int file, size_t offset, size_t size)
{
#ifdef FALLOC_FL_PUNCH_HOLE
    int state = jm_hold_cancellation();
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
    jm_resume_cancellation(state);
#else
    (void)file;
    (void)offset;
    (void)size;
#endif
}
