/* Slabs, their directory, and the records in them. */
#include "code/slabs.h"

#include "base/bytes.h"
#include "base/text.h"
#include "code/banks.h"
#include "code/root.h"
#include "code/tags.h"

enum {
    WORD = sizeof(uint32_t),
    LEAST_SLAB_WORDS = 64,
    SLOTS = JM_DIRECTORY_PAGES * JM_PAGE_SLOTS,
    HELD = 1 << 30, /* is added to a slab's live words while a cursor has it */
    /* Room that holds the details of the record before it. To other readers it is free room. */
    HOLDS_DETAILS = 1 << JM_SERIAL_SHIFT,
    DETAILS_ALIGNMENT = 2 * WORD,
    /* Names are cleaned when they are read, which needs the whole of the last character. */
    SPARE_BYTES = JM_LONGEST_CHARACTER - 1
};

/* A slab is followed by its header and its records. */
typedef struct jm_slab {
    jm_list on_shelf; /* first, so that leak checkers see a pointer to its start */
    jm_deferred deferred;
    jm_shelf *shelf;
    jm_bank *bank; /* NULL if it is on the heap */
    uint32_t slot;
    atomic_uint is_reusable;
} slab;

enum { MOST_WORDS = (JM_LARGEST_SLAB - sizeof(slab)) / WORD };

typedef struct directory_page {
    jm_directory_page shown;                     /* first; to readers */
    jm_slab_header *_Atomic held[JM_PAGE_SLOTS]; /* those and the hidden slabs */
    jm_deferred deferred;
    size_t count;
} directory_page;

static size_t lowest_free; /* no slot below it is */

static jm_slab_header *header_of(slab *self)
{
    return (jm_slab_header *)(self + 1);
}

static _Atomic uint32_t *words_of(jm_slab_header *header)
{
    return (_Atomic uint32_t *)header;
}

static directory_page *page_of_slot(size_t slot)
{
    return (directory_page *)jm_directory[slot / JM_PAGE_SLOTS];
}

static jm_slab_header *held_in(size_t slot)
{
    const directory_page *page = page_of_slot(slot);
    return page ? page->held[slot % JM_PAGE_SLOTS] : NULL;
}

static jm_slab_header *shown_in(size_t slot)
{
    const directory_page *page = page_of_slot(slot);
    return page ? page->shown.slabs[slot % JM_PAGE_SLOTS] : NULL;
}

static uint32_t load_word(const _Atomic uint32_t *word)
{
    return atomic_load_explicit(word, memory_order_acquire);
}

static void store_word(_Atomic uint32_t *word, size_t value)
{
    atomic_store_explicit(word, (uint32_t)value, memory_order_release);
}

static uintptr_t load_wide(const _Atomic uint32_t *words)
{
    return (uintptr_t)(load_word(words) | (uint64_t)load_word(words + 1) << 32);
}

static void store_wide(_Atomic uint32_t *words, uint64_t value)
{
    store_word(words, (uint32_t)value);
    store_word(words + 1, (uint32_t)(value >> 32));
}

/* Filling a slab that has less room would be mostly searching. */
static bool is_roomy(const jm_slab_header *header, uint32_t live)
{
    return live <= (uint32_t)(header->word_count - header->first_record) / 4 * 3;
}

/* Moves on to the next run of free records that is large enough. */
static bool find_run(jm_cursor *cursor, size_t size)
{
    jm_slab_header *header = header_of(cursor->slab);
    _Atomic uint32_t *words = words_of(header);
    size_t next = cursor->next, end = cursor->end;
    while (end < header->word_count) {
        uint32_t state = load_word(&words[end]);
        bool is_live = state != jm_state_words(state);
        if (is_live && end - next >= size)
            break;
        end += jm_state_words(state);
        next = is_live ? end : next;
    }
    cursor->next = (uint16_t)next;
    cursor->end = (uint16_t)end;
    if (next < end)
        store_word(&words[next], end - next);
    return end - next >= size;
}

static bool find_words(jm_cursor *cursor, size_t size)
{
    if (!cursor->slab)
        return false;
    if (find_run(cursor, size))
        return true;
    jm_slab_header *header = header_of(cursor->slab);
    uint32_t live = atomic_fetch_add(&header->live, cursor->added) + cursor->added - HELD;
    *cursor = (jm_cursor){cursor->slab, header->first_record, header->first_record, 0};
    return is_roomy(header, live) && find_run(cursor, size);
}

static unsigned kind_of(const jm_description *function)
{
    if (function->tags)
        return JM_CHUNK_RECORD;
    return function->frame || function->lines ? JM_DESCRIBED_RECORD : JM_PLAIN_RECORD;
}

static size_t length_of(const jm_description *function)
{
    return function->name ? strnlen(function->name, JM_LONGEST_SYMBOL + SPARE_BYTES) : 0;
}

static size_t words_for(unsigned kind, size_t length)
{
    return jm_kind_words(kind) + (length + WORD - 1) / WORD;
}

/* The room of the details has a word of state, and one of padding before or after them. */
static size_t words_of_details(const jm_description *function)
{
    return function->details_size ? 2 + (function->details_size + WORD - 1) / WORD : 0;
}

/* Of the room that follows a live record, or 0. */
static size_t words_after_record(const jm_slab_header *header, const _Atomic uint32_t *record,
                                 uint32_t state)
{
    const _Atomic uint32_t *next = record + jm_state_words(state);
    bool is_last = next == (const _Atomic uint32_t *)header + header->word_count;
    if (jm_state_kind(state) != JM_DESCRIBED_RECORD || is_last)
        return 0;
    uint32_t next_state = load_word(next);
    return next_state - jm_state_words(next_state) == HOLDS_DETAILS ? jm_state_words(next_state)
                                                                    : 0;
}

static void store_bytes(_Atomic uint32_t *words, const char *bytes, size_t length)
{
    for (uint32_t word; length >= WORD; bytes += WORD, length -= WORD) {
        memcpy(&word, bytes, WORD);
        store_word(words++, word);
    }
    uint32_t last = 0;
    for (size_t index = 0; index < length; index++)
        last |= (uint32_t)(unsigned char)bytes[index]
                << 8 * (jm_low_bytes(1) ? WORD - 1 - index : index);
    if (length)
        store_word(words, last);
}

static void store_details(_Atomic uint32_t *record, size_t size, jm_description function)
{
    if (function.details_size) {
        _Atomic uint32_t *room = record + size;
        uintptr_t copy = jm_round_up((uintptr_t)(room + 1), DETAILS_ALIGNMENT);
        store_word(room, HOLDS_DETAILS | words_of_details(&function));
        store_bytes(jm_pointer(copy), (const char *)function.lines, function.details_size);
        jm_details_moved(&function, copy);
    }
    store_wide(record + JM_FRAME_WORD, function.frame);
    store_wide(record + JM_LINES_WORD, (uintptr_t)function.lines);
}

static void store_tags(_Atomic uint32_t *record, const jm_tags *chunk)
{
    store_wide(record + JM_TAGS_WORD, (uintptr_t)chunk->tags);
    store_wide(record + JM_DEAD_WORD, (uintptr_t)chunk->dead);
    store_word(record + JM_SHIFT_WORD, chunk->shift);
}

jm_ref jm_record_add(jm_cursor *cursor, const jm_description *function)
{
    unsigned kind = kind_of(function);
    size_t length = length_of(function), size = words_for(kind, length);
    size_t total = size + words_of_details(function);
    if ((size_t)(cursor->end - cursor->next) < total && !find_words(cursor, total))
        return 0;
    jm_slab_header *header = header_of(cursor->slab);
    size_t place = cursor->next;
    _Atomic uint32_t *record = words_of(header) + place;
    cursor->next = (uint16_t)(place + total);
    cursor->added += (uint32_t)total;
    /* The row of records is whole at every moment, for whoever reads it from outside. */
    if (cursor->next < cursor->end)
        store_word(record + total, (size_t)(cursor->end - cursor->next));
    store_wide(record + JM_START_WORD, function->start);
    store_wide(record + JM_SIZE_WORD, function->size);
    if (kind == JM_DESCRIBED_RECORD)
        store_details(record, size, *function);
    if (kind == JM_CHUNK_RECORD)
        store_tags(record, function->tags);
    store_bytes(record + jm_kind_words(kind), function->name, length);
    uint32_t serial = atomic_load_explicit(&header->additions, memory_order_relaxed) + 1;
    store_word(record, serial << JM_SERIAL_SHIFT | kind << JM_KIND_SHIFT | size);
    store_word(&header->additions, serial);
    return cursor->slab->slot * JM_MOST_SLAB_WORDS + (jm_ref)place;
}

bool jm_record_remove(jm_ref ref)
{
    jm_slab_header *header = held_in(ref / JM_MOST_SLAB_WORDS);
    _Atomic uint32_t *record = words_of(header) + ref % JM_MOST_SLAB_WORDS;
    /* Once the words are subtracted, another thread may free the slab. */
    const jm_slab_header sizes = {.first_record = header->first_record,
                                  .word_count = header->word_count};
    bool is_reusable =
        atomic_load_explicit(&((slab *)header - 1)->is_reusable, memory_order_relaxed);
    uint32_t state = load_word(record);
    uint32_t size = (uint32_t)(jm_state_words(state) + words_after_record(header, record, state));
    store_word(record, size);
    uint32_t live = atomic_fetch_sub(&header->live, size) - size;
    return live == 0 || (!is_reusable && is_roomy(&sizes, live));
}

jm_description jm_record_read(jm_ref ref)
{
    jm_slab_header *header = held_in(ref / JM_MOST_SLAB_WORDS);
    const _Atomic uint32_t *record = words_of(header) + ref % JM_MOST_SLAB_WORDS;
    const uint32_t state = load_word(record);
    jm_description function = {.start = load_wide(record + JM_START_WORD),
                               .size = load_wide(record + JM_SIZE_WORD)};
    if (jm_state_kind(state) == JM_DESCRIBED_RECORD) {
        const size_t room = words_after_record(header, record, state);
        function.frame = load_wide(record + JM_FRAME_WORD);
        function.lines = jm_pointer(load_wide(record + JM_LINES_WORD));
        function.details_size = room ? (room - 2) * WORD : 0;
    }
    return function;
}

size_t jm_record_size(jm_ref ref, uintptr_t start)
{
    jm_slab_header *header = shown_in(ref / JM_MOST_SLAB_WORDS);
    size_t place = ref % JM_MOST_SLAB_WORDS;
    if (!header || place + JM_PLAIN_WORDS > header->word_count)
        return 0;
    const _Atomic uint32_t *record = words_of(header) + place;
    uint32_t state = load_word(record);
    size_t size = load_wide(record + JM_SIZE_WORD);
    bool is_it =
        jm_state_kind(state) != JM_FREE_RECORD && load_wide(record + JM_START_WORD) == start;
    return is_it && load_word(record) == state ? size : 0;
}

bool jm_record_copy(jm_ref ref, uintptr_t address, jitmem_code_info *info)
{
    jm_slab_header *header = shown_in(ref / JM_MOST_SLAB_WORDS);
    size_t place = ref % JM_MOST_SLAB_WORDS;
    __builtin_prefetch(jm_pointer((uintptr_t)header + place * WORD));
    __builtin_prefetch(jm_pointer((uintptr_t)header + place * WORD + JM_CACHE_LINE / 2));
    if (!header || place < header->first_record || place >= header->word_count)
        return false;
    const _Atomic uint32_t *record = words_of(header) + place;
    uint32_t state = load_word(record);
    size_t size = jm_state_words(state), first = jm_kind_words(jm_state_kind(state)), count = 0;
    if (jm_state_kind(state) == JM_FREE_RECORD || size < first || size > header->word_count - place)
        return false;
    info->start = jm_pointer(load_wide(record + JM_START_WORD));
    info->size = load_wide(record + JM_SIZE_WORD);
    uint32_t name[(sizeof info->symbol + SPARE_BYTES) / WORD + 2];
    for (; first + count < size && count + 1 < sizeof name / WORD; count++)
        name[count] = load_word(record + first + count);
    name[count] = 0;
    if (load_word(record) != state || address - (uintptr_t)info->start >= info->size)
        return false;
    jm_text_clean(info->symbol, sizeof info->symbol, (const char *)name, "");
    jm_text_copy(info->mapper, header->mapper);
    return true;
}

void jm_shelf_open(jm_shelf *shelf, const char *mapper)
{
    *shelf = (jm_shelf){.mapper = mapper};
    jm_list_init(&shelf->full);
    jm_list_init(&shelf->reusable);
}

static bool take_slot(slab *self)
{
    while (lowest_free < SLOTS && held_in(lowest_free))
        lowest_free++;
    if (lowest_free == SLOTS)
        return false;
    directory_page *page = page_of_slot(lowest_free);
    if (!page)
        page = jm_heap_zeroed(1, sizeof *page);
    if (!page)
        return false;
    self->slot = (uint32_t)lowest_free;
    page->count++;
    page->held[lowest_free % JM_PAGE_SLOTS] = header_of(self);
    page->shown.slabs[lowest_free % JM_PAGE_SLOTS] = header_of(self);
    jm_directory[lowest_free / JM_PAGE_SLOTS] = &page->shown;
    return true;
}

static slab *allocate_slab(size_t words)
{
    if (words < MOST_WORDS || jitmem_page_size() > JM_LARGEST_SLAB)
        return jm_heap_zeroed(1, sizeof(slab) + words * WORD);
    jm_bank *bank;
    slab *self = jm_pointer(jm_bank_take(&bank));
    if (self) {
        memset(self, 0, sizeof *self + sizeof(jm_slab_header));
        self->bank = bank;
    }
    return self;
}

static void free_slab_memory(jm_deferred *node)
{
    slab *self = JM_OWNER(node, slab, deferred);
    if (self->bank)
        jm_bank_give(self->bank, (uintptr_t)self);
    else
        jm_heap_free(self);
}

static void free_directory_page(jm_deferred *node)
{
    jm_heap_free(JM_OWNER(node, directory_page, deferred));
}

/* Each slab is as large as all before it, up to the limit. */
static slab *new_slab(jm_shelf *shelf, size_t least)
{
    static uint32_t births;
    size_t first = (sizeof(jm_slab_header) + strlen(shelf->mapper) + WORD) / WORD;
    size_t size = jm_min(jm_max(jm_max(shelf->words, LEAST_SLAB_WORDS), first + least), MOST_WORDS);
    slab *self = allocate_slab(size);
    if (!self)
        return NULL;
    jm_slab_header *header = header_of(self);
    header->mark = JM_SLAB_MARK;
    header->birth = ++births;
    header->first_record = (uint16_t)first;
    header->word_count = (uint16_t)size;
    jm_text_copy(header->mapper, shelf->mapper);
    store_word(words_of(header) + first, size - first);
    if (!take_slot(self)) {
        jm_free_later(&self->deferred, free_slab_memory);
        return NULL;
    }
    self->shelf = shelf;
    jm_list_init(&self->on_shelf);
    shelf->words += size;
    return self;
}

static void free_slab(slab *self)
{
    directory_page *page = page_of_slot(self->slot);
    page->shown.slabs[self->slot % JM_PAGE_SLOTS] = NULL;
    page->held[self->slot % JM_PAGE_SLOTS] = NULL;
    if (--page->count == 0) {
        jm_directory[self->slot / JM_PAGE_SLOTS] = NULL;
        jm_free_later(&page->deferred, free_directory_page);
    }
    lowest_free = jm_min(lowest_free, self->slot);
    header_of(self)->mark = 0;
    self->shelf->words -= header_of(self)->word_count;
    jm_list_remove(&self->on_shelf);
    jm_free_later(&self->deferred, free_slab_memory);
}

void jm_cursor_close(jm_cursor *cursor)
{
    slab *self = cursor->slab;
    if (!self)
        return;
    /* Whatever room it has did not fit, so it is offered again only after the next removal. */
    jm_list_push(&self->shelf->full, &self->on_shelf);
    uint32_t excess = HELD - cursor->added;
    if (atomic_fetch_sub(&header_of(self)->live, excess) == excess)
        free_slab(self);
    *cursor = (jm_cursor){0};
}

static jm_ref add_in(slab *self, jm_cursor *cursor, const jm_description *function)
{
    jm_slab_header *header = header_of(self);
    jm_cursor_close(cursor);
    jm_list_remove(&self->on_shelf);
    header->live += HELD;
    self->is_reusable = false;
    *cursor = (jm_cursor){self, header->first_record, header->first_record, 0};
    return jm_record_add(cursor, function);
}

jm_ref jm_shelf_add(jm_shelf *shelf, jm_cursor *cursor, const jm_description *function)
{
    jm_ref ref = jm_record_add(cursor, function);
    if (!ref && !jm_list_is_empty(&shelf->reusable)) /* the one that has waited longest */
        ref = add_in(JM_OWNER(shelf->reusable.previous, slab, on_shelf), cursor, function);
    if (ref)
        return ref;
    size_t words = words_for(kind_of(function), length_of(function)) + words_of_details(function);
    slab *fresh = new_slab(shelf, words);
    return fresh ? add_in(fresh, cursor, function) : 0;
}

void jm_slab_reclaim(jm_ref ref)
{
    jm_slab_header *header = held_in(ref / JM_MOST_SLAB_WORDS);
    if (!header)
        return;
    slab *self = (slab *)header - 1;
    uint32_t live = header->live;
    if (live == 0) {
        free_slab(self);
    } else if (!self->is_reusable && is_roomy(header, live) && shown_in(self->slot)) {
        jm_list_remove(&self->on_shelf);
        jm_list_push(&self->shelf->reusable, &self->on_shelf);
        self->is_reusable = true;
    }
}

void jm_shelf_hide(jm_shelf *shelf)
{
    jm_cursor_close(&shelf->cursor);
    while (!jm_list_is_empty(&shelf->reusable)) {
        jm_list *node = shelf->reusable.next;
        jm_list_remove(node);
        jm_list_push(&shelf->full, node);
    }
    for (jm_list *node = shelf->full.next; node != &shelf->full; node = node->next) {
        uint32_t slot = JM_OWNER(node, slab, on_shelf)->slot;
        page_of_slot(slot)->shown.slabs[slot % JM_PAGE_SLOTS] = NULL;
    }
}

void jm_shelf_empty(jm_shelf *shelf)
{
    jm_cursor_close(&shelf->cursor);
    while (!jm_list_is_empty(&shelf->full))
        free_slab(JM_OWNER(shelf->full.next, slab, on_shelf));
    while (!jm_list_is_empty(&shelf->reusable))
        free_slab(JM_OWNER(shelf->reusable.next, slab, on_shelf));
}
