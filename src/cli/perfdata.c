/* The file has a header, the events, and then a table of the sections that follow those. */
#include "cli/perfdata.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct section {
    uint64_t offset, size;
} section;

typedef struct file_header {
    uint64_t magic, size, attribute_size;
    section attributes, events, unused;
    uint64_t features[4];
} file_header;

/* PERF_RECORD_*, PERF_SAMPLE_* and HEADER_*. */
enum { MMAP = 1, SAMPLE = 9, MMAP2 = 10, USER_MODE = 2 };
enum { IP = 1, TID = 2, TIME = 4, ID = 0x40, CPU = 0x80, STREAM_ID = 0x200, IDENTIFIER = 0x10000 };
enum { AUXTRACE = 1 << 18, COMPRESSED = 1 << 27 };
enum { WIDE = sizeof(uint64_t), SAMPLE_TYPE_OFFSET = 24, FIRST_MAPPING_FIELDS = 40 };

static bool read_header(int file, file_header *header)
{
    return pread(file, header, sizeof *header, 0) == sizeof *header &&
           header->magic == 0x32454c4946524550 && header->events.size > 0;
}

bool perf_data_is_whole(const char *path)
{
    file_header header;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool is_whole = file >= 0 && read_header(file, &header);
    if (file >= 0)
        close(file);
    return is_whole;
}

static const char *read_layout(perf_data *self, const file_header *header)
{
    for (size_t index = 0; index < sizeof header->features / WIDE; index++)
        self->feature_count += (size_t)__builtin_popcountll(header->features[index]);
    jm_reader all = jm_reader_of(self->bytes, self->size), attributes = all;
    jm_take(&all, header->events.offset);
    jm_take(&all, header->events.size);
    jm_take(&all, self->feature_count * sizeof(section));
    jm_take(&attributes, header->attributes.offset + SAMPLE_TYPE_OFFSET);
    self->sample_type = jm_read_fixed(&attributes, WIDE);
    self->events = (jm_file_range){(size_t)header->events.offset, (size_t)header->events.size};
    if (all.has_failed || attributes.has_failed ||
        header->attributes.offset > header->events.offset)
        return "its layout is not one that this jitmem knows";
    if (header->features[0] & (AUXTRACE | COMPRESSED))
        return "it is compressed or has a hardware trace; record without that";
    return (~self->sample_type & (TID | TIME))
               ? "its samples have no times; record without --no-timestamp"
               : NULL;
}

const char *perf_data_open(perf_data *self, const char *path)
{
    *self = (perf_data){0};
    file_header header;
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    void *bytes = MAP_FAILED;
    if (file >= 0 && fstat(file, &status) == 0 && read_header(file, &header))
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    int error = errno;
    if (file >= 0)
        close(file);
    if (bytes == MAP_FAILED)
        return strerror(error);
    *self = (perf_data){.bytes = bytes, .size = (size_t)status.st_size};
    return read_layout(self, &header);
}

void perf_data_close(const perf_data *self)
{
    if (self->bytes)
        munmap(jm_pointer((uintptr_t)self->bytes), self->size);
}

static size_t size_of(const perf_data *self, uint64_t fields)
{
    return WIDE * (size_t)__builtin_popcountll(self->sample_type & fields);
}

bool perf_data_next(const perf_data *self, perf_event *event)
{
    size_t offset = event->span.size ? event->span.offset + event->span.size : self->events.offset;
    size_t left = self->events.offset + self->events.size - offset;
    jm_reader rest = jm_reader_of(self->bytes + offset, left);
    uint64_t type = jm_read_fixed(&rest, 4);
    jm_take(&rest, 2);
    size_t size = (size_t)jm_read_fixed(&rest, 2);
    /* What is not an event is passed on as it is. */
    bool is_event = size >= WIDE && size <= left;
    *event = (perf_event){.span = {offset, is_event ? size : left}};
    rest = jm_take(&rest, is_event ? size - WIDE : 0);
    if (type == SAMPLE) {
        jm_take(&rest, size_of(self, IDENTIFIER | IP));
        event->process = (uint32_t)jm_read_fixed(&rest, 4);
        jm_take(&rest, 4);
        event->time = jm_read_fixed(&rest, WIDE);
        event->kind = rest.has_failed ? OTHER_EVENT : SAMPLE_EVENT;
    } else if ((type == MMAP || type == MMAP2) && size >= FIRST_MAPPING_FIELDS) {
        event->process = (uint32_t)jm_read_fixed(&rest, 4);
        jm_take(&rest, 4);
        event->address = jm_read_fixed(&rest, WIDE);
        event->size = jm_read_fixed(&rest, WIDE);
        jm_take(&rest,
                jm_bytes_left(&rest) - size_of(self, TIME | ID | STREAM_ID | CPU | IDENTIFIER));
        event->kind = jm_read_fixed(&rest, WIDE) ? MAPPING_EVENT : OTHER_EVENT;
    }
    return left > 0;
}

void perf_data_write_start(const perf_data *self, FILE *out)
{
    (void)fwrite(self->bytes, 1, self->events.offset, out);
}

static void put_mapping(jm_writer *writer, const perf_data *self, const perf_mapping *mapping,
                        size_t size)
{
    const uint32_t ids[] = {mapping->process, mapping->process};
    const uint64_t place[] = {mapping->address, mapping->size, mapping->offset};
    const uint32_t kind[] = {PROT_READ | PROT_EXEC, MAP_PRIVATE};
    jm_put_fixed(writer, MMAP2, 4);
    jm_put_fixed(writer, USER_MODE, 2);
    jm_put_fixed(writer, size, 2);
    jm_put(writer, ids, sizeof ids);
    jm_put(writer, place, sizeof place);
    jm_put(writer, NULL, 3 * (size_t)WIDE); /* the device and the inode */
    jm_put(writer, kind, sizeof kind);
    jm_put_text(writer, mapping->path);
    jm_put_padding(writer, 0, WIDE);
    jm_put(writer, ids, sizeof ids);
    jm_put_fixed(writer, mapping->time, WIDE);
    jm_put(writer, NULL, size_of(self, ID | STREAM_ID | CPU | IDENTIFIER));
}

void perf_data_write_mapping(const perf_data *self, FILE *out, const perf_mapping *mapping)
{
    static unsigned char bytes[UINT16_MAX];
    jm_writer measured = {0};
    put_mapping(&measured, self, mapping, 0);
    put_mapping(&(jm_writer){bytes, 0}, self, mapping, measured.size);
    (void)fwrite(bytes, 1, measured.size, out);
}

void perf_data_write_end(const perf_data *self, FILE *out)
{
    size_t offset = self->events.offset + self->events.size;
    const uint64_t added = (uint64_t)ftello(out) - offset, size = self->events.size + added;
    for (size_t index = 0; index < self->feature_count; index++, offset += sizeof(section)) {
        section moved;
        memcpy(&moved, self->bytes + offset, sizeof moved);
        moved.offset += added;
        (void)fwrite(&moved, sizeof moved, 1, out);
    }
    (void)fwrite(self->bytes + offset, 1, self->size - offset, out);
    (void)fseeko(out, offsetof(file_header, events.size), SEEK_SET);
    (void)fwrite(&size, sizeof size, 1, out);
}
