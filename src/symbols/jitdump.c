/* jit-PID.dump, in the format that perf inject --jit reads: a header, and a record a function. */
#include "symbols/symbols.h"

#include <errno.h>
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
static size_t dump_size;
static uint64_t records_written;

/* perf finds the file by seeing it mapped as code, so the mapping stays for one that comes late. */
static uintptr_t marker;

static int start(const char *directory)
{
    static char path[JM_PATH_SIZE];
    snprintf(path, sizeof path, "%s/jit-%u.dump", directory, jm_process_id());
    int error = jm_output_open(&dump, path, false);
    if (error)
        return error;
    const file_header header = {.magic = MAGIC,
                                .version = FORMAT_VERSION,
                                .size = sizeof header,
                                .machine = jm_own_elf_header().machine,
                                .process = jm_process_id(),
                                .time = jm_nanoseconds()};
    dump_size = sizeof header;
    error = jm_file_write(dump.held.file, &header, sizeof header, 0);
    if (!error)
        error = jm_map(&marker, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, dump.held.file, 0);
    if (error)
        jm_output_close(&dump, true);
    return error;
}

void jm_jitdump_close(void)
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
    jm_jitdump_close(); /* the parent's */
    const char *directory = jm_chosen_directory();
    int error = directory ? start(directory) : -EEXIST;
    if (error != -EEXIST)
        return error;
    error = jm_own_directory(&directory);
    return error ? error : start(directory);
}

int jm_jitdump_write(const jm_label *label)
{
    static struct {
        load_record record;
        char name[JM_LONGEST_SYMBOL + 1];
    } head;
    size_t head_size =
        sizeof head.record + (size_t)(stpcpy(head.name, label->name) + 1 - head.name);
    int error = label->size > UINT32_MAX - head_size ? -EFBIG : prepare();
    if (error)
        return error;
    head.record = (load_record){.kind = CODE_LOAD,
                                .size = (uint32_t)(head_size + label->size),
                                .time = jm_nanoseconds(),
                                .process = jm_process_id(),
                                .thread = jm_thread_id(),
                                .address = label->node.key,
                                .code_address = label->node.key,
                                .code_size = label->size,
                                .index = records_written++};
    int file = dump.held.file;
    error = jm_file_write(file, &head, head_size, dump_size);
    if (!error)
        error =
            jm_file_write(file, jm_pointer(label->node.key), label->size, dump_size + head_size);
    if (error)
        jm_file_cut(file, dump_size);
    else
        dump_size += head.record.size;
    return error;
}
