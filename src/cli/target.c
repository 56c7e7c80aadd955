/*
 * Opens a process or a core file, and finds the root of the records. A stripped or static program
 * has no symbol for that, so it is searched for in the data of each ELF file that is loaded.
 */
#include "cli/target.h"

#include "base/bytes.h"
#include "base/text.h"
#include "cli/cli.h"
#include "code/format.h"
#include "tools/elf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SEGMENTS = 4 * JM_MIB, MOST_LOADED_SEGMENTS = 64, MOST_BYTES = 1024 * JM_MIB };

typedef bool reader(const target *self, uint64_t address, void *bytes, size_t size);

static bool read_file(const target *self, uint64_t offset, void *bytes, size_t size)
{
    return offset <= INT64_MAX && pread(self->file, bytes, size, (off_t)offset) == (ssize_t)size;
}

/* The last that starts at or below address, or NULL. */
static const region *region_at(const target *self, uint64_t address)
{
    const region *found = self->regions;
    for (size_t count = self->region_count; count > 1; count -= count / 2)
        found += found[count / 2].address <= address ? count / 2 : 0;
    return found && address - found->address < found->size ? found : NULL;
}

bool target_read(const target *self, uint64_t address, void *bytes, size_t size)
{
    if (self->is_live)
        return read_file(self, address, bytes, size);
    for (size_t done = 0, part; done < size; done += part) {
        const region *found = region_at(self, address + done);
        if (!found)
            return false;
        uint64_t skipped = address + done - found->address;
        part = found->size - skipped < size - done ? (size_t)(found->size - skipped) : size - done;
        if (!read_file(self, found->offset + skipped, (char *)bytes + done, part))
            return false;
    }
    return true;
}

/* The header of an ELF file of either word size. */
typedef struct elf_file {
    size_t word;
    unsigned type, machine;
    uint64_t segments, sections, segment_size, segment_count;
} elf_file;

typedef struct segment {
    uint64_t type, flags;
    region stored;
} segment;

static bool read_header(const target *self, reader *read, uint64_t address, elf_file *file)
{
    unsigned char bytes[64];
    if (!read(self, address, bytes, sizeof bytes) || memcmp(bytes, JM_ELF_MAGIC, 4) != 0 ||
        (bytes[5] == JM_ELFDATA2LSB) != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__))
        return false;
    jm_reader rest = jm_reader_of(bytes + 16, sizeof bytes - 16);
    file->word = bytes[4] == JM_ELFCLASS64 ? 8 : 4;
    file->type = (unsigned)jm_read_fixed(&rest, 2);
    file->machine = (unsigned)jm_read_fixed(&rest, 2);
    jm_take(&rest, 4 + file->word);
    file->segments = address + jm_read_fixed(&rest, file->word);
    file->sections = address + jm_read_fixed(&rest, file->word);
    jm_take(&rest, 6);
    file->segment_size = jm_read_fixed(&rest, 2);
    file->segment_count = jm_read_fixed(&rest, 2);
    return file->word <= sizeof(uintptr_t) && file->segment_size == 8 + 6 * file->word;
}

static bool read_segment(const target *self, reader *read, const elf_file *file, size_t index,
                         segment *found)
{
    unsigned char bytes[56] = {0};
    jm_reader rest = jm_reader_of(bytes, (size_t)file->segment_size);
    if (!read(self, file->segments + index * file->segment_size, bytes, (size_t)file->segment_size))
        return false;
    found->type = jm_read_fixed(&rest, 4);
    found->flags = file->word == 8 ? jm_read_fixed(&rest, 4) : 0;
    found->stored.offset = jm_read_fixed(&rest, file->word);
    found->stored.address = jm_read_fixed(&rest, file->word);
    jm_take(&rest, file->word);
    found->stored.size = jm_read_fixed(&rest, file->word);
    jm_take(&rest, file->word);
    found->flags = file->word == 8 ? found->flags : jm_read_fixed(&rest, 4);
    return true;
}

typedef struct search {
    uint64_t budget;
    uint64_t unknown_version;
} search;

static void check_root(target *self, const elf_file *file, uint64_t address, search *state)
{
    unsigned char bytes[8 + 2 * sizeof(uint64_t)] = {0};
    jm_reader rest = jm_reader_of(bytes, 8 + 2 * file->word);
    if (!target_read(self, address + sizeof JM_RECORDS_MAGIC, bytes, jm_bytes_left(&rest)))
        return;
    uint64_t version = jm_read_fixed(&rest, 4);
    if (jm_read_fixed(&rest, 4) != file->word || jm_read_fixed(&rest, file->word) != address)
        return;
    uint64_t directory = jm_read_fixed(&rest, file->word);
    bool is_new = self->root_count < MOST_ROOTS && (!self->root_count || self->word == file->word);
    for (size_t index = 0; index < self->root_count; index++)
        is_new &= self->directories[index] != directory;
    if (version != JM_RECORDS_VERSION) {
        state->unknown_version = version | (uint64_t)1 << 32;
    } else if (is_new) {
        self->directories[self->root_count++] = directory;
        self->word = file->word;
        self->is_like_ours =
            file->word == sizeof(uintptr_t) && file->machine == jm_own_elf_header().machine;
    }
}

static void search_data(target *self, const elf_file *file, region data, search *state)
{
    enum { MAGIC_SIZE = sizeof JM_RECORDS_MAGIC, STEP = 64 * JM_KIB };
    static char bytes[STEP + MAGIC_SIZE];
    for (uint64_t done = 0; done < data.size && state->budget >= STEP; done += STEP) {
        size_t size = data.size - done < sizeof bytes ? (size_t)(data.size - done) : sizeof bytes;
        state->budget -= jm_min(size, STEP);
        if (!target_read(self, data.address + done, bytes, size))
            return;
        for (size_t at = -(size_t)data.address % 4; at < STEP && at + MAGIC_SIZE <= size; at += 4)
            if (memcmp(bytes + at, JM_RECORDS_MAGIC, MAGIC_SIZE) == 0) {
                check_root(self, file, data.address + done + at, state);
                state->budget -= state->budget < JM_KIB ? state->budget : JM_KIB;
            }
    }
}

static void search_file(target *self, uint64_t address, search *state)
{
    elf_file file;
    segment found;
    uint64_t bias = 0;
    bool is_first = true;
    if (!read_header(self, target_read, address, &file))
        return;
    for (size_t index = 0;
         index < file.segment_count && index < MOST_LOADED_SEGMENTS && state->budget >= JM_KIB &&
         read_segment(self, target_read, &file, index, &found);
         index++) {
        state->budget -= JM_KIB;
        if (found.type != JM_PT_LOAD)
            continue;
        bias = is_first ? address - (found.stored.address - found.stored.offset) : bias;
        is_first = false;
        found.stored.address += bias;
        if (found.flags & JM_PF_W)
            search_data(self, &file, found.stored, state);
    }
}

static int find_roots(target *self)
{
    search state = {.budget = MOST_BYTES};
    for (size_t index = 0; index < self->region_count; index++)
        search_file(self, self->regions[index].address, &state);
    char detail[128];
    (void)snprintf(detail, sizeof detail,
                   "they have version %u, and this jitmem reads up to %d; use a newer one",
                   (unsigned)state.unknown_version, JM_RECORDS_VERSION);
    if (state.unknown_version)
        return fail("cannot read the records of ", self->name, detail);
    if (self->root_count == 0)
        return fail(
            "there are no records of code in ", self->name,
            self->is_live
                ? "it has not loaded jitmem, or only version 0.1.0; run it on a newer library"
                : "its program had not loaded jitmem, or only version 0.1.0, or the file is "
                  "incomplete; check ulimit -c, and leave coredump_filter at its default");
    return EXIT_SUCCESS;
}

static void add_region(target *self, region added)
{
    self->regions = grow(self->regions, self->region_count, sizeof added);
    self->regions[self->region_count++] = added;
}

static int fail_to_open(const target *self)
{
    if (errno == EACCES || errno == EPERM)
        return fail("ptrace is not allowed to read ", self->name,
                    "run this as root, or as the process's user with kernel.yama.ptrace_scope=0");
    return fail("cannot read ", self->name,
                errno == ENOENT || errno == ESRCH ? "there is none with that id, or no Linux /proc"
                                                  : strerror(errno));
}

/* The id may be that of one of its threads, as top -H shows them. */
static uint32_t process_of(long id)
{
    char path[64], line[256];
    (void)snprintf(path, sizeof path, "/proc/%ld/status", id);
    FILE *status = fopen(path, "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "Tgid:", 5) == 0)
            id = strtol(line + 5, NULL, 10);
    if (status)
        (void)fclose(status);
    return (uint32_t)id;
}

int target_open_process(target *self, const char *process)
{
    *self = (target){.file = -1, .is_live = true, .budget = MOST_BYTES};
    if (strspn(process, "0123456789") != strlen(process) || strlen(process) > 9)
        return usage_error("a process id is one number, and not", process);
    char path[64];
    long id = strtol(process, NULL, 10);
    (void)snprintf(self->name, sizeof self->name, "process %ld", id);
    (void)snprintf(path, sizeof path, "/proc/%ld/mem", id);
    self->file = open(path, O_RDONLY | O_CLOEXEC);
    (void)snprintf(path, sizeof path, "/proc/%ld/maps", id);
    FILE *maps = self->file < 0 ? NULL : fopen(path, "r");
    if (!maps)
        return fail_to_open(self);
    self->process = process_of(id);
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        char *rest;
        uint64_t address = strtoull(line, &rest, 16);
        rest = strchr(rest, ' ');
        /* Only the start of a private view of a file can be that of a program or a library. */
        if (rest && strlen(rest) > 14 && rest[1] == 'r' &&
            strncmp(rest + 4, "p 00000000 ", 11) == 0 && strchr(rest, '/'))
            add_region(self, (region){.address = address});
    }
    free(line);
    (void)fclose(maps);
    return find_roots(self);
}

static int by_address(const void *first, const void *second)
{
    const region *a = first, *b = second;
    return (a->address > b->address) - (a->address < b->address);
}

int target_open_core(target *self, const char *path)
{
    enum { CORE = 4, COUNT_IS_ELSEWHERE = 0xffff };
    *self = (target){.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    jm_text_clean(self->name, sizeof self->name, path, "");
    struct stat status;
    if (self->file < 0 || fstat(self->file, &status) != 0)
        return fail("cannot open ", self->name, strerror(errno));
    elf_file file;
    if (!read_header(self, read_file, 0, &file) || file.type != CORE)
        return fail("cannot read ", self->name,
                    "it is not a core file of this byte order and word size; if it is compressed "
                    "or in a pipe, unpack it first, as with coredumpctl dump -o FILE");
    uint32_t count = (uint32_t)file.segment_count;
    if (count == COUNT_IS_ELSEWHERE)
        read_file(self, file.sections + 12 + 4 * file.word, &count, sizeof count);
    segment found;
    for (size_t index = 0; index < count && index < MOST_SEGMENTS &&
                           read_segment(self, read_file, &file, index, &found);
         index++)
        if (found.type == JM_PT_LOAD && found.stored.size)
            add_region(self, found.stored);
    if (self->region_count)
        qsort(self->regions, self->region_count, sizeof *self->regions, by_address);
    /* Each FDE is read with its CIE, which many share. */
    self->budget = status.st_size < MOST_BYTES / 4 ? 4 * (uint64_t)status.st_size : MOST_BYTES;
    return find_roots(self);
}

void target_close(target *self)
{
    if (self->file >= 0)
        close(self->file);
    free(self->regions);
}
