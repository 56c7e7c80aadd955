/* The process-wide table of held descriptors. */
#include "os/held.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

/* Two short of the 8 that we promise: the mapper and a pool may each be opening a file. */
enum { MOST_HELD = 6 };

static jm_held *table[MOST_HELD];
static size_t held_count;
static uint64_t uses;

/* Those that fstat failed on when their owners let go: they may be ours, or the host's by now. */
static jm_held orphans[MOST_HELD];

/* 0 if the descriptor still is our file, -EBADF if not, and another error if that is unknown. */
static int identify(const jm_held *held)
{
    struct stat status;
    if (fstat(held->file, &status) != 0)
        return errno == EOVERFLOW ? -EBADF : -errno;
    if (status.st_dev != held->device || status.st_ino != held->inode)
        return -EBADF;
    /* The host may open our path too, or be given our inode again, but hardly with this flag. */
    int flags = held->is_nonblocking ? fcntl(held->file, F_GETFL, 0) : O_NONBLOCK;
    return flags < 0 ? -errno : flags & O_NONBLOCK ? 0 : -EBADF;
}

static jm_held **entry_of(const jm_held *held)
{
    jm_held **entry = table;
    while (*entry != held)
        entry++;
    return entry;
}

static bool try_close(jm_held *held)
{
    int error = identify(held);
    if (error && error != -EBADF)
        return false;
    if (!error && held->discards)
        jm_file_discard(held->file, held->size);
    if (!error)
        jm_file_close(held->file);
    *entry_of(held) = table[held_count - 1];
    held_count--;
    *held = (jm_held){0};
    return true;
}

void jm_held_close(jm_held *held)
{
    if (!held->is_open || try_close(held))
        return;
    jm_held *orphan = orphans;
    while (orphan->is_open)
        orphan++;
    *orphan = *held;
    *entry_of(held) = orphan;
    *held = (jm_held){0};
}

void jm_held_close_orphans(void)
{
    for (size_t index = 0; index < MOST_HELD; index++)
        if (orphans[index].is_open)
            try_close(&orphans[index]);
}

bool jm_held_close_oldest(void)
{
    jm_held *oldest = NULL;
    for (size_t index = 0; index < held_count; index++)
        if (!oldest || table[index]->last_use < oldest->last_use)
            oldest = table[index];
    if (!oldest)
        return false;
    /* One that cannot be identified must not stand in the way of the others for good. */
    oldest->last_use = ++uses;
    return try_close(oldest);
}

int jm_held_keep(jm_held *held, int file)
{
    struct stat status;
    int error = fstat(file, &status) == 0 ? 0 : -errno;
    if (!error)
        jm_held_close(held);
    if (!error && held_count == MOST_HELD && !jm_held_close_oldest())
        error = -EMFILE;
    if (error) {
        jm_file_close(file);
        return error;
    }
    *held = (jm_held){.is_open = true,
                      .file = file,
                      .device = status.st_dev,
                      .inode = status.st_ino,
                      .generation = jm_process_generation(),
                      .last_use = ++uses};
    table[held_count++] = held;
    return 0;
}

bool jm_held_check(jm_held *held)
{
    if (!held->is_open)
        return false;
    if (held->generation != jm_process_generation() || identify(held) != 0) {
        jm_held_close(held);
        return false;
    }
    held->last_use = ++uses;
    return true;
}
