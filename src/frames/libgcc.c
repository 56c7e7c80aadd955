/* All that we know of the inside of libgcc's list of registered frames. */
#include "frames/libgcc.h"

#include <stdatomic.h>

typedef union flags {
    struct {
        unsigned long is_sorted : 1, is_from_array : 1, is_mixed : 1, encoding : 8, count : 21;
    } bits;
    uintptr_t word;
} flags;

/* A table of one FDE, for one byte at which no code is. */
typedef struct stand_in {
    uintptr_t words[64 / sizeof(uintptr_t)];
} stand_in;

struct jm_libgcc_object {
    /* libgcc's struct object, with room for any version's. */
    atomic_uintptr_t low;
    uintptr_t bases[2];
    jm_fde_array *_Atomic array;
    atomic_uintptr_t flags;
    jm_libgcc_object *_Atomic next;
    uintptr_t spare[2];

    stand_in table;
    jm_fde_array *first_array; /* libgcc made it, and will free it */
    jm_libgcc_object *next_closed;
};

/*
 * A throw reads an object for a moment after it has let go of libgcc's lock, when its function may
 * have moved to another. So such a one is not used again until this many have been closed since.
 */
enum { CLOSED_KEPT = 4096 };

static const jm_unwinder *libgcc;
static jm_libgcc_object barrier, *oldest_closed, *newest_closed;
static size_t open_count, closed_count;

static uintptr_t table_of(const jm_libgcc_object *object)
{
    return (uintptr_t)&object->table;
}

/* Returns the FDE. */
static uintptr_t write_stand_in(jm_libgcc_object *object, uintptr_t address)
{
    static const unsigned char units[] = {1, 1};
    const jm_frame frame = {
        .cie.units = jm_reader_of(units, sizeof units), .start = address, .size = 1};
    object->table = (stand_in){{0}};
    return table_of(object) +
           jm_frame_write(&(jm_writer){(unsigned char *)&object->table, 0}, &frame, false);
}

/* A search that finds nothing sorts every new object into the list. */
static bool sort_in(const jm_libgcc_object *object)
{
    uintptr_t bases[3];
    libgcc->find(1, bases);
    return (flags){.word = object->flags}.bits.is_sorted;
}

bool jm_libgcc_has_list(const jm_unwinder *unwinder)
{
    static jm_libgcc_object first, second;
    libgcc = unwinder;
    if (unwinder->takes_functions || !libgcc->add_object || !libgcc->remove_object || !libgcc->find)
        return false;
    write_stand_in(&barrier, 2);
    uintptr_t fde = write_stand_in(&first, 4);
    write_stand_in(&second, 3);
    libgcc->add_object(table_of(&first), &first);
    libgcc->add_object(table_of(&second), &second);
    const jm_fde_array *array = sort_in(&first) ? first.array : NULL;
    bool is_known = array && first.next == &second && first.low == 4 &&
                    array->table == table_of(&first) && array->count == 1 && array->fdes[0] == fde;
    libgcc->remove_object(table_of(&second));
    libgcc->remove_object(table_of(&first));
    return is_known;
}

/* A search holds the lock that these calls take. They find their object at the head of a list. */
static void wait_for_searches(void)
{
    if (jm_is_starting_child())
        return;
    libgcc->add_object(table_of(&barrier), &barrier);
    libgcc->remove_object(table_of(&barrier));
}

void jm_libgcc_move(jm_libgcc_object *object, uintptr_t low)
{
    object->low = low;
    wait_for_searches();
}

void jm_libgcc_set_encoding(jm_libgcc_object *object, unsigned encoding)
{
    flags changed = {.word = object->flags};
    changed.bits.is_mixed = encoding == JM_MIXED_ENCODING;
    if (!changed.bits.is_mixed)
        changed.bits.encoding = (unsigned char)encoding;
    object->flags = changed.word;
    wait_for_searches();
}

void jm_libgcc_set_array(jm_libgcc_object *object, jm_fde_array *array)
{
    array->table = table_of(object);
    object->array = array;
    wait_for_searches();
}

static jm_libgcc_object *take_oldest(void)
{
    jm_libgcc_object *object = oldest_closed;
    oldest_closed = object->next_closed;
    closed_count--;
    return object;
}

void jm_libgcc_close(jm_libgcc_object *object, bool has_given)
{
    /* No search stops at it from here on, so one for a function that it gave away goes further. */
    jm_libgcc_move(object, UINTPTR_MAX);
    if (object->first_array) {
        object->first_array->count = 0; /* its FDE does not have the object's encoding */
        object->array = object->first_array;
    }
    if (jm_is_starting_child()) /* it stays in the list */
        return;
    libgcc->remove_object(table_of(object));
    if (has_given) {
        *(closed_count++ ? &newest_closed->next_closed : &oldest_closed) = object;
        newest_closed = object;
    } else {
        jm_heap_free(object);
    }
    /* With none open, no throw can be passing through our code. */
    for (open_count--; open_count == 0 && closed_count > 0;)
        jm_heap_free(take_oldest());
}

jm_libgcc_object *jm_libgcc_open(uintptr_t low)
{
    if (jm_is_starting_child())
        return NULL;
    jm_libgcc_object *object =
        closed_count > CLOSED_KEPT ? take_oldest() : jm_heap_zeroed(1, sizeof *object);
    if (!object)
        return NULL;
    open_count++;
    write_stand_in(object, low);
    libgcc->add_object(table_of(object), object);
    object->first_array = sort_in(object) ? object->array : NULL;
    if (!object->first_array) {
        jm_libgcc_close(object, true);
        return NULL;
    }
    return object;
}
