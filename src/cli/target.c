/* Opens a process or a core file, and reads its memory. */
#include "cli/target.h"

#include "base/elf.h"
#include "base/text.h"
#include "cli/segments.h"
#include "code/format.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_file(const target *self, uint64_t offset, void *bytes, size_t size)
{
    return offset <= INT64_MAX && pread(self->file, bytes, size, (off_t)offset) == (ssize_t)size;
}

const region *target_region_from(const target *self, uint64_t address)
{
    size_t low = 0, high = self->region_count;
    while (low < high) {
        const region *middle = &self->regions[(low + high) / 2];
        if (middle->address > address || address - middle->address < middle->size)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    }
    return low ? &self->regions[low] : self->regions;
}

bool target_read(const target *self, uint64_t address, void *bytes, size_t size)
{
    if (self->is_live)
        return read_file(self, address, bytes, size);
    for (size_t done = 0, part; done < size; done += part) {
        const region *found = target_region_from(self, address + done);
        if (!found || found == self->regions + self->region_count)
            return false;
        const uint64_t skipped = address + done - found->address;
        if (skipped >= found->stored)
            return false;
        const uint64_t left = found->stored - skipped;
        part = left < size - done ? (size_t)left : size - done;
        if (!read_file(self, found->offset + skipped, (char *)bytes + done, part))
            return false;
    }
    return true;
}

bool target_read_pointers(const target *self, uint64_t address, uint64_t *pointers, size_t count)
{
    _Static_assert(JM_DIRECTORY_PAGES <= JM_PAGE_SLOTS, "the directory must fit too");
    unsigned char bytes[JM_PAGE_SLOTS * sizeof *pointers];
    const bool is_read = target_read(self, address, bytes, count * self->word);
    jm_reader rest = jm_reader_of(bytes, count * self->word);
    for (size_t index = 0; index < count; index++)
        pointers[index] = is_read ? jm_read_fixed(&rest, self->word) : 0;
    return is_read;
}

static void add_region(target *self, region added)
{
    self->regions = grow(self->regions, self->region_count, sizeof added);
    self->regions[self->region_count++] = added;
}

int target_open_file(const target *self, const char *name, int flags)
{
    char path[sizeof self->folder + 64];
    (void)snprintf(path, sizeof path, "%s/%s", self->folder, name);
    return open(path, flags | O_CLOEXEC);
}

/* A process goes on after its first thread has ended, and that thread then shows no memory. */
static bool choose_thread(target *self)
{
    (void)snprintf(self->folder, sizeof self->folder, "/proc/%u/task", self->process);
    DIR *threads = opendir(self->folder);
    if (!threads)
        return false;
    bool has_memory = false;
    for (const struct dirent *entry; !has_memory && (entry = readdir(threads));) {
        if (entry->d_name[0] == '.')
            continue;
        char usage[4];
        read_proc(usage, sizeof usage, "%u/task/%.16s/statm", self->process, entry->d_name);
        has_memory = usage[0] > '0';
        (void)snprintf(self->folder, sizeof self->folder, "/proc/%u/task/%.16s", self->process,
                       entry->d_name);
    }
    closedir(threads);
    return has_memory;
}

int target_attach(target *self, uint32_t process, int flags)
{
    *self = (target){.file = -1, .is_live = true, .process = process, .budget = MOST_RECORD_BYTES};
    (void)snprintf(self->name, sizeof self->name, "process %u", process);
    if (!choose_thread(self))
        return ESRCH;
    self->file = target_open_file(self, "mem", flags);
    return self->file < 0 ? errno : 0;
}

/* Only the start of a private view of a file can be that of a program or a library. */
static region region_of_line(char *line)
{
    char *rest;
    region found = {.address = strtoull(line, &rest, 16)};
    found.stored = found.size = strtoull(rest + 1, &rest, 16) - found.address;
    if (strlen(rest) < sizeof " rwxp")
        return found;
    const bool is_private = rest[1] == 'r' && rest[4] == 'p';
    found.offset = strtoull(rest + 5, &rest, 16);
    if (is_private && found.offset == 0 && strchr(rest, '/'))
        found.file = hash_bytes(0, rest, strlen(rest)) | 1; /* its device, inode and path */
    return found;
}

int target_read_mappings(target *self)
{
    const int file = target_open_file(self, "maps", O_RDONLY);
    if (file < 0)
        return errno;
    FILE *maps = needed(fdopen(file, "r"));
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, maps) > 0;)
        add_region(self, region_of_line(line));
    free(line);
    (void)fclose(maps);
    return 0;
}

int fail_to_attach(const target *self, int error)
{
    if (error == EACCES || error == EPERM)
        return fail("ptrace is not allowed to read ", self->name,
                    "run this as root, or as the process's user with kernel.yama.ptrace_scope=0");
    return fail("cannot read ", self->name,
                error == ENOENT || error == ESRCH ? "there is none with that id, or no Linux /proc"
                                                  : strerror(error));
}

static int by_address(const void *first, const void *second)
{
    const region *a = first, *b = second;
    return compare(a->address, b->address);
}

int target_open_core(target *self, const char *path)
{
    enum { CORE = 4, COUNT_IS_ELSEWHERE = 0xffff, MOST_SEGMENTS = 4 * JM_MIB };
    *self = (target){.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    jm_text_clean(self->name, sizeof self->name, path, "");
    struct stat status;
    if (self->file < 0 || fstat(self->file, &status) != 0)
        return fail("cannot open ", self->name, strerror(errno));
    elf_file file;
    if (!elf_read_header(self, read_file, 0, &file) || file.type != CORE)
        return fail("cannot read ", self->name,
                    "it is not a core file of this byte order and word size; if it is compressed "
                    "or in a pipe, unpack it first, as with coredumpctl dump -o FILE");
    uint32_t count = (uint32_t)file.segment_count;
    if (count == COUNT_IS_ELSEWHERE)
        read_file(self, file.sections + 12 + 4 * file.word, &count, sizeof count);
    segment found;
    for (size_t index = 0; index < count && index < MOST_SEGMENTS &&
                           elf_read_segment(self, read_file, &file, index, &found);
         index++)
        if (found.type == JM_PT_LOAD && found.loaded.size)
            add_region(self, found.loaded);
    sort(self->regions, self->region_count, sizeof *self->regions, by_address);
    /* Each FDE is read with its CIE, which many share. */
    self->budget =
        status.st_size < MOST_RECORD_BYTES / 4 ? 4 * (uint64_t)status.st_size : MOST_RECORD_BYTES;
    return EXIT_SUCCESS;
}

void target_close(target *self)
{
    if (self->file >= 0)
        close(self->file);
    free(self->regions);
    self->file = -1;
    self->regions = NULL;
    self->region_count = 0;
}
