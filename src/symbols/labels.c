/* The names of all live code, and which tools hear of them. */
#include "symbols/symbols.h"

#include "os/error.h"
#include "os/text.h"

static jm_node *labels;
static unsigned caught_up_generation;

int jm_tools_from_environment(unsigned *tools)
{
    static const char *const words[] = {"perf", "perfmap", "jitdump", "gdb"}; /* as the flags */
    const size_t count = sizeof words / sizeof words[0];
    const char *rest = jm_environment("JITMEM_TOOLS");
    for (jm_word word; rest && jm_text_next_word(&rest, &word);) {
        size_t found = jm_text_find_word(word, words, count);
        if (found == count)
            return jm_fail(-EINVAL,
                           "JITMEM_TOOLS has the unknown word \"%.*s\"; list any of perf, perfmap, "
                           "jitdump and gdb, with commas between them",
                           (int)jm_min(word.length, 100), word.start);
        *tools |= (unsigned)JITMEM_TOOL_PERF << found;
    }
    return 0;
}

jm_label *jm_label_last(uintptr_t low, uintptr_t high)
{
    jm_label *label = low < high ? (jm_label *)jm_tree_floor(labels, high - 1) : NULL;
    return label && label->node.key + label->size > low ? label : NULL;
}

jm_label *jm_label_new(uintptr_t address, size_t size, const char *name, unsigned tools)
{
    size_t capacity = strnlen(name, JM_LONGEST_SYMBOL) + 1;
    jm_label *label = jm_heap_zeroed(1, sizeof *label + capacity);
    if (label) {
        label->node.key = address;
        label->size = size;
        label->tools = tools;
        jm_text_clean(label->name, capacity, name, "");
    }
    return label;
}

void jm_label_list(jm_label *label)
{
    jm_tree_insert(&labels, &label->node);
}

void jm_label_remove(jm_label *label)
{
    jm_gdb_remove(label->gdb);
    jm_tree_remove(&labels, &label->node);
    jm_heap_free(label);
}

static int write_to_files(const jm_label *label)
{
    int error = label->tools & JITMEM_TOOL_PERFMAP ? jm_perfmap_write(label) : 0;
    int dump_error = label->tools & JITMEM_TOOL_JITDUMP ? jm_jitdump_write(label) : 0;
    return error ? error : dump_error;
}

int jm_label_announce(jm_label *label)
{
    if (label->is_announced)
        return 0;
    label->is_announced = true;
    int error = write_to_files(label);
    if (label->tools & JITMEM_TOOL_GDB) {
        label->gdb = jm_gdb_new_function(label);
        if (!label->gdb)
            return -ENOMEM;
        jm_gdb_register(label->gdb);
    }
    return error;
}

/*
 * perf credits what a child inherits to the parent's files, until the child maps or protects
 * something there. So this can wait for the child's first change, and one that only runs exec
 * leaves no files.
 */
int jm_labels_catch_up(void)
{
    if (caught_up_generation == jm_process_generation())
        return 0;
    caught_up_generation = jm_process_generation();
    int error = 0;
    JM_EACH_LABEL (label, 0, UINTPTR_MAX) {
        int label_error = label->is_announced ? write_to_files(label) : 0;
        error = error ? error : label_error;
    }
    return error;
}

/* At exit another thread may be in the library, or this one under a signal: so it does not wait. */
__attribute__((destructor(101))) void jm_tools_end(void)
{
    if (!jm_try_lock(JM_LOCK_MAPPER))
        return;
    if (!labels) {
        jm_perfmap_close();
        jm_jitdump_close();
        jm_codefile_unshare_offsets();
    }
    jm_unlock(JM_LOCK_MAPPER);
}
