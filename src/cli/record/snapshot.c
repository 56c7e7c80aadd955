/* Copies a process's records and its code. */
#include "cli/record/snapshot.h"

#include <stdlib.h>

/* How many functions from the first on have their code in one run that is worth a single read. */
static size_t count_neighbours(const function *first, size_t count)
{
    enum { LONGEST_RUN = JM_MIB };
    size_t taken = 1;
    for (; taken < count; taken++) {
        const jm_description *last = &first[taken - 1].code, *next = &first[taken].code;
        /* Reading a page that has no function could give it memory. */
        if (next->start - (last->start + last->size) >= jitmem_page_size() ||
            next->start + next->size - first->code.start > LONGEST_RUN)
            break;
    }
    return taken;
}

static void write_neighbours(FILE *spool, const target *from, const function *first, size_t count,
                             uint64_t stream)
{
    const uintptr_t start = first->code.start;
    const jm_description *last = &first[count - 1].code;
    const size_t size = jm_entry_byte_count(last->start + last->size - start);
    unsigned char *bytes = needed(malloc(size + 1));
    const bool has_bytes = size > 0 && target_read(from, start, bytes, size);
    for (const function *own = first; own < first + count; own++) {
        const jm_entry_head head = {.kind = JM_FUNCTION_CAME,
                                    .stream = stream,
                                    .address = own->code.start,
                                    .size = own->code.size};
        const jm_entry_body body = {.mapper = own->mapper,
                                    .function = &own->code,
                                    .bytes = has_bytes ? bytes + (own->code.start - start) : NULL,
                                    .byte_count = has_bytes ? own->code.size : 0};
        spool_write(spool, head, &body);
    }
    free(bytes);
}

bool snapshot_write(FILE *spool, const target *from, root chosen, uint64_t stream)
{
    target one = *from;
    one.roots[0] = chosen;
    one.root_count = 1;
    listing all = records_list(&one, true);
    for (size_t next = 0, count; next < all.count; next += count) {
        count = count_neighbours(&all.functions[next], all.count - next);
        write_neighbours(spool, from, &all.functions[next], count, stream);
    }
    const bool fits = !all.is_too_large;
    listing_free(&all);
    return fits;
}
