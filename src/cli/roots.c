/*
 * Finds the roots of a target's records. A stripped or static program has no symbol for them, so
 * they are searched for in the data of each ELF file that is loaded.
 */
#include "cli/segments.h"
#include "code/format.h"
#include "tools/elf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_LOADED_SEGMENTS = 64, MOST_SEARCHED_BYTES = 1024 * JM_MIB };

/* Where a file has the magic text. All processes that load it have it there. */
typedef struct findings {
    jm_node node; /* first; its key is a region's file */
    elf_file file;
    bool is_final; /* the dynamic linker had mapped all of its data */
    size_t count;
    uint64_t *distances; /* from the file's header */
} findings;

static jm_node *known_files;

static void check_root(target *self, const elf_file *file, uint64_t address)
{
    unsigned char bytes[ROOT_POINTERS + 2 * sizeof(uint64_t)];
    jm_reader rest = jm_reader_of(bytes, ROOT_POINTERS + 2 * file->word);
    const bool is_read = target_read(self, address, bytes, jm_bytes_left(&rest));
    jm_require(&rest, is_read && memcmp(bytes, JM_RECORDS_MAGIC, sizeof JM_RECORDS_MAGIC) == 0);
    jm_take(&rest, sizeof JM_RECORDS_MAGIC);
    root found = {.address = address, .version = (uint32_t)jm_read_fixed(&rest, 4)};
    if (jm_read_fixed(&rest, 4) != file->word || jm_read_fixed(&rest, file->word) != address) {
        self->is_loading = true;
        return;
    }
    found.directory = jm_read_fixed(&rest, file->word);
    bool is_new = self->root_count < MOST_ROOTS && (!self->root_count || self->word == file->word);
    for (size_t index = 0; index < self->root_count; index++)
        is_new &= self->roots[index].directory != found.directory;
    if (!is_new)
        return;
    self->roots[self->root_count++] = found;
    self->word = file->word;
    self->is_like_ours =
        file->word == sizeof(uintptr_t) && file->machine == jm_own_elf_header().machine;
}

/* False if some of the data could not be read. */
static bool search_data(const target *self, uint64_t header, region data, uint64_t *budget,
                        findings *found)
{
    enum { MAGIC_SIZE = sizeof JM_RECORDS_MAGIC, STEP = 64 * JM_KIB };
    static char bytes[STEP + MAGIC_SIZE];
    for (uint64_t done = 0; done < data.stored; done += STEP) {
        const uint64_t left = data.stored - done;
        const size_t size = left < sizeof bytes ? (size_t)left : sizeof bytes;
        if (*budget < STEP || !target_read(self, data.address + done, bytes, size))
            return false;
        *budget -= jm_min(size, STEP);
        for (size_t at = -(size_t)data.address % 4; at < STEP && at + MAGIC_SIZE <= size; at += 4)
            if (memcmp(bytes + at, JM_RECORDS_MAGIC, MAGIC_SIZE) == 0 && *budget >= JM_KIB) {
                *budget -= JM_KIB;
                found->distances = grow(found->distances, found->count, sizeof header);
                found->distances[found->count++] = data.address + done + at - header;
            }
    }
    return true;
}

/* The dynamic linker first maps the whole span of a library from the start of its file. */
static bool is_mapped_in_place(const target *self, region data)
{
    const region *mapping = target_region_from(self, data.address);
    return mapping < self->regions + self->region_count && mapping->address <= data.address &&
           mapping->offset + (data.address - mapping->address) == data.offset;
}

static findings search_file(const target *self, uint64_t header, uint64_t *budget)
{
    findings found = {.is_final = true};
    if (!elf_read_header(self, target_read, header, &found.file))
        return found;
    uint64_t bias = 0;
    bool is_first = true;
    for (size_t index = 0; index < found.file.segment_count && index < MOST_LOADED_SEGMENTS;
         index++) {
        segment next;
        if (*budget < JM_KIB || !elf_read_segment(self, target_read, &found.file, index, &next)) {
            found.is_final = false;
            break;
        }
        *budget -= JM_KIB;
        if (next.type != JM_PT_LOAD)
            continue;
        if (is_first)
            bias = header - (next.loaded.address - next.loaded.offset);
        is_first = false;
        next.loaded.address += bias;
        if (!(next.flags & JM_PF_W) || next.loaded.stored == 0)
            continue;
        found.is_final &= is_mapped_in_place(self, next.loaded);
        found.is_final &= search_data(self, header, next.loaded, budget, &found);
    }
    return found;
}

static void check_roots(target *self, uint64_t header, const findings *found)
{
    for (size_t index = 0; index < found->count; index++)
        check_root(self, &found->file, header + found->distances[index]);
}

static void find_roots_in(target *self, const region *start, uint64_t *budget)
{
    const uintptr_t key = (uintptr_t)start->file;
    findings *known = (findings *)jm_tree_find(known_files, key);
    if (known) {
        check_roots(self, start->address, known);
        return;
    }
    findings found = search_file(self, start->address, budget);
    check_roots(self, start->address, &found);
    /* A process that has ended or run exec meanwhile shows no header. */
    if (!key || !found.is_final || !target_read(self, start->address, &(char){0}, 1)) {
        free(found.distances);
        return;
    }
    known = needed(malloc(sizeof *known));
    *known = found;
    known->node.key = key;
    jm_tree_insert(&known_files, &known->node);
}

void target_find_roots(target *self)
{
    uint64_t budget = MOST_SEARCHED_BYTES;
    for (size_t index = 0; index < self->region_count; index++)
        if (!self->is_live || self->regions[index].file)
            find_roots_in(self, &self->regions[index], &budget);
}

bool target_choose(target_choice *choice, argument given)
{
    if (given.key == 'p')
        choice->process = given.value;
    else if (given.key == CORE_KEY)
        choice->core = given.value;
    else if (given.key == SCRIPT_KEY)
        choice->is_for_script = true;
    else
        return false;
    choice->count += given.key != SCRIPT_KEY;
    return true;
}

static int open_process(target *self, const target_choice *choice)
{
    uint32_t process;
    int status = process_parse(choice->process, &process);
    if (status != EXIT_SUCCESS)
        return status;
    int error = target_attach(self, process, O_RDONLY);
    if (error == EACCES && choice->is_for_script) {
        self->file = STDIN_FILENO;
        error = 0;
    }
    if (!error)
        error = target_read_mappings(self);
    return error ? fail_to_attach(self, error) : EXIT_SUCCESS;
}

static int check_versions(const target *self)
{
    for (size_t index = 0; index < self->root_count; index++) {
        const uint32_t version = self->roots[index].version;
        if (version > 0 && version <= JM_RECORDS_VERSION)
            continue;
        char detail[128];
        (void)snprintf(detail, sizeof detail,
                       "they have version %u, and this jitmem reads up to %d; use a newer one",
                       version, JM_RECORDS_VERSION);
        return fail("cannot read the records of ", self->name, detail);
    }
    if (self->root_count > 0)
        return EXIT_SUCCESS;
    return fail("there are no records of code in ", self->name,
                self->is_live
                    ? "it has not loaded jitmem, or only version 0.1.0; run it on a newer library"
                    : "its program had not loaded jitmem, or only version 0.1.0, or the file is "
                      "incomplete; check ulimit -c, and leave coredump_filter at its default");
}

int target_open(target *self, const target_choice *choice, const char *subcommand_name)
{
    *self = (target){.file = -1};
    if (choice->count != 1) {
        char complaint[64];
        (void)snprintf(complaint, sizeof complaint, "%s needs one of -p PID and --core FILE",
                       subcommand_name);
        return usage_error(complaint, NULL);
    }
    int status = choice->core ? target_open_core(self, choice->core) : open_process(self, choice);
    if (status != EXIT_SUCCESS)
        return status;
    target_find_roots(self);
    return check_versions(self);
}
