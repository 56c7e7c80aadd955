/* The process-wide table of cached descriptors. */
#include "mapper/descriptors.h"

/* Of the 8 that we promise, two are left for the files that a call has open for a moment. */
enum { MOST_DESCRIPTORS = 8, MOST_CACHED = MOST_DESCRIPTORS - 2 };

static jm_descriptor *cached_descriptors[MOST_CACHED];
static size_t cached_count, cache_capacity = MOST_CACHED;
static uint64_t descriptor_uses;

static bool is_still_ours(const jm_descriptor *cached)
{
    jm_file_id id;
    return jm_file_identify(cached->file, &id) == 0 && jm_is_same_file(id, cached->id);
}

static void discard_storage(const jm_descriptor *cached)
{
    int writer;
    if (jm_file_reopen(cached->file, JM_TO_WRITE, &writer) != 0)
        return;
    jm_file_discard(writer, 0, cached->size);
    jm_file_close(writer);
}

void jm_descriptor_close(jm_descriptor *cached)
{
    if (!cached->is_open)
        return;
    if (is_still_ours(cached)) {
        if (cached->discards && cached->generation == jm_process_generation())
            discard_storage(cached);
        jm_file_close(cached->file);
    }
    size_t index = 0;
    while (cached_descriptors[index] != cached)
        index++;
    cached_descriptors[index] = cached_descriptors[--cached_count];
    *cached = (jm_descriptor){0};
}

static bool goes_before(const jm_descriptor *one, const jm_descriptor *other)
{
    size_t worth = one->is_needed ? one->size : 0, other_worth = other->is_needed ? other->size : 0;
    return worth != other_worth ? worth < other_worth : one->last_use < other->last_use;
}

bool jm_descriptor_close_oldest(void)
{
    if (cached_count == 0)
        return false;
    jm_descriptor *oldest = cached_descriptors[0];
    for (size_t index = 1; index < cached_count; index++)
        if (goes_before(cached_descriptors[index], oldest))
            oldest = cached_descriptors[index];
    jm_descriptor_close(oldest);
    return true;
}

void jm_descriptor_leave(size_t count)
{
    cache_capacity = jm_min(MOST_CACHED, MOST_DESCRIPTORS - count);
    while (cached_count > cache_capacity)
        jm_descriptor_close_oldest();
}

bool jm_descriptors_are_full(void)
{
    return cached_count == cache_capacity;
}

void jm_descriptor_vacate(jm_descriptor *cached)
{
    jm_descriptor_close(cached);
    if (jm_descriptors_are_full())
        jm_descriptor_close_oldest();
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
    cached->last_use = ++descriptor_uses;
    cached_descriptors[cached_count++] = cached;
    return 0;
}

bool jm_descriptor_check(jm_descriptor *cached)
{
    if (!cached->is_open)
        return false;
    if (cached->generation != jm_process_generation() || !is_still_ours(cached)) {
        jm_descriptor_close(cached);
        return false;
    }
    cached->last_use = ++descriptor_uses;
    return true;
}
