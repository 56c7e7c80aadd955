/* The process-wide table of cached descriptors. */
#include "mapper/descriptors.h"

/* Two short of the 8 that we promise: a pool and a block may each be getting a dual mapping. */
enum { MOST_CACHED = 6 };

static jm_descriptor *table[MOST_CACHED];
static size_t cached_count, capacity = MOST_CACHED;
static uint64_t uses;

/* Those that fstat failed on when their owners let go: they may be ours, or the host's by now. */
static jm_descriptor orphans[MOST_CACHED];

/* 0 if the descriptor still is our file, -EBADF if not, and another error if that is unknown. */
static int identify(const jm_descriptor *cached)
{
    jm_file_id id;
    int error = jm_file_identify(cached->file, &id);
    return error                                                            ? error
           : id.device == cached->id.device && id.inode == cached->id.inode ? 0
                                                                            : -EBADF;
}

static jm_descriptor **entry_of(const jm_descriptor *cached)
{
    jm_descriptor **entry = table;
    while (*entry != cached)
        entry++;
    return entry;
}

static bool try_close(jm_descriptor *cached)
{
    int error = identify(cached);
    if (error && error != -EBADF)
        return false;
    if (!error && cached->discards)
        jm_file_discard(cached->file, 0, cached->size);
    if (!error)
        jm_file_close(cached->file);
    *entry_of(cached) = table[cached_count - 1];
    cached_count--;
    *cached = (jm_descriptor){0};
    return true;
}

void jm_descriptor_close(jm_descriptor *cached)
{
    if (!cached->is_open || try_close(cached))
        return;
    jm_descriptor *orphan = orphans;
    while (orphan->is_open)
        orphan++;
    *orphan = *cached;
    *entry_of(cached) = orphan;
    *cached = (jm_descriptor){0};
}

void jm_descriptor_close_orphans(void)
{
    for (size_t index = 0; index < MOST_CACHED; index++)
        if (orphans[index].is_open)
            try_close(&orphans[index]);
}

static size_t worth(const jm_descriptor *cached)
{
    return cached->is_needed ? cached->size : 0;
}

static bool goes_before(const jm_descriptor *one, const jm_descriptor *other)
{
    return worth(one) != worth(other) ? worth(one) < worth(other) : one->last_use < other->last_use;
}

bool jm_descriptor_close_oldest(void)
{
    jm_descriptor *oldest = NULL;
    for (size_t index = 0; index < cached_count; index++)
        if (!oldest || goes_before(table[index], oldest))
            oldest = table[index];
    if (!oldest)
        return false;
    /* One that cannot be identified must not stand in the way of the others for good. */
    oldest->last_use = ++uses;
    oldest->is_needed = false;
    return try_close(oldest);
}

void jm_descriptor_leave(size_t count)
{
    capacity = MOST_CACHED - count;
    while (cached_count > capacity && jm_descriptor_close_oldest())
        continue;
}

int jm_descriptor_vacate(jm_descriptor *cached)
{
    jm_descriptor_close(cached);
    return cached_count < capacity || jm_descriptor_close_oldest() ? 0 : -EMFILE;
}

int jm_descriptor_keep(jm_descriptor *cached, int file)
{
    int error = jm_file_identify(file, &cached->id);
    if (error) {
        jm_file_close(file);
        return error;
    }
    cached->is_open = true;
    cached->file = file;
    cached->generation = jm_process_generation();
    cached->last_use = ++uses;
    table[cached_count++] = cached;
    return 0;
}

bool jm_descriptor_check(jm_descriptor *cached)
{
    if (!cached->is_open)
        return false;
    if (cached->generation != jm_process_generation() || identify(cached) != 0) {
        jm_descriptor_close(cached);
        return false;
    }
    cached->last_use = ++uses;
    return true;
}
