/*
 * Finds the free addresses closest to a hint or an anchor.
 *
 * It asks the kernel by mapping, and does not read /proc/self/maps, so it needs no descriptor and
 * no /proc, and cannot race with other threads. Two scans move away from the origin, one up and one
 * down. Each step passes the mapper's own blocks, tries one place and, if that fails, moves past
 * the mapping that is in the way. The room that the stack and the brk heap need to grow counts as
 * taken.
 */
#include "mapper/internal.h"

/* Null pointers with an offset must go on faulting, whatever vm.mmap_min_addr allows. */
enum { LOWEST_ADDRESS = 64 * JM_KIB };

/* Beyond the reach of a 32-bit displacement, one place is as close to a hint as another. */
static const size_t HINT_RADIUS = (size_t)2047 * JM_MIB;

typedef struct scan {
    bool upward;
    uintptr_t start; /* distances count from here */
    size_t length;
    size_t distance; /* no place closer than this is left */
    size_t leap;     /* over addresses that are refused although nothing is mapped there */
    jm_bounds stack, heap;
} scan;

static uintptr_t address_at(const scan *self, size_t distance, size_t size)
{
    return self->upward ? self->start + distance : self->start - distance - size;
}

static bool claim_place(const scan *self, size_t distance, size_t size, jm_content content)
{
    uintptr_t address = address_at(self, distance, size);
    jm_bounds range = jm_bounds_of(address, size);
    if (jm_bounds_overlap(range, self->stack) || jm_bounds_overlap(range, self->heap))
        return false;
    return jm_map(&address, size, content.prot, JM_IF_FREE, content.file, 0) == 0;
}

static bool place_is_free(const scan *self, size_t distance, size_t size)
{
    if (!claim_place(self, distance, size, jm_anonymous(JITMEM_NONE)))
        return false;
    jm_drop(address_at(self, distance, size), size);
    return true;
}

static bool is_taken(const scan *self, size_t distance, size_t size)
{
    if (size > self->length - distance)
        return false;
    uintptr_t address = address_at(self, distance, size);
    return jm_bounds_hold(self->stack, address, size) ||
           jm_bounds_hold(self->heap, address, size) || jm_is_mapped(address, size);
}

/* Of a place that is not free, the distance of the farthest page that is not. */
static size_t find_obstacle(const scan *self, size_t size)
{
    size_t page = jitmem_page_size();
    size_t end = self->distance + size;
    size_t blocked = self->distance;
    for (size_t clear = end; clear - blocked > page;) {
        size_t middle = blocked + jm_round_down((clear - blocked) / 2, page);
        if (place_is_free(self, middle, end - middle))
            clear = middle;
        else
            blocked = middle;
    }
    return blocked;
}

static void pass_obstacle(scan *self, size_t size)
{
    size_t page = jitmem_page_size();
    size_t obstacle = find_obstacle(self, size);
    self->distance = obstacle;
    for (size_t stride = page; stride >= page;) {
        if (is_taken(self, self->distance, stride)) {
            self->distance += stride;
            stride = 2 * jm_min(stride, SIZE_MAX / 4 + 1);
        } else {
            stride /= 2;
        }
    }
    if (self->distance == obstacle) {
        self->leap = self->leap ? 2 * jm_min(self->leap, SIZE_MAX / 4 + 1) : page;
        self->distance += jm_min(self->leap, self->length - self->distance);
    } else {
        self->leap = 0;
    }
}

static bool has_room(const scan *self, size_t size)
{
    return self->length - self->distance >= size;
}

/* Moves on to the next aligned place that none of the mapper's blocks has. */
static void pass_own_blocks(scan *self, const jitmem_mapper *mapper, const jm_request *request)
{
    for (size_t more = 1; more && has_room(self, request->size);) {
        uintptr_t address = address_at(self, self->distance, request->size);
        more = request->alignment ? (self->upward ? -address : address) % request->alignment : 0;
        if (!more)
            more = jm_blocks_in_the_way(mapper, address_at(self, self->distance, 0), request->size,
                                        self->upward);
        self->distance += jm_min(more, self->length - self->distance);
    }
}

static bool search_from(const jitmem_mapper *mapper, jm_bounds bounds, uintptr_t origin,
                        jm_bounds heap, const jm_request *request, jm_content content,
                        uintptr_t *address)
{
    size_t page = jitmem_page_size(), size = request->size;
    bounds.low = jm_max(bounds.low, jm_round_up(LOWEST_ADDRESS, page));
    if (bounds.high < bounds.low || bounds.high - bounds.low < size)
        return false;
    origin = jm_min(jm_max(jm_round_down(origin, page), bounds.low), bounds.high - size);
    scan up = {.upward = true,
               .start = origin,
               .length = bounds.high - origin,
               .stack = jm_stack_zone(),
               .heap = heap};
    /* The first place below still overlaps the origin, so that a hole around it is found. */
    scan down = {.start = origin + size - page, .stack = up.stack, .heap = heap};
    down.length = down.start - bounds.low;

    pass_own_blocks(&up, mapper, request);
    pass_own_blocks(&down, mapper, request);
    while (has_room(&up, size) || has_room(&down, size)) {
        bool upward =
            !has_room(&down, size) || (has_room(&up, size) && up.distance <= down.distance);
        scan *nearer = upward ? &up : &down;
        if (claim_place(nearer, nearer->distance, size, content)) {
            *address = address_at(nearer, nearer->distance, size);
            return true;
        }
        pass_obstacle(nearer, size);
        pass_own_blocks(nearer, mapper, request);
    }
    return false;
}

/*
 * Each engine may have a mapper of its own, and a search would pass the blocks of all the others.
 * So an image that has bounds first tries where the latest ones went, and beside that.
 */
enum { RECENT = 4 };
static jm_bounds recent[RECENT];

static void note_recent(size_t replaced, uintptr_t address, size_t size)
{
    memmove(recent + 1, recent, replaced * sizeof *recent);
    recent[0] = (jm_bounds){address, address + size};
}

static bool try_recent(jm_bounds bounds, size_t size, jm_content content, uintptr_t *address)
{
    scan all = {.upward = true, .stack = jm_stack_zone(), .heap = jm_heap_zone()};
    for (size_t index = 0; index < RECENT && recent[index].high; index++) {
        const uintptr_t places[] = {recent[index].low, recent[index].high,
                                    recent[index].low - size};
        for (size_t place = 0; place < sizeof places / sizeof *places; place++) {
            *address = places[place];
            if (*address >= LOWEST_ADDRESS && *address < bounds.high &&
                jm_bounds_hold(bounds, *address, size) &&
                claim_place(&all, *address, size, content)) {
                note_recent(index, *address, size);
                return true;
            }
        }
    }
    return false;
}

static bool search_near(jitmem_mapper *mapper, const jm_request *request, jm_bounds bounds,
                        jm_content content, uintptr_t *address)
{
    uintptr_t hint = request->hint;
    uintptr_t origin = mapper->anchor;
    if (hint)
        origin = hint;
    else if (jm_is_bounded(request->bounds))
        origin = bounds.low + (bounds.high - bounds.low) / 2;
    bool has_choice = !jm_is_bounded(bounds);
    if (has_choice)
        bounds = jm_bounds_around(hint, HINT_RADIUS);
    /* What the last search passed over is not looked at again, unless the hint itself is free. */
    size_t page = jitmem_page_size();
    bool goes_on = mapper->last_placed && origin == mapper->last_origin &&
                   (!hint || jm_is_mapped(jm_round_down(hint, page), page));
    const jm_bounds heap = jm_heap_zone();
    uintptr_t start = goes_on ? mapper->last_placed : origin;
    bool is_found = search_from(mapper, bounds, start, heap, request, content, address);
    /* If there is no other room, the heap's is taken from its far end. */
    if (!is_found && !has_choice && jm_bounds_overlap(bounds, heap))
        is_found =
            search_from(mapper, bounds, heap.high, (jm_bounds){0, 0}, request, content, address);
    if (!is_found)
        return false;
    mapper->last_origin = origin;
    mapper->last_placed = *address;
    return true;
}

jm_bounds jm_bounds_around(uintptr_t anchor, size_t reach)
{
    size_t page = jitmem_page_size();
    uintptr_t low = jm_min(anchor - jm_min(anchor, reach), jm_round_down(UINTPTR_MAX, page));
    uintptr_t high = anchor + jm_min(UINTPTR_MAX - anchor, reach);
    return (jm_bounds){jm_round_up(low, page), jm_round_down(high, page)};
}

/* The kernel's choice, which is the hint if that may be had. */
static int map_unaligned(const jm_request *request, jm_content content, uintptr_t *address)
{
    *address = jm_round_down(request->hint, jitmem_page_size());
    const jm_bounds range = jm_bounds_of(*address, request->size);
    const bool asks = *address >= LOWEST_ADDRESS && !jm_bounds_overlap(range, jm_stack_zone()) &&
                      !jm_bounds_overlap(range, jm_heap_zone());
    /* Linux passes over a hint that it cannot serve, but qemu-user fails for one near the top. */
    int error =
        asks ? jm_map(address, request->size, content.prot, JM_RATHER, content.file, 0) : -ENOMEM;
    if (error == -ENOMEM)
        error = jm_map(address, request->size, content.prot, JM_ANYWHERE, content.file, 0);
    return error;
}

static int map_anywhere(const jm_request *request, jm_content content, uintptr_t *address)
{
    if (!request->alignment)
        return map_unaligned(request, content, address);
    /* Room that is sure to hold an aligned block. Only that part may be charged as memory. */
    size_t larger = request->size + request->alignment - jitmem_page_size();
    uintptr_t start;
    int error = jm_map(&start, larger, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    *address = jm_round_up(start, request->alignment);
    jm_drop(start, *address - start);
    jm_drop(*address + request->size, start + larger - (*address + request->size));
    error = jm_map(address, request->size, content.prot, JM_REPLACE, content.file, 0);
    if (error)
        jm_drop(*address, request->size);
    return error;
}

int jm_place(jitmem_mapper *mapper, const jm_request *request, jm_content content,
             uintptr_t *address)
{
    jm_bounds bounds = jm_bounds_common(mapper->bounds, request->bounds);
    /* If the kernel has no place at all, there is no point in searching. */
    int error = map_anywhere(request, content, address);
    if (error)
        return error;
    bool is_near = !request->hint || jm_distance(request->hint, *address) <= JM_NEAR;
    if (is_near && jm_bounds_hold(bounds, *address, request->size))
        return 0;
    jm_drop(*address, request->size);
    bool is_image = request->has_parts && jm_is_bounded(request->bounds);
    if (is_image && try_recent(bounds, request->size, content, address))
        return 0;
    if (search_near(mapper, request, bounds, content, address)) {
        if (is_image)
            note_recent(RECENT - 1, *address, request->size);
        return 0;
    }
    return jm_is_bounded(bounds) ? JM_OUT_OF_REACH : map_anywhere(request, content, address);
}

int jm_mapper_find_room(jitmem_mapper *mapper, jm_bounds bounds, uintptr_t *address)
{
    jm_request request = {.size = JM_MIB, .bounds = bounds};
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_place(mapper, &request, jm_anonymous(JITMEM_NONE), address);
    if (error) {
        request.size = jm_max(JM_SMALLEST_VIEW, jitmem_page_size());
        error = jm_place(mapper, &request, jm_anonymous(JITMEM_NONE), address);
    }
    if (!error)
        jm_drop(*address, request.size);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}
