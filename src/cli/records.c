/*
 * A copy of a slab is not made at one moment, so each is read twice. A record counts if both copies
 * have it in the same place, and the copies are made again if their rows of records disagree.
 */
#include "cli/records.h"

#include "backend.h"
#include "base/text.h"
#include "cli/cli.h"
#include "dwarf/frames.h"

#include <stdlib.h>

enum { WORD = sizeof(uint32_t), TRIES = 200, HEADER_WORDS = sizeof(jm_slab_header) / WORD };

/* The two copies of the latest slab. */
static uint32_t first[JM_MOST_SLAB_WORDS], second[JM_MOST_SLAB_WORDS];
static const char *mapper;

/* Memory that lasts. */
static void *keep(size_t size)
{
    static struct block {
        struct block *older;
        size_t used, size;
    } * block;
    size = jm_round_up(size, sizeof(uintptr_t));
    if (!block || size > block->size - block->used) {
        struct block *older = block;
        block = needed(calloc(1, sizeof *block + jm_max(size, JM_MIB)));
        *block = (struct block){older, 0, jm_max(size, JM_MIB)};
    }
    block->used += size;
    return (char *)(block + 1) + block->used - size;
}

static const char *keep_text(const uint32_t *words, size_t count, size_t longest)
{
    static char raw[JM_LONGEST_SYMBOL + JM_LONGEST_CHARACTER];
    size_t length = jm_min(count * WORD, sizeof raw - 1);
    memcpy(raw, words, length);
    raw[length] = '\0';
    size_t capacity = jm_min(strlen(raw), longest) + 1;
    char *clean = keep(capacity);
    jm_text_clean(clean, capacity, raw, "");
    return clean;
}

static bool spend(pass *self, uint64_t size)
{
    bool can = size <= self->budget;
    self->budget = can ? self->budget - size : 0;
    self->is_damaged |= !can;
    return can;
}

static bool read_pointers(const target *from, uint64_t address, uint64_t *pointers, size_t count)
{
    unsigned char bytes[JM_PAGE_SLOTS * sizeof *pointers];
    bool is_read = target_read(from, address, bytes, count * from->word);
    jm_reader rest = jm_reader_of(bytes, count * from->word);
    for (size_t index = 0; index < count; index++)
        pointers[index] = is_read ? jm_read_fixed(&rest, from->word) : 0;
    return is_read;
}

static int by_address(const void *one, const void *other)
{
    const slab *a = one, *b = other;
    return (a->address > b->address) - (a->address < b->address);
}

static void list_page(pass *self, uint64_t page)
{
    uint64_t slabs[JM_PAGE_SLOTS];
    self->is_damaged |= !read_pointers(self->target, page, slabs, JM_PAGE_SLOTS);
    for (size_t index = 0; index < JM_PAGE_SLOTS; index++)
        if (slabs[index] && self->slab_count < (size_t)JM_DIRECTORY_PAGES * JM_PAGE_SLOTS) {
            self->slabs = grow(self->slabs, self->slab_count, sizeof *self->slabs);
            self->slabs[self->slab_count++] =
                (slab){.address = slabs[index], .slot = page + index * self->target->word};
        }
}

bool pass_begin(pass *self, const target *from, bool wants_details)
{
    _Static_assert(JM_DIRECTORY_PAGES <= JM_PAGE_SLOTS, "read_pointers has room for a page");
    *self = (pass){.target = from, .wants_details = wants_details, .budget = from->budget};
    bool is_there = true;
    for (size_t root = 0; root < from->root_count; root++) {
        uint64_t pages[JM_DIRECTORY_PAGES];
        is_there &= read_pointers(from, from->directories[root], pages, JM_DIRECTORY_PAGES);
        for (size_t index = 0; index < JM_DIRECTORY_PAGES; index++)
            if (pages[index])
                list_page(self, pages[index]);
    }
    if (self->slab_count)
        qsort(self->slabs, self->slab_count, sizeof *self->slabs, by_address);
    size_t kept = 0;
    for (size_t index = 0; index < self->slab_count; index++)
        if (!kept || self->slabs[index].address != self->slabs[kept - 1].address)
            self->slabs[kept++] = self->slabs[index];
    self->is_damaged |= kept < self->slab_count || !is_there;
    self->slab_count = kept;
    return is_there;
}

static bool read_header(const pass *self, uint64_t address, jm_slab_header *header)
{
    return target_read(self->target, address, header, sizeof *header) &&
           header->mark == JM_SLAB_MARK && header->first_record > HEADER_WORDS &&
           header->first_record <= header->word_count && header->word_count <= JM_MOST_SLAB_WORDS;
}

bool slab_is_unchanged(const pass *self, const slab *known)
{
    jm_slab_header header;
    return read_header(self, known->address, &header) && header.birth == known->birth &&
           header.additions == known->additions && header.live == known->live;
}

static uint64_t wide(const uint32_t *words)
{
    return words[0] | (uint64_t)words[1] << 32;
}

static bool is_whole(const uint32_t *record, size_t room)
{
    size_t size = jm_state_words(*record);
    unsigned kind = jm_state_kind(*record);
    return size > 0 && size <= room &&
           (kind == JM_FREE_RECORD || (kind <= JM_DESCRIBED_RECORD && size >= jm_kind_words(kind)));
}

/* Whether it is a function, and the same in both copies. */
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
    return read_pointers(self->target, listed->slot, &address, 1) && address == listed->address;
}

static bool copy_slab(pass *self, const slab *listed, jm_slab_header *header)
{
    /* All damaged slabs together get no more tries than one has. */
    for (size_t tries = self->target->is_live && !self->is_damaged ? TRIES : 1; tries > 0;
         tries--) {
        if (read_header(self, listed->address, header)) {
            size_t size = header->word_count * (size_t)WORD;
            if (!spend(self, size))
                return false;
            if (target_read(self->target, listed->address, first, size) &&
                target_read(self->target, listed->address, second, size) &&
                memcmp(header, second, offsetof(jm_slab_header, additions)) == 0 &&
                rows_agree(header))
                return true;
        }
        if (!is_listed(self, listed))
            return false;
    }
    self->is_damaged = true;
    return false;
}

bool slab_read(pass *self, slab *listed, slab_visitor *visitor)
{
    jm_slab_header header;
    if (!copy_slab(self, listed, &header))
        return false;
    listed->birth = header.birth;
    listed->additions = header.additions;
    listed->live = header.live;
    mapper = NULL;
    for (uint32_t place = header.first_record; place < header.word_count;
         place += (uint32_t)jm_state_words(first[place]))
        if (is_steady(place, header.word_count))
            visitor->visit(
                visitor,
                &(function){.code = {.start = (uintptr_t)wide(first + place + JM_START_WORD),
                                     .size = (size_t)wide(first + place + JM_SIZE_WORD)},
                            .place = place,
                            .state = first[place]});
    return true;
}

/* A length of 32 bits and then that many bytes, on the heap; NULL if they cannot be had. */
static jm_lines *fetch(pass *self, uint64_t address)
{
    uint32_t size;
    if (!target_read(self->target, address, &size, sizeof size) || size > JM_LARGEST_LINES ||
        !spend(self, size))
        return NULL;
    jm_lines *copy = needed(malloc(sizeof *copy + size));
    copy->size = size;
    if (target_read(self->target, address + sizeof size, copy + 1, size))
        return copy;
    free(copy);
    return NULL;
}

static uintptr_t copy_frame(pass *self, uint64_t address, uintptr_t start)
{
    jm_lines *fde = fetch(self, address);
    jm_reader rest = fde ? jm_reader_of(fde + 1, fde->size) : (jm_reader){0};
    uint64_t distance = jm_read_fixed(&rest, WORD);
    jm_lines *cie = distance ? fetch(self, address + WORD - distance) : NULL;
    jm_frame frame;
    uintptr_t copy = 0;
    if (cie && jm_cie_read(jm_reader_of(cie + 1, cie->size), &frame.cie) &&
        jm_fde_read(rest, (uintptr_t)address + WORD + WORD, &frame) && frame.start == start) {
        jm_writer writer = {0};
        jm_frame_write(&writer, &frame, false);
        writer = (jm_writer){keep(writer.size), 0};
        copy = (uintptr_t)writer.bytes + jm_frame_write(&writer, &frame, false);
    }
    free(fde);
    free(cie);
    return copy;
}

/* They are checked and cleaned as the library does when it gets them. */
static const jm_lines *copy_lines(pass *self, uint64_t address, size_t size)
{
    jm_lines *raw = fetch(self, address);
    jitmem_line *lines = NULL;
    size_t count = 0;
    jm_row_reader rows = jm_rows_of(raw);
    for (; jm_rows_next(&rows); count++) {
        lines = grow(lines, count, sizeof *lines);
        lines[count] = rows.row;
    }
    jm_writer writer = {0};
    if (raw && !rows.rest.has_failed && jm_lines_write(&writer, lines, count, size) == 0) {
        writer = (jm_writer){keep(writer.size), 0};
        jm_lines_write(&writer, lines, count, size);
    }
    free(raw);
    free(lines);
    return (const jm_lines *)writer.bytes;
}

void function_complete(pass *self, function *found)
{
    const uint32_t *record = first + found->place;
    const size_t fixed = jm_kind_words(jm_state_kind(found->state));
    jm_slab_header header;
    memcpy(&header, first, sizeof header);
    if (!mapper)
        mapper = keep_text(first + HEADER_WORDS,
                           jm_min(jm_max(header.first_record, HEADER_WORDS), found->place) -
                               HEADER_WORDS,
                           JM_NAME_MOST);
    found->mapper = mapper;
    found->code.name =
        keep_text(record + fixed, jm_state_words(found->state) - fixed, JM_LONGEST_SYMBOL);
    if (fixed != JM_DESCRIBED_WORDS || !self->wants_details || !self->target->is_like_ours)
        return;
    uint64_t frame = wide(record + JM_FRAME_WORD), lines = wide(record + JM_LINES_WORD);
    found->code.frame = frame ? copy_frame(self, frame, found->code.start) : 0;
    const jm_lines *copy = lines ? copy_lines(self, lines, found->code.size) : NULL;
    found->code.lines = copy && copy->size ? copy : NULL;
    /* In a live process the function may just have been released. */
    self->is_damaged |=
        !self->target->is_live && ((frame && !found->code.frame) || (lines && !copy));
}
