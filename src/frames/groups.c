/*
 * libgcc up to version 12 has a list of registrations, which every throw and every removal walks.
 * So functions are registered in groups, of any pools, blocks and engines that are neighbours.
 *
 * A search looks only at the nearest registration below its address. So a group must cover no
 * memory in which someone else could register code, and is cut in two when a block amid it goes.
 * Once groups are many, such a block's addresses are kept instead, as a gap that holds no memory.
 */
#include "frames/groups.h"

#include "base/list.h"
#include "base/tree.h"

#include <stdatomic.h>

/* Each change copies a group's array. */
enum { MOST_FDES = 4096, MOST_JOINED = MOST_FDES / 4 * 3, MANY_GROUPS = 64 };
enum { MANY_GAPS = 1024, MOST_GAPS = 8192 };

typedef struct group {
    jm_node node; /* first; its key is the lowest address that it covers */
    uintptr_t high;
    jm_registration registration;
    jm_fde_array *array, *spare; /* the second has room for the first, so a removal cannot fail */
    jm_fde_array *next_spare;    /* there while the spare is the larger */
    size_t capacity;
    bool has_given; /* some of its functions to another */
} group;

typedef struct gap {
    jm_node node; /* first; its key is the address */
    uintptr_t high;
    jm_list by_age;
} gap;

static jm_node *groups, *gaps;
static atomic_size_t group_count, gap_count;
static jm_list latest_gaps = JM_EMPTY_LIST(latest_gaps);

/* The highest group that overlaps the addresses from low up to high, or NULL. */
static group *last_in(uintptr_t low, uintptr_t high)
{
    group *self = low < high ? (group *)jm_tree_floor(groups, high - 1) : NULL;
    return self && self->high > low ? self : NULL;
}

static uintptr_t start_of(const group *self, size_t index)
{
    return jm_frame_at(self->array->fdes[index]).start;
}

static size_t bisect(const group *self, size_t low, size_t high, uintptr_t address)
{
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (start_of(self, middle) < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* How many of its functions start below address. */
static size_t count_below(const group *self, uintptr_t address)
{
    return bisect(self, 0, self->array->count, address);
}

/* As count_below, where least are known to. Reading a start is slow, and mostly few more follow. */
static size_t gallop(const group *self, size_t least, uintptr_t address)
{
    size_t count = self->array->count, step = 1;
    for (; least + step <= count && start_of(self, least + step - 1) < address; step *= 2)
        least += step;
    return bisect(self, least, jm_min(least + step - 1, count), address);
}

static jm_fde_array *new_array(size_t capacity)
{
    return jm_heap_aligned(_Alignof(max_align_t),
                           sizeof(jm_fde_array) + capacity * sizeof(uintptr_t));
}

static bool make_room(group *self, size_t count)
{
    if (self->spare && count <= self->capacity)
        return true;
    size_t capacity = count + count / 2;
    jm_fde_array *first = new_array(capacity), *second = first ? new_array(capacity) : NULL;
    if (!second) {
        jm_heap_free(first);
        return false;
    }
    jm_heap_free(self->spare);
    jm_heap_free(self->next_spare);
    self->spare = first;
    self->next_spare = second;
    self->capacity = capacity;
    return true;
}

/* Adds a part of an array to the spare. */
static void append(const group *self, const jm_fde_array *source, size_t first, size_t end)
{
    memcpy(self->spare->fdes + self->spare->count, source->fdes + first,
           (end - first) * sizeof(uintptr_t));
    self->spare->count += end - first;
}

static void switch_arrays(group *self)
{
    jm_fde_array *old = self->array;
    self->spare->table = 0;
    self->registration.array = self->array = self->spare;
    jm_libgcc_update(&self->registration);
    self->spare = self->next_spare ? self->next_spare : old;
    if (self->next_spare)
        jm_heap_free(old);
    self->next_spare = NULL;
}

static void admit_encoding(group *self, unsigned encoding)
{
    unsigned *own = &self->registration.encoding;
    if (*own != encoding && *own != JM_MIXED_ENCODING) {
        *own = *own == JM_PE_OMITTED ? encoding : JM_MIXED_ENCODING;
        jm_libgcc_update(&self->registration);
    }
}

static void free_group(group *self)
{
    jm_libgcc_close(&self->registration, self->has_given);
    jm_heap_free(self->array);
    jm_heap_free(self->spare);
    jm_heap_free(self->next_spare);
    jm_heap_free(self);
}

/* An empty group, which is not yet in the tree. */
static group *new_group(jm_bounds bounds, size_t capacity)
{
    group *self = jm_heap_zeroed(1, sizeof *self);
    if (!self)
        return NULL;
    *self = (group){.node.key = bounds.low,
                    .high = bounds.high,
                    .registration = {.range = jm_bounds_of(bounds.low, 1),
                                     .encoding = JM_PE_OMITTED,
                                     .takers = JM_TAKES_GROUPS}};
    if (!make_room(self, capacity) || !jm_libgcc_reserve(&self->registration)) {
        free_group(self);
        return NULL;
    }
    self->spare->count = 0;
    switch_arrays(self);
    jm_libgcc_open(&self->registration);
    group_count++;
    return self;
}

static void remove_group(group *self)
{
    jm_tree_remove(&groups, &self->node);
    group_count--;
    free_group(self);
}

static void move_low(group *self, uintptr_t low)
{
    jm_tree_remove(&groups, &self->node);
    self->node.key = low;
    jm_tree_insert(&groups, &self->node);
    self->registration.range = jm_bounds_of(low, 1);
    jm_libgcc_update(&self->registration);
}

/* Takes the addresses between out of a group that has functions on both sides, and none there. */
static bool split(group *self, size_t below, jm_bounds between)
{
    group *lower = new_group((jm_bounds){self->node.key, between.low}, below);
    if (!lower)
        return false;
    admit_encoding(lower, self->registration.encoding);
    self->has_given = true;
    lower->spare->count = self->spare->count = 0;
    append(lower, self->array, 0, below);
    switch_arrays(lower);
    move_low(self, between.high);
    jm_tree_insert(&groups, &lower->node);
    append(self, self->array, below, self->array->count);
    switch_arrays(self);
    return true;
}

/* Either may be NULL. */
static void try_joining(group *lower, group *upper)
{
    size_t count = lower && upper ? lower->array->count + upper->array->count : SIZE_MAX;
    if (count > MOST_JOINED || !make_room(lower, count))
        return;
    admit_encoding(lower, upper->registration.encoding);
    lower->spare->count = 0;
    append(lower, lower->array, 0, lower->array->count);
    append(lower, upper->array, 0, upper->array->count);
    switch_arrays(lower);
    lower->high = upper->high;
    upper->has_given = true;
    remove_group(upper);
}

static void unmap_gaps(jm_bounds range)
{
    for (jm_node *node; (node = jm_tree_floor(gaps, range.high - 1)) && node->key >= range.low;) {
        gap *self = (gap *)node;
        jm_drop(node->key, self->high - node->key);
        jm_tree_remove(&gaps, node);
        jm_list_remove(&self->by_age);
        gap_count--;
        jm_heap_free(self);
    }
}

/* Removes, splits or joins a group, after a change at that place in its array. */
static void tidy(group *self, size_t place)
{
    size_t count = self->array->count;
    jm_bounds own = {self->node.key, self->high};
    if (count == 0) {
        remove_group(self);
        unmap_gaps(own);
    } else if (count > MOST_FDES) {
        /* Functions that come in order leave full groups behind. */
        size_t below = place == 0 ? count / 8 : place >= count - 1 ? count - count / 8 : count / 2;
        uintptr_t start = start_of(self, below);
        if (start > start_of(self, below - 1))
            split(self, below, (jm_bounds){start, start});
    } else {
        try_joining(self, last_in(own.high, own.high + 1));
        try_joining(last_in(own.low - 1, own.low), self);
    }
}

/* Replaces the functions that start in the range, and returns their place. */
static size_t replace_fdes(group *self, const jm_frames *frames)
{
    size_t first = count_below(self, frames->range.low);
    size_t end = gallop(self, first, frames->range.high);
    if (first == end && !frames->count)
        return first;
    self->spare->count = 0;
    append(self, self->array, 0, first);
    for (size_t index = 0; index < frames->count; index++)
        self->spare->fdes[self->spare->count++] = frames->fdes[index].value;
    append(self, self->array, end, self->array->count);
    switch_arrays(self);
    return first;
}

int jm_groups_reserve(const jm_frames *frames)
{
    jm_bounds range = frames->range, block = frames->block;
    group *self = last_in(block.low - 1, range.low + 1); /* it holds the range, or can grow to it */
    if (!self && !last_in(range.low, block.high)) {
        self = last_in(block.high, block.high + 1);
        if (self)
            move_low(self, block.low);
    }
    if (!self) {
        self = new_group((jm_bounds){block.low, range.low + 1}, frames->count);
        if (!self)
            return -ENOMEM;
        jm_tree_insert(&groups, &self->node);
    }
    /* The group gets all of the block that lies below the next one. */
    uintptr_t high = self->high < range.high ? block.high : 0;
    for (const group *next; (next = last_in(self->high, high));)
        high = next->node.key;
    self->high = jm_max(self->high, high);
    if (make_room(self, self->array->count + frames->count))
        return 0;
    jm_groups_cancel(range);
    return -ENOMEM;
}

void jm_groups_cancel(jm_bounds range)
{
    group *self = last_in(range.low, range.low + 1);
    if (self && self->array->count == 0)
        tidy(self, 0);
}

/* Empties what other groups have of the range, and gives those addresses to the lowest. */
static void take_over(group *self, jm_bounds range)
{
    for (group *next; (next = last_in(self->high, range.high));) {
        replace_fdes(next, &(jm_frames){.range = range});
        if (next->high > range.high && next->array->count)
            move_low(next, range.high);
        else
            tidy(next, 0);
    }
    self->high = jm_max(self->high, range.high);
}

void jm_groups_set(const jm_frames *frames)
{
    jm_bounds range = frames->range;
    if (frames->count) {
        group *self = last_in(range.low, range.low + 1);
        take_over(self, range);
        admit_encoding(self, frames->encoding);
        tidy(self, replace_fdes(self, frames));
        return;
    }
    for (group *self; (self = last_in(range.low, range.high));) {
        size_t place = replace_fdes(self, frames);
        range.high = self->node.key;
        tidy(self, place);
    }
}

/* Takes a range that has no functions out of the groups. False if it stays amid one. */
static bool cut_out(jm_bounds range, bool may_split)
{
    for (group *self; (self = last_in(range.low, range.high));) {
        size_t below = count_below(self, range.low);
        jm_bounds left = range;
        if (below == self->array->count) {
            left.high = self->high;
            self->high = range.low;
        } else if (below == 0) {
            left.low = self->node.key;
            move_low(self, range.high);
        } else if (!may_split || !split(self, below, range)) {
            return false;
        }
        unmap_gaps(left);
    }
    return true;
}

/*
 * Frees the memory of a range and keeps its addresses. Inaccessible pages cost a mapping more than
 * a hole does. So once gaps are many, pages are only emptied, which costs none; or they are not
 * kept.
 */
static bool hold_addresses(jm_bounds range, bool can_discard)
{
    const size_t size = jm_bounds_size(range);
    if (gap_count >= MANY_GAPS && can_discard && jm_discard_is_sure())
        return jm_discard(range.low, size, JITMEM_NONE);
    return gap_count < MOST_GAPS &&
           jm_map(&range.low, size, JITMEM_NONE, JM_REPLACE, JM_NO_FILE, 0) == 0;
}

int jm_groups_unmap(jm_bounds range, bool can_discard)
{
    const uintptr_t address = range.low;
    const size_t size = jm_bounds_size(range);
    if (!last_in(range.low, range.high))
        return jm_unmap(address, size);
    bool is_held = hold_addresses(range, can_discard);
    int error = is_held ? 0 : jm_unmap(address, size);
    if (error)
        return error;
    jm_groups_set(&(jm_frames){.range = range});
    bool is_out = cut_out(range, !is_held || group_count < MANY_GROUPS);
    gap *kept = is_out || !is_held ? NULL : jm_heap_zeroed(1, sizeof *kept);
    if (kept) {
        *kept = (gap){{.key = range.low}, range.high, {0}};
        jm_tree_insert(&gaps, &kept->node);
        jm_list_push(&latest_gaps, &kept->by_age);
        gap_count++;
    } else if (is_held) {
        cut_out(range, true);
        jm_drop(address, size);
    }
    return 0;
}

bool jm_groups_vacate(jm_bounds range)
{
    return cut_out(range, true);
}

bool jm_groups_free_gap(void)
{
    const gap *latest = gap_count ? JM_OWNER(latest_gaps.next, gap, by_age) : NULL;
    return latest && jm_groups_vacate((jm_bounds){latest->node.key, latest->high});
}

bool jm_groups_exist(void)
{
    return group_count > 0;
}

bool jm_groups_have_gaps(void)
{
    return gap_count > 0;
}
