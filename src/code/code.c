/* Keeps a function's record, its entry in the index and the listeners in step. */
#include "code/code.h"

#include "code/find.h"

enum { MOST_LISTENERS = 3 };

/* The list only grows, and ends with a NULL. */
static const jm_listener *_Atomic listeners[MOST_LISTENERS + 1];

/* Calls a function of each listener that has it. */
#define TELL(function, argument)                                                                   \
    for (size_t each = 0; listeners[each]; each++)                                                 \
        if (listeners[each]->function)                                                             \
    listeners[each]->function(argument)

/* Details that are too large for a record follow this in a block of the heap. */
typedef struct attachment {
    _Alignas(max_align_t) jm_list in_all; /* leak checkers would not see the pointer in a record */
} attachment;

/* The listeners may still point at the dropped ones, until the lock is released. */
static jm_list attachments = JM_EMPTY_LIST(attachments);
static jm_list dropped_attachments = JM_EMPTY_LIST(dropped_attachments);

/* The range of the functions that the present call has dropped. */
static jm_bounds dropped_range;

static void unlock_code(void)
{
    while (!jm_list_is_empty(&dropped_attachments)) {
        jm_list *node = dropped_attachments.next;
        jm_list_remove(node);
        jm_heap_free(node);
    }
    jm_deferred_collect();
    jm_unlock(JM_LOCK_CODE);
}

/* For dlclose. At exit another thread may be in the library, so this does not wait. */
__attribute__((destructor(101))) static void collect_at_end(void)
{
    if (jm_try_lock(JM_LOCK_CODE))
        unlock_code();
}

static void tell_of_fork(void)
{
    jm_lock(JM_LOCK_CODE);
    TELL(forked, );
    unlock_code();
}

void jm_listen(const jm_listener *listener)
{
    size_t index = 0;
    while (listeners[index] && listeners[index] != listener)
        index++;
    listeners[index] = listener;
    jm_on_new_child(tell_of_fork);
}

static void reset_readers(bool is_child)
{
    if (is_child)
        jm_readers_reset();
}

void jm_code_owner_open(jm_code_owner *owner, const char *name)
{
    owner->name = name;
    jm_lock(JM_LOCK_CODE);
    jm_on_fork(JM_LOCK_CODE, NULL, reset_readers);
    jm_unlock(JM_LOCK_CODE);
}

void jm_code_owner_close(const jm_code_owner *owner)
{
    jm_lock(JM_LOCK_CODE);
    TELL(owner_gone, owner);
    unlock_code();
}

/* The node of the attachment that a function's record points to, or NULL. */
static jm_list *attachment_of(const jm_description *function)
{
    bool is_attached = function->lines && function->details_size == 0;
    return is_attached ? jm_pointer((uintptr_t)function->lines - sizeof(attachment)) : NULL;
}

/* Moves a function's details to an attachment. False if the heap has no room. */
static bool attach_details(jm_description *function)
{
    attachment *attached =
        jm_heap_aligned(_Alignof(attachment), sizeof *attached + function->details_size);
    if (!attached)
        return false;
    memcpy(attached + 1, function->lines, function->details_size);
    jm_details_moved(function, (uintptr_t)(attached + 1));
    function->details_size = 0;
    jm_list_push(&attachments, &attached->in_all);
    return true;
}

static void drop_attachment(const jm_description *function)
{
    jm_list *node = attachment_of(function);
    if (node) {
        jm_list_remove(node);
        jm_list_push(&dropped_attachments, node);
    }
}

static void remove_record(jm_ref ref)
{
    if (jm_record_remove(ref))
        jm_slab_reclaim(ref);
}

static void drop_function(uintptr_t ref)
{
    const jm_description function = jm_record_read((jm_ref)ref);
    if (!dropped_range.high)
        dropped_range.low = function.start;
    dropped_range.high = function.start + function.size;
    drop_attachment(&function);
    remove_record((jm_ref)ref);
}

/* The function in the index that holds address, without its name; or zeros. */
static jm_description indexed_at(uintptr_t address)
{
    const jm_ref ref = (jm_ref)jm_index_floor(&jm_function_index, address);
    const jm_description found = ref ? jm_record_read(ref) : (jm_description){0};
    return address - found.start < found.size ? found : (jm_description){0};
}

jm_description jm_code_at(uintptr_t address)
{
    jm_lock(JM_LOCK_CODE);
    const jm_description found = indexed_at(address);
    jm_unlock(JM_LOCK_CODE);
    return found;
}

/* The range of that function, or else of that one byte. */
static jm_bounds range_at(uintptr_t address)
{
    const jm_description found = indexed_at(address);
    return found.size ? jm_bounds_of(found.start, found.size) : jm_bounds_of(address, 1);
}

static jm_bounds with_whole_functions(jm_bounds range)
{
    return (jm_bounds){range_at(range.low).low, range_at(range.high - 1).high};
}

/* Copies a function's details too. 0, with nothing changed, if the heap has no room. */
static jm_ref add_record_with_details(jm_shelf *shelf, jm_description *function)
{
    if (function->details_size > JM_MOST_RECORDED_DETAILS && !attach_details(function))
        return 0;
    const jm_ref ref = jm_shelf_add(shelf, &shelf->cursor, function);
    if (!ref)
        drop_attachment(function);
    else if (function->details_size)
        jm_details_moved(function, (uintptr_t)jm_record_read(ref).lines);
    return ref;
}

/* Returns how many of the functions have got a record. entries has room for a pair for each. */
static size_t add_records(jm_shelf *shelf, const jm_arrival *arrival, jm_pair *entries)
{
    size_t made = 0;
    for (; made < arrival->count; made++) {
        jm_ref ref = add_record_with_details(shelf, &arrival->functions[made]);
        if (!ref)
            break;
        entries[made] = (jm_pair){arrival->functions[made].start, ref};
    }
    return made;
}

static bool is_admitted(const jm_arrival *arrival)
{
    for (size_t each = 0; listeners[each]; each++)
        if (listeners[each]->admit && listeners[each]->admit(arrival) != 0)
            return false;
    return true;
}

/* For functions that have their records. False, with nothing changed, without heap. */
static bool index_functions(const jm_arrival *arrival, const jm_pair *entries)
{
    bool is_indexed = is_admitted(arrival);
    if (is_indexed && arrival->count > 0)
        is_indexed = jm_index_replace(&jm_function_index, arrival->range, entries, arrival->count,
                                      drop_function);
    if (is_indexed) {
        TELL(came, arrival);
    } else {
        TELL(cancel, arrival);
    }
    return is_indexed;
}

static int add_functions(jm_shelf *shelf, jm_arrival arrival, jm_pair *entries)
{
    arrival.range = with_whole_functions(arrival.range);
    size_t made = add_records(shelf, &arrival, entries);
    if (made == arrival.count && index_functions(&arrival, entries))
        return 0;
    while (made-- > 0) {
        drop_attachment(&arrival.functions[made]);
        remove_record((jm_ref)entries[made].value);
    }
    return -ENOMEM;
}

int jm_code_add(jm_shelf *shelf, const jm_arrival *arrival, jm_bounds *ended)
{
    enum { FEW = 16 };
    jm_pair few[FEW];
    jm_pair *entries = arrival->count <= FEW ? few : jm_heap_zeroed(arrival->count, sizeof *few);
    if (!entries)
        return -ENOMEM;
    jm_lock(JM_LOCK_CODE);
    dropped_range = (jm_bounds){0, 0};
    int error = add_functions(shelf, *arrival, entries);
    *ended = dropped_range;
    if (ended->high)
        jm_journal_gone(*ended);
    if (!error)
        jm_journal_came(arrival);
    unlock_code();
    if (entries != few)
        jm_heap_free(entries);
    return error;
}

jm_bounds jm_code_forget(jm_bounds range)
{
    jm_lock(JM_LOCK_CODE);
    range = with_whole_functions(range);
    TELL(gone, range);
    dropped_range = (jm_bounds){0, 0};
    jm_index_remove(&jm_function_index, range, drop_function);
    const jm_bounds ended = dropped_range;
    jm_journal_gone(range);
    unlock_code();
    return ended;
}

void jm_code_tell(const jm_arrival *arrival)
{
    jm_lock(JM_LOCK_CODE);
    TELL(came, arrival);
    jm_unlock(JM_LOCK_CODE);
}

void jm_code_announce(unsigned what, jm_bounds range, const struct jm_source *source)
{
    const jm_code_event event = {what, range, source};
    jm_lock(JM_LOCK_CODE);
    TELL(changed, &event);
    jm_unlock(JM_LOCK_CODE);
}

/* The listener that claims addresses, or NULL. */
static const jm_listener *claimant(void)
{
    size_t each = 0;
    while (listeners[each] && !listeners[each]->unmap)
        each++;
    return listeners[each];
}

bool jm_code_vacate(jm_bounds range)
{
    const jm_listener *listener = claimant();
    return !listener || listener->vacate(range);
}

int jm_code_unmap(jm_bounds range, bool can_discard)
{
    const jm_listener *listener = claimant();
    return listener ? listener->unmap(range, can_discard)
                    : jm_unmap(range.low, jm_bounds_size(range));
}

bool jm_code_free_addresses(void)
{
    const jm_listener *listener = claimant();
    return listener && listener->give_back();
}

jm_chunk_frames *jm_code_cover(const jm_tags *chunk, uintptr_t end)
{
    jm_chunk_frames *frames = NULL;
    jm_lock(JM_LOCK_CODE);
    for (size_t each = 0; listeners[each] && !frames; each++)
        if (listeners[each]->cover)
            frames =
                listeners[each]->cover(jm_bounds_of(chunk->base, chunk->size), chunk->shift, end);
    jm_unlock(JM_LOCK_CODE);
    return frames;
}

bool jm_code_add_chunk(jm_tags *tags)
{
    const jm_pair entry = {tags->base, (uintptr_t)tags};
    jm_lock(JM_LOCK_CODE);
    bool is_added =
        jm_index_replace(&jm_chunk_index, jm_bounds_of(tags->base, tags->size), &entry, 1, NULL);
    unlock_code();
    return is_added;
}

void jm_code_remove_chunk(const jm_tags *tags)
{
    jm_lock(JM_LOCK_CODE);
    jm_index_remove(&jm_chunk_index, jm_bounds_of(tags->base, tags->size), NULL);
    unlock_code();
}

void jm_code_free_later(jm_deferred *node, void (*free_node)(jm_deferred *))
{
    jm_lock(JM_LOCK_CODE);
    jm_free_later(node, free_node);
    unlock_code();
}

jm_ref jm_code_add_record(jm_shelf *shelf, jm_cursor *cursor, const jm_description *function)
{
    jm_lock(JM_LOCK_CODE);
    jm_ref ref = jm_shelf_add(shelf, cursor, function);
    unlock_code();
    return ref;
}

void jm_code_reclaim_slab(jm_ref ref)
{
    jm_lock(JM_LOCK_CODE);
    jm_slab_reclaim(ref);
    unlock_code();
}

void jm_code_close_cursor(jm_cursor *cursor)
{
    jm_lock(JM_LOCK_CODE);
    jm_cursor_close(cursor);
    unlock_code();
}

void jm_code_hide_shelf(jm_shelf *shelf)
{
    jm_lock(JM_LOCK_CODE);
    jm_shelf_hide(shelf);
    unlock_code();
}

void jm_code_empty_shelf(jm_shelf *shelf)
{
    jm_lock(JM_LOCK_CODE);
    jm_shelf_empty(shelf);
    unlock_code();
}

#undef TELL
