/*
 * A copy of a slab is not made at one moment, so each is read twice. A record counts if both copies
 * have it in the same place, and the copies are made again if their rows of records disagree.
 */
#include "cli/records.h"

#include "backend.h"
#include "cli/details.h"
#include "code/format.h"

#include <stdlib.h>

enum { WORD = sizeof(uint32_t), TRIES = 200, HEADER_WORDS = sizeof(jm_slab_header) / WORD };

typedef struct slab {
    uint64_t address, slot;
} slab;

/* One look at all records. */
typedef struct pass {
    const target *target;
    bool wants_details;
    uint64_t budget;
    slab *slabs; /* by address */
    size_t slab_count;
    listing *listing;
    uint64_t copied_address, copied_size; /* of the slab whose records are being listed */
} pass;

/* The two copies of the latest slab. */
static uint32_t first[JM_MOST_SLAB_WORDS], second[JM_MOST_SLAB_WORDS];

/* A budget below the limit is a core file's, whose records need more only if they are damaged. */
static bool spend(pass *self, uint64_t size)
{
    const bool can = size <= self->budget;
    self->budget = can ? self->budget - size : 0;
    if (!can && self->target->budget == MOST_RECORD_BYTES)
        self->listing->is_too_large = true;
    else if (!can)
        self->listing->is_damaged = true;
    return can;
}

static int by_address(const void *one, const void *other)
{
    const slab *a = one, *b = other;
    return compare(a->address, b->address);
}

static void list_page(pass *self, uint64_t page)
{
    uint64_t slabs[JM_PAGE_SLOTS];
    self->listing->is_damaged |= !target_read_pointers(self->target, page, slabs, JM_PAGE_SLOTS);
    for (size_t index = 0; index < JM_PAGE_SLOTS; index++)
        if (slabs[index] && self->slab_count < (size_t)JM_DIRECTORY_PAGES * JM_PAGE_SLOTS) {
            self->slabs = grow(self->slabs, self->slab_count, sizeof *self->slabs);
            self->slabs[self->slab_count++] =
                (slab){.address = slabs[index], .slot = page + index * self->target->word};
        }
}

static void list_slabs(pass *self)
{
    const target *from = self->target;
    bool is_there = true;
    for (size_t root = 0; root < from->root_count; root++) {
        uint64_t pages[JM_DIRECTORY_PAGES];
        is_there &=
            target_read_pointers(from, from->roots[root].directory, pages, JM_DIRECTORY_PAGES);
        for (size_t index = 0; index < JM_DIRECTORY_PAGES; index++)
            if (pages[index])
                list_page(self, pages[index]);
    }
    sort(self->slabs, self->slab_count, sizeof *self->slabs, by_address);
    size_t kept = 0;
    for (size_t index = 0; index < self->slab_count; index++)
        if (!kept || self->slabs[index].address != self->slabs[kept - 1].address)
            self->slabs[kept++] = self->slabs[index];
    self->listing->is_damaged |= kept < self->slab_count || !is_there;
    self->slab_count = kept;
}

static bool read_header(const pass *self, uint64_t address, jm_slab_header *header)
{
    return target_read(self->target, address, header, sizeof *header) &&
           header->mark == JM_SLAB_MARK && header->first_record > HEADER_WORDS &&
           header->first_record <= header->word_count && header->word_count <= JM_MOST_SLAB_WORDS;
}

/* Takes the size of all slabs from the budget, before any is read. */
static bool afford_slabs(pass *self)
{
    jm_slab_header header;
    for (size_t index = 0; index < self->slab_count; index++)
        if (read_header(self, self->slabs[index].address, &header) &&
            !spend(self, header.word_count * (uint64_t)WORD))
            return false;
    return true;
}

static uint64_t wide(const uint32_t *words)
{
    return words[0] | (uint64_t)words[1] << 32;
}

static bool is_whole(const uint32_t *record, size_t room)
{
    size_t size = jm_state_words(*record);
    unsigned kind = jm_state_kind(*record);
    return size > 0 && size <= room && (kind == JM_FREE_RECORD || size >= jm_kind_words(kind));
}

/* Whether the record at a place is a function, and the same in both copies. */
static bool is_steady(size_t place, size_t end)
{
    const uint32_t *record = first + place;
    return is_whole(record, end - place) && jm_state_kind(*record) != JM_FREE_RECORD &&
           memcmp(record, second + place, jm_state_words(*record) * WORD) == 0;
}

static bool rows_agree(const jm_slab_header *header)
{
    const size_t end = header->word_count;
    for (size_t a = header->first_record, b = a; a < end || b < end;) {
        size_t *behind = a <= b ? &a : &b;
        const uint32_t *record = (a <= b ? first : second) + *behind;
        bool is_function = is_steady(*behind, end);
        if (!is_whole(record, end - *behind) || (is_function && a != b))
            return false;
        if (is_function) {
            uint64_t size = wide(record + JM_SIZE_WORD), start = wide(record + JM_START_WORD);
            if (size == 0 || (uintptr_t)(start + size) < start || (uintptr_t)size != size)
                return false;
        }
        if (a == b && !is_whole(second + b, end - b))
            return false;
        b += a == b ? jm_state_words(second[b]) : 0;
        *behind += jm_state_words(*record);
    }
    return true;
}

static bool is_listed(const pass *self, const slab *listed)
{
    uint64_t address;
    return target_read_pointers(self->target, listed->slot, &address, 1) &&
           address == listed->address;
}

/* False if the copies cannot be trusted. */
static bool copy_twice(const pass *self, uint64_t address, jm_slab_header *header)
{
    if (!read_header(self, address, header))
        return false;
    const size_t size = header->word_count * (size_t)WORD;
    if (!target_read(self->target, address, first, size))
        return false;
    if (!target_read(self->target, address, second, size))
        return false;
    return memcmp(header, second, offsetof(jm_slab_header, additions)) == 0 && rows_agree(header);
}

static bool copy_slab(pass *self, const slab *listed, jm_slab_header *header)
{
    /* All damaged slabs together get no more tries than one has. */
    const size_t most = self->target->is_live && !self->listing->is_damaged ? TRIES : 1;
    for (size_t tries = 0; tries < most; tries++) {
        if (copy_twice(self, listed->address, header))
            return true;
        if (!is_listed(self, listed))
            return false;
    }
    self->listing->is_damaged = true;
    return false;
}

/*
 * Most details lie in the slab, after their record. Those of a steady record are whole in the first
 * copy, where they were read between the record's two readings.
 */
static bool read_details(const pass *self, uint64_t address, void *bytes, size_t size)
{
    const uint64_t offset = address - self->copied_address;
    if (offset > self->copied_size || size > self->copied_size - offset)
        return target_read(self->target, address, bytes, size);
    memcpy(bytes, (const char *)first + offset, size);
    return true;
}

/* A length of 32 bits and then that many bytes, which are the caller's to free. */
static jm_reader fetch(pass *self, uint64_t address)
{
    uint32_t size;
    if (!read_details(self, address, &size, sizeof size) || size > JM_LARGEST_LINES)
        return (jm_reader){.has_failed = true};
    if (!spend(self, size))
        return (jm_reader){.has_failed = true};
    unsigned char *copy = needed(malloc(size + 1));
    if (read_details(self, address + sizeof size, copy, size))
        return jm_reader_of(copy, size);
    free(copy);
    return (jm_reader){.has_failed = true};
}

static void free_fetched(jm_reader fetched)
{
    free(jm_pointer((uintptr_t)fetched.next));
}

static uintptr_t fetch_frame(pass *self, uint64_t address, uintptr_t start)
{
    const jm_reader fde = fetch(self, address);
    jm_reader rest = fde;
    const uint64_t distance = jm_read_fixed(&rest, WORD);
    const jm_reader cie = distance ? fetch(self, address + WORD - distance) : (jm_reader){0};
    jm_frame frame;
    const bool is_right = jm_cie_read(cie, &frame.cie) &&
                          jm_fde_read(rest, (uintptr_t)address + WORD + WORD, &frame) &&
                          frame.start == start;
    const uintptr_t copy = is_right ? keep_frame(&self->listing->memory, &frame) : 0;
    free_fetched(fde);
    free_fetched(cie);
    return copy;
}

static void fetch_details(pass *self, const uint32_t *record, jm_description *code)
{
    const uint64_t frame = wide(record + JM_FRAME_WORD), lines = wide(record + JM_LINES_WORD);
    bool is_right = true;
    if (frame) {
        code->frame = fetch_frame(self, frame, code->start);
        is_right = code->frame != 0;
    }
    if (lines) {
        const jm_reader rows = fetch(self, lines);
        is_right &= keep_lines(&self->listing->memory, rows, code);
        free_fetched(rows);
    }
    /* In a live process the function may just have been released. */
    self->listing->is_damaged |= !is_right && !self->target->is_live;
}

static void add_function(listing *all, function found)
{
    all->functions = grow(all->functions, all->count, sizeof found);
    all->functions[all->count++] = found;
}

/* NULL if they cannot be read. They are the caller's to free. */
static uint32_t *fetch_words(pass *self, uint64_t address, size_t count)
{
    if (count > SIZE_MAX / WORD || !spend(self, count * (uint64_t)WORD))
        return NULL;
    uint32_t *words = needed(malloc(count * WORD + 1));
    if (target_read(self->target, address, words, count * WORD))
        return words;
    free(words);
    return NULL;
}

/* Whether the target still has a record of the latest slab. */
static bool is_still_there(const pass *self, const uint32_t *record)
{
    uint32_t now[JM_CHUNK_WORDS];
    const uint64_t address = self->copied_address + (size_t)(record - first) * WORD;
    return target_read(self->target, address, now, sizeof now) &&
           memcmp(now, record, sizeof now) == 0;
}

/* Lists the functions of a chunk that have the chunk's name. */
static void list_tags(pass *self, const uint32_t *record, function chunk)
{
    enum { LARGEST_SHIFT = 30, COST = 8 /* of each function, beside its tag */ };
    const unsigned shift = record[JM_SHIFT_WORD];
    const size_t count = shift <= LARGEST_SHIFT ? chunk.code.size >> shift : 0;
    /* The pool clears a dead function's tag before its bit, so the bits are read first. */
    uint32_t *dead = fetch_words(self, wide(record + JM_DEAD_WORD),
                                 (count + JM_DEAD_WORD_BITS - 1) / JM_DEAD_WORD_BITS);
    uint32_t *tags = fetch_words(self, wide(record + JM_TAGS_WORD), count);
    const bool is_read = count && tags && dead && is_still_there(self, record);
    /* In a live process the chunk may just have been given back. */
    self->listing->is_damaged |= !is_read && !self->target->is_live;
    for (size_t granule = 0; is_read && granule < count; granule++) {
        const bool is_dead = dead[granule / JM_DEAD_WORD_BITS] >> granule % JM_DEAD_WORD_BITS & 1;
        if (tags[granule] == 0 || tags[granule] & JM_TAG_NAMED || is_dead)
            continue;
        if (!spend(self, COST))
            break;
        function found = chunk;
        found.code.start += granule << shift;
        found.code.size = jm_min(tags[granule], chunk.code.size - (granule << shift));
        add_function(self->listing, found);
    }
    free(tags);
    free(dead);
}

static void list_record(pass *self, const uint32_t *record, const char *mapper)
{
    listing *all = self->listing;
    const size_t fixed = jm_kind_words(jm_state_kind(*record));
    const jm_reader name = jm_reader_of(record + fixed, (jm_state_words(*record) - fixed) * WORD);
    function found = {.code = {.start = (uintptr_t)wide(record + JM_START_WORD),
                               .size = (size_t)wide(record + JM_SIZE_WORD),
                               .name = keep_text(&all->memory, name, JM_LONGEST_SYMBOL)},
                      .mapper = mapper};
    if (fixed == JM_DESCRIBED_WORDS && self->wants_details && self->target->is_like_ours)
        fetch_details(self, record, &found.code);
    if (jm_state_kind(*record) == JM_CHUNK_RECORD)
        list_tags(self, record, found);
    else
        add_function(all, found);
}

static void list_slab(pass *self, const slab *listed)
{
    jm_slab_header header;
    if (!copy_slab(self, listed, &header))
        return;
    self->copied_address = listed->address;
    self->copied_size = header.word_count * (uint64_t)WORD;
    const jm_reader name =
        jm_reader_of(first + HEADER_WORDS, (size_t)(header.first_record - HEADER_WORDS) * WORD);
    const char *mapper = keep_text(&self->listing->memory, name, JM_NAME_MOST);
    for (size_t place = header.first_record; place < header.word_count;
         place += jm_state_words(first[place]))
        if (is_steady(place, header.word_count))
            list_record(self, first + place, mapper);
}

static listing list_once(const target *from, bool wants_details)
{
    listing all = {0};
    pass self = {from, wants_details, from->budget, .listing = &all};
    list_slabs(&self);
    if (afford_slabs(&self))
        for (size_t index = 0; index < self.slab_count && !all.is_too_large; index++)
            list_slab(&self, &self.slabs[index]);
    free(self.slabs);
    return all;
}

static int by_start(const void *one, const void *other)
{
    const function *a = one, *b = other;
    return compare(a->code.start, b->code.start);
}

listing records_list(const target *from, bool wants_details)
{
    enum { PASSES = 3 }; /* a part of the directory may have been freed under us */
    listing all = list_once(from, wants_details);
    for (size_t done = 1; done < PASSES && from->is_live && all.is_damaged && !all.is_too_large;
         done++) {
        listing_free(&all);
        all = list_once(from, wants_details);
    }
    sort(all.functions, all.count, sizeof *all.functions, by_start);
    /* Two functions overlap if one took the other's place while they were being read. */
    size_t kept = 0;
    for (size_t index = 0; index < all.count; index++) {
        const jm_description *last = kept ? &all.functions[kept - 1].code : NULL;
        if (!last || all.functions[index].code.start - last->start >= last->size)
            all.functions[kept++] = all.functions[index];
    }
    all.is_damaged |= kept < all.count && !from->is_live;
    all.count = kept;
    return all;
}

void listing_free(listing *self)
{
    free(self->functions);
    arena_free(&self->memory);
}

int fail_too_large(const target *from)
{
    return fail("cannot read the records of ", from->name,
                "their names, frames and lines pass the limit of 1 GiB");
}

int fail_damaged(const target *from)
{
    return fail("the list is incomplete for ", from->name,
                from->is_live ? "some of its records are damaged, or it has ended"
                              : "some of its records are damaged, or the file is cut short");
}
