/* The places of each block. */
#include "tools/perf/places.h"

typedef struct named_range {
    jm_node node; /* first; its key is the start */
    uintptr_t end;
} named_range;

static jm_node *placed_blocks;

jm_places *jm_places_at(uintptr_t address)
{
    jm_places *places = (jm_places *)jm_tree_floor(placed_blocks, address);
    return places && address - places->node.key < places->size ? places : NULL;
}

jm_places *jm_places_make(jm_perf_file *perf, jm_bounds block)
{
    jm_places *places = jm_places_at(block.low);
    if (places)
        return places;
    size_t page_count = jm_bounds_size(block) / jitmem_page_size();
    places = jm_heap_zeroed(1, sizeof *places + page_count * sizeof *places->pages);
    if (!places)
        return NULL;
    *places = (jm_places){.node.key = block.low, .size = jm_bounds_size(block), .perf = perf};
    jm_tree_insert(&placed_blocks, &places->node);
    return places;
}

void jm_places_drop(jm_places *places)
{
    while (places->named) {
        jm_node *named = places->named;
        jm_tree_remove(&places->named, named);
        jm_heap_free(named);
    }
    jm_tree_remove(&placed_blocks, &places->node);
    jm_heap_free(places);
}

jm_page_place *jm_place_at(uintptr_t address)
{
    jm_places *places = jm_places_at(address);
    return places ? &places->pages[(address - places->node.key) / jitmem_page_size()] : NULL;
}

size_t jm_place_offset(const jm_page_place *place)
{
    bool is_valid = place && !place->is_spent && place->forks >= jm_process_generation();
    return is_valid ? place->page * jitmem_page_size() : 0;
}

jm_bounds jm_places_run(jm_bounds range, size_t *offset)
{
    const size_t page = jitmem_page_size();
    const uintptr_t start = jm_round_down(range.low, page);
    const size_t first = jm_place_offset(jm_place_at(start));
    uintptr_t end = start + page;
    while (end < range.high &&
           jm_place_offset(jm_place_at(end)) == (first ? first + (end - start) : 0))
        end += page;
    *offset = first ? first + (range.low - start) : 0;
    return (jm_bounds){range.low, jm_min(end, range.high)};
}

int jm_places_claim(jm_places *places, jm_bounds range)
{
    named_range *named = (named_range *)jm_tree_floor(places->named, range.high - 1);
    if (named && named->end > range.low)
        return -EBUSY;
    named = jm_heap_zeroed(1, sizeof *named);
    if (!named)
        return -ENOMEM;
    *named = (named_range){{.key = range.low}, range.high};
    jm_tree_insert(&places->named, &named->node);
    return 0;
}
