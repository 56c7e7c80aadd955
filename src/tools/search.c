/*
 * A sorted table in a mapped file, followed by the FDEs. Only its first part is in use. Beyond that
 * a binary search looks only at powers of two, where it finds a key that sends it back.
 *
 * An entry is repeated to fill the room before the next, and an addition spreads out the smallest
 * part of the table that is not too dense. Old samples need the old table. So when an address is
 * used again, a new table is mapped in its place, as often as the budget of disk space allows.
 */
#include "tools/search.h"

#include "base/sort.h"
#include "dwarf/frames.h"
#include "tools/output.h"

/* Both count from the header, modulo 2 to the 32. */
typedef struct entry {
    int32_t key, fde;
} entry;

enum {
    TABLE_SIZE = JM_SEARCH_ENTRIES * sizeof(entry),
    WHOLE_SIZE = (sizeof(uintptr_t) > sizeof(uint32_t) ? 1024 : 128) * JM_MIB,
    NO_FDE = JM_SEARCH_HEADER_SIZE + TABLE_SIZE, /* a word of zeros */
    LEAST_SPREAD = 16,
    LARGEST_PIECE = 8 * JM_MIB,
    FIRST_BUDGET = 16 * JM_MIB,
    BUDGET_PER_FUNCTION = 512
};

static struct {
    jm_output output;
    size_t file_size;
    uintptr_t base;
    size_t capacity;         /* entries in use */
    size_t next_fde, mapped; /* from base */
    bool is_built;           /* in this file */
    size_t count;            /* of the symbols */
    uint64_t budget;
} table;

static jm_list symbols = JM_EMPTY_LIST(symbols);

void jm_search_header_write(jm_writer *writer, uintptr_t distance, size_t count)
{
    /* With no encoding for the table, readers other than perf go through .eh_frame instead. */
    const unsigned char fixed[] = {1, JM_PE_RELATIVE | JM_PE_SIGNED_4, JM_PE_UNSIGNED_4,
                                   JM_PE_OMITTED};
    jm_put(writer, fixed, sizeof fixed);
    jm_put_fixed(writer, distance, sizeof(uint32_t));
    jm_put_fixed(writer, count, sizeof(uint32_t));
}

int jm_reserve_below(uintptr_t code, size_t size, uintptr_t *address)
{
    enum { ZONES = 2, TRIES = 24 };
    /* The second is what a program at a fixed address leaves free. */
    static const struct {
        uint64_t low, high, least_code;
    } zones[ZONES] = {{1ULL << 33, 1ULL << 35, 1ULL << 36},
                      {JM_LARGEST_PAGE, 4ULL * JM_MIB, 4ULL * JM_MIB}};
    static uint64_t next[ZONES];
    int error = -ENOMEM;
    for (size_t zone = 0; zone < ZONES && error; zone++) {
        uint64_t room = zones[zone].high - zones[zone].low;
        for (unsigned tries = 0;
             error && tries < TRIES && code >= zones[zone].least_code && size < room; tries++) {
            next[zone] %= room - size;
            *address = (uintptr_t)(zones[zone].low + next[zone]);
            error = jm_map(address, size, JITMEM_NONE, JM_IF_FREE, JM_NO_FILE, 0);
            next[zone] += (uint64_t)size << tries;
        }
    }
    return error;
}

int jm_search_prepare(void)
{
    if (jm_output_is_ours(&table.output))
        return jm_output_prepare(&table.output);
    /* A child goes on reading the FDEs that it inherited, and writes to none of those pages. */
    table.file_size = 0;
    table.next_fde = table.mapped;
    table.is_built = false;
    table.budget = FIRST_BUDGET;
    return jm_own_file_open(&table.output, "frames", JM_OUTPUT_TAKES_TURNS);
}

void jm_search_end(void)
{
    jm_output_close(&table.output, jm_output_is_ours(&table.output) && table.file_size == 0);
    jm_drop(table.base, table.base ? WHOLE_SIZE : 0);
    memset(&table, 0, sizeof table);
}

/* Maps a new part of the file, which starts as bytes or as zeros, this far from the base. */
static int map_new(size_t place, size_t size, const void *bytes)
{
    uintptr_t address = table.base + place;
    int error = jm_search_prepare(), file = table.output.file;
    if (!error)
        error = jm_file_grow(file, table.file_size, table.file_size + size, true);
    if (!error && bytes)
        error = jm_file_write(file, bytes, size, table.file_size);
    if (!error &&
        !(error = jm_map_shared(&address, size, JM_READ_WRITE, JM_REPLACE, file, table.file_size)))
        table.file_size += size;
    return error;
}

static int reserve(void)
{
    const size_t page = jitmem_page_size();
    int error = jm_map(&table.base, WHOLE_SIZE, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error) {
        table.base = 0;
        return error;
    }
    for (size_t place = page; place <= TABLE_SIZE && !error; place *= 2)
        if (!(error = map_new(place, page, NULL)) && place < TABLE_SIZE)
            *(entry *)jm_pointer(table.base + place) = (entry){INT32_MAX, NO_FDE};
    if (error) {
        jm_drop(table.base, WHOLE_SIZE);
        table.base = 0;
    }
    table.capacity = page / sizeof(entry);
    table.next_fde = TABLE_SIZE + sizeof(uintptr_t);
    table.mapped = TABLE_SIZE + page;
    return error;
}

uintptr_t jm_search_header_address(void)
{
    return table.base - JM_SEARCH_HEADER_SIZE;
}

const char *jm_search_path(void)
{
    return table.output.path;
}

bool jm_search_holds(uintptr_t address)
{
    return table.base && address - table.base < WHOLE_SIZE;
}

static int32_t key_of(uintptr_t address)
{
    return (int32_t)(address - jm_search_header_address());
}

static int copy_frame(jm_code_symbol *symbol)
{
    const jm_frame frame = jm_frame_at(symbol->frame);
    jm_writer writer = {0};
    jm_frame_write(&writer, &frame, false);
    if (writer.size > table.mapped - table.next_fde) {
        size_t size =
            jm_round_up(jm_max(writer.size, jm_min(table.mapped - TABLE_SIZE, LARGEST_PIECE)),
                        jitmem_page_size());
        int error = size > WHOLE_SIZE - table.mapped ? -EFBIG : map_new(table.mapped, size, NULL);
        if (error)
            return error;
        table.mapped += size;
    }
    uintptr_t start = table.base + table.next_fde;
    symbol->search_fde =
        key_of(start + jm_frame_write(&(jm_writer){jm_pointer(start), 0}, &frame, false));
    table.next_fde += writer.size;
    return 0;
}

/* Repeats the first count entries to fill size of them. */
static void spread(entry *entries, size_t count, size_t size)
{
    for (size_t index = count, end = size; index-- > 0;)
        for (size_t start = (size_t)((uint64_t)index * size / count); end > start;)
            entries[--end] = entries[index];
}

/* A new table of the symbols that live now. */
static int build(void)
{
    size_t capacity = table.capacity, count = 0;
    while (capacity < 4 * table.count && capacity < JM_SEARCH_ENTRIES)
        capacity *= 2;
    jm_pair *pairs = jm_heap_zeroed(2 * table.count, sizeof *pairs);
    entry *entries = jm_heap_zeroed(capacity, sizeof *entries);
    int error = pairs && entries ? 0 : -ENOMEM;
    for (const jm_list *node = symbols.previous; node != &symbols && !error;
         node = node->previous) {
        const jm_code_symbol *symbol = JM_OWNER(node, jm_code_symbol, in_search);
        pairs[count++] =
            (jm_pair){(uint32_t)key_of(symbol->node.key) ^ 1U << 31, (uintptr_t)symbol};
    }
    if (!error) {
        jm_sort(pairs, pairs + count, count);
        entries[0] = (entry){INT32_MIN, NO_FDE};
        for (size_t index = 0; index < count; index++) {
            const jm_code_symbol *symbol = jm_pointer(pairs[index].value);
            entries[1 + index] = (entry){key_of(symbol->node.key), symbol->search_fde};
        }
        spread(entries, 1 + count, capacity);
        error = map_new(0, capacity * sizeof *entries, entries);
    }
    table.capacity = error ? table.capacity : capacity;
    table.is_built |= !error;
    jm_heap_free(pairs);
    jm_heap_free(entries);
    return error;
}

/* The last entry whose key is not above key. */
static size_t place_of(const entry *entries, int32_t key)
{
    size_t place = 0;
    for (size_t step = table.capacity / 2; step > 0; step /= 2)
        place += entries[place + step].key <= key ? step : 0;
    return place;
}

static size_t count_distinct(const entry *entries, size_t size)
{
    size_t count = 1;
    for (size_t index = 1; index < size; index++)
        count += entries[index].key != entries[index - 1].key;
    return count;
}

/* A part may be full if it is the smallest, and half full if it is the whole. */
static bool insert(entry *entries, entry added)
{
    size_t place = place_of(entries, added.key), size = LEAST_SPREAD;
    const size_t levels = (size_t)__builtin_ctzll(table.capacity / LEAST_SPREAD);
    for (size_t level = 0; count_distinct(entries + jm_round_down(place, size), size) >=
                           size - size / 2 * level / levels;
         size *= 2)
        if (level++ == levels)
            return false;
    entries += jm_round_down(place, size);
    size_t count = 1, after = 0;
    for (size_t index = 1; index < size; index++)
        if (entries[index].key != entries[count - 1].key)
            entries[count++] = entries[index];
    while (after < count && entries[after].key <= added.key)
        after++;
    memmove(entries + after + 1, entries + after, (count - after) * sizeof *entries);
    entries[after] = added;
    spread(entries, count + 1, size);
    return true;
}

static int enter(const jm_code_symbol *symbol)
{
    entry *entries = jm_pointer(table.base);
    const entry added = {key_of(symbol->node.key), symbol->search_fde};
    const size_t cost = table.capacity * sizeof *entries;
    size_t place = place_of(entries, key_of(symbol->node.key + symbol->size - 1));
    const entry last = entries[place];
    bool is_reused = last.fde != NO_FDE &&
                     (last.key >= added.key ||
                      (int64_t)added.key - last.key <
                          (int64_t)jm_frame_at(jm_search_header_address() + (size_t)last.fde).size);
    if (is_reused && table.budget >= cost) {
        table.budget -= cost;
        return build();
    }
    if (last.key < added.key)
        return insert(entries, added) ? 0 : build();
    for (; place > 0 && entries[place].key >= added.key; place--)
        entries[place] = added;
    return 0;
}

int jm_search_add(jm_code_symbol *symbol)
{
    int error = table.count >= JM_SEARCH_ENTRIES / 4 * 3 / 2 ? -EFBIG
                : jm_output_is_ours(&table.output)           ? 0
                                                             : jm_search_prepare();
    if (!error && !table.base)
        error = reserve();
    if (error || (error = copy_frame(symbol)))
        return error;
    jm_list_push(&symbols, &symbol->in_search);
    table.count++;
    table.budget += BUDGET_PER_FUNCTION;
    return table.is_built ? enter(symbol) : build();
}

void jm_search_remove(jm_code_symbol *symbol)
{
    if (symbol->search_fde) {
        jm_list_remove(&symbol->in_search);
        table.count--;
    }
}
