/* Keeps a function's record, its entry in the index, its frame and its symbol in step. */
#include "code/code.h"

#include "code/details.h"
#include "code/find.h"
#include "code/groups.h"
#include "code/tools.h"

/* Copies of details. The unwinder and the tools may still point at the dropped ones. */
static jm_list kept = JM_EMPTY_LIST(kept), dropped = JM_EMPTY_LIST(dropped);

static void unlock(void)
{
    for (jm_list *node; (node = dropped.next) != &dropped; jm_heap_free(node))
        jm_list_remove(node);
    jm_retired_collect();
    jm_unlock(JM_LOCK_CODE);
}

static void after_fork(bool is_child)
{
    if (is_child)
        jm_readers_reset();
}

void jm_code_owner_open(jm_code_owner *owner, const char *name, unsigned tools)
{
    owner->name = name;
    jm_shelf_open(&owner->shelf, name);
    jm_lock(JM_LOCK_CODE);
    jm_on_fork(JM_LOCK_CODE, NULL, after_fork);
    jm_tools_begin(owner, tools);
    unlock();
}

void jm_code_owner_close(jm_code_owner *owner)
{
    jm_lock(JM_LOCK_CODE);
    jm_cursor_close(&owner->cursor);
    jm_shelf_empty(&owner->shelf);
    jm_perf_close(&owner->image);
    unlock();
}

static void remove_record(uintptr_t ref)
{
    if (jm_record_remove((jm_ref)ref))
        jm_slab_tend((jm_ref)ref);
}

/* A function has lines, if only none, exactly when it owns a copy of its details. */
static void move_details(const jm_lines *lines, jm_list *list)
{
    if (lines) {
        jm_details *details = JM_OWNER(jm_pointer((uintptr_t)lines), jm_details, lines);
        jm_list_remove(&details->in_all);
        jm_list_push(list, &details->in_all);
    }
}

static void drop_record(uintptr_t ref)
{
    move_details(jm_record_read((jm_ref)ref).lines, &dropped);
    remove_record(ref);
}

/* The range of the function in the index that holds address, or else of that one byte. */
static jm_bounds range_at(uintptr_t address)
{
    jm_ref ref = (jm_ref)jm_index_floor(&jm_function_index, address);
    const jm_description found = ref ? jm_record_read(ref) : (jm_description){0};
    return address - found.start < found.size ? (jm_bounds){found.start, found.start + found.size}
                                              : (jm_bounds){address, address + 1};
}

static jm_bounds widen(jm_bounds range)
{
    return (jm_bounds){range_at(range.low).low, range_at(range.high - 1).high};
}

/* entries has room for count. */
static int replace(jm_code_place *place, const jm_description *functions, jm_pair *entries,
                   size_t count, jm_frames frames)
{
    jm_code_owner *owner = place->owner;
    frames.range = widen(place->range);
    frames.block = place->block;
    if (jm_unwind_reserve(&frames) != 0)
        return -ENOMEM;
    size_t made = 0;
    for (jm_ref ref;
         made < count && (ref = jm_shelf_add(&owner->shelf, &owner->cursor, &functions[made]));
         made++)
        entries[made] = (jm_pair){functions[made].start, ref};
    if (made < count || (count && !jm_index_replace(&jm_function_index, frames.range, entries,
                                                    count, drop_record))) {
        while (made > 0)
            remove_record(entries[--made].value);
        jm_unwind_cancel(&frames);
        return -ENOMEM;
    }
    jm_unwind_set(&frames);
    place->stale = jm_tools_remove(frames.range);
    for (size_t index = 0; index < count; index++) {
        move_details(functions[index].lines, &kept);
        if (place->tools)
            jm_tools_add(owner, &functions[index], place->tools);
    }
    return 0;
}

int jm_code_name(jm_code_place *place, const jm_description *functions, size_t count,
                 const jm_frames *frames)
{
    jm_pair few[16];
    jm_pair *entries =
        count <= sizeof few / sizeof *few ? few : jm_heap_zeroed(count, sizeof *entries);
    if (!entries)
        return -ENOMEM;
    jm_lock(JM_LOCK_CODE);
    int error = replace(place, functions, entries, count, *frames);
    unlock();
    if (entries != few)
        jm_heap_free(entries);
    return error;
}

int jm_code_describe(jm_code_place *place, const jitmem_code_details *details)
{
    jm_description function = {.start = place->range.low,
                               .size = place->range.high - place->range.low,
                               .name = details->symbol};
    jm_frames frames = {.encoding = JM_PE_ABSOLUTE};
    jm_details *copy = NULL;
    if (jm_details_need_copy(details) &&
        !(copy = jm_details_copy(details, &function, &frames.table)))
        return -ENOMEM;
    const jm_pair fde = {function.start, function.frame};
    frames.fdes = &fde;
    frames.count = function.frame != 0;
    int error = jm_code_name(place, &function, 1, &frames);
    if (error)
        jm_heap_free(copy);
    return error;
}

jm_bounds jm_code_forget(jm_bounds range)
{
    jm_lock(JM_LOCK_CODE);
    range = widen(range);
    jm_bounds stale = jm_tools_remove(range);
    jm_unwind_set(&(jm_frames){.range = range});
    jm_index_remove(&jm_function_index, range, drop_record);
    unlock();
    return stale;
}

bool jm_code_vacate(jm_bounds range)
{
    if (!jm_groups_exist())
        return true;
    jm_lock(JM_LOCK_CODE);
    bool is_vacant = jm_groups_vacate(range);
    unlock();
    return is_vacant;
}

int jm_code_unmap(jm_bounds range)
{
    jm_lock(JM_LOCK_CODE);
    int error = jm_groups_unmap(range);
    unlock();
    return error;
}

bool jm_code_free_addresses(void)
{
    if (!jm_groups_have_gaps())
        return false;
    jm_lock(JM_LOCK_CODE);
    bool is_freed = jm_groups_free_gap();
    unlock();
    return is_freed;
}

static jm_bounds bounds_of(const jm_tags *tags)
{
    return (jm_bounds){tags->base, tags->base + tags->size};
}

bool jm_code_add_chunk(jm_tags *tags)
{
    jm_lock(JM_LOCK_CODE);
    bool is_added = jm_index_replace(&jm_chunk_index, bounds_of(tags),
                                     &(jm_pair){tags->base, (uintptr_t)tags}, 1, NULL);
    unlock();
    return is_added;
}

void jm_code_remove_chunk(const jm_tags *tags)
{
    jm_lock(JM_LOCK_CODE);
    jm_index_remove(&jm_chunk_index, bounds_of(tags), NULL);
    unlock();
}

void jm_code_retire_chunk(jm_tags *tags, jitmem_block memory)
{
    jm_lock(JM_LOCK_CODE);
    jm_retire_mapping(&tags->retired, memory);
    unlock();
}

jm_ref jm_code_add_record(jm_code_owner *owner, jm_shelf *shelf, jm_cursor *cursor,
                          const jm_description *function)
{
    jm_lock(JM_LOCK_CODE);
    jm_ref ref = jm_shelf_add(shelf, cursor, function);
    owner->failures += !ref;
    unlock();
    return ref;
}

void jm_code_add_symbol(jm_code_owner *owner, const jm_description *function, unsigned tools)
{
    jm_lock(JM_LOCK_CODE);
    jm_tools_add(owner, function, tools);
    unlock();
}

void jm_code_tend(jm_ref ref)
{
    jm_lock(JM_LOCK_CODE);
    jm_slab_tend(ref);
    unlock();
}

void jm_code_close_cursor(jm_cursor *cursor)
{
    if (!cursor->slab)
        return;
    jm_lock(JM_LOCK_CODE);
    jm_cursor_close(cursor);
    unlock();
}

void jm_code_empty_shelf(jm_shelf *shelf)
{
    jm_lock(JM_LOCK_CODE);
    jm_shelf_empty(shelf);
    unlock();
}
