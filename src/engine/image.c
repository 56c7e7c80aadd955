/*
 * The memory of an engine's image.
 *
 * A block of its own is the fastest to get, but takes three pages and three mappings. So once a
 * mapper has a few engines, small ones go into an arena instead: three pools, for code, constants
 * and data, that stay within reach of each other. Arenas last until the mapper's last engine is
 * freed.
 */
#include "engine/engine.h"

#include "os/error.h"
#include "os/tree.h"
#include "pool/service.h"

enum {
    ENGINES_ALONE = 4,
    LARGEST_POOLED = 64 * JM_KIB,
    POOL_ALIGNMENT = 64,
    ARENA_RADIUS = 512 * JM_MIB,
    GUARD_SIZE = 16 /* before the code, so that the bytes before its first function can be read */
};

struct jm_arena {
    jm_bounds bounds;
    jitmem_pool *pools[JM_IMAGE_PARTS];
    struct jm_arena *next;
};

/* The engines of one mapper. */
struct jm_tenants {
    jm_node node; /* first; its key is the mapper */
    size_t count;
    jm_arena *arenas;
};

static jm_node *all_tenants;

static void free_arena(jm_arena *arena)
{
    for (size_t part = 0; part < JM_IMAGE_PARTS; part++)
        jitmem_pool_free(arena->pools[part]);
    jm_heap_free(arena);
}

static jm_arena *new_arena(jitmem_mapper *mapper, jm_bounds bounds)
{
    /* Away from the edges, it will suit images whose bounds differ a little. */
    size_t margin = jm_is_bounded(bounds)
                        ? jm_round_down((bounds.high - bounds.low) / 4, jitmem_page_size())
                        : 0;
    jm_bounds inner = {bounds.low + margin, bounds.high - margin};
    uintptr_t centre;
    bool fits_inside = jm_mapper_find_room(mapper, inner, &centre) == 0;
    bounds = fits_inside ? inner : bounds;
    jm_arena *arena = fits_inside || jm_mapper_find_room(mapper, bounds, &centre) == 0
                          ? jm_heap_zeroed(1, sizeof *arena)
                          : NULL;
    if (!arena)
        return NULL;
    arena->bounds = jm_bounds_common(bounds, jm_bounds_around(centre, ARENA_RADIUS));
    for (jitmem_purpose part = 0; part <= JITMEM_RWDATA; part++)
        if (jm_pool_new(mapper, part, arena->bounds, &arena->pools[part]) != 0) {
            free_arena(arena);
            return NULL;
        }
    return arena;
}

static void leave_arena(jm_image *image)
{
    for (size_t part = 0; part < JM_IMAGE_PARTS; part++) {
        jitmem_pool_release(image->arena->pools[part], image->pooled[part]);
        image->pooled[part] = NULL;
    }
    image->arena = NULL;
}

static size_t slack_for(const jm_part *part, size_t alignment)
{
    return part->alignment > alignment ? part->alignment - alignment : 0;
}

static bool enter_arena(jm_image *image, jm_arena *arena, jm_part *parts)
{
    image->arena = arena;
    for (size_t index = 0; index < JM_IMAGE_PARTS; index++) {
        jm_part *part = &parts[index];
        part->span = (jitmem_span){0};
        /* Symbols of empty sections, and the GOT, still need addresses in reach. */
        part->address = parts[JM_CODE].address;
        if (part->size == 0 && index != JM_CODE)
            continue;
        size_t size = jm_max(part->size, 1) + slack_for(part, POOL_ALIGNMENT);
        if (jitmem_pool_reserve(arena->pools[index], size, &part->span) != 0) {
            leave_arena(image);
            return false;
        }
        image->pooled[index] = part->span.exec;
        part->address = jm_round_up((uintptr_t)part->span.exec, jm_max(part->alignment, 1));
        part->bytes = memset(part->span.write, 0, size);
        part->bytes += part->address - (uintptr_t)part->span.exec;
    }
    return true;
}

static bool find_arena(jm_image *image, jm_part *parts, jm_bounds bounds)
{
    jm_arena **link = &image->tenants->arenas;
    while (*link && !((*link)->bounds.low >= bounds.low && (*link)->bounds.high <= bounds.high &&
                      enter_arena(image, *link, parts)))
        link = &(*link)->next;
    jm_arena *arena = *link;
    if (arena) {
        *link = arena->next;
    } else {
        arena = new_arena(image->mapper, bounds);
        if (arena && !enter_arena(image, arena, parts)) {
            free_arena(arena);
            arena = NULL;
        }
    }
    if (arena) { /* to the front, so that full ones are tried last */
        arena->next = image->tenants->arenas;
        image->tenants->arenas = arena;
    }
    return arena;
}

/* Then it may need another kind of memory than the mapper's others. */
static bool has_own_tools(const jm_image *image)
{
    return image->tools & ~jm_mapper_tools(image->mapper);
}

static int move_in(jm_image *image, jm_part *parts, jm_bounds bounds)
{
    uintptr_t key = (uintptr_t)image->mapper;
    jm_tenants *tenants = (jm_tenants *)jm_tree_floor(all_tenants, key);
    if (!tenants || tenants->node.key != key) {
        tenants = jm_heap_zeroed(1, sizeof *tenants);
        if (!tenants)
            return jm_fail_heap("an engine");
        tenants->node.key = key;
        jm_tree_insert(&all_tenants, &tenants->node);
    }
    image->tenants = tenants;
    uint64_t size = 0;
    for (size_t part = 0; part < JM_IMAGE_PARTS; part++)
        size += (uint64_t)parts[part].size + slack_for(&parts[part], POOL_ALIGNMENT);
    if (tenants->count++ >= ENGINES_ALONE && size <= LARGEST_POOLED && !has_own_tools(image) &&
        !image->is_compact) {
        jm_mute_errors(true); /* a block may still do */
        find_arena(image, parts, bounds);
        jm_mute_errors(false);
    }
    return 0;
}

static int open_block(jm_image *image, jm_part *parts, jm_bounds bounds)
{
    size_t page = jitmem_page_size(), alignment = page;
    uint64_t offsets[JM_IMAGE_PARTS], size = GUARD_SIZE;
    for (size_t index = 0; index < JM_IMAGE_PARTS; index++) {
        size_t unit = jm_max(parts[index].alignment, index == JM_CODE ? 1 : page);
        offsets[index] = (size + unit - 1) & ~((uint64_t)unit - 1);
        size = offsets[index] + parts[index].size;
        alignment = jm_max(alignment, unit);
    }
    if (size > JM_LARGEST_IMAGE)
        return jm_fail(-E2BIG, "an image of %ju bytes passes the limit of 2 GiB", (uintmax_t)size);
    jm_request request = {.purpose = JITMEM_CODE,
                          .size = jm_round_up((size_t)size, page) + alignment - page,
                          .prot = JM_READ_WRITE,
                          .bounds = bounds,
                          .tools = image->tools,
                          .has_parts = true,
                          .is_owned = true};
    request.is_chunk = request.is_bare =
        has_own_tools(image) && jm_tools_need_anonymous(image->mapper, image->tools);
    int error = jm_block_allocate(image->mapper, &request, &image->block);
    if (error == JM_OUT_OF_REACH && jm_is_bounded(bounds))
        return error;
    if (error)
        return jm_fail_allocation(image->mapper, &request, error);
    for (size_t index = 0; index < JM_IMAGE_PARTS; index++) {
        parts[index].address =
            jm_round_up((uintptr_t)image->block.base, alignment) + (size_t)offsets[index];
        parts[index].bytes = jm_pointer(parts[index].address);
    }
    /* Only what is mostly about to be written: zeros, as in the data, may never be touched. */
    size_t filled = parts[JM_CODE].filled + parts[JM_CONSTANTS].filled;
    if (!request.is_reused && alignment == page && offsets[JM_DATA] > LARGEST_POOLED &&
        filled > offsets[JM_DATA] / 2)
        jm_populate((uintptr_t)image->block.base, (size_t)offsets[JM_DATA]);
    return 0;
}

int jm_image_open(jm_image *image, jm_part *parts, jm_bounds bounds)
{
    jm_lock(JM_LOCK_ENGINE);
    int error = move_in(image, parts, bounds);
    jm_unlock(JM_LOCK_ENGINE);
    return error || image->arena ? error : open_block(image, parts, bounds);
}

int jm_image_publish(jm_image *image, jm_part *parts)
{
    int error = 0;
    for (size_t index = 0; index < JM_IMAGE_PARTS && !error; index++) {
        jm_part *part = &parts[index];
        if (image->arena && part->span.exec)
            error =
                jitmem_pool_commit(image->arena->pools[index], &part->span, part->span.size, NULL);
        else if (!image->arena && part->size && index != JM_DATA)
            error = jm_block_protect(image->mapper, part->address, part->size,
                                     jm_usual_prot((jitmem_purpose)index));
    }
    return error;
}

uintptr_t jm_image_neighbourhood(const jm_image *image)
{
    return image->arena ? jm_pool_neighbourhood(image->arena->pools[JM_CODE],
                                                (uintptr_t)image->pooled[JM_CODE])
                        : 0;
}

void jm_image_close(jm_image *image)
{
    /* What cannot be released now goes with its pool or its mapper. */
    jm_mute_errors(true);
    if (image->arena)
        leave_arena(image);
    else if (image->block.base)
        jm_block_release(image->mapper, image->block);
    jm_mute_errors(false);

    jm_tenants *tenants = image->tenants;
    jm_lock(JM_LOCK_ENGINE);
    if (tenants && --tenants->count == 0) {
        jm_tree_remove(&all_tenants, &tenants->node);
        for (jm_arena *arena; (arena = tenants->arenas); free_arena(arena))
            tenants->arenas = arena->next;
        jm_heap_free(tenants);
    }
    jm_unlock(JM_LOCK_ENGINE);
}
