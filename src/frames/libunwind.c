/* Builds the sorted tables that libunwind's _U_dyn_register takes. */
#include "frames/libunwind.h"

#include <stdlib.h>

#if defined __x86_64__
#define PROCESSOR "x86_64"
#elif defined __i386__
#define PROCESSOR "x86"
#elif defined __aarch64__
#define PROCESSOR "aarch64"
#elif defined __riscv
#define PROCESSOR "riscv"
#else
#define PROCESSOR "unknown" /* no frames are registered there */
#endif

/* UNW_INFO_FORMAT_DYNAMIC and UNW_INFO_FORMAT_IP_OFFSET. */
enum { ONE_FUNCTION = 0, SORTED_OFFSETS = 4 };

typedef struct unwind_entry {
    int32_t function, fde; /* from the table's low, and from its frames */
} unwind_entry;

/* unw_dyn_info_t, and then our entries. */
struct jm_libunwind_table {
    uintptr_t links[2], low, high, global_pointer;
    int32_t format, padding;
    uintptr_t words[6];
    unwind_entry entries[];
};

typedef int describer(uintptr_t space, uintptr_t address, uintptr_t *description, void *unused);

/* Later versions have one word more, under the same soname. It shows in which is the handler. */
static bool find_layout(jm_libunwind *self, describer *describe)
{
    enum { HANDLER = 3, ROOM = 64 };
    static const char code[4];
    jm_libunwind_table trial = {.low = (uintptr_t)code,
                                .high = (uintptr_t)code + sizeof code,
                                .format = ONE_FUNCTION,
                                .words = {0, 1, 2}};
    uintptr_t description[ROOM] = {0};
    self->add(&trial);
    int error = describe(self->space, trial.low, description, NULL);
    self->remove(&trial);
    self->unused_words = description[HANDLER] - 1;
    return !error && self->unused_words <= 1;
}

bool jm_libunwind_find(jm_library *library, jm_libunwind *found)
{
    const uintptr_t *space =
        jm_pointer(jm_library_symbol(library, "_UL" PROCESSOR "_local_addr_space"));
    if (!space)
        return false;
    describer *describe =
        (describer *)jm_library_symbol(library, "_UL" PROCESSOR "_get_proc_info_by_ip");
    *found = (jm_libunwind){
        (void (*)(jm_libunwind_table *))jm_library_symbol(library, "_U_dyn_register"),
        (void (*)(jm_libunwind_table *))jm_library_symbol(library, "_U_dyn_cancel"),
        (void (*)(uintptr_t, uintptr_t, uintptr_t))jm_library_symbol(library,
                                                                     "_U" PROCESSOR "_flush_cache"),
        *space,
        0,
        false};
    return describe && found->add && found->remove && found->flush && find_layout(found, describe);
}

static int by_function(const void *first, const void *second)
{
    const unwind_entry *a = first, *b = second;
    return (a->function > b->function) - (a->function < b->function);
}

jm_libunwind_table *jm_libunwind_prepare(const jm_libunwind *self, uintptr_t frames)
{
    size_t count = 0;
    jm_bounds code = {UINTPTR_MAX, 0};
    for (uintptr_t next = frames, fde; (fde = jm_next_fde(&next));) {
        const jm_frame frame = jm_frame_at(fde);
        if (frame.start)
            code = (jm_bounds){jm_min(code.low, frame.start),
                               jm_max(code.high, frame.start + frame.size)};
        count += frame.start != 0;
    }
    jm_libunwind_table *table = jm_heap_zeroed(1, sizeof *table + count * sizeof(unwind_entry));
    if (!table)
        return NULL;
    *table = (jm_libunwind_table){.low = code.low, .high = code.high, .format = SORTED_OFFSETS};
    unwind_entry *end = table->entries;
    for (uintptr_t next = frames, fde; (fde = jm_next_fde(&next));) {
        const uintptr_t start = jm_frame_at(fde).start;
        if (start)
            *end++ = (unwind_entry){(int32_t)(start - code.low), (int32_t)(fde - frames)};
    }
    qsort(table->entries, count, sizeof(unwind_entry), by_function);
    const uintptr_t words[] = {0, frames, count * sizeof(unwind_entry) / sizeof(uintptr_t),
                               (uintptr_t)table->entries};
    memcpy(table->words + self->unused_words, words, sizeof words);
    return table;
}

void jm_libunwind_remove(const jm_libunwind *self, jm_libunwind_table *table)
{
    self->remove(table);
    self->flush(self->space, table->low, table->high);
    jm_heap_free(table);
}
