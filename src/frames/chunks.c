/*
 * libgcc hears of a chunk once. Its functions then come and go by stores to the sorted array, which
 * a search reads without any lock of ours.
 *
 * The array has a leaf for each granule, which points to the FDE of the function there, and between
 * each two leaves a separator: an FDE of no size that never changes. With 2^n - 1 entries, a binary
 * search reads only separators until it reaches the leaf for its address. So it never reads another
 * function's FDE, which may be freed at any time.
 *
 * The array grows by doubling, which leaves the first half as it is. Its last leaf stays empty, for
 * the addresses beyond. The first granule of a chunk is never used, and has no leaf.
 */
#include "frames/chunks.h"

#include "base/tree.h"

/* Every throw walks an old libgcc's list, so that gets only so many tables of small chunks. */
enum { LEAST_LEAVES = 32, MOST_SMALL_TABLES = 32, SMALL_CHUNK = JM_MIB };

/* All that a search reads of an FDE that does not hold its address. */
typedef struct separator {
    uintptr_t start, size;
} separator;

typedef struct chunk_table {
    jm_chunk_frames frames; /* first */
    jm_node node;           /* its key is the chunk's start */
    unsigned shift;
    atomic_uintptr_t *entries;
    size_t leaf_count;
    separator *separators;
    jitmem_block memory; /* of the array and the separators */
    jm_registration registration;
} chunk_table;

static jm_node *chunk_tables;
static size_t small_table_count;

static uintptr_t as_fde(const separator *self)
{
    return (uintptr_t)self - 2 * (size_t)JM_DWARF_WORD;
}

static uintptr_t empty_leaf(void)
{
    static const separator nothing[2];
    return as_fde(&nothing[1]);
}

/* The highest that starts below address, or NULL. */
static chunk_table *table_below(uintptr_t address)
{
    jm_node *node = address ? jm_tree_floor(chunk_tables, address - 1) : NULL;
    return node ? JM_OWNER(node, chunk_table, node) : NULL;
}

static chunk_table *table_that_holds(uintptr_t address)
{
    chunk_table *self = table_below(address + 1);
    return self && address < self->registration.range.high ? self : NULL;
}

bool jm_has_chunk_table(uintptr_t address)
{
    return table_that_holds(address) != NULL;
}

static void store_leaves(const chunk_table *self, jm_bounds function, uintptr_t frame)
{
    const uintptr_t leaf = frame ? frame : empty_leaf();
    const size_t first = ((function.low - self->node.key) >> self->shift) - 1;
    const size_t end =
        (jm_min(function.high, self->frames.end) - 1 - self->node.key) >> self->shift;
    for (size_t index = first + 1; index < end; index++)
        atomic_store_explicit(&self->entries[2 * index], leaf, memory_order_release);
    /* Either our caller then sees a new unwinder, or that unwinder's catching up sees this leaf. */
    if (first < end)
        atomic_store(&self->entries[2 * first], leaf);
}

static int tell_others_of_function(jm_bounds function, uintptr_t frame)
{
    jm_pair fde;
    jm_frames frames = jm_frames_of_one(function, frame, &fde);
    frames.is_in_chunk = true;
    if (frame && jm_unwind_has(function.low))
        return 0;
    int error = jm_unwind_reserve(&frames);
    if (!error)
        jm_unwind_set(&frames);
    return error;
}

static int set_frame_in_chunk(jm_chunk_frames *frames, jm_bounds function, uintptr_t frame)
{
    const chunk_table *self = (const chunk_table *)frames;
    store_leaves(self, function, frame);
    if (!jm_has_other_unwinders)
        return 0;
    JM_KEEP_ERRNO;
    jm_lock(JM_LOCK_CODE);
    int error = tell_others_of_function(function, frame);
    if (error)
        store_leaves(self, function, 0);
    jm_unlock_unwinders();
    return error;
}

/* How many leaves serve the granules of this many bytes. */
static size_t leaves_for(size_t size, unsigned shift)
{
    size_t count = LEAST_LEAVES;
    while (count << shift < size)
        count *= 2;
    return count;
}

static void grow_table(chunk_table *self, uintptr_t end)
{
    const size_t count = leaves_for(end - self->node.key, self->shift);
    for (size_t index = self->leaf_count; index < count; index++) {
        atomic_store_explicit(&self->entries[2 * index], empty_leaf(), memory_order_relaxed);
        self->separators[index].start = self->node.key + ((index + 2) << self->shift);
        atomic_store_explicit(&self->entries[2 * index + 1], as_fde(&self->separators[index]),
                              memory_order_relaxed);
    }
    if (count <= self->leaf_count)
        return;
    jm_fde_array *array = self->memory.base;
    __atomic_store_n(&array->count, 2 * count - 1, __ATOMIC_SEQ_CST);
    self->leaf_count = count;
    self->frames.end = self->node.key + (count << self->shift);
}

static void free_table(chunk_table *self)
{
    jm_libgcc_close(&self->registration, false);
    jm_drop((uintptr_t)self->memory.base, self->memory.size);
    jm_heap_free(self);
}

static bool is_small_table(jm_bounds chunk)
{
    return jm_bounds_size(chunk) <= SMALL_CHUNK;
}

static chunk_table *new_table(jm_bounds chunk, unsigned shift)
{
    chunk_table *self = jm_heap_zeroed(1, sizeof *self);
    if (!self)
        return NULL;
    const size_t most = leaves_for(jm_bounds_size(chunk), shift);
    const size_t array_size = sizeof(jm_fde_array) + 2 * most * sizeof(uintptr_t);
    const size_t size = jm_round_up(array_size + most * sizeof(separator), jitmem_page_size());
    uintptr_t address;
    if (jm_map(&address, size, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) != 0) {
        jm_heap_free(self);
        return NULL;
    }
    *self = (chunk_table){.frames.set = set_frame_in_chunk,
                          .node.key = chunk.low,
                          .shift = shift,
                          .entries = jm_pointer(address + sizeof(jm_fde_array)),
                          .separators = jm_pointer(address + array_size),
                          .memory = {jm_pointer(address), size},
                          .registration = {.range = {chunk.low + ((size_t)1 << shift), chunk.high},
                                           .array = jm_pointer(address),
                                           .encoding = JM_PE_ABSOLUTE,
                                           .takers = JM_TAKES_GROUPS | JM_TAKES_SINGLES}};
    if (!jm_libgcc_reserve(&self->registration)) {
        free_table(self);
        return NULL;
    }
    jm_libgcc_open(&self->registration);
    jm_tree_insert(&chunk_tables, &self->node);
    small_table_count += is_small_table(chunk);
    return self;
}

jm_chunk_frames *jm_chunk_table_cover(jm_bounds chunk, unsigned shift, uintptr_t end)
{
    chunk_table *self = table_that_holds(chunk.low);
    bool is_one_too_many =
        is_small_table(chunk) && small_table_count >= MOST_SMALL_TABLES && jm_libgcc_has_list();
    if (!self && !is_one_too_many)
        self = new_table(chunk, shift);
    if (!self)
        return NULL;
    grow_table(self, end);
    return &self->frames;
}

void jm_chunk_table_set(jm_bounds range, uintptr_t frame)
{
    chunk_table *self = table_that_holds(range.low);
    if (self && range.low > self->node.key) {
        store_leaves(self, range, frame);
    } else if (self) {
        jm_tree_remove(&chunk_tables, &self->node);
        small_table_count -= is_small_table(range);
        free_table(self);
    }
}

int jm_chunk_tables_catch_up(void)
{
    int error = 0;
    for (const chunk_table *self = table_below(UINTPTR_MAX); self && jm_has_other_unwinders;
         self = table_below(self->node.key))
        for (size_t index = 0; index < self->leaf_count && !error; index++) {
            const uintptr_t leaf = self->entries[2 * index];
            if (leaf == empty_leaf())
                continue;
            const jm_frame frame = jm_frame_at(leaf);
            error = tell_others_of_function(jm_bounds_of(frame.start, frame.size), leaf);
        }
    return error;
}
