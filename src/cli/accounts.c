/*
 * Follows the library's own structures, by the offsets in the root's layout. A live process may be
 * changing them, and a core file may be damaged, so every step is paid for from a budget.
 */
#include "cli/accounts.h"

#include "backend.h"
#include "cli/details.h"
#include "code/format.h"

#include <fcntl.h>
#include <unistd.h>

enum { STEP_COST = 32, PURPOSES = 3 };

/* A mapper, or a pool's chunk. */
typedef struct holder {
    jm_node node;     /* first; its key is the address of the mapper, or of the chunk's code */
    account *account; /* of the mapper, or of the chunk's pool if that is the user's */
    uint64_t resident_bytes;
    const region *last_mapping; /* that was counted for the account */
} holder;

typedef struct survey {
    const target *target;
    listing *listing;
    uint16_t layout[JM_FIELDS];
    uint64_t budget;
    int page_table; /* /proc/PID/pagemap, or -1 */
    jm_node *mappers, *chunks;
} survey;

static bool take_step(survey *self, uint64_t cost)
{
    const bool can = cost <= self->budget;
    self->budget = can ? self->budget - cost : 0;
    self->listing->is_damaged |= !can;
    return can;
}

/* A pointer or a size_t. */
static uint64_t word_at(survey *self, uint64_t address)
{
    uint64_t value;
    self->listing->is_damaged |= !target_read_pointers(self->target, address, &value, 1);
    return value;
}

static uint64_t field_of(survey *self, uint64_t owner, jm_field field)
{
    return word_at(self, owner + self->layout[field]);
}

static bool flag_of(survey *self, uint64_t owner, jm_field field, size_t size)
{
    uint32_t value = 0;
    self->listing->is_damaged |=
        !target_read(self->target, owner + self->layout[field], &value, size);
    return value != 0;
}

static holder *holder_at(jm_node *tree, uint64_t address)
{
    return (holder *)jm_tree_find(tree, (uintptr_t)address);
}

/* NULL if the tree has the address already, so that the structures go in a circle. */
static holder *add_holder(survey *self, jm_node **tree, uint64_t address, account *owner)
{
    if (holder_at(*tree, address)) {
        self->listing->is_damaged = true;
        return NULL;
    }
    holder *added = arena_take(&self->listing->memory, sizeof *added);
    *added = (holder){.node.key = (uintptr_t)address, .account = owner};
    jm_tree_insert(tree, &added->node);
    return added;
}

/* The library's lists have the newest first. */
static account *push_account(survey *self, account **list)
{
    account *added = arena_take(&self->listing->memory, sizeof *added);
    added->next = *list;
    *list = added;
    return added;
}

/* This and read_pool return false if the list cannot be followed any further. */
static bool read_mapper(survey *self, uint64_t mapper, account **list)
{
    if (!take_step(self, STEP_COST))
        return false;
    holder *held = add_holder(self, &self->mappers, mapper, NULL);
    if (!held)
        return false;
    account *own = held->account = push_account(self, list);
    char name[JM_NAME_MOST] = "";
    target_read(self->target, mapper + self->layout[JM_MAPPER_NAME], name, sizeof name);
    own->name = keep_text(&self->listing->memory, jm_reader_of(name, sizeof name), JM_NAME_MOST);
    for (size_t purpose = 0; purpose < PURPOSES; purpose++)
        own->figures[LIVE_BYTES] +=
            field_of(self, mapper + purpose * self->target->word, JM_MAPPER_LIVE_BYTES);
    own->figures[FAILURES] = field_of(self, mapper, JM_MAPPER_FAILURES);
    own->figures[TOOL_FAILURES] = field_of(self, mapper, JM_MAPPER_TOOL_FAILURES);
    own->figures[UNNAMED_BLOCKS] = field_of(self, mapper, JM_MAPPER_UNNAMED_BLOCKS);
    return true;
}

typedef struct tally {
    uint64_t functions, bytes;
} tally;

static void add_tally(const survey *self, tally *sum, jm_reader pool, size_t offset)
{
    jm_take(&pool, offset);
    sum->functions += jm_read_fixed(&pool, self->target->word);
    sum->bytes += jm_read_fixed(&pool, self->target->word);
}

/*
 * A function may be added in a shard's tally and released in the pool's, so all are read at once.
 * One may be below zero, so the sums wrap as the target's numbers do.
 */
static tally sum_tallies(survey *self, uint64_t address)
{
    static unsigned char bytes[UINT16_MAX];
    const size_t word = self->target->word, own = self->layout[JM_POOL_TALLY];
    const size_t count = self->layout[JM_SHARD_COUNT], step = self->layout[JM_SHARD_SIZE];
    const size_t first = self->layout[JM_POOL_SHARD_TALLY];
    const size_t last = count ? first + (count - 1) * step : 0;
    const jm_reader pool = jm_reader_of(bytes, jm_min(jm_max(own, last) + 2 * word, sizeof bytes));
    tally sum = {0};
    if (!take_step(self, count + jm_bytes_left(&pool) / STEP_COST))
        return sum;
    if (!target_read(self->target, address, bytes, jm_bytes_left(&pool))) {
        self->listing->is_damaged = true;
        return sum;
    }
    add_tally(self, &sum, pool, own);
    for (size_t shard = 0; shard < count; shard++)
        add_tally(self, &sum, pool, first + shard * step);
    /* While a process runs, a release may be counted without its add. */
    const uint64_t sign = (uint64_t)1 << (8 * word - 1);
    return (tally){sum.functions & sign ? 0 : sum.functions & (sign - 1),
                   sum.bytes & sign ? 0 : sum.bytes & (sign - 1)};
}

static int by_functions(const void *one, const void *other)
{
    const tally *a = one, *b = other;
    return compare(a->functions, b->functions);
}

/* Even one read can be interrupted while the process goes on, so the median of a few is taken. */
static void read_tallies(survey *self, uint64_t pool, account *own)
{
    enum { READINGS = 3 };
    tally readings[READINGS];
    for (size_t index = 0; index < READINGS; index++)
        readings[index] = sum_tallies(self, pool);
    sort(readings, READINGS, sizeof *readings, by_functions);
    own->figures[FUNCTIONS] = readings[READINGS / 2].functions;
    own->figures[LIVE_BYTES] = readings[READINGS / 2].bytes;
}

static bool read_pool(survey *self, uint64_t pool)
{
    const holder *mapper = holder_at(self->mappers, field_of(self, pool, JM_POOL_MAPPER));
    if (!mapper || !take_step(self, sizeof(account)))
        return false;
    account *own = NULL;
    if (flag_of(self, pool, JM_POOL_IS_USERS, sizeof(bool))) {
        own = push_account(self, &mapper->account->pools);
        own->name = mapper->account->name;
        own->figures[FAILURES] = field_of(self, pool, JM_POOL_FAILURES);
        read_tallies(self, pool, own);
        mapper->account->figures[FUNCTIONS] += own->figures[FUNCTIONS];
    }
    for (uint64_t chunk = field_of(self, pool, JM_POOL_CHUNKS); chunk && take_step(self, STEP_COST);
         chunk = field_of(self, chunk, JM_CHUNK_NEXT)) {
        holder *held = add_holder(self, &self->chunks, field_of(self, chunk, JM_CHUNK_BASE), own);
        if (!held)
            return false;
        held->resident_bytes = field_of(self, chunk, JM_CHUNK_RESIDENT_BYTES);
    }
    return true;
}

/* How many of the listed functions start below address. */
static size_t functions_below(const listing *all, uint64_t address)
{
    size_t low = 0, high = all->count;
    while (low < high) {
        if (all->functions[(low + high) / 2].code.start < address)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low;
}

/* A block, and what it adds to its accounts. */
typedef struct block {
    uint64_t base, size, alias;
    uint64_t figures[POOL_FIGURES];
} block;

/* Blocks come by rising address, and neighbours may be one mapping. *last is the latest counted. */
static void count_mappings(survey *self, block *own, const region **last)
{
    const target *from = self->target;
    for (const region *next = target_region_from(from, own->base);
         next < from->regions + from->region_count && next->address < own->base + own->size &&
         take_step(self, 1);
         next++) {
        own->figures[MAPPINGS] += next != *last;
        *last = next;
        const uint64_t low = next->address > own->base ? next->address : own->base;
        const uint64_t end = next->address + next->stored, high = own->base + own->size;
        if (!from->is_live && end > low)
            own->figures[RESIDENT_BYTES] += (end < high ? end : high) - low;
    }
    own->figures[MAPPINGS] += own->alias != 0;
}

enum { PAGES_AT_ONCE = 4096 };

static void read_page_table(const survey *self, uint64_t address, size_t count, uint64_t *entries)
{
    const off_t offset = (off_t)(address / jitmem_page_size() * sizeof *entries);
    const size_t size = count * sizeof *entries;
    if (!address || pread(self->page_table, entries, size, offset) != (ssize_t)size)
        memset(entries, 0, size);
}

/* A dual mapping's page may be present in either view, and both views are this process's. */
static void count_pages(survey *self, block *own)
{
    enum { PRESENT_BIT = 63, EXCLUSIVE_BIT = 56 };
    static uint64_t running[PAGES_AT_ONCE], written[PAGES_AT_ONCE];
    const size_t page = jitmem_page_size();
    for (uint64_t done = 0; done < own->size && take_step(self, PAGES_AT_ONCE / 4);
         done += PAGES_AT_ONCE * (uint64_t)page) {
        const uint64_t left = (own->size - done) / page;
        const size_t count = left < PAGES_AT_ONCE ? (size_t)left : PAGES_AT_ONCE;
        read_page_table(self, own->base + done, count, running);
        read_page_table(self, own->alias ? own->alias + done : 0, count, written);
        for (size_t index = 0; index < count; index++) {
            if (!((running[index] | written[index]) >> PRESENT_BIT))
                continue;
            own->figures[RESIDENT_BYTES] += page;
            if (!own->alias && !(running[index] >> EXCLUSIVE_BIT & 1))
                own->figures[SHARED_BYTES] += page;
        }
    }
}

static void add_figures(account *sum, const block *own)
{
    for (size_t index = 0; index < POOL_FIGURES; index++)
        sum->figures[index] += own->figures[index];
}

static void read_block(survey *self, uint64_t address, holder *mapper, bool is_adopted)
{
    block own = {.base = word_at(self, address), .size = field_of(self, address, JM_BLOCK_SIZE)};
    const holder *chunk = holder_at(self->chunks, own.base);
    if (!chunk || !chunk->account)
        own.figures[FUNCTIONS] = functions_below(self->listing, own.base + own.size) -
                                 functions_below(self->listing, own.base);
    if (!is_adopted) {
        const uint64_t dual = field_of(self, address, JM_BLOCK_DUAL);
        own.alias = dual ? field_of(self, dual, JM_DUAL_ALIAS) : 0;
        count_mappings(self, &own, &mapper->last_mapping);
        if (chunk)
            own.figures[RESIDENT_BYTES] = chunk->resident_bytes;
        else if (self->page_table >= 0)
            count_pages(self, &own);
        if (dual && flag_of(self, dual, JM_DUAL_IS_FROZEN, sizeof(uint32_t)))
            own.figures[SHARED_BYTES] = own.figures[RESIDENT_BYTES];
    }
    add_figures(mapper->account, &own);
    if (chunk && chunk->account)
        add_figures(chunk->account, &own);
}

/* A block starts with its address, and its lower and its higher child. */
static void read_blocks(survey *self, holder *mapper, jm_field tree)
{
    enum { DEEPEST = 256 };
    const size_t word = self->target->word;
    uint64_t path[DEEPEST], next = field_of(self, mapper->node.key, tree);
    size_t depth = 0;
    while ((next || depth > 0) && take_step(self, depth < DEEPEST ? STEP_COST : UINT64_MAX)) {
        if (next) {
            path[depth++] = next;
            next = word_at(self, next + word);
        } else {
            read_block(self, path[--depth], mapper, tree == JM_MAPPER_ADOPTED);
            next = word_at(self, path[depth] + 2 * word);
        }
    }
}

static void read_root(survey *self, uint64_t address, account **list)
{
    const size_t word = self->target->word;
    const uint64_t mappers = root_mappers(self->target, address), pools = mappers + 2 * word;
    const uint64_t layout = root_switch(self->target, address) + sizeof(jm_switch);
    bool is_whole = target_read(self->target, layout, self->layout, sizeof self->layout);
    self->mappers = self->chunks = NULL;
    for (uint64_t link = word_at(self, mappers); is_whole && link != mappers;
         link = word_at(self, link))
        is_whole = read_mapper(self, link - self->layout[JM_MAPPER_LINK], list);
    for (uint64_t link = word_at(self, pools); is_whole && link != pools;
         link = word_at(self, link))
        is_whole = read_pool(self, link - self->layout[JM_POOL_LINK]);
    self->listing->is_damaged |= !is_whole;
    while (self->mappers) {
        holder *mapper = (holder *)self->mappers;
        jm_tree_remove(&self->mappers, &mapper->node);
        read_blocks(self, mapper, JM_MAPPER_BLOCKS);
        read_blocks(self, mapper, JM_MAPPER_ADOPTED);
    }
}

static accounts read_once(const target *from)
{
    accounts all = {.functions = records_list(from, false)};
    survey self = {.target = from,
                   .listing = &all.functions,
                   .budget = from->budget,
                   .page_table = from->is_live ? target_open_file(from, "pagemap", O_RDONLY) : -1};
    for (size_t index = from->root_count; index-- > 0 && !all.functions.is_too_large;)
        read_root(&self, from->roots[index].address, &all.mappers);
    if (self.page_table >= 0)
        close(self.page_table);
    return all;
}

accounts accounts_read(const target *from)
{
    enum { TRIES = 10 };
    accounts all = read_once(from);
    for (size_t tries = 1; tries < TRIES && from->is_live && all.functions.is_damaged; tries++) {
        listing_free(&all.functions);
        all = read_once(from);
    }
    return all;
}
