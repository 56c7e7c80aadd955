/* Reads lines from the records, writes tables of frames, and asks the two libunwinds. */
#include "details.h"

#include "engines.h"

#include "code/code.h"
#include "dwarf/frames.h"
#include "dwarf/lines.h"

#include <dlfcn.h>
#include <stdio.h>

#if defined __x86_64__
#define LOCAL_CALL(name) "_ULx86_64_" name
#elif defined __i386__
#define LOCAL_CALL(name) "_ULx86_" name
#elif defined __aarch64__
#define LOCAL_CALL(name) "_ULaarch64_" name
#else
#define LOCAL_CALL(name) "_ULriscv_" name
#endif

const char *lines_at(const void *address)
{
    static char text[512];
    size_t used = 0;
    *text = '\0';
    for (jm_row_reader rows = jm_rows_of(jm_code_at((uintptr_t)address).lines);
         jm_rows_next(&rows);) {
        used += (size_t)snprintf(text + used, sizeof text - used, "%u=%s:%u ",
                                 (unsigned)rows.row.offset, rows.row.file, (unsigned)rows.row.line);
        CHECK(used < sizeof text);
    }
    return text;
}

void add_frame(void *write, const void *address, jitmem_block code, bool is_relative)
{
    jm_writer writer = {write, 0};
    jm_reader table = jm_reader_of(write, TABLE_SIZE);
    for (jm_reader entry; entry = jm_take_entry(&table), jm_bytes_left(&entry);)
        writer.size = TABLE_SIZE - jm_bytes_left(&table);
    jm_frame frame = {.start = (uintptr_t)code.base - (is_relative ? (uintptr_t)address : 0),
                      .size = code.size};
    CHECK(jm_entry_cie(&frame.cie));
    jm_frame_write(&writer, &frame, is_relative);
    CHECK_AT_MOST(writer.size, TABLE_SIZE - JM_DWARF_WORD);
}

static void *open_unwinder(const char *name)
{
    need_frames();
    if (host_is_static())
        test_skip("a statically linked program has only its own unwinder");
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        test_skip("%s cannot be opened", name);
    return library;
}

static void *symbol_in(void *library, const char *name)
{
    void *address = dlsym(library, name);
    if (!address)
        test_skip("this version of the unwinder has no %s", name);
    return address;
}

static void *llvm_unwinder, *libunwind;

static void *ask_llvm_unwinder(void *address)
{
    void *bases[3] = {0};
    const void *(*find)(void *, void **) =
        (__typeof__(find))symbol_in(llvm_unwinder, "_Unwind_Find_FDE");
    return find(address, bases) ? bases[2] : NULL;
}

static void *ask_libunwind(void *address)
{
    void *description[64] = {0}; /* unw_proc_info_t, which starts with the function's start */
    void **space = symbol_in(libunwind, LOCAL_CALL("local_addr_space"));
    int (*describe)(void *, void *, void *, void *) =
        (__typeof__(describe))symbol_in(libunwind, LOCAL_CALL("get_proc_info_by_ip"));
    return describe(*space, address, description, NULL) == 0 ? description[0] : NULL;
}

frame_search open_llvm_unwinder(void)
{
    llvm_unwinder = open_unwinder("libunwind.so.1");
    return ask_llvm_unwinder;
}

frame_search open_libunwind(void)
{
    libunwind = open_unwinder("libunwind.so.8");
    return ask_libunwind;
}
