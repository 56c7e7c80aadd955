/*
 * Blocks with a write view that lasts, and what becomes of them at fork.
 *
 * We cannot see the stores through such a view, so nothing can wait until the first of them. The
 * pages that hold something are copied before the fork, and the child puts that copy in the place
 * of both views. A block that the child is not to have, or that could not be copied, becomes
 * inaccessible there: a view is never left shared.
 */
#include "mapper/internal.h"

/* A smaller block is not worth a descriptor: reading all of it at fork costs little. */
enum { LEAST_WITH_DESCRIPTOR = JM_MIB, MOST_READ_WHOLE = 64 * JM_MIB };

static jm_list watched = JM_EMPTY_LIST(watched); /* the records that fork has to deal with */

/* Makes a dual mapping at dual->base, from the first source on that works. */
static int map_dual(jitmem_mapper *mapper, jm_dual *dual, jm_source source)
{
    const jm_dual wanted = *dual;
    int cause = -ENOTSUP;
    for (; source < JM_SOURCES; source++) {
        *dual = wanted;
        dual->source = source;
        if (!jm_dual_may_use(mapper, dual))
            continue;
        int error = jm_dual_open(mapper, dual);
        if (!error && !(error = jm_dual_map(mapper, dual)))
            return 0;
        jm_dual_close(mapper, dual);
        if (source == JM_FROM_IMAGE)
            jm_code_count(&mapper->code, error);
        else if (cause == -ENOTSUP)
            cause = error;
    }
    *dual = wanted;
    return cause;
}

/* Only the file can tell which pages were never touched, without giving them memory. */
static void keep_file(jm_view *view)
{
    int file = view->dual.file;
    view->dual.file = JM_NO_FILE;
    if (file == JM_NO_FILE)
        return;
    if (jm_descriptor_vacate(&view->file) != 0) {
        jm_file_close(file);
    } else if (jm_descriptor_keep(&view->file, file) == 0) {
        view->file.is_needed = true;
        view->file.size = view->dual.size;
    }
}

int jm_view_open(jitmem_mapper *mapper, jm_record *record, bool is_lazy)
{
    jm_view *view = jm_heap_zeroed(1, sizeof *view);
    if (!view)
        return -ENOMEM;
    bool is_copied = is_lazy && !record->is_omitted;
    /* A breakpoint would make a private view go stale. */
    view->dual = (jm_dual){.base = record->pages.base,
                           .size = record->size,
                           .prot = JM_READ_EXEC,
                           .tools = jm_tools_without(record->tools, JM_NEEDS_PRIVATE),
                           .is_first = true,
                           .is_lazy = is_lazy,
                           .needs_holes = is_copied && record->size > MOST_READ_WHOLE,
                           .keeps_file = is_copied && record->size >= LEAST_WITH_DESCRIPTOR};
    int error = map_dual(mapper, &view->dual, JM_FROM_IMAGE);
    if (error) {
        jm_heap_free(view);
        return error;
    }
    keep_file(view);
    mapper->stats.unnamed_blocks += !jm_dual_is_named(mapper, &view->dual);
    record->prot = JM_READ_EXEC;
    record->view = view;
    return 0;
}

void jm_view_close(jitmem_mapper *mapper, jm_record *record)
{
    if (record->in_watched.next)
        jm_list_remove(&record->in_watched);
    if (record->view) {
        if (record->view->dual.offset &&
            record->view->dual.is_reserved) /* or the image would keep the room */
            jm_shared_discard(record->view->dual.alias, record->size);
        jm_dual_close(mapper, &record->view->dual);
        jm_descriptor_close(&record->view->file);
        for (jm_node *node; (node = record->view->named); jm_heap_free(node))
            jm_tree_remove(&record->view->named, node);
        jm_heap_free(record->view);
    }
}

/* The next part from *part on that may hold something. False if there is none. */
static bool next_part(jm_view *view, jm_file_range *part)
{
    size_t size = view->dual.size;
    part->offset += part->size;
    if (view->units) {
        while (part->offset < size && !view->units[part->offset / view->unit])
            part->offset += view->unit;
        for (part->size = 0; part->offset + part->size < size &&
                             view->units[(part->offset + part->size) / view->unit];)
            part->size += view->unit;
    } else if (!jm_descriptor_check(&view->file) ||
               jm_file_find_data(view->file.file, size, part) != 0) {
        part->size = size - part->offset;
    }
    return part->size > 0;
}

static int fill(jm_view *view)
{
    size_t page = jitmem_page_size();
    int error = 0;
    for (jm_file_range part = {0, 0}; !error && next_part(view, &part);) {
        error = view->units ? jm_dual_back(&view->copy, part.offset, part.size) : 0;
        for (size_t at = part.offset; at < part.offset + part.size && !error; at += page)
            if (!jm_page_is_zero(view->dual.alias + at)) {
                jm_copy_unseen(view->copy.alias + at, view->dual.alias + at, page);
                jm_flush_code(view->copy.alias + at, page);
            }
    }
    return error;
}

static void drop_copy(jitmem_mapper *mapper, jm_view *view)
{
    jm_drop(view->copy.base, view->copy.base ? view->copy.size : 0);
    if (view->copy.is_shown)
        jm_dual_close(mapper, &view->copy);
    view->copy = (jm_dual){0};
}

/* perf does not hear of the child's mremap, so it goes on finding the names where they were. */
static void make_copy(jitmem_mapper *mapper, jm_view *view)
{
    const jm_dual *own = &view->dual;
    view->copy = (jm_dual){.size = own->size,
                           .prot = own->prot,
                           .tools = own->tools,
                           .is_first = true,
                           .is_lazy = own->is_lazy,
                           .needs_holes = own->needs_holes,
                           .keeps_file = view->file.is_open};
    if (jm_map(&view->copy.base, own->size, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0) != 0 ||
        map_dual(mapper, &view->copy, JM_FROM_FILE) != 0 || fill(view) != 0)
        drop_copy(mapper, view);
}

static bool adopt_copy(jm_view *view)
{
    jm_dual *copy = &view->copy, *own = &view->dual;
    jm_descriptor_close(&view->file);
    own->offset = 0; /* the image is the parent's */
    if (!copy->is_shown || jm_move(copy->base, own->base, own->size) != 0)
        return false;
    copy->base = 0;
    if (jm_move(copy->alias, own->alias, own->size) != 0)
        return false;
    copy->base = own->base;
    copy->alias = own->alias;
    *own = *copy;
    *copy = (jm_dual){0};
    keep_file(view);
    return true;
}

static void close_off(uintptr_t address, size_t size)
{
    if (jm_map(&address, size, JITMEM_NONE, JM_REPLACE, JM_NO_FILE, 0) != 0)
        jm_set_protection(address, size, JITMEM_NONE);
}

/* It keeps its addresses, so that nothing else gets them before it is released. */
static void omit(jm_record *record)
{
    close_off(record->pages.base, record->size);
    if (record->view)
        close_off(record->view->dual.alias, record->size);
    jm_record_clear(record);
    record->pages.view_size = 0;
    record->prot = JITMEM_NONE;
    record->is_omitted = record->is_lost = true;
}

static void before_fork(void)
{
    for (jm_list *node = watched.next; node != &watched; node = node->next) {
        jm_record *record = JM_OWNER(node, jm_record, in_watched);
        if (!record->is_omitted)
            make_copy(record->mapper, record->view);
    }
}

static void after_fork(bool is_child)
{
    for (jm_list *node = watched.next; node != &watched; node = node->next) {
        jm_record *record = JM_OWNER(node, jm_record, in_watched);
        if (is_child && !(record->view && adopt_copy(record->view)))
            omit(record);
        if (record->view)
            drop_copy(record->mapper, record->view);
    }
}

void jm_watch_fork(jitmem_mapper *mapper, jm_record *record)
{
    record->mapper = mapper;
    jm_list_push(&watched, &record->in_watched);
    jm_on_fork(JM_LOCK_MAPPER, before_fork, after_fork);
}

jm_dual jm_block_view(jitmem_mapper *mapper, uintptr_t address, const atomic_uchar *units,
                      size_t unit)
{
    jm_lock(JM_LOCK_MAPPER);
    const jm_record *record = jm_record_find(mapper, address, 1);
    record->view->units = units;
    record->view->unit = unit;
    jm_dual dual = record->is_lost ? (jm_dual){0} : record->view->dual;
    jm_unlock(JM_LOCK_MAPPER);
    return dual;
}

void jm_block_disown_view(jitmem_mapper *mapper, uintptr_t address, const atomic_uchar *units)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_record *record = jm_record_find(mapper, address, 1);
    if (record && record->view && record->view->units == units) {
        record->view->units = NULL;
        record->is_omitted = true;
    }
    jm_unlock(JM_LOCK_MAPPER);
}
