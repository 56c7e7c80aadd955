/* All that we know of the inside of libgcc. */
#include "frames/libgcc.h"

#include <stdatomic.h>

typedef union object_flags {
    struct {
        unsigned long is_sorted : 1, is_from_array : 1, is_mixed : 1, encoding : 8, count : 21;
    } bits;
    uintptr_t word;
} object_flags;

/* How glibc's pthread_mutex_t starts. It is all zeros while nobody holds it. */
typedef struct mutex_head {
    uint32_t state, depth;
    _Atomic uint32_t owner;
} mutex_head;

typedef struct libgcc_copy {
    jm_unwinder calls;
    bool has_list;
    unsigned takes;
    mutex_head *lock; /* of the list; NULL if it has not been found */
} libgcc_copy;

struct jm_libgcc_object {
    /* libgcc's struct object, with room for any version's. */
    atomic_uintptr_t low;
    uintptr_t text_base, data_base;
    atomic_uintptr_t array, flags, link;
    uintptr_t spare[2];

    uintptr_t stand_in[96 / sizeof(uintptr_t)]; /* the table that libgcc is given */
    uintptr_t first_array, first_flags;         /* what a tree had, and wants back */
    const libgcc_copy *libgcc;
    jm_libgcc_object *next;
};

/*
 * A throw reads an object for a moment after it has let go of the list's lock, when its function
 * may have moved to another. So such a one is not freed until this many have been closed since.
 */
enum { CLOSED_KEPT = 4096, MOST_COPIES = 4 };

jm_signals jm_unwinder_signals;

static libgcc_copy copies[MOST_COPIES];
static size_t copy_count;
static jm_list registrations = JM_EMPTY_LIST(registrations);
static jm_libgcc_object *oldest_closed, *newest_closed;
static size_t closed_count;

/* As a table, it has no entry; as an array, no FDE. */
static const jm_fde_array blank_array;
/* A table of one CIE. libgcc passes over one that has nothing at all. */
static const uint32_t empty_table[] = {12, 0, 0, 0, 0, 0};

/* A function of one byte, where no code is, and an array of it. */
typedef struct token_function {
    uintptr_t table;
    size_t count;
    const void *fde;
    uint32_t length, cie;
    uintptr_t start, size;
} token_function;

/*
 * Each copy of libgcc has the mark for good, by which we know it under another name. A search for
 * the lure ends at a new object, and makes libgcc sort that into its list.
 */
static const token_function mark = {.count = 1, .fde = &mark.length, .start = 8, .size = 1};
static const token_function lure = {.count = 1, .fde = &lure.length, .start = 4, .size = 1};

static uintptr_t write_stand_in(jm_libgcc_object *object, jm_bounds range)
{
    jm_writer writer = {(unsigned char *)object->stand_in, 0};
    memset(object->stand_in, 0, sizeof object->stand_in);
    const size_t fde = jm_frame_write_blank(&writer, range);
    if (object->libgcc->has_list) {
        /* At an FDE whose addresses have no encoding, libgcc gives up before it calls malloc. */
        static const unsigned char cie[] = {1, 'z', 'R', 0, 1, 1, 0, 1, JM_PE_OMITTED, 0, 0, 0};
        const uint32_t head[] = {JM_DWARF_WORD + sizeof cie, 0};
        const uint32_t bad_fde[] = {JM_DWARF_WORD, sizeof head + sizeof cie + JM_DWARF_WORD};
        jm_put(&writer, head, sizeof head);
        jm_put(&writer, cie, sizeof cie);
        jm_put(&writer, bad_fde, sizeof bad_fde);
    }
    return (uintptr_t)object->stand_in + fde;
}

static uintptr_t sorted_flags(unsigned encoding)
{
    object_flags flags = {.word = 0};
    flags.bits.is_sorted = true;
    flags.bits.is_mixed = encoding == JM_MIXED_ENCODING;
    flags.bits.encoding = (unsigned char)encoding;
    return flags.word;
}

/*
 * A search of a list holds the lock that these calls take. A child of fork may find that held until
 * jm_libgcc_reset_locks, or for good if we have not found it. So it is not taken during fork.
 */
static void wait_for_searches(const libgcc_copy *libgcc)
{
    static jm_libgcc_object barrier;
    if (!libgcc->has_list || jm_is_starting_child())
        return;
    jm_hold_signals(&jm_unwinder_signals);
    libgcc->calls.add_object((uintptr_t)empty_table, &barrier);
    libgcc->calls.remove_object((uintptr_t)empty_table);
}

/* A search of a list may be writing to an object that is not sorted. */
static void set_firmly(const jm_libgcc_object *object, atomic_uintptr_t *field, uintptr_t value)
{
    do {
        *field = value;
        wait_for_searches(object->libgcc);
    } while (*field != value);
}

static uintptr_t find_in(const libgcc_copy *libgcc, uintptr_t address)
{
    uintptr_t bases[3];
    return libgcc->calls.find(address, bases);
}

/*
 * Versions 13.1 to 14.2 lose the part of a range from where a removed one started. Returns the end
 * of what the tree has. The first search also makes libgcc sort the stand-in.
 */
static uintptr_t end_in_tree(const libgcc_copy *libgcc, jm_bounds range, uintptr_t fde)
{
    if (find_in(libgcc, range.high - 1) == fde || find_in(libgcc, range.low) != fde)
        return range.high;
    while (range.high - range.low > 1) {
        uintptr_t middle = range.low + jm_bounds_size(range) / 2;
        if (find_in(libgcc, middle) == fde)
            range.low = middle;
        else
            range.high = middle;
    }
    return range.high;
}

/* Registers a stand-in, and swaps it for the real array. Returns the end of what it has got. */
static uintptr_t register_object(jm_libgcc_object *object, const jm_registration *registration,
                                 jm_bounds range)
{
    const libgcc_copy *libgcc = object->libgcc;
    const uintptr_t fde = write_stand_in(object, range);
    jm_hold_signals(&jm_unwinder_signals);
    libgcc->calls.add_object((uintptr_t)object->stand_in, object);
    if (libgcc->has_list)
        object->low = range.low;
    else
        range.high = end_in_tree(libgcc, range, fde);
    object->first_array = object->array;
    object->first_flags = object->flags;
    set_firmly(object, &object->array, (uintptr_t)&blank_array);
    set_firmly(object, &object->flags, sorted_flags(JM_PE_ABSOLUTE));
    if (libgcc->has_list) {
        object->array = (uintptr_t)&lure;
        find_in(libgcc, lure.start);
        set_firmly(object, &object->array, (uintptr_t)&blank_array);
    }
    object->flags = sorted_flags(registration->encoding);
    object->array = (uintptr_t)registration->array;
    return range.high;
}

/* libgcc gets an object back that has no array of ours to free. */
static void deregister_object(jm_libgcc_object *object)
{
    const libgcc_copy *libgcc = object->libgcc;
    jm_hold_signals(&jm_unwinder_signals);
    if (libgcc->has_list) {
        /* From here on a search for a function that the object gave away passes over it. */
        set_firmly(object, &object->low, UINTPTR_MAX);
        set_firmly(object, &object->array, (uintptr_t)&blank_array);
        if (jm_is_starting_child()) /* the object stays in the list */
            return;
        object_flags unsorted = {.word = object->flags};
        unsorted.bits.is_sorted = false;
        object->flags = unsorted.word;
        wait_for_searches(libgcc);
        memcpy(object->stand_in, empty_table, sizeof empty_table);
        object->array = (uintptr_t)object->stand_in;
    } else {
        object->array = object->first_array;
        object->flags = object->first_flags;
    }
    libgcc->calls.remove_object((uintptr_t)object->stand_in);
    object->libgcc = NULL;
}

static jm_libgcc_object *pop_object(jm_libgcc_object **list)
{
    jm_libgcc_object *object = *list;
    if (object)
        *list = object->next;
    return object;
}

static void push_object(jm_libgcc_object **list, jm_libgcc_object *object)
{
    object->next = *list;
    *list = object;
}

static bool is_lacking(const libgcc_copy *libgcc, const jm_registration *registration)
{
    const jm_libgcc_object *object = registration->objects;
    while (object && object->libgcc != libgcc)
        object = object->next;
    return !object && (registration->takers & libgcc->takes);
}

bool jm_libgcc_reserve(jm_registration *registration)
{
    for (const libgcc_copy *libgcc = copies; libgcc < copies + copy_count; libgcc++) {
        if (!is_lacking(libgcc, registration))
            continue;
        bool may_call = !libgcc->has_list || !jm_is_starting_child();
        jm_libgcc_object *spare = may_call ? jm_heap_zeroed(1, sizeof *spare) : NULL;
        if (!spare)
            return false;
        push_object(&registration->spares, spare);
    }
    return true;
}

/*
 * What a tree has lost of the range gets a further object, for the same array. Those overlap, and
 * can be removed only from the lowest up.
 */
static void open_in(const libgcc_copy *libgcc, jm_registration *registration)
{
    jm_bounds rest = registration->range;
    jm_libgcc_object *object = pop_object(&registration->spares);
    for (jm_libgcc_object **place = &registration->objects; object; place = &(*place)->next) {
        object->libgcc = libgcc;
        push_object(place, object);
        rest.low = register_object(object, registration, rest);
        object = rest.low < rest.high ? jm_heap_zeroed(1, sizeof *object) : NULL;
    }
}

void jm_libgcc_open(jm_registration *registration)
{
    if (!registration->in_all.next)
        jm_list_push(&registrations, &registration->in_all);
    for (const libgcc_copy *libgcc = copies; libgcc < copies + copy_count; libgcc++)
        if (is_lacking(libgcc, registration))
            open_in(libgcc, registration);
}

void jm_libgcc_update(const jm_registration *registration)
{
    for (jm_libgcc_object *object = registration->objects; object; object = object->next) {
        object->low = registration->range.low;
        object->flags = sorted_flags(registration->encoding);
        object->array = (uintptr_t)registration->array;
        wait_for_searches(object->libgcc);
    }
}

static void keep_closed(jm_libgcc_object *object)
{
    object->next = NULL;
    if (closed_count > 0)
        newest_closed->next = object;
    else
        oldest_closed = object;
    newest_closed = object;
    closed_count++;
}

void jm_libgcc_close(jm_registration *registration, bool has_given)
{
    for (jm_libgcc_object *object; (object = pop_object(&registration->objects));) {
        deregister_object(object);
        if (object->libgcc) /* a starting child has had to leave it in the list */
            continue;
        if (has_given)
            keep_closed(object);
        else
            jm_heap_free(object);
    }
    while (registration->spares)
        jm_heap_free(pop_object(&registration->spares));
    if (registration->in_all.next)
        jm_list_remove(&registration->in_all);
    /* With none open, no throw can be passing through our code. */
    const size_t kept = jm_list_is_empty(&registrations) ? 0 : CLOSED_KEPT;
    for (; closed_count > kept; closed_count--)
        jm_heap_free(pop_object(&oldest_closed));
}

int jm_libgcc_catch_up(void)
{
    for (jm_list *node = registrations.next; node != &registrations; node = node->next) {
        jm_registration *registration = JM_OWNER(node, jm_registration, in_all);
        if (!jm_libgcc_reserve(registration))
            return -ENOMEM;
        jm_libgcc_open(registration);
    }
    return 0;
}

bool jm_libgcc_is_used(const jm_unwinder *found)
{
    for (size_t index = 0; index < copy_count; index++)
        if (copies[index].calls.find == found->find)
            return true;
    jm_hold_signals(&jm_unwinder_signals);
    return copy_count > 0 &&
           find_in(&(libgcc_copy){.calls = *found}, mark.start) == (uintptr_t)mark.fde;
}

static bool takes_mark(const libgcc_copy *libgcc)
{
    static jm_libgcc_object marks[MOST_COPIES];
    const jm_registration of_mark = {.array = (const jm_fde_array *)&mark,
                                     .encoding = JM_PE_ABSOLUTE};
    marks[copy_count].libgcc = libgcc;
    register_object(&marks[copy_count], &of_mark, jm_bounds_of(mark.start, mark.size));
    return find_in(libgcc, mark.start) == (uintptr_t)mark.fde;
}

unsigned jm_libgcc_use(const jm_unwinder *found, bool may_take_groups)
{
    /* The probes stay registered, since 13.1 cannot remove a table that has no FDE. */
    static jm_libgcc_object probes[MOST_COPIES];
    static bool has_failed;
    if (has_failed || copy_count == MOST_COPIES || !found->add_object || !found->remove_object)
        return 0;
    jm_libgcc_object *probe = &probes[copy_count];
    const uintptr_t table = (uintptr_t)memcpy(probe->stand_in, empty_table, sizeof empty_table);
    probe->link = table; /* only a list changes it */
    jm_hold_signals(&jm_unwinder_signals);
    found->add_object(table, probe);
    if (probe->low != UINTPTR_MAX || probe->array != table) /* LLVM's may have that call too */
        return 0;
    libgcc_copy *libgcc = &copies[copy_count];
    *libgcc = (libgcc_copy){.calls = *found, .has_list = probe->link != table};
    libgcc->takes = libgcc->has_list && may_take_groups ? JM_TAKES_GROUPS : JM_TAKES_SINGLES;
    has_failed = !takes_mark(libgcc);
    if (has_failed)
        return 0;
    copy_count++;
    return libgcc->takes;
}

/*
 * libgcc does not export its list's lock, but it searches the list while it holds that. So a search
 * is given a would-be mutex's owner as the start of an FDE, between two others that hold any of our
 * addresses. The base of the start is such that this thread's number gives SPY_ADDRESS. Only our
 * searches come to the spy, since it lies below the mark.
 */
enum { SPY_ADDRESS = 6 };

typedef struct spy_array {
    uintptr_t table;
    size_t count;
    const void *below, *suspect, *above;
} spy_array;

/* It asks many times, because other threads may be changing a variable that is no such lock. */
static bool is_lock_of_list(const libgcc_copy *libgcc, spy_array *array, const mutex_head *mutex)
{
    enum { ROUNDS = 32 };
    array->suspect = jm_pointer((uintptr_t)&mutex->owner - 2 * (size_t)JM_DWARF_WORD);
    const uintptr_t below = (uintptr_t)array->below;
    for (unsigned round = 0; round < ROUNDS; round++)
        if (find_in(libgcc, SPY_ADDRESS - 1) != below || find_in(libgcc, SPY_ADDRESS) == below)
            return false;
    return mutex->owner != jm_thread_id(); /* as it would be in one that this thread still holds */
}

/* A linker puts libgcc's variables after the program's, so it looks from the end back. */
static mutex_head *find_lock_of_list(const libgcc_copy *libgcc, jm_bounds variables)
{
    enum { MOST_SEARCHED = 256 * JM_KIB, STEP = sizeof(uintptr_t), READ = 4 * sizeof(uint32_t) };
    static const uint32_t anywhere[2][4] = {{0, 0, 0, SPY_ADDRESS + 1}, {0, 0, 0, SPY_ADDRESS + 1}};
    static jm_libgcc_object spy;
    static spy_array array = {.count = 3, .below = anywhere[0], .above = anywhere[1]};
    const jm_registration of_spy = {.array = (const jm_fde_array *)&array,
                                    .encoding = JM_PE_FROM_DATA | JM_PE_UNSIGNED_4};
    spy.libgcc = libgcc;
    register_object(&spy, &of_spy, jm_bounds_of(SPY_ADDRESS - 1, 2));
    spy.data_base = (uintptr_t)SPY_ADDRESS - jm_thread_id();
    const uintptr_t end = jm_round_down(variables.high, STEP);
    mutex_head *found = NULL;
    for (size_t back = READ; !found && back <= MOST_SEARCHED && end - back >= variables.low;
         back += STEP)
        if (is_lock_of_list(libgcc, &array, jm_pointer(end - back)))
            found = jm_pointer(end - back);
    deregister_object(&spy);
    return found;
}

void jm_libgcc_find_locks(jm_bounds variables)
{
    for (libgcc_copy *libgcc = copies; libgcc < copies + copy_count; libgcc++)
        if (libgcc->has_list && !libgcc->lock)
            libgcc->lock = find_lock_of_list(libgcc, variables);
}

void jm_libgcc_reset_locks(void)
{
    for (const libgcc_copy *libgcc = copies; libgcc < copies + copy_count; libgcc++)
        if (libgcc->lock)
            *libgcc->lock = (mutex_head){0};
}

bool jm_libgcc_has_list(void)
{
    for (size_t index = 0; index < copy_count; index++)
        if (copies[index].has_list)
            return true;
    return false;
}
