/*
 * The callbacks of LLVM's C interface to RuntimeDyld.
 *
 * LLVM asks for sections one by one, never says how many will follow, and ends the process if they
 * land too far apart. So all of them lie in one span, part of which is set aside at the start. It
 * also writes each section at the address where it runs, so objects cannot share pages of code.
 */
#include "mapper/private.h"

#include "base/error.h"

#include <jitmem/rtdyld.h>
#include <stdatomic.h>

enum { REACH = 1023 * JM_MIB, SET_ASIDE = 256 * JM_MIB, DEFAULT_SECTION_ALIGNMENT = 16 };

struct jitmem_rtdyld {
    jitmem_mapper *mapper;
    atomic_size_t references;
    jm_bounds spare; /* mapped, so that nobody else takes it; under JM_LOCK_ENGINE */
    size_t handed_over;
};

/* A block that holds sections of one purpose. */
typedef struct area {
    jitmem_block block;
    jitmem_purpose purpose;
    struct area *older;
} area;

typedef struct sections {
    jitmem_rtdyld *memory;
    area *newest, *newest_protected;
    jm_bounds room[JITMEM_RWDATA + 1]; /* what is left of the latest writable block of each kind */
} sections;

static int set_aside(jm_bounds *spare)
{
    for (size_t size = SET_ASIDE; size >= JM_MIB; size /= 2) {
        uintptr_t start;
        if (jm_map(&start, size, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0) == 0) {
            *spare = (jm_bounds){start, start + size};
            return 0;
        }
    }
    return jm_fail(-ENOMEM, "cannot set 1 MiB of addresses aside for RuntimeDyld: %s",
                   jm_why_no_memory());
}

int jitmem_rtdyld_new(const char *name, unsigned flags, jitmem_rtdyld **memory)
{
    JM_KEEP_ERRNO;
    if (!memory)
        return jm_fail_null("memory");
    jitmem_rtdyld *self = *memory = jm_heap_zeroed(1, sizeof *self);
    if (!self)
        return jm_fail_heap("RuntimeDyld's memory");
    atomic_init(&self->references, 1);
    int error = set_aside(&self->spare);
    const jitmem_mapper_options options = {.struct_size = sizeof options,
                                           .flags = flags,
                                           .anchor = jm_pointer(self->spare.low),
                                           .reach = REACH};
    if (!error)
        error = jitmem_mapper_new(name, &options, &self->mapper);
    if (error) {
        jitmem_rtdyld_free(self);
        *memory = NULL;
    }
    return error;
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
    jm_drop(self->spare.low, self->spare.high - self->spare.low);
    jm_heap_free(self);
}

void *jitmem_rtdyld_create_context(void *memory)
{
    JM_KEEP_ERRNO;
    sections *self = memory ? jm_heap_zeroed(1, sizeof *self) : NULL;
    if (!self) {
        (void)(memory ? jm_fail_heap("a context") : jm_fail_null("memory"));
        return NULL;
    }
    self->memory = memory;
    atomic_fetch_add(&self->memory->references, 1);
    return self;
}

/* Unmaps the start of what was set aside, for the mapper to find. False once all is gone. */
static bool hand_over(jitmem_rtdyld *self, size_t wanted)
{
    size_t size = jm_min(jm_max(jm_max(wanted, self->handed_over), JM_MIB),
                         self->spare.high - self->spare.low);
    jm_drop(self->spare.low, size);
    self->spare.low += size;
    self->handed_over += size;
    return size > 0;
}

static int add_area(sections *self, jitmem_purpose purpose, size_t size)
{
    area *added = jm_heap_zeroed(1, sizeof *added);
    if (!added)
        return jm_fail_heap("a section");
    jitmem_mapper *mapper = self->memory->mapper;
    jm_request request;
    int error;
    jm_lock(JM_LOCK_ENGINE);
    do {
        request = (jm_request){.purpose = purpose,
                               .size = jm_round_up(size, jitmem_page_size()),
                               .prot = JM_READ_WRITE,
                               .bounds = JM_EVERYWHERE};
        error = jm_block_allocate(mapper, &request, &added->block);
        /* What is set aside counts against RLIMIT_AS too. */
    } while ((error == JM_OUT_OF_REACH || error == -ENOMEM) &&
             hand_over(self->memory, request.size));
    jm_unlock(JM_LOCK_ENGINE);
    if (error) {
        jm_heap_free(added);
        return jm_fail_allocation(mapper, &request, error);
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
    if ((alignment & (alignment - 1)) || alignment > REACH)
        return jm_fail(-EINVAL, "alignment %zu is not a power of two below 1 GiB", alignment);
    if (size > 2 * (size_t)REACH)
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
    if (padding + size > room->high - room->low &&
        add_area(self, purpose, jm_max(alignment, JM_GUARD_SIZE) + size) != 0)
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
    (void)section;
    return allocate_section(context, is_read_only ? JITMEM_RODATA : JITMEM_RWDATA, size, alignment);
}

static int protect_sections(sections *self)
{
    self->room[JITMEM_CODE] = self->room[JITMEM_RODATA] = (jm_bounds){0, 0};
    for (const area *each = self->newest; each != self->newest_protected; each = each->older) {
        int error =
            each->purpose == JITMEM_RWDATA
                ? 0
                : jitmem_protect(self->memory->mapper, each->block, jm_usual_prot(each->purpose));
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
    for (area *each; (each = self->newest); jm_heap_free(each)) {
        jitmem_release(self->memory->mapper, &each->block);
        self->newest = each->older;
    }
    jm_mute_errors(was_muted);
    jitmem_rtdyld_free(self->memory);
    jm_heap_free(self);
}
