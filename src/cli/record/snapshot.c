/*
 * Copies a process's records and its code. A server's workers have inherited most of theirs, so a
 * snapshot is written as its differences from the one before it, whichever process that was of.
 * A function is left out only if its entry would have the same bytes.
 */
#include "cli/record/snapshot.h"

#include <stdlib.h>

typedef struct spooled {
    uint64_t start;
    uint64_t offset; /* of its entry in the spool */
} spooled;

typedef struct update {
    FILE *spool;
    uint64_t spool_size;
    jm_reader old_spool; /* empty if it could not be mapped */
    snapshot old, made;
    size_t next_old;
    uint64_t reached; /* the end of the latest function that was added */
} update;

static void write_entry(update *self, jm_reader bytes)
{
    (void)fwrite(bytes.next, 1, jm_bytes_left(&bytes), self->spool);
    self->spool_size += jm_bytes_left(&bytes);
}

/* Takes away the old functions that start below an address, and have not been matched. */
static void drop_old_below(update *self, uint64_t address)
{
    const size_t first = self->next_old;
    while (self->next_old < self->old.count && self->old.functions[self->next_old].start < address)
        self->next_old++;
    if (self->next_old == first)
        return;
    const jm_entry_head head = {
        .kind = JM_FUNCTIONS_WENT, .address = self->reached, .size = address - self->reached};
    write_entry(self, spool_encode(head, (jm_entry_body){0}));
}

static bool is_in_old_spool(const update *self, uint64_t offset, jm_reader bytes)
{
    jm_reader rest = self->old_spool;
    jm_take(&rest, offset);
    return are_equal(jm_take(&rest, jm_bytes_left(&bytes)), bytes);
}

/* code is NULL if it could not be read. */
static void add_function(update *self, const function *own, const unsigned char *code)
{
    const jm_entry_head head = {
        .kind = JM_FUNCTION_CAME, .address = own->code.start, .size = own->code.size};
    drop_old_below(self, head.address);
    const jm_reader bytes = spool_encode(
        head, (jm_entry_body){own->mapper, &own->code, code, code ? own->code.size : 0});
    const spooled *old = NULL;
    if (self->next_old < self->old.count &&
        self->old.functions[self->next_old].start == head.address)
        old = &self->old.functions[self->next_old++];
    spooled *added = &self->made.functions[self->made.count++];
    if (old && is_in_old_spool(self, old->offset, bytes)) {
        *added = *old;
    } else {
        *added = (spooled){head.address, self->spool_size};
        write_entry(self, bytes);
    }
    self->reached = head.address + head.size;
}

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

static void add_neighbours(update *self, const target *from, const function *first, size_t count)
{
    const uintptr_t start = first->code.start;
    const jm_description *last = &first[count - 1].code;
    const size_t size = jm_entry_byte_count(last->start + last->size - start);
    unsigned char *bytes = needed(malloc(size + 1));
    const bool has_bytes = size > 0 && target_read(from, start, bytes, size);
    for (const function *own = first; own < first + count; own++)
        add_function(self, own, has_bytes ? bytes + (own->code.start - start) : NULL);
    free(bytes);
}

bool snapshot_write(snapshot *latest, FILE *spool, const target *from, root chosen)
{
    target one = *from;
    one.roots[0] = chosen;
    one.root_count = 1;
    listing all = records_list(&one, true);
    (void)fflush(spool);
    update self = {.spool = spool,
                   .spool_size = (uint64_t)ftello(spool),
                   .old_spool = map_file(fileno(spool)),
                   .old = *latest,
                   .made.functions = needed(calloc(all.count + 1, sizeof(spooled)))};
    for (size_t next = 0, count; next < all.count; next += count) {
        count = count_neighbours(&all.functions[next], all.count - next);
        add_neighbours(&self, from, &all.functions[next], count);
    }
    drop_old_below(&self, UINT64_MAX);
    unmap_file(self.old_spool);
    free(self.old.functions);
    *latest = self.made;
    const bool fits = !all.is_too_large;
    listing_free(&all);
    return fits;
}
