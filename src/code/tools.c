/* The tree of symbols, and the list of tools. */
#include "code/tools.h"

#include "base/text.h"

static const jm_tool *const all_tools[] = {&jm_tool_perf, &jm_tool_perfmap, &jm_tool_jitdump,
                                           &jm_tool_gdb};
enum { TOOL_COUNT = sizeof all_tools / sizeof(const jm_tool *) };

static jm_node *symbols;
static jm_code_symbol *latest; /* named last, and so most likely to be announced next */

int jm_tools_from_environment(unsigned *tools)
{
    const char *rest = jm_environment("JITMEM_TOOLS");
    for (jm_word word; rest && jm_text_next_word(&rest, &word);) {
        size_t index = 0;
        while (index < TOOL_COUNT && !jm_text_spells(word, all_tools[index]->word))
            index++;
        if (index == TOOL_COUNT)
            return jm_fail(-EINVAL,
                           "JITMEM_TOOLS has the unknown word \"%.*s\"; list any of perf, perfmap, "
                           "jitdump and gdb, with commas between them",
                           (int)jm_min(word.length, 100), word.start);
        *tools |= all_tools[index]->flag;
    }
    return 0;
}

unsigned jm_tools_needs(unsigned tools)
{
    unsigned needs = 0;
    for (size_t index = 0; index < TOOL_COUNT; index++)
        needs |= tools & all_tools[index]->flag ? all_tools[index]->needs : 0;
    return needs;
}

unsigned jm_tools_without(unsigned tools, unsigned need)
{
    for (size_t index = 0; index < TOOL_COUNT; index++)
        tools &= all_tools[index]->needs & need ? ~all_tools[index]->flag : tools;
    return tools;
}

void jm_tools_begin(jm_code_owner *owner, unsigned tools)
{
    for (size_t index = 0; index < TOOL_COUNT; index++)
        if ((tools & all_tools[index]->flag) && all_tools[index]->begin)
            all_tools[index]->begin(&owner->image, owner->name);
}

void jm_code_count(jm_code_owner *owner, int error)
{
    if (!error)
        return;
    jm_lock(JM_LOCK_CODE);
    owner->failures++;
    jm_unlock(JM_LOCK_CODE);
}

size_t jm_code_failures(const jm_code_owner *owner)
{
    jm_lock(JM_LOCK_CODE);
    size_t failures = owner->failures;
    jm_unlock(JM_LOCK_CODE);
    return failures;
}

/* The highest symbol that overlaps the addresses from low up to high, or NULL. */
static jm_code_symbol *last_in(uintptr_t low, uintptr_t high)
{
    if (latest && low < high && high - 1 - latest->node.key < latest->size)
        return latest;
    jm_code_symbol *symbol = low < high ? (jm_code_symbol *)jm_tree_floor(symbols, high - 1) : NULL;
    return symbol && symbol->node.key + symbol->size > low ? symbol : NULL;
}

static void tell(jm_code_symbol *symbol, const jm_code_event *event)
{
    jm_code_owner *owner = symbol->owner;
    for (size_t index = 0; index < TOOL_COUNT; index++)
        if (symbol->tools & all_tools[index]->flag)
            owner->failures += all_tools[index]->hear(symbol, event, &owner->image) != 0;
}

/* A profiler that attaches to a child of fork looks for files with the child's id. */
static void tell_inherited(void)
{
    jm_lock(JM_LOCK_CODE);
    for (jm_code_symbol *symbol = last_in(0, UINTPTR_MAX); symbol;
         symbol = last_in(0, symbol->node.key))
        if (symbol->is_announced)
            tell(symbol, &(jm_code_event){.what = JM_CODE_INHERITED});
    jm_unlock(JM_LOCK_CODE);
}

jm_bounds jm_tools_remove(jm_bounds range)
{
    jm_bounds stale = {0, 0};
    for (jm_code_symbol *symbol; (symbol = last_in(range.low, range.high));) {
        range.high = symbol->node.key;
        stale = (jm_bounds){symbol->node.key, jm_max(stale.high, symbol->node.key + symbol->size)};
        for (size_t index = 0; index < TOOL_COUNT; index++)
            if ((symbol->tools & all_tools[index]->flag) && all_tools[index]->forget)
                all_tools[index]->forget(symbol);
        jm_tree_remove(&symbols, &symbol->node);
        latest = NULL;
        jm_heap_free(symbol);
    }
    return stale;
}

void jm_tools_add(jm_code_owner *owner, const jm_description *function, unsigned tools)
{
    const char *name = function->name && *function->name ? function->name : owner->name;
    size_t capacity = strnlen(name, JM_LONGEST_SYMBOL) + 1;
    jm_code_symbol *symbol = jm_heap_zeroed(1, sizeof *symbol + capacity);
    if (!symbol) {
        owner->failures++;
        return;
    }
    *symbol =
        (jm_code_symbol){.node.key = function->start,
                         .size = function->size,
                         .frame = function->frame,
                         .lines = function->lines && function->lines->size ? function->lines : NULL,
                         .owner = owner,
                         .tools = tools};
    jm_text_clean(symbol->name, capacity, name, "");
    jm_tree_insert(&symbols, &symbol->node);
    latest = symbol;
    jm_on_new_child(tell_inherited);
}

void jm_code_announce(jm_code_event event)
{
    unsigned what = event.what;
    jm_lock(JM_LOCK_CODE);
    for (jm_code_symbol *symbol = last_in(event.address, event.address + event.size); symbol;
         symbol = last_in(event.address, symbol->node.key)) {
        event.what = symbol->is_announced ? what & ~(unsigned)JM_CODE_NEW : what;
        symbol->is_announced |= what & JM_CODE_NEW;
        if (symbol->is_announced)
            tell(symbol, &event);
    }
    jm_unlock(JM_LOCK_CODE);
}

/* At exit another thread may be in the library, or this one under a signal: so it does not wait. */
__attribute__((destructor(101))) void jm_tools_end(void)
{
    if (!jm_try_lock(JM_LOCK_CODE))
        return;
    jm_retired_collect();
    for (size_t index = 0; index < TOOL_COUNT && !symbols; index++)
        if (all_tools[index]->end)
            all_tools[index]->end();
    jm_unlock(JM_LOCK_CODE);
}
