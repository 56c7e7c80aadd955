/* jit-PID.dump, in the format that perf inject --jit reads: a header, and a record a function. */
#include "tools/elf.h"
#include "tools/output.h"
#include "tools/tool.h"

#include <stdio.h>

enum { MAGIC = 0x4a695444, FORMAT_VERSION = 1, CODE_LOAD = 0 };

typedef struct file_header {
    uint32_t magic, version, size, machine, padding, process;
    uint64_t time, flags;
} file_header;

/* The name with its terminator, and then the code, follow it. */
typedef struct load_record {
    uint32_t kind, size;
    uint64_t time;
    uint32_t process, thread;
    uint64_t address, code_address, code_size, index;
} load_record;

static jm_output dump;
static unsigned process;
static size_t dump_size;
static uint64_t records_written;

/* perf finds the file by seeing it mapped as code, so the mapping stays for one that comes late. */
static uintptr_t marker;

static int start(const char *directory)
{
    static char path[JM_PATH_SIZE];
    process = jm_process_id();
    snprintf(path, sizeof path, "%s/jit-%u.dump", directory, process);
    int error = jm_output_open(&dump, path, JM_OUTPUT_OWN);
    if (error)
        return error;
    const file_header header = {.magic = MAGIC,
                                .version = FORMAT_VERSION,
                                .size = sizeof header,
                                .machine = jm_own_elf_header().machine,
                                .process = process,
                                .time = jm_nanoseconds()};
    dump_size = sizeof header;
    error = jm_file_write(dump.file, &header, sizeof header, 0);
    if (!error)
        error = jm_map(&marker, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, dump.file, 0);
    if (error)
        jm_output_close(&dump, true);
    return error;
}

static void end(void)
{
    jm_output_close(&dump, false);
    if (marker)
        jm_drop(marker, jitmem_page_size());
    marker = 0;
}

static int prepare(void)
{
    if (jm_output_is_ours(&dump))
        return jm_output_prepare(&dump);
    end(); /* the parent's */
    const char *directory = jm_chosen_directory();
    int error = directory ? start(directory) : -EEXIST;
    if (error != -EEXIST)
        return error;
    error = jm_own_directory(&directory);
    return error ? error : start(directory);
}

/* Asking the kernel would take a fifth of a record's time. */
static unsigned thread_id(void)
{
    static _Thread_local unsigned id, of_process;
    if (of_process != process)
        id = jm_thread_id();
    of_process = process;
    return id;
}

static int hear(jm_code_symbol *symbol, const jm_code_event *event, jm_perf_image *image)
{
    static struct {
        load_record record;
        char rest[2 * JM_LONGEST_SYMBOL];
    } head;
    (void)image;
    if (!(event->what & (JM_CODE_NEW | JM_CODE_INHERITED | JM_CODE_COVERED)))
        return 0;
    int error = symbol->size > UINT32_MAX - sizeof head ? -EFBIG : prepare();
    if (error)
        return error;
    /* Small code goes in the same write, where we know that it can be read. */
    const char *code = jm_pointer(symbol->node.key);
    size_t name_size = (size_t)(stpcpy(head.rest, symbol->name) + 1 - head.rest);
    jm_bounds readable = {event->address, event->address + event->size};
    size_t joined = jm_bounds_hold(readable, symbol->node.key, symbol->size)
                        ? jm_min(symbol->size, sizeof head.rest - name_size)
                        : 0;
    size_t head_size = sizeof head.record + name_size + joined;
    memcpy(head.rest + name_size, code, joined);
    head.record = (load_record){.kind = CODE_LOAD,
                                .size = (uint32_t)(sizeof head.record + name_size + symbol->size),
                                .time = jm_nanoseconds(),
                                .process = process,
                                .thread = thread_id(),
                                .address = symbol->node.key,
                                .code_address = symbol->node.key,
                                .code_size = symbol->size,
                                .index = records_written++};
    error = jm_file_write(dump.file, &head, head_size, dump_size);
    if (!error && joined < symbol->size)
        error =
            jm_file_write(dump.file, code + joined, symbol->size - joined, dump_size + head_size);
    if (error)
        jm_file_cut(dump.file, dump_size);
    else
        dump_size += head.record.size;
    return error;
}

const jm_tool jm_tool_jitdump = {.word = "jitdump",
                                 .flag = JITMEM_TOOL_JITDUMP,
                                 .needs = JM_NEEDS_JIT_MEMORY,
                                 .hear = hear,
                                 .end = end};
