/*
 * The memory of an engine's image.
 *
 * A block of its own is the fastest to get, but takes three pages and three mappings. So once a
 * mapper has a few engines, small ones go into a set of three pools instead, for code, constants
 * and data, that stay within reach of each other. Sets last until the mapper's last engine is
 * freed.
 */
#include "engine/engine.h"

#include "base/error.h"
#include "base/tree.h"
#include "pool/private.h"
#include "tools/tools.h"

enum {
    ENGINES_ALONE = 4,
    LARGEST_POOLED = 64 * JM_KIB,
    POOL_ALIGNMENT = 64,
    SET_RADIUS = 512 * JM_MIB
};

struct jm_pool_set {
    jm_bounds bounds;
    jitmem_pool *pools[JM_IMAGE_PARTS];
    struct jm_pool_set *next;
};

/* The engines of one mapper. */
struct jm_tenants {
    jm_node node; /* first; its key is the mapper */
    size_t count;
    jm_pool_set *sets;
};

static jm_node *all_tenants;

static void free_set(jm_pool_set *set)
{
    for (size_t part = 0; part < JM_IMAGE_PARTS; part++)
        jitmem_pool_free(set->pools[part]);
    jm_heap_free(set);
}

static jm_pool_set *new_set(jitmem_mapper *mapper, jm_bounds bounds)
{
    /* Away from the edges, it will suit images whose bounds differ a little. */
    size_t margin = jm_is_bounded(bounds)
                        ? jm_round_down((bounds.high - bounds.low) / 4, jitmem_page_size())
                        : 0;
    jm_bounds inner = {bounds.low + margin, bounds.high - margin};
    uintptr_t centre;
    bool fits_inside = jm_mapper_find_room(mapper, inner, &centre) == 0;
    bounds = fits_inside ? inner : bounds;
    jm_pool_set *set = fits_inside || jm_mapper_find_room(mapper, bounds, &centre) == 0
                           ? jm_heap_zeroed(1, sizeof *set)
                           : NULL;
    if (!set)
        return NULL;
    set->bounds = jm_bounds_common(bounds, jm_bounds_around(centre, SET_RADIUS));
    for (jitmem_purpose part = 0; part <= JITMEM_RWDATA; part++)
        if (jm_pool_new(mapper, part, set->bounds, &set->pools[part]) != 0) {
            free_set(set);
            return NULL;
        }
    return set;
}

static void leave_set(jm_image *image)
{
    for (size_t part = 0; part < JM_IMAGE_PARTS; part++) {
        jitmem_pool_release(image->set->pools[part], image->pooled[part]);
        image->pooled[part] = NULL;
    }
    image->set = NULL;
}

static size_t slack_for(const jm_part *part, size_t alignment)
{
    return part->alignment > alignment ? part->alignment - alignment : 0;
}

static bool enter_set(jm_image *image, jm_pool_set *set, jm_part *parts)
{
    image->set = set;
    for (size_t index = 0; index < JM_IMAGE_PARTS; index++) {
        jm_part *part = &parts[index];
        part->span = (jitmem_span){0};
        /* Symbols of empty sections, and the GOT, still need addresses in reach. */
        part->address = parts[JM_CODE].address;
        if (part->size == 0 && index != JM_CODE)
            continue;
        size_t size = jm_max(part->size, 1) + slack_for(part, POOL_ALIGNMENT);
        if (jitmem_pool_reserve(set->pools[index], size, &part->span) != 0) {
            leave_set(image);
            return false;
        }
        image->pooled[index] = part->span.exec;
        part->address = jm_round_up((uintptr_t)part->span.exec, jm_max(part->alignment, 1));
        part->bytes = memset(part->span.write, 0, size);
        part->bytes += part->address - (uintptr_t)part->span.exec;
    }
    return true;
}

static bool find_set(jm_image *image, jm_part *parts, jm_bounds bounds)
{
    jm_pool_set **link = &image->tenants->sets;
    while (*link && !((*link)->bounds.low >= bounds.low && (*link)->bounds.high <= bounds.high &&
                      enter_set(image, *link, parts)))
        link = &(*link)->next;
    jm_pool_set *set = *link;
    if (set) {
        *link = set->next;
    } else {
        set = new_set(image->mapper, bounds);
        if (set && !enter_set(image, set, parts)) {
            free_set(set);
            set = NULL;
        }
    }
    if (set) { /* to the front, so that full ones are tried last */
        set->next = image->tenants->sets;
        image->tenants->sets = set;
    }
    return set;
}

/* Then it may need another kind of memory than the mapper's others. */
static bool has_own_tools(const jm_image *image)
{
    return image->tools & ~jm_mapper_needs(image->mapper)->audience;
}

static jm_needs needs_of_image(const jm_image *image)
{
    if (has_own_tools(image))
        return jm_tools_start(jm_mapper_flags(image->mapper) | image->tools);
    return image->tools ? *jm_mapper_needs(image->mapper) : (jm_needs){0};
}

static int move_in(jm_image *image, jm_part *parts, jm_bounds bounds)
{
    uintptr_t key = (uintptr_t)image->mapper;
    jm_tenants *tenants = (jm_tenants *)jm_tree_find(all_tenants, key);
    if (!tenants) {
        tenants = jm_heap_zeroed(1, sizeof *tenants);
        if (!tenants)
            return jm_fail_heap("an engine");
        tenants->node.key = key;
        jm_tree_insert(&all_tenants, &tenants->node);
    }
    tenants->count += !image->tenants; /* it may have tried other bounds */
    image->tenants = tenants;
    uint64_t size = 0;
    for (size_t part = 0; part < JM_IMAGE_PARTS; part++)
        size += (uint64_t)parts[part].size + slack_for(&parts[part], POOL_ALIGNMENT);
    const bool is_worth_it = tenants->count > ENGINES_ALONE && size <= LARGEST_POOLED &&
                             !has_own_tools(image) && !image->is_compact;
    if (is_worth_it || jm_needs_jit_pages()) { /* which only a pool has */
        jm_mute_errors(true);                  /* a block may still do */
        find_set(image, parts, bounds);
        jm_mute_errors(false);
    }
    return 0;
}

static int open_block(jm_image *image, jm_part *parts, jm_bounds bounds)
{
    size_t page = jitmem_page_size(), alignment = page;
    uint64_t offsets[JM_IMAGE_PARTS], size = JM_GUARD_SIZE;
    for (size_t index = 0; index < JM_IMAGE_PARTS; index++) {
        size_t unit = jm_max(parts[index].alignment, index == JM_CODE ? 1 : page);
        offsets[index] = (size + unit - 1) & ~((uint64_t)unit - 1);
        size = offsets[index] + parts[index].size;
        alignment = jm_max(alignment, unit);
    }
    if (size > JM_LARGEST_IMAGE)
        return jm_fail(-E2BIG, "an image of %ju bytes passes the limit of 2 GiB", (uintmax_t)size);
    const jm_needs needs = needs_of_image(image);
    jm_request request = {.purpose = JITMEM_CODE,
                          .size = jm_round_up((size_t)size, page) + alignment - page,
                          .prot = JM_READ_WRITE,
                          .bounds = bounds,
                          .needs = &needs,
                          .has_parts = true,
                          .is_owned = true};
    request.is_alone = request.is_bare = has_own_tools(image) && needs.wants_anonymous;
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
    return error || image->set ? error : open_block(image, parts, bounds);
}

int jm_image_publish(jm_image *image, jm_part *parts, size_t index)
{
    jm_part *part = &parts[index];
    if (image->set && part->span.exec)
        return jitmem_pool_commit(image->set->pools[index], &part->span, part->span.size, NULL);
    if (!image->set && part->size && index != JM_DATA)
        return jm_block_protect(image->mapper, part->address, part->size,
                                jm_usual_prot((jitmem_purpose)index));
    return 0;
}

int jm_image_name(const jm_image *image, const jm_part *code, unsigned tools,
                  jm_description *functions, size_t count, const jm_frames *frames,
                  jm_bounds *named)
{
    for (size_t index = 0, fde = 0; index < count; index++) {
        while (fde < frames->count && frames->fdes[fde].key < functions[index].start)
            fde++;
        if (fde < frames->count && frames->fdes[fde].key == functions[index].start)
            functions[index].frame = frames->fdes[fde].value;
    }
    int error = frames->count ? jm_unwinder_find() : 0;
    if (error)
        return error;
    const jm_arrival arrival = {.owner = jm_mapper_code(image->mapper),
                                .range = jm_bounds_of(code->address, code->size),
                                .block = jm_block_bounds(image->mapper, code->address),
                                .functions = functions,
                                .count = count,
                                .frames = frames,
                                .bytes = code->bytes,
                                .audience = tools};
    if (jm_code_add(jm_mapper_shelf(image->mapper), &arrival, &(jm_bounds){0, 0}) != 0)
        return jm_fail_heap("the records of the functions");
    *named = arrival.range;
    return 0;
}

void jm_image_close(jm_image *image)
{
    /* What cannot be released now goes with its pool or its mapper. */
    jm_mute_errors(true);
    if (image->set)
        leave_set(image);
    else if (image->block.base)
        jm_block_release(image->mapper, image->block);
    jm_mute_errors(false);

    jm_tenants *tenants = image->tenants;
    jm_lock(JM_LOCK_ENGINE);
    if (tenants && --tenants->count == 0) {
        jm_tree_remove(&all_tenants, &tenants->node);
        for (jm_pool_set *set; (set = tenants->sets); free_set(set))
            tenants->sets = set->next;
        jm_heap_free(tenants);
    }
    jm_unlock(JM_LOCK_ENGINE);
}
