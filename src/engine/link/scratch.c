/* Memory that lasts as long as one load, so that no failure has anything to free one by one. */
#include "engine/link/link.h"

enum { SCRATCH_BLOCK_SIZE = 16 * JM_KIB, SCRATCH_ALIGNMENT = 16 };

typedef struct jm_scratch {
    _Alignas(SCRATCH_ALIGNMENT) struct jm_scratch *older;
} jm_scratch_block;

static void *fail_scratch(void)
{
    (void)jm_fail_heap("the linker's tables");
    return NULL;
}

void *jm_scratch(jm_link *link, size_t count, size_t size)
{
    if (count > PTRDIFF_MAX / size)
        return fail_scratch();
    const size_t bytes = jm_round_up(count * size + 1, SCRATCH_ALIGNMENT);
    if (link->scratch && bytes <= (size_t)(link->scratch_end - link->scratch_free)) {
        link->scratch_free += bytes;
        return memset(link->scratch_free - bytes, 0, bytes);
    }
    bool is_alone = bytes > SCRATCH_BLOCK_SIZE / 4 && link->scratch;
    size_t room = is_alone ? bytes : jm_max(bytes, SCRATCH_BLOCK_SIZE);
    jm_scratch_block *block = jm_heap_aligned(SCRATCH_ALIGNMENT, sizeof *block + room);
    if (!block)
        return fail_scratch();
    block->older = link->scratch;
    link->scratch = block;
    unsigned char *start = (unsigned char *)(block + 1);
    if (!is_alone) {
        link->scratch_free = start + bytes;
        link->scratch_end = start + room;
    }
    return memset(start, 0, bytes);
}

char *jm_scratch_join(jm_link *link, const char *first, const char *second)
{
    char *joined = jm_scratch(link, strlen(first) + strlen(second) + 1, 1);
    if (joined)
        stpcpy(stpcpy(joined, first), second);
    return joined;
}

void jm_scratch_free(jm_link *link)
{
    while (link->scratch) {
        jm_scratch_block *block = link->scratch;
        link->scratch = block->older;
        jm_heap_free(block);
    }
}
