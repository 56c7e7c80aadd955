/*
 * Room in static TLS. Each room is a shim. glibc takes back only the farthest from the thread
 * pointer and forgets any other, so those stay open until then, and serve later engines meanwhile.
 */
#include "engine/runtime/tls.h"

#include "base/error.h"
#include "base/list.h"

/* glibc never takes padding back. So each room has this alignment, and fillers make up for more. */
enum { ROOM_UNIT = 16 };

/*
 * The thread pointer has the usual alignment on every processor (glibc gives it 64 on x86-64), and
 * more if the executable's thread-locals ask for it.
 */
enum { USUAL_ALIGNMENT = 16, LARGEST_ALIGNMENT = 4 * JM_KIB };

struct jm_tls_room {
    jm_list in_all; /* first */
    jm_shim shim;
    size_t depth, size;
    const jm_tls_room *user; /* the first of the rooms that one module has; NULL if it is vacant */
};

/* The farthest from the thread pointer comes first. */
static jm_list rooms = JM_EMPTY_LIST(rooms);
static size_t granted_alignment = USUAL_ALIGNMENT;

/* 1 + the generation of the process in which a thread is opening or closing rooms, or 0. */
static unsigned busy;

/* The next nearer room, or NULL. For the list's head it is the farthest. */
static jm_tls_room *room_after(const jm_list *node)
{
    return node->next == &rooms ? NULL : (jm_tls_room *)node->next;
}

size_t jm_rooms_size(void)
{
    size_t size = 0;
    jm_lock(JM_LOCK_ENGINE);
    for (const jm_tls_room *room = room_after(&rooms); room; room = room_after(&room->in_all))
        size += room->size;
    jm_unlock(JM_LOCK_ENGINE);
    return size;
}

static int fail_room(int error, const char *why, const jm_tls_template *tls_template)
{
    if (error == -ENOMEM)
        return jm_fail_heap("static TLS");
    if (error != -ENOEXEC)
        return jm_fail(error,
                       "static TLS needs memfd_create and /proc, and cannot be had (%s); compile "
                       "with -fPIC",
                       strerror(-error));
    if (!strstr(why, "static TLS"))
        return jm_fail(-ENOTSUP, "this C library gives no static TLS (%.400s); compile with -fPIC",
                       why);
    const size_t wanted =
        jm_rooms_size() + tls_template->size + 2 * tls_template->alignment + JM_KIB;
    return jm_fail(
        -ENOSPC,
        "static TLS has no room for %zu more bytes, aligned to %zu; compile with -fPIC, or "
        "%sstart the program with GLIBC_TUNABLES=glibc.rtld.optional_static_tls=%zu",
        tls_template->size, tls_template->alignment,
        tls_template->alignment > USUAL_ALIGNMENT
            ? "give the executable a thread-local of that alignment and "
            : "",
        wanted);
}

/*
 * No lock may be held while the dynamic linker works, so threads take turns. Without its turn a
 * thread can only waste room, and it gives up waiting since it may itself hold the dynamic linker's
 * lock.
 */
static bool take_turn(uint64_t patience)
{
    const uint64_t start = patience ? jm_nanoseconds() : 0;
    for (unsigned attempt = 0;; jm_pause(attempt++)) {
        jm_lock(JM_LOCK_ENGINE);
        const bool is_free = busy != 1 + jm_process_generation();
        busy = 1 + jm_process_generation();
        jm_unlock(JM_LOCK_ENGINE);
        if (is_free || !patience || jm_nanoseconds() - start > patience)
            return is_free;
    }
}

static void end_turn(void)
{
    jm_lock(JM_LOCK_ENGINE);
    for (jm_tls_room *room; (room = room_after(&rooms)) && !room->user;) {
        jm_list_remove(&room->in_all);
        jm_unlock(JM_LOCK_ENGINE);
        jm_library_close(room->shim.library);
        jm_heap_free(room);
        jm_lock(JM_LOCK_ENGINE);
    }
    busy = 0;
    jm_unlock(JM_LOCK_ENGINE);
}

/* With NULL for room it adds a filler, which is vacant from the start. */
static int add_room(const jm_arch *arch, jm_tls_template tls_template, jm_tls_room **room,
                    uintptr_t *distance, const char **why)
{
    jm_tls_room *made = jm_heap_zeroed(1, sizeof *made);
    int error = made ? jm_shim_open(arch, &tls_template, &made->shim, why) : -ENOMEM;
    if (error) {
        jm_heap_free(made);
        return error;
    }
    *distance = made->shim.distance;
    made->depth = (intptr_t)*distance < 0 ? -*distance : *distance + tls_template.size;
    made->size = tls_template.size;
    made->user = room ? made : NULL;
    jm_lock(JM_LOCK_ENGINE);
    jm_list *before = &rooms;
    while (before->next != &rooms && room_after(before)->depth > made->depth)
        before = before->next;
    jm_list_push(before, &made->in_all);
    granted_alignment = jm_max(granted_alignment, tls_template.alignment);
    jm_unlock(JM_LOCK_ENGINE);
    if (room)
        *room = made;
    return 0;
}

/* The first filler shows where the rooms end. */
static int add_fillers(const jm_arch *arch, size_t alignment, const char **why)
{
    uintptr_t distance;
    jm_tls_template filler = {.size = ROOM_UNIT, .alignment = ROOM_UNIT};
    int error = add_room(arch, filler, NULL, &distance, why);
    if (error)
        return error;
    filler.size = ((intptr_t)distance < 0 ? distance : -(distance + ROOM_UNIT)) % alignment;
    return filler.size ? add_room(arch, filler, NULL, &distance, why) : 0;
}

/* Vacant rooms side by side. */
typedef struct vacancy {
    jm_tls_room *first, *lowest; /* in the list, and by address */
    size_t size;
} vacancy;

/* The fewest vacant rooms from first on that have size bytes, or else all that there are. */
static vacancy vacancy_from(jm_tls_room *first, size_t size)
{
    vacancy found = {first, first, 0};
    for (jm_tls_room *room = first;
         room && !room->user && room->depth == first->depth - found.size && found.size < size;
         room = room_after(&room->in_all)) {
        found.size += room->size;
        if ((intptr_t)room->shim.distance > 0)
            found.lowest = room;
    }
    return found;
}

/* The smallest vacancy that suits the template and lies before a room in use. The lock is held. */
static vacancy find_vacancy(const jm_tls_template *wanted)
{
    vacancy best = {NULL, NULL, SIZE_MAX};
    jm_tls_room *room = wanted->alignment <= granted_alignment ? room_after(&rooms) : NULL;
    while (room && !room->user)
        room = room_after(&room->in_all);
    for (; room; room = room_after(&room->in_all)) {
        const vacancy found = vacancy_from(room, wanted->size);
        if (found.size >= wanted->size && found.size <= best.size &&
            found.lowest->shim.distance % wanted->alignment == 0)
            best = found;
    }
    return best;
}

/* Gives the rooms to the template's module, and its bytes to threads that start from now on. */
static void occupy(vacancy taken, const jm_tls_template *tls_template)
{
    jm_tls_room *room = taken.first;
    for (size_t done = 0; done < taken.size; done += room->size, room = room_after(&room->in_all)) {
        const size_t offset = room->shim.distance - taken.lowest->shim.distance;
        room->user = taken.first;
        memset(room->shim.initial, 0, room->size);
        if (offset < tls_template->initial_size)
            memcpy(room->shim.initial, (const char *)tls_template->initial + offset,
                   jm_min(room->size, tls_template->initial_size - offset));
    }
}

static void vacate_rooms(jm_tls_room *first)
{
    jm_lock(JM_LOCK_ENGINE);
    for (jm_tls_room *room = first; room && room->user == first; room = room_after(&room->in_all))
        room->user = NULL;
    jm_unlock(JM_LOCK_ENGINE);
}

/* It is this thread's turn, so no room goes meanwhile. */
static bool reuse_rooms(const jm_arch *arch, const jm_tls_template *tls_template,
                        jm_tls_room **room, uintptr_t *distance)
{
    jm_lock(JM_LOCK_ENGINE);
    const vacancy found = find_vacancy(tls_template);
    if (found.first)
        occupy(found, tls_template);
    jm_unlock(JM_LOCK_ENGINE);
    if (!found.first)
        return false;
    if (!jm_shim_refill(arch, &found.lowest->shim, tls_template)) {
        vacate_rooms(found.first);
        return false;
    }
    *room = found.first;
    *distance = found.lowest->shim.distance;
    return true;
}

static int open_new_room(const jm_arch *arch, const jm_tls_template *tls_template,
                         jm_tls_room **room, uintptr_t *distance)
{
    const char *why = "";
    int error =
        tls_template->alignment > ROOM_UNIT ? add_fillers(arch, tls_template->alignment, &why) : 0;
    if (!error)
        error = add_room(arch, *tls_template, room, distance, &why);
    return error ? fail_room(error, why, tls_template) : 0;
}

int jm_room_open(const jm_arch *arch, const jm_tls_template *tls_template, jm_tls_room **room,
                 uintptr_t *distance)
{
    enum { SECOND = 1000000000 };
    if (tls_template->alignment > LARGEST_ALIGNMENT)
        return jm_fail(-ENOTSUP,
                       "static TLS can be aligned to %d bytes, and not to %zu; compile with -fPIC",
                       LARGEST_ALIGNMENT, tls_template->alignment);
    jm_tls_template rounded = *tls_template;
    rounded.alignment = jm_max(tls_template->alignment, ROOM_UNIT);
    rounded.size = jm_round_up(jm_max(tls_template->size, 1), rounded.alignment);
    const bool has_turn = take_turn(SECOND);
    const bool is_reused = has_turn && reuse_rooms(arch, &rounded, room, distance);
    int error = is_reused ? 0 : open_new_room(arch, &rounded, room, distance);
    if (has_turn)
        end_turn();
    return error;
}

void jm_room_close(jm_tls_room *room)
{
    vacate_rooms(room);
    if (take_turn(0)) /* or else the thread whose turn it is will see to it */
        end_turn();
}
