/* Names for code: what the mapper passes on to the symbols layer, and when. */
#include "mapper/internal.h"
#include "os/error.h"

bool jm_tools_need_anonymous(const jitmem_mapper *mapper, unsigned tools)
{
    /* perf reads its map only for anonymous memory, and a new mapping of shm hides a jitdump. */
    unsigned needy =
        JITMEM_TOOL_PERFMAP | (mapper->backend->suits_jitdump ? 0 : JITMEM_TOOL_JITDUMP);
    return (tools & needy) && !(tools & JITMEM_TOOL_PERF) && !(mapper->flags & JITMEM_REQUIRE_NAME);
}

bool jm_tools_need_private(const jitmem_mapper *mapper)
{
    /* GDB cannot put a breakpoint in shared pages. */
    return (mapper->tools & (JITMEM_TOOL_PERF | JITMEM_TOOL_GDB)) || mapper->is_anonymous;
}

unsigned jm_mapper_tools(const jitmem_mapper *mapper)
{
    return mapper->tools;
}

static void count(jitmem_mapper *mapper, int error)
{
    mapper->stats.tool_failures += error != 0;
}

void jm_record_forget_names(jm_record *record, uintptr_t address, size_t size)
{
    for (jm_label *label; record->tools && (label = jm_label_last(address, address + size));) {
        if (label->is_filed)
            jm_record_unfile(record, label->node.key, label->size);
        jm_label_remove(label);
    }
}

static int add_name(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                    const char *name, unsigned tools)
{
    jm_label *label = jm_label_new(address, size, name && *name ? name : mapper->name, tools);
    if (!label)
        return -ENOMEM;
    jm_record_forget_names(record, address, size);
    jm_label_list(label);
    return 0;
}

void jm_record_announce(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                        bool is_changed)
{
    if (!record->tools)
        return;
    if (record->tools & JITMEM_TOOL_PERF)
        count(mapper, jm_record_file(mapper, record, address, size, is_changed));
    count(mapper, jm_labels_catch_up());
    JM_EACH_LABEL (label, address, address + size)
        count(mapper, jm_label_announce(label));
}

static int name_code(jitmem_mapper *mapper, jitmem_block range, const char *symbol)
{
    uintptr_t address = (uintptr_t)range.base;
    jm_record *record;
    int error = jm_find_users_range(mapper, range, &record);
    if (error || !record->tools)
        return error;
    if (add_name(mapper, record, address, range.size, symbol, record->tools) != 0)
        return jm_fail_heap("the name of a function");
    /* Otherwise that is left to the call that makes it executable. */
    unsigned prot = jm_record_common_prot(record, address, range.size);
    if (prot & JITMEM_EXEC)
        jm_record_announce(mapper, record, address, range.size, prot & JITMEM_WRITE);
    return 0;
}

int jitmem_name_code(jitmem_mapper *mapper, jitmem_block range, const char *symbol)
{
    if (!mapper)
        return jm_fail_null("mapper");
    if (range.size == 0)
        return 0;
    jm_lock(JM_LOCK_MAPPER);
    int error = name_code(mapper, range, symbol);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

void jm_code_name(jitmem_mapper *mapper, uintptr_t address, size_t size, const char *name,
                  unsigned tools)
{
    jm_lock(JM_LOCK_MAPPER);
    count(mapper,
          add_name(mapper, jm_record_find(mapper, address, size), address, size, name, tools));
    jm_unlock(JM_LOCK_MAPPER);
}

void jm_code_count_failure(jitmem_mapper *mapper)
{
    jm_lock(JM_LOCK_MAPPER);
    mapper->stats.tool_failures++;
    jm_unlock(JM_LOCK_MAPPER);
}

void jm_code_announce(jitmem_mapper *mapper, uintptr_t address, size_t size)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_record_announce(mapper, jm_record_find(mapper, address, 1), address, size, false);
    jm_unlock(JM_LOCK_MAPPER);
}

void jm_code_forget(jitmem_mapper *mapper, uintptr_t address, size_t size)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_record_forget_names(jm_record_find(mapper, address, size), address, size);
    count(mapper, jm_labels_catch_up());
    jm_unlock(JM_LOCK_MAPPER);
}
