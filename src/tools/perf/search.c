/*
 * A sorted table in a mapped file, followed by the FDEs. Only its first part is in use. Beyond that
 * a binary search looks only at powers of two, where it finds a key that sends it back.
 *
 * An entry is repeated to fill the room before the next, and an addition spreads out the smallest
 * part of the table that is not too dense. Old samples need the old table. So when an address is
 * used again, a new table is mapped in its place, as often as its share of the disk allows.
 *
 * Only the parts in use are mapped, since even inaccessible pages count toward RLIMIT_AS. The
 * others stay free because they lie far from where the kernel puts new mappings.
 */
#include "tools/perf/search.h"

#include "base/sort.h"
#include "dwarf/frames.h"
#include "tools/output.h"

/* Both count from the header, modulo 2 to the 32. */
typedef struct search_entry {
    int32_t key, fde;
} search_entry;

enum {
    TABLE_SIZE = JM_SEARCH_ENTRIES * sizeof(search_entry),
    TABLE_AND_FDES_SIZE = (sizeof(uintptr_t) > sizeof(uint32_t) ? 1024 : 128) * JM_MIB,
    NO_FDE = JM_SEARCH_HEADER_SIZE + TABLE_SIZE, /* a word of zeros */
    MOST_SEARCHED = JM_SEARCH_ENTRIES / 8 * 3,
    LEAST_SPREAD = 16,
    LARGEST_FDE_PIECE = 8 * JM_MIB,
    FIRST_DISK_SHARE = 16 * JM_MIB,
    DISK_SHARE_PER_FUNCTION = 512
};

static struct {
    jm_output output;
    size_t file_size;
    uintptr_t base;
    size_t capacity;         /* entries in use */
    size_t held;             /* the bytes from base on that are all mapped */
    size_t next_fde, mapped; /* from base */
    bool is_built;           /* in this file */
    size_t count;            /* of the symbols */
    size_t copies;           /* of FDEs, in the pieces that are mapped */
    uint64_t disk_share;     /* the bytes that new tables may still take */
} search_table;

static jm_list searched_symbols = JM_EMPTY_LIST(searched_symbols);

void jm_search_header_write(jm_writer *writer, uintptr_t distance, size_t count)
{
    /* With no encoding for the table, readers other than perf go through .eh_frame instead. */
    const unsigned char fixed[] = {1, JM_PE_RELATIVE | JM_PE_SIGNED_4, JM_PE_UNSIGNED_4,
                                   JM_PE_OMITTED};
    jm_put(writer, fixed, sizeof fixed);
    jm_put_fixed(writer, distance, sizeof(uint32_t));
    jm_put_fixed(writer, count, sizeof(uint32_t));
}

typedef struct zone_below {
    uint64_t low, high;
    uint64_t least_code; /* it serves only code from this address on */
    uint64_t next;       /* from low */
} zone_below;

static int reserve_in_zone(zone_below *zone, size_t size, uintptr_t *address)
{
    enum { TRIES = 24 };
    const uint64_t room = zone->high - zone->low;
    int error = -ENOMEM;
    for (unsigned tries = 0; error && tries < TRIES && size < room; tries++) {
        zone->next %= room - size;
        *address = (uintptr_t)(zone->low + zone->next);
        error = jm_map(address, size, JITMEM_NONE, JM_IF_FREE, JM_NO_FILE, 0);
        zone->next += (uint64_t)size << tries;
    }
    return error;
}

int jm_reserve_below(uintptr_t code, size_t size, uintptr_t *address)
{
    /* The second zone is what a program at a fixed address leaves free. */
    static zone_below zones[] = {{1ULL << 33, 1ULL << 35, 1ULL << 36, 0},
                                 {JM_LARGEST_PAGE, 4ULL * JM_MIB, 4ULL * JM_MIB, 0}};
    int error = -ENOMEM;
    for (size_t index = 0; index < sizeof zones / sizeof *zones && error; index++)
        if (code >= zones[index].least_code)
            error = reserve_in_zone(&zones[index], size, address);
    return error;
}

int jm_search_prepare(void)
{
    if (jm_output_is_ours(&search_table.output))
        return jm_output_prepare(&search_table.output);
    /* A child goes on reading the FDEs that it inherited, and writes to none of those pages. */
    search_table.file_size = 0;
    search_table.next_fde = search_table.mapped;
    search_table.is_built = false;
    search_table.disk_share = FIRST_DISK_SHARE;
    return jm_own_file_open(&search_table.output, "frames", JM_OUTPUT_TAKES_TURNS);
}

/* Unmaps the table, its signposts below a distance, and the FDEs. */
static void drop_table(size_t end_of_signposts)
{
    jm_drop(search_table.base, search_table.held);
    for (size_t distance = search_table.held; distance < end_of_signposts; distance *= 2)
        jm_drop(search_table.base + distance, jitmem_page_size());
    if (search_table.mapped)
        jm_drop(search_table.base + TABLE_SIZE, search_table.mapped - TABLE_SIZE);
    search_table.base = search_table.held = search_table.mapped = 0;
}

void jm_search_end(void)
{
    const bool is_unused = jm_output_is_ours(&search_table.output) && search_table.file_size == 0;
    jm_output_close(&search_table.output, is_unused);
    if (search_table.base)
        drop_table(TABLE_SIZE);
    memset(&search_table, 0, sizeof search_table);
}

/* Maps a new part of the file, which starts as bytes or as zeros, this far from the base. */
static int map_new_part(size_t distance, size_t size, const void *bytes)
{
    int error = jm_search_prepare();
    if (error)
        return error;
    const int file = search_table.output.file;
    const jm_placement placement = distance < search_table.held ? JM_REPLACE : JM_IF_FREE;
    uintptr_t address = search_table.base + distance;
    error = jm_file_grow(file, search_table.file_size, search_table.file_size + size, true);
    if (!error && bytes)
        error = jm_file_write(file, bytes, size, search_table.file_size);
    if (!error)
        error =
            jm_map_shared(&address, size, JM_READ_WRITE, placement, file, search_table.file_size);
    if (!error)
        search_table.file_size += size;
    return error;
}

/* Maps the pages that a search looks at beyond the entries in use, and the first for FDEs. */
static int map_signposts(void)
{
    const size_t page = jitmem_page_size();
    for (size_t distance = page; distance <= TABLE_SIZE; distance *= 2) {
        int error = map_new_part(distance, page, NULL);
        if (error) {
            drop_table(distance);
            return error;
        }
        search_entry *signpost = jm_pointer(search_table.base + distance);
        if (distance < TABLE_SIZE)
            *signpost = (search_entry){INT32_MAX, NO_FDE};
    }
    search_table.capacity = page / sizeof(search_entry);
    search_table.next_fde = TABLE_SIZE + sizeof(uintptr_t);
    search_table.mapped = TABLE_SIZE + page;
    return 0;
}

static int place_table(void)
{
    enum { FIRST_SHIFT = sizeof(uintptr_t) > sizeof(uint32_t) ? 35 : 29, LAST_SHIFT = 46 };
    int error = -ENOMEM;
    for (unsigned shift = FIRST_SHIFT;
         error && shift <= jm_min(LAST_SHIFT, 8 * sizeof(uintptr_t) - 1); shift++) {
        uintptr_t base = (uintptr_t)1 << shift;
        if (jm_map(&base, jitmem_page_size(), JITMEM_NONE, JM_IF_FREE, JM_NO_FILE, 0) != 0)
            continue;
        search_table.base = base;
        search_table.held = jitmem_page_size();
        error = map_signposts();
        if (error != -EEXIST)
            break;
    }
    return error;
}

/* Takes the addresses between the signposts, until the table may have size bytes. */
static int hold_table_addresses(size_t size)
{
    const size_t page = jitmem_page_size();
    for (; search_table.held < size; search_table.held *= 2) {
        uintptr_t gap = search_table.base + search_table.held + page;
        const size_t gap_size = search_table.held - page;
        int error = gap_size ? jm_map(&gap, gap_size, JITMEM_NONE, JM_IF_FREE, JM_NO_FILE, 0) : 0;
        if (error)
            return error;
    }
    return 0;
}

uintptr_t jm_search_header_address(void)
{
    return search_table.base - JM_SEARCH_HEADER_SIZE;
}

static int32_t key_of_address(uintptr_t address)
{
    return (int32_t)(address - jm_search_header_address());
}

static search_entry entry_of_symbol(const jm_code_symbol *symbol)
{
    return (search_entry){key_of_address(symbol->node.key), symbol->search_fde};
}

/* Each piece is as large as all before it, up to a limit. */
static int make_room_for_fde(size_t fde_size)
{
    if (fde_size <= search_table.mapped - search_table.next_fde)
        return 0;
    const size_t usual = jm_min(search_table.mapped - TABLE_SIZE, LARGEST_FDE_PIECE);
    const size_t size = jm_round_up(jm_max(fde_size, usual), jitmem_page_size());
    if (size > TABLE_AND_FDES_SIZE - search_table.mapped)
        return -EFBIG;
    int error = map_new_part(search_table.mapped, size, NULL);
    if (!error)
        search_table.mapped += size;
    return error;
}

static int copy_frame_to_search(jm_code_symbol *symbol)
{
    const jm_frame frame = jm_frame_at(symbol->frame);
    jm_writer measure = {0};
    jm_frame_write(&measure, &frame, false);
    int error = make_room_for_fde(measure.size);
    if (error)
        return error;
    const uintptr_t start = search_table.base + search_table.next_fde;
    const size_t fde_offset = jm_frame_write(&(jm_writer){jm_pointer(start), 0}, &frame, false);
    symbol->search_fde = key_of_address(start + fde_offset);
    search_table.next_fde += measure.size;
    search_table.copies++;
    return 0;
}

/* Once most FDEs are of functions that have gone, the others move to new pieces at the start. */
static void compact_fdes(void)
{
    enum { FEW_COPIES = 1024 };
    const size_t kept = TABLE_SIZE + jitmem_page_size();
    if (search_table.copies < 2 * search_table.count + FEW_COPIES)
        return;
    jm_drop(search_table.base + kept, search_table.mapped - kept);
    search_table.next_fde = search_table.mapped = kept;
    search_table.copies = 0;
    search_table.is_built = false;
    for (jm_list *node = searched_symbols.next; node != &searched_symbols; node = node->next) {
        jm_code_symbol *symbol = JM_OWNER(node, jm_code_symbol, in_search);
        if (copy_frame_to_search(symbol) != 0)
            symbol->search_fde = NO_FDE;
    }
}

/* Repeats the first count entries to fill size of them. */
static void spread_entries(search_entry *entries, size_t count, size_t size)
{
    size_t end = size;
    for (size_t index = count; index-- > 0;) {
        const size_t start = (size_t)((uint64_t)index * size / count);
        while (end > start)
            entries[--end] = entries[index];
    }
}

/* Sorts the live symbols' entries, after one for no symbol. pairs has room for twice as many. */
static void list_sorted_entries(search_entry *entries, jm_pair *pairs)
{
    const uint32_t sign = 1U << 31; /* the keys are signed, and jm_sort's are not */
    size_t count = 0;
    for (const jm_list *node = searched_symbols.previous; node != &searched_symbols;
         node = node->previous) {
        const jm_code_symbol *symbol = JM_OWNER(node, jm_code_symbol, in_search);
        const uint32_t key = (uint32_t)key_of_address(symbol->node.key);
        pairs[count++] = (jm_pair){key ^ sign, (uintptr_t)symbol};
    }
    jm_sort(pairs, pairs + count, count);
    entries[0] = (search_entry){INT32_MIN, NO_FDE};
    for (size_t index = 0; index < count; index++)
        entries[1 + index] = entry_of_symbol(jm_pointer(pairs[index].value));
}

/* Maps a new table of the symbols that live now. */
static int build_table(void)
{
    size_t capacity = search_table.capacity;
    while (capacity < 4 * search_table.count && capacity < JM_SEARCH_ENTRIES)
        capacity *= 2;
    jm_pair *pairs = jm_heap_zeroed(2 * search_table.count, sizeof *pairs);
    search_entry *entries = jm_heap_zeroed(capacity, sizeof *entries);
    int error = pairs && entries ? hold_table_addresses(capacity * sizeof *entries) : -ENOMEM;
    if (!error) {
        list_sorted_entries(entries, pairs);
        spread_entries(entries, 1 + search_table.count, capacity);
        error = map_new_part(0, capacity * sizeof *entries, entries);
    }
    jm_heap_free(pairs);
    jm_heap_free(entries);
    if (error)
        return error;
    search_table.capacity = capacity;
    search_table.is_built = true;
    return 0;
}

/* The index of the last entry whose key is not above key. */
static size_t floor_index(const search_entry *entries, int32_t key)
{
    size_t index = 0;
    for (size_t step = search_table.capacity / 2; step > 0; step /= 2)
        if (entries[index + step].key <= key)
            index += step;
    return index;
}

static size_t count_distinct(const search_entry *entries, size_t size)
{
    size_t count = 1;
    for (size_t index = 1; index < size; index++)
        count += entries[index].key != entries[index - 1].key;
    return count;
}

/*
 * The size of the smallest aligned part around an index that has room for one more entry, or 0. The
 * smallest parts may be full, and the whole table may be half full.
 */
static size_t roomy_part_size(const search_entry *entries, size_t index)
{
    const size_t levels = (size_t)__builtin_ctzll(search_table.capacity / LEAST_SPREAD);
    for (size_t level = 0; level <= levels; level++) {
        const size_t size = (size_t)LEAST_SPREAD << level;
        const size_t most = size - size / 2 * level / levels;
        if (count_distinct(entries + jm_round_down(index, size), size) < most)
            return size;
    }
    return 0;
}

/* Moves the distinct entries to the front, and returns their number. */
static size_t gather_entries(search_entry *entries, size_t size)
{
    size_t count = 1;
    for (size_t index = 1; index < size; index++)
        if (entries[index].key != entries[count - 1].key)
            entries[count++] = entries[index];
    return count;
}

/* False if the table is too full. */
static bool insert_entry(search_entry *entries, search_entry added)
{
    const size_t index = floor_index(entries, added.key);
    const size_t size = roomy_part_size(entries, index);
    if (size == 0)
        return false;
    search_entry *part = entries + jm_round_down(index, size);
    const size_t count = gather_entries(part, size);
    size_t below = 0;
    while (below < count && part[below].key <= added.key)
        below++;
    memmove(part + below + 1, part + below, (count - below) * sizeof *part);
    part[below] = added;
    spread_entries(part, count + 1, size);
    return true;
}

/* Whether an entry's function reaches up to a key, or starts above it. */
static bool reaches_key(search_entry old, int32_t key)
{
    if (old.fde == NO_FDE)
        return false;
    const jm_frame frame = jm_frame_at(jm_search_header_address() + (size_t)old.fde);
    return (int64_t)key - old.key < (int64_t)frame.size;
}

static int enter_symbol(const jm_code_symbol *symbol)
{
    search_entry *entries = jm_pointer(search_table.base);
    const search_entry added = entry_of_symbol(symbol);
    const size_t table_bytes = search_table.capacity * sizeof *entries;
    size_t last = floor_index(entries, key_of_address(jm_symbol_range(symbol).high - 1));
    if (search_table.disk_share >= table_bytes && reaches_key(entries[last], added.key)) {
        search_table.disk_share -= table_bytes;
        return build_table();
    }
    if (entries[last].key < added.key) {
        const bool has_fitted = insert_entry(entries, added);
        return has_fitted ? 0 : build_table();
    }
    for (; last > 0 && entries[last].key >= added.key; last--)
        entries[last] = added;
    return 0;
}

int jm_search_add(jm_code_symbol *symbol)
{
    if (search_table.count >= MOST_SEARCHED)
        return -EFBIG;
    int error = jm_output_is_ours(&search_table.output) ? 0 : jm_search_prepare();
    if (!error && !search_table.base)
        error = place_table();
    if (error)
        return error;
    compact_fdes();
    error = copy_frame_to_search(symbol);
    if (error)
        return error;
    jm_list_push(&searched_symbols, &symbol->in_search);
    search_table.count++;
    search_table.disk_share += DISK_SHARE_PER_FUNCTION;
    return search_table.is_built ? enter_symbol(symbol) : build_table();
}

void jm_search_remove(jm_code_symbol *symbol)
{
    if (symbol->search_fde) {
        jm_list_remove(&symbol->in_search);
        search_table.count--;
    }
}
