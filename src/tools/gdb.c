/*
 * GDB's JIT interface: a list of ELF files in memory, and a function on which GDB keeps a
 * breakpoint.
 *
 * GDB watches the two symbols of every library that has them, so ours are exported, under our own
 * version: libLLVM's references do not bind to them, and each JIT keeps its own list. Where the
 * executable has them too GDB reads only its list, and ours give way, being weak and interposable.
 */
#include "tools/object.h"

enum { NO_ACTION, REGISTER, UNREGISTER };

/* The layout of these two is GDB's. */
struct jm_gdb_entry {
    struct jm_gdb_entry *next, *previous;
    const unsigned char *file;
    uint64_t size;
};

typedef struct gdb_list {
    uint32_t version, action;
    jm_gdb_entry *changed, *first;
} gdb_list;

JITMEM_EXPORTED __attribute__((weak)) gdb_list __jit_debug_descriptor = {.version = 1};

/*
 * LLDB takes the first function and the first variable of these names, and so ours would hide
 * LLVM's. It passes over a symbol that has no type and lies in a section that it does not know,
 * whereas GDB goes by the section's flags. The variable is hidden only in the shared library, where
 * the linker gives its name to jm_gdb_list: in an executable, it is the one that LLVM uses too.
 */
#ifdef __ELF__
__asm__(".pushsection jitmem_gdb_list, \"aw\"\n"
        ".globl jm_gdb_list\n"
        ".balign 8\n"
        "jm_gdb_list: .long 1, 0, 0, 0, 0, 0\n"
        ".popsection");
#endif

#if defined __ELF__ && defined JM_EMPTY_FUNCTION
JITMEM_EXPORTED void __jit_debug_register_code(void);
__asm__(".pushsection jitmem_gdb, \"ax\"\n"
        ".weak __jit_debug_register_code\n"
        ".balign 4\n"
        "__jit_debug_register_code: " JM_EMPTY_FUNCTION "\n"
        ".popsection");
#else
JITMEM_EXPORTED __attribute__((weak, noinline)) void __jit_debug_register_code(void)
{
    __asm__ volatile("" ::: "memory");
}
#endif

static void tell_gdb(uint32_t action, jm_gdb_entry *entry)
{
    __jit_debug_descriptor.action = action;
    __jit_debug_descriptor.changed = entry;
    __jit_debug_register_code();
    __jit_debug_descriptor.action = NO_ACTION;
}

jm_gdb_entry *jm_gdb_new(size_t size, unsigned char **file)
{
    jm_gdb_entry *entry = jm_heap_zeroed(1, sizeof *entry + size);
    if (entry) {
        entry->file = *file = (unsigned char *)(entry + 1);
        entry->size = size;
    }
    return entry;
}

void jm_gdb_register(jm_gdb_entry *entry)
{
    jm_root.journal.features |= JM_TELLS_GDB;
    entry->next = __jit_debug_descriptor.first;
    if (entry->next)
        entry->next->previous = entry;
    __jit_debug_descriptor.first = entry;
    tell_gdb(REGISTER, entry);
}

void jm_gdb_remove(jm_gdb_entry *entry)
{
    if (!entry)
        return;
    *(entry->previous ? &entry->previous->next : &__jit_debug_descriptor.first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    tell_gdb(UNREGISTER, entry);
    jm_heap_free(entry);
}

static int give_symbol_to_gdb(jm_code_symbol *symbol, const jm_code_event *event)
{
    if (!(event->what & JM_CODE_NEW))
        return 0;
    const jm_description function = {.start = symbol->node.key,
                                     .size = symbol->size,
                                     .name = symbol->name,
                                     .frame = symbol->frame,
                                     .lines = symbol->lines};
    jm_writer writer = {0};
    jm_object_write(&writer, &function, 1, JM_BY_SECTIONS);
    symbol->gdb = jm_gdb_new(writer.size, &writer.bytes);
    if (!symbol->gdb)
        return -ENOMEM;
    jm_object_write(&(jm_writer){writer.bytes, 0}, &function, 1, JM_BY_SECTIONS);
    jm_gdb_register(symbol->gdb);
    return 0;
}

static void take_symbol_from_gdb(jm_code_symbol *symbol)
{
    jm_gdb_remove(symbol->gdb);
}

static void ask_for_gdb(jm_needs *needs)
{
    needs->wants_private = true;
}

const jm_tool jm_tool_gdb = {.word = "gdb",
                             .flag = JITMEM_TOOL_GDB,
                             .ask = ask_for_gdb,
                             .hear = give_symbol_to_gdb,
                             .forget = take_symbol_from_gdb};
