/* The process-wide table of held descriptors. */
#include "os/held.h"

#include <errno.h>
#include <sys/stat.h>

/* Two short of the 8 that we promise: the mapper and a pool may each be opening a file. */
enum { MOST_HELD = 6 };

static jm_held *table[MOST_HELD];
static size_t held_count;
static uint64_t uses;

static bool is_same_file(const jm_held *held)
{
    struct stat status;
    return fstat(held->file, &status) == 0 && status.st_dev == held->device &&
           status.st_ino == held->inode;
}

void jm_held_close(jm_held *held)
{
    if (!held->is_open)
        return;
    if (is_same_file(held)) {
        if (held->discards)
            jm_file_discard(held->file, held->size);
        jm_file_close(held->file);
    }
    size_t index = 0;
    while (table[index] != held)
        index++;
    table[index] = table[--held_count];
    *held = (jm_held){0};
}

bool jm_held_close_oldest(void)
{
    if (held_count == 0)
        return false;
    jm_held *oldest = table[0];
    for (size_t index = 1; index < held_count; index++)
        if (table[index]->last_use < oldest->last_use)
            oldest = table[index];
    jm_held_close(oldest);
    return true;
}

int jm_held_keep(jm_held *held, int file)
{
    struct stat status;
    if (fstat(file, &status) != 0) {
        int error = -errno;
        jm_file_close(file);
        return error;
    }
    jm_held_close(held);
    if (held_count == MOST_HELD)
        jm_held_close_oldest();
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
    if (held->generation != jm_process_generation() || !is_same_file(held)) {
        jm_held_close(held);
        return false;
    }
    held->last_use = ++uses;
    return true;
}
