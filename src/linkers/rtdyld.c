/*
 * The callbacks of LLVM's C interface to RuntimeDyld.
 *
 * LLVM asks for sections one by one, never says how many will follow, and ends the process if they
 * land too far apart. So all of them lie in one span, part of which is set aside at the start. It
 * also writes each section at the address where it runs, so objects cannot share pages of code.
 */
#include "linkers/details.h"
#include "linkers/reserve.h"

#include "base/error.h"

#include <jitmem/rtdyld.h>
#include <stdatomic.h>

enum { DEFAULT_SECTION_ALIGNMENT = 16 };

struct jitmem_rtdyld {
    jitmem_mapper *mapper;
    atomic_size_t references;
    jm_reserve *reserve; /* this and the next are under JM_LOCK_ENGINE */
    bool has_allocated;
};

/* A block that holds sections of one purpose. */
typedef struct area {
    jitmem_block block;
    jitmem_purpose purpose;
    struct area *older;
} area;

/* An .eh_frame whose functions the tools have yet to hear of. */
typedef struct new_frames {
    jm_reader table;
    struct new_frames *older;
} new_frames;

typedef struct sections {
    jitmem_rtdyld *memory;
    new_frames *frames;
    area *newest, *newest_protected;
    jm_bounds room[JITMEM_RWDATA + 1]; /* what is left of the latest writable block of each kind */
} sections;

int jitmem_rtdyld_new_with(const char *name, unsigned flags, size_t reserve, jitmem_rtdyld **memory)
{
    JM_KEEP_ERRNO;
    if (!memory)
        return jm_fail_null("memory");
    jitmem_rtdyld *self = *memory = jm_heap_zeroed(1, sizeof *self);
    if (!self)
        return jm_fail_heap("RuntimeDyld's memory");
    atomic_init(&self->references, 1);
    int error = jm_reserve_take(reserve, &self->reserve);
    const jitmem_mapper_options options = {
        .struct_size = sizeof options,
        .flags = flags,
        .anchor = error ? NULL : jm_pointer(jm_reserve_anchor(self->reserve)),
        .reach = JM_RESERVE_REACH};
    if (!error)
        error = jitmem_mapper_new(name, &options, &self->mapper);
    if (error) {
        jitmem_rtdyld_free(self);
        *memory = NULL;
    }
    return error;
}

int jitmem_rtdyld_new(const char *name, unsigned flags, jitmem_rtdyld **memory)
{
    return memory ? jitmem_rtdyld_new_with(name, flags, 0, memory) : jm_fail_null("memory");
}

jitmem_mapper *jitmem_rtdyld_mapper(const jitmem_rtdyld *memory)
{
    return memory ? memory->mapper : NULL;
}

void jitmem_rtdyld_free(void *memory)
{
    JM_KEEP_ERRNO;
    jitmem_rtdyld *self = memory;
    if (!self || atomic_fetch_sub(&self->references, 1) > 1)
        return;
    jitmem_mapper_free(self->mapper);
    if (self->reserve)
        jm_reserve_drop(self->reserve);
    jm_heap_free(self);
}

void *jitmem_rtdyld_create_context(void *memory)
{
    JM_KEEP_ERRNO;
    if (!memory) {
        (void)jm_fail_null("memory");
        return NULL;
    }
    sections *self = jm_heap_zeroed(1, sizeof *self);
    if (!self) {
        (void)jm_fail_heap("a context");
        return NULL;
    }
    self->memory = memory;
    atomic_fetch_add(&self->memory->references, 1);
    return self;
}

int jitmem_rtdyld_allocate_block(jitmem_rtdyld *memory, jitmem_purpose purpose, size_t size,
                                 unsigned prot, jitmem_block *block)
{
    JM_KEEP_ERRNO;
    if (!block)
        return jm_fail_null("block");
    *block = (jitmem_block){NULL, 0};
    if (!memory)
        return jm_fail_null("memory");
    int error;
    jm_lock(JM_LOCK_ENGINE);
    const bool was_muted = jm_mute_errors(true);
    if (!memory->has_allocated)
        jm_reserve_renew(&memory->reserve, memory->mapper);
    memory->has_allocated = true;
    /* What is set aside counts against RLIMIT_AS too. */
    do
        error = jitmem_allocate(memory->mapper, purpose, size, NULL, prot, block);
    while (error == -ENOMEM && size <= JM_RESERVE_REACH &&
           jm_reserve_hand_over(memory->reserve, jm_round_up(size, jitmem_page_size())));
    jm_mute_errors(was_muted);
    jm_unlock(JM_LOCK_ENGINE);
    /* One more attempt sets the error text. */
    return error ? jitmem_allocate(memory->mapper, purpose, size, NULL, prot, block) : 0;
}

static int add_area(sections *self, jitmem_purpose purpose, size_t size)
{
    area *added = jm_heap_zeroed(1, sizeof *added);
    if (!added)
        return jm_fail_heap("a section");
    int error =
        jitmem_rtdyld_allocate_block(self->memory, purpose, size, JM_READ_WRITE, &added->block);
    if (error) {
        jm_heap_free(added);
        return error;
    }
    added->purpose = purpose;
    added->older = self->newest;
    self->newest = added;
    uintptr_t base = (uintptr_t)added->block.base;
    self->room[purpose] =
        (jm_bounds){base + (purpose == JITMEM_CODE ? JM_GUARD_SIZE : 0), base + added->block.size};
    return 0;
}

static int check_section_request(const sections *self, uintptr_t size, size_t alignment)
{
    if (!self)
        return jm_fail(-EINVAL, "the context is NULL; make one with jitmem_rtdyld_create_context");
    if ((alignment & (alignment - 1)) || alignment > JM_RESERVE_REACH)
        return jm_fail(-EINVAL, "alignment %zu is not a power of two below 1 GiB", alignment);
    if (size > 2 * (size_t)JM_RESERVE_REACH)
        return jm_fail(-ENOMEM, "a section of %zu bytes does not fit in a span of 2 GiB",
                       (size_t)size);
    return 0;
}

static uint8_t *allocate_section(sections *self, jitmem_purpose purpose, uintptr_t size,
                                 size_t alignment)
{
    if (check_section_request(self, size, alignment) != 0)
        return NULL;
    size = jm_max(size, 1);
    alignment = alignment ? alignment : DEFAULT_SECTION_ALIGNMENT;
    jm_bounds *room = &self->room[purpose];
    size_t padding = -room->low & (alignment - 1);
    const bool fits = padding + size <= jm_bounds_size(*room);
    if (!fits && add_area(self, purpose, jm_max(alignment, JM_GUARD_SIZE) + size) != 0)
        return NULL;
    uintptr_t start = jm_round_up(room->low, alignment);
    room->low = start + size;
    return jm_pointer(start);
}

uint8_t *jitmem_rtdyld_allocate_code(void *context, uintptr_t size, unsigned alignment, unsigned id,
                                     const char *section)
{
    JM_KEEP_ERRNO;
    (void)id;
    (void)section;
    return allocate_section(context, JITMEM_CODE, size, alignment);
}

uint8_t *jitmem_rtdyld_allocate_data(void *context, uintptr_t size, unsigned alignment, unsigned id,
                                     const char *section, int is_read_only)
{
    JM_KEEP_ERRNO;
    (void)id;
    sections *self = context;
    uint8_t *start =
        allocate_section(self, is_read_only ? JITMEM_RODATA : JITMEM_RWDATA, size, alignment);
    const bool has_frames = start && section && strcmp(section, ".eh_frame") == 0;
    new_frames *frames = has_frames ? jm_heap_zeroed(1, sizeof *frames) : NULL;
    if (frames) {
        *frames = (new_frames){jm_reader_of(start, size), self->frames};
        self->frames = frames;
    }
    return start;
}

/* LLVM registers the frames with the unwinder. Code runs as well if the tools lack some. */
static void describe_functions(jitmem_mapper *mapper, jm_reader table)
{
    const uintptr_t first = (uintptr_t)table.next;
    const bool was_muted = jm_mute_errors(true);
    jm_frame frame;
    uintptr_t fde;
    while (jm_next_frame(&table, first, &frame, &fde) == 0 && fde)
        if (frame.size)
            jm_block_describe(mapper, &(jm_description){frame.start, frame.size, .frame = fde});
    jm_mute_errors(was_muted);
}

static void pass_on_frames(sections *self, bool describes)
{
    for (new_frames *each; (each = self->frames); jm_heap_free(each)) {
        if (describes)
            describe_functions(self->memory->mapper, each->table);
        self->frames = each->older;
    }
}

int jitmem_rtdyld_name(jitmem_rtdyld *memory, const void *function, const char *symbol)
{
    JM_KEEP_ERRNO;
    if (!memory)
        return jm_fail_null("memory");
    const jm_description found = jm_code_at((uintptr_t)function);
    if (!found.size || found.start != (uintptr_t)function)
        return jm_fail(-ENOENT,
                       "no function with a frame starts at %p; give it the attribute uwtable, or "
                       "pass its size to jitmem_name_code",
                       function);
    const jm_description named = {found.start, found.size, symbol,
                                  .frame = found.lines ? 0 : found.frame};
    return jm_block_describe(memory->mapper, &named);
}

static int protect_sections(sections *self)
{
    pass_on_frames(self, true);
    self->room[JITMEM_CODE] = self->room[JITMEM_RODATA] = (jm_bounds){0, 0};
    for (const area *each = self->newest; each != self->newest_protected; each = each->older) {
        if (each->purpose == JITMEM_RWDATA)
            continue;
        int error = jitmem_protect(self->memory->mapper, each->block, jm_usual_prot(each->purpose));
        if (error)
            return error;
    }
    self->newest_protected = self->newest;
    return 0;
}

int jitmem_rtdyld_finalize(void *context, char **message)
{
    JM_KEEP_ERRNO;
    int error = context ? protect_sections(context) : jm_fail_null("context");
    if (error && message) {
        const char *text = jitmem_last_error();
        *message = jm_heap_zeroed(strlen(text) + 1, 1); /* LLVM gives it to free */
        if (*message)
            memcpy(*message, text, strlen(text));
    }
    return error != 0;
}

void jitmem_rtdyld_destroy(void *context)
{
    JM_KEEP_ERRNO;
    sections *self = context;
    if (!self)
        return;
    /* What cannot be released now goes with the mapper. */
    bool was_muted = jm_mute_errors(true);
    pass_on_frames(self, false);
    /* The functions go before their frames. */
    for (area *each = self->newest; each; each = each->older)
        if (each->purpose == JITMEM_CODE)
            jitmem_release(self->memory->mapper, &each->block);
    for (area *each; (each = self->newest); jm_heap_free(each)) {
        jitmem_release(self->memory->mapper, &each->block);
        self->newest = each->older;
    }
    jm_mute_errors(was_muted);
    jitmem_rtdyld_free(self->memory);
    jm_heap_free(self);
}
