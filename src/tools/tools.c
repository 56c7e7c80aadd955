/* The listener that serves the tools. It keeps a symbol for each function, and passes events on. */
#include "tools/tools.h"

#include "base/options.h"
#include "base/text.h"
#include "tools/journal/journal.h"
#include "tools/output.h"
#include "tools/tool.h"

static const jm_tool *const all_tools[] = {&jm_tool_perf, &jm_tool_perfmap, &jm_tool_jitdump,
                                           &jm_tool_gdb};
enum { TOOL_COUNT = sizeof all_tools / sizeof(const jm_tool *) };

static jm_node *tool_symbols;
static jm_code_symbol *latest_symbol; /* it is the most likely to be announced next */

/* The highest symbol that overlaps the range, or NULL. */
static jm_code_symbol *last_symbol_in(jm_bounds range)
{
    if (range.low >= range.high)
        return NULL;
    if (latest_symbol && jm_bounds_hold(jm_symbol_range(latest_symbol), range.high - 1, 1))
        return latest_symbol;
    jm_code_symbol *symbol = (jm_code_symbol *)jm_tree_floor(tool_symbols, range.high - 1);
    return symbol && jm_symbol_range(symbol).high > range.low ? symbol : NULL;
}

static void tell_tools(jm_code_symbol *symbol, const jm_code_event *event)
{
    for (size_t index = 0; index < TOOL_COUNT; index++)
        if (symbol->tools & all_tools[index]->flag)
            jm_code_count(symbol->owner, all_tools[index]->hear(symbol, event));
}

static void remove_symbols(jm_bounds range)
{
    for (jm_code_symbol *symbol; (symbol = last_symbol_in(range));) {
        range.high = symbol->node.key;
        for (size_t index = 0; index < TOOL_COUNT; index++)
            if ((symbol->tools & all_tools[index]->flag) && all_tools[index]->forget)
                all_tools[index]->forget(symbol);
        jm_tree_remove(&tool_symbols, &symbol->node);
        latest_symbol = NULL;
        jm_heap_free(symbol);
    }
}

static int add_tool_symbol(const jm_arrival *arrival, const jm_description *function)
{
    const char *name = function->name && *function->name ? function->name : arrival->owner->name;
    size_t capacity = strnlen(name, JM_LONGEST_SYMBOL) + 1;
    jm_code_symbol *symbol = jm_heap_zeroed(1, sizeof *symbol + capacity);
    if (!symbol)
        return -ENOMEM;
    const bool has_lines = function->lines && function->lines->size;
    *symbol = (jm_code_symbol){.node.key = function->start,
                               .size = function->size,
                               .frame = function->frame,
                               .lines = has_lines ? function->lines : NULL,
                               .owner = arrival->owner,
                               .tools = arrival->audience};
    jm_text_clean(symbol->name, capacity, name, "");
    jm_tree_insert(&tool_symbols, &symbol->node);
    latest_symbol = symbol;
    return 0;
}

static void replace_symbols(const jm_arrival *arrival)
{
    remove_symbols(arrival->range);
    for (size_t index = 0; index < arrival->count && arrival->audience; index++)
        jm_code_count(arrival->owner, add_tool_symbol(arrival, &arrival->functions[index]));
}

/* A tool hears nothing of a function until that can run. */
static void pass_on_event(const jm_code_event *event)
{
    jm_bounds rest = event->range;
    for (jm_code_symbol *symbol; (symbol = last_symbol_in(rest));) {
        rest.high = symbol->node.key;
        jm_code_event own = *event;
        if (!symbol->is_announced && (event->what & JM_CODE_RUNS)) {
            symbol->is_announced = true;
            own.what |= JM_CODE_NEW;
        }
        if (symbol->is_announced)
            tell_tools(symbol, &own);
    }
}

/* A profiler that attaches to a child of fork looks for files with the child's id. */
static void tell_of_inherited_code(void)
{
    jm_bounds rest = JM_EVERYWHERE;
    for (jm_code_symbol *symbol; (symbol = last_symbol_in(rest));) {
        rest.high = symbol->node.key;
        if (symbol->is_announced)
            tell_tools(symbol, &(jm_code_event){.what = JM_CODE_INHERITED});
    }
}

static void tell_of_owners_end(const jm_code_owner *owner)
{
    for (size_t index = 0; index < TOOL_COUNT; index++)
        if (all_tools[index]->owner_gone)
            all_tools[index]->owner_gone(owner);
}

static const jm_listener tools_listener = {.came = replace_symbols,
                                           .changed = pass_on_event,
                                           .gone = remove_symbols,
                                           .owner_gone = tell_of_owners_end,
                                           .forked = tell_of_inherited_code};

int jm_tools_choose(unsigned *flags)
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
        *flags |= all_tools[index]->flag;
    }
    return 0;
}

jm_needs jm_tools_start(unsigned flags)
{
    jm_needs needs = {.audience = flags & JM_TOOL_FLAGS};
    jm_journal_start();
    if (!needs.audience)
        return needs;
    for (size_t index = 0; index < TOOL_COUNT; index++)
        if (flags & all_tools[index]->flag)
            all_tools[index]->ask(&needs);
    /* Anonymous memory gives way to a source, to the mapper's name, and to a policy. */
    if (needs.wants_anonymous)
        needs.wants_anonymous =
            !needs.source && !(flags & JITMEM_REQUIRE_NAME) && !jm_anonymous_code_is_refused();
    jm_leave_descriptors(JM_TOOL_DESCRIPTORS);
    jm_lock(JM_LOCK_CODE);
    jm_listen(&tools_listener);
    jm_unlock(JM_LOCK_CODE);
    return needs;
}

void jm_tools_begin(jitmem_mapper *mapper)
{
    const unsigned tools = jm_mapper_needs(mapper)->audience;
    if (!tools)
        return;
    jm_lock(JM_LOCK_CODE);
    for (size_t index = 0; index < TOOL_COUNT; index++)
        if ((tools & all_tools[index]->flag) && all_tools[index]->begin)
            all_tools[index]->begin(jm_mapper_code(mapper));
    jm_unlock(JM_LOCK_CODE);
}

/* At exit another thread may be in the library, or this one under a signal, so it never waits. */
__attribute__((destructor(101))) void jm_tools_end(void)
{
    if (!jm_try_lock(JM_LOCK_CODE))
        return;
    for (size_t index = 0; index < TOOL_COUNT && !tool_symbols; index++)
        if (all_tools[index]->end)
            all_tools[index]->end();
    jm_unlock(JM_LOCK_CODE);
}
