/*
 * Looks inside a load, through the linker's --wrap, for faults that would otherwise stay hidden:
 * overruns inside the scratch memory, and what a load that only links does not pass on to the
 * unwinder and the tools.
 */
#include "linking.h"

#include "engine/link/link.h"

#include <stdlib.h>

/* libgcc's */
void __register_frame(void *frames);
void __deregister_frame(void *frames);
const void *_Unwind_Find_FDE(void *address, void *bases[3]);

int __real_jm_exports_build(jm_link *link);
int __wrap_jm_exports_build(jm_link *link);
void *__wrap_jm_scratch(jm_link *link, size_t count, size_t size);
void __real_jm_scratch_free(jm_link *link);
void __wrap_jm_scratch_free(jm_link *link);
int __real_jm_code_add(jm_shelf *shelf, const jm_arrival *arrival, jm_bounds *ended);
int __wrap_jm_code_add(jm_shelf *shelf, const jm_arrival *arrival, jm_bounds *ended);

typedef struct piece {
    _Alignas(max_align_t) struct piece *older;
} piece;

static piece *pieces;
static jm_link seen; /* valid until forget_link, since that is how long its scratch memory lasts */

void *__wrap_jm_scratch(jm_link *link, size_t count, size_t size)
{
    (void)link;
    piece *made = calloc(1, sizeof *made + count * size);
    CHECK(made != NULL);
    made->older = pieces;
    pieces = made;
    return made + 1;
}

void __wrap_jm_scratch_free(jm_link *link)
{
    seen = *link;
}

void forget_link(void)
{
    __real_jm_scratch_free(&seen);
    for (piece *newest; (newest = pieces); free(newest))
        pieces = newest->older;
}

int __wrap_jm_code_add(jm_shelf *shelf, const jm_arrival *arrival, jm_bounds *ended)
{
    CHECK_INT(__real_jm_code_add(shelf, arrival, ended), 0);
    uintptr_t end = arrival->range.low;
    for (const jm_description *each = arrival->functions;
         each < arrival->functions + arrival->count; each++) {
        CHECK_AT_LEAST(each->start, end);
        end = each->start + each->size;
        CHECK_AT_MOST(end, arrival->range.high);
        jitmem_code_info info = {.struct_size = sizeof info};
        CHECK_INT(jitmem_find_code(jm_pointer(end - 1), &info), 0);
        CHECK_POINTER(info.start, jm_pointer(each->start));
    }
    return 0;
}

/* The last step before the image is published. */
int __wrap_jm_exports_build(jm_link *link)
{
    seen = *link;
    link->engine->image.tools = JITMEM_TOOL_GDB;
    jm_debugger_tell(link);
    link->engine->image.tools = 0;
    return __real_jm_exports_build(link);
}

static void check_symbol(jitmem_engine *engine, const jm_symbol *symbol)
{
    const bool is_defined = symbol->strength != JM_UNDEFINED && symbol->strength != JM_IMPORTED;
    const jm_section *section = is_defined ? symbol->section : NULL;
    const jm_part *part = &seen.parts[section ? section->place : symbol->place];
    if (symbol->place == JM_TLS && part->size + part->alignment > MIB)
        return; /* the lookup would allocate it */
    if (strcmp(symbol->name, JM_TLS_BASE) == 0)
        return; /* which every engine with thread-locals has */
    void *address = NULL;
    CHECK_RESULT(jitmem_engine_lookup(engine, symbol->name, &address), is_defined ? 0 : -ENOENT);
    if (is_defined && symbol->place < JM_IMAGE_PARTS)
        CHECK_AT_MOST((uintptr_t)address - part->address, part->size);
}

/* libgcc reads every table at the next search. None may upset it, or claim the host's code. */
static void check_frames(void (*add)(void *table))
{
    const jm_part *code = &seen.parts[JM_CODE];
    void *bases[3];
    const uintptr_t outside[] = {(uintptr_t)check_frames, (uintptr_t)free, code->address - 1,
                                 code->address + code->size, UINTPTR_MAX};
    const void *before[COUNT(outside)];
    for (size_t i = 0; i < COUNT(outside); i++)
        before[i] = _Unwind_Find_FDE(jm_pointer(outside[i]), bases);
    add(jm_pointer(seen.frames.table));
    for (size_t i = 0; i < COUNT(outside); i++)
        CHECK_POINTER(_Unwind_Find_FDE(jm_pointer(outside[i]), bases), before[i]);
    (void)_Unwind_Find_FDE(jm_pointer(code->address + code->size / 2), bases);
}

static void give_names(void *table)
{
    (void)table;
    CHECK_OK(jm_names_give(&seen));
}

void check_linked(jitmem_engine *engine)
{
    for (const jm_global *global = seen.globals; global; global = global->next)
        check_symbol(engine, &global->symbol);
    /* Newer unwinders get the whole table, so that way is tried whichever this one is. */
    if (seen.frames.count) {
        check_frames(__register_frame);
        __deregister_frame(jm_pointer(seen.frames.table));
    }
    check_frames(give_names);
}
