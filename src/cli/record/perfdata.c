/* The file has a header, the events, and then a table of the sections that follow those. */
#include "cli/record/perfdata.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct section {
    uint64_t offset, size;
} section;

typedef struct file_header {
    uint64_t magic, size, attribute_size;
    section attributes, events, unused;
    uint64_t features[4];
} file_header;

/* PERF_RECORD_*, PERF_RECORD_MISC_*, PERF_SAMPLE_* and HEADER_*. */
enum { MMAP = 1, COMM = 3, FORK = 7, SAMPLE = 9, MMAP2 = 10, DEFERRED_CHAIN = 22 };
enum { FIRST_OWN_TYPE = 64, FINISHED_ROUND = 68 };
enum { MODE = 7, USER_MODE = 2, IS_DATA = 1 << 13, IS_EXEC = 1 << 13, HAS_BUILD_ID = 1 << 14 };
enum { IP = 1, TID = 2, TIME = 4, ADDR = 8, READ = 0x10, CALLCHAIN = 0x20, ID = 0x40, CPU = 0x80 };
enum { PERIOD = 0x100, STREAM_ID = 0x200, RAW = 0x400, BRANCH_STACK = 0x800, REGS_USER = 0x1000 };
enum { STACK_USER = 0x2000, IDENTIFIER = 0x10000 };
enum { AUXTRACE = 1 << 18, COMPRESSED = 1 << 27 };
enum { WIDE = sizeof(uint64_t), NARROW = sizeof(uint32_t) };

/* The start of a perf_event_attr. */
typedef struct sampler {
    uint64_t unused[3], sample_type, read_format, flags, more[3], branch_type, registers;
} sampler;

typedef struct sampler_id {
    uint64_t id;
    const sampler *sampler;
} sampler_id;

bool perf_data_is_whole(const char *path)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    file_header header;
    const ssize_t size = read(file, &header, sizeof header);
    close(file);
    return size == sizeof header && header.magic == 0x32454c4946524550 && header.events.size > 0;
}

static jm_reader part_of(const perf_data *self, section part)
{
    jm_reader all = self->file;
    jm_take(&all, part.offset);
    return jm_take(&all, part.size);
}

static int by_id(const void *one, const void *other)
{
    const sampler_id *a = one, *b = other;
    return compare(a->id, b->id);
}

/* Each attribute is followed by the place of its ids. False unless all its events have times. */
static bool read_samplers(perf_data *self, const file_header *header, size_t count)
{
    enum { ALL_HAVE_IDS = 1 << 18 };
    jm_reader all = part_of(self, header->attributes);
    bool have_times = true;
    self->samplers = needed(calloc(count, sizeof(sampler)));
    for (sampler *own = self->samplers; own < self->samplers + count; own++) {
        const jm_reader bytes = jm_take(&all, header->attribute_size);
        section ids;
        memcpy(own, bytes.next, sizeof *own);
        memcpy(&ids, bytes.end - sizeof ids, sizeof ids);
        have_times &= !(~own->sample_type & (TID | TIME)) &&
                      (jm_low_bytes(1) || (own->flags & ALL_HAVE_IDS)); /* a bit-field */
        for (jm_reader rest = part_of(self, ids); jm_bytes_left(&rest);) {
            self->ids = grow(self->ids, self->id_count, sizeof *self->ids);
            self->ids[self->id_count++] = (sampler_id){jm_read_fixed(&rest, WIDE), own};
        }
    }
    sort(self->ids, self->id_count, sizeof *self->ids, by_id);
    return have_times;
}

static const char *read_layout(perf_data *self, const file_header *header)
{
    for (size_t index = 0; index < sizeof header->features / WIDE; index++)
        self->feature_count += (size_t)__builtin_popcountll(header->features[index]);
    const section events = header->events;
    const section rest = {events.offset + events.size, self->feature_count * sizeof(section)};
    self->events = (jm_file_range){(size_t)events.offset, (size_t)events.size};
    if (part_of(self, events).has_failed || part_of(self, rest).has_failed ||
        part_of(self, header->attributes).has_failed || header->attributes.offset > events.offset ||
        header->attribute_size < sizeof(sampler) + sizeof(section) ||
        header->attributes.size < header->attribute_size)
        return "its layout is not one that this jitmem knows";
    if (header->features[0] & (AUXTRACE | COMPRESSED))
        return "it is compressed or has a hardware trace; use plain perf with JITMEM_TOOLS=perf";
    if (!read_samplers(self, header, (size_t)(header->attributes.size / header->attribute_size)))
        return "its samples have no times; record without --no-timestamp";
    return NULL;
}

const char *perf_data_open(perf_data *self, const char *path)
{
    *self = (perf_data){0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return strerror(errno);
    self->file = map_file(file);
    const int error = errno;
    close(file);
    if (self->file.has_failed)
        return strerror(error);
    file_header header = {0};
    if (jm_bytes_left(&self->file) >= sizeof header)
        memcpy(&header, self->file.next, sizeof header);
    return read_layout(self, &header);
}

void perf_data_close(const perf_data *self)
{
    unmap_file(self->file);
    free(self->samplers);
    free(self->ids);
}

static size_t size_of(const sampler *own, uint64_t fields)
{
    return WIDE * (size_t)__builtin_popcountll(own->sample_type & fields);
}

/* Where samplers differ, a sample starts with its id, and any other event ends with it. */
static const sampler *sampler_of(const perf_data *self, jm_reader body, bool is_sample)
{
    if (!(self->samplers->sample_type & IDENTIFIER) || self->id_count == 0)
        return self->samplers;
    jm_take(&body, is_sample ? 0 : jm_bytes_left(&body) - WIDE);
    const sampler_id wanted = {jm_read_fixed(&body, WIDE), NULL};
    const sampler_id *found = bsearch(&wanted, self->ids, self->id_count, sizeof wanted, by_id);
    return found ? found->sampler : self->samplers;
}

static void read_ids(jm_reader *rest, perf_event *event)
{
    event->process = (uint32_t)jm_read_fixed(rest, NARROW);
    event->thread = (uint32_t)jm_read_fixed(rest, NARROW);
}

/* A count, and then so many items. */
static jm_reader take_array(jm_reader *rest, size_t item_size)
{
    return jm_take(rest, (uint32_t)jm_read_fixed(rest, WIDE) * (uint64_t)item_size);
}

static void skip_counts(jm_reader *rest, uint64_t format)
{
    enum { TIMES = 3, WITH_EACH = 0x14, GROUP = 8 }; /* PERF_FORMAT_* */
    const uint64_t count = format & GROUP ? (uint32_t)jm_read_fixed(rest, WIDE) : 1;
    jm_take(rest, WIDE * (uint64_t)__builtin_popcountll(format & TIMES));
    jm_take(rest, WIDE * count * (1 + (uint64_t)__builtin_popcountll(format & WITH_EACH)));
}

static jm_reader take_branches(jm_reader *rest, uint64_t type)
{
    enum { HAS_INDEX = 1 << 17, HAS_COUNTERS = 1 << 19, BRANCH_SIZE = 3 * WIDE };
    const uint64_t count = (uint32_t)jm_read_fixed(rest, WIDE);
    jm_take(rest, type & HAS_INDEX ? WIDE : 0);
    const jm_reader branches = jm_take(rest, count * BRANCH_SIZE);
    jm_take(rest, type & HAS_COUNTERS ? count * WIDE : 0);
    return branches;
}

static void read_stack(jm_reader rest, const sampler *own, perf_event *event)
{
    enum { LAST_PLAIN_ABI = 2 };
    const uint64_t abi = jm_read_fixed(&rest, WIDE);
    if (abi == 0 || abi > LAST_PLAIN_ABI)
        return;
    event->registers = jm_take(&rest, WIDE * (uint64_t)__builtin_popcountll(own->registers));
    jm_reader room = take_array(&rest, 1);
    event->stack = jm_take(&room, jm_bytes_left(&room) ? jm_read_fixed(&rest, WIDE) : 0);
}

static void read_sample(jm_reader rest, const sampler *own, bool is_user, perf_event *event)
{
    const uint64_t type = own->sample_type;
    jm_take(&rest, size_of(own, IDENTIFIER));
    const uint64_t address = type & IP ? jm_read_fixed(&rest, WIDE) : 0;
    event->address = is_user ? address : 0;
    read_ids(&rest, event);
    event->time = jm_read_fixed(&rest, WIDE);
    event->kind = SAMPLE_EVENT;
    jm_take(&rest, size_of(own, ADDR | ID | STREAM_ID | CPU | PERIOD));
    if (type & READ)
        skip_counts(&rest, own->read_format);
    if (type & CALLCHAIN)
        event->chain = take_array(&rest, WIDE);
    if (type & RAW)
        jm_take(&rest, jm_read_fixed(&rest, NARROW));
    if (type & BRANCH_STACK)
        event->branches = take_branches(&rest, own->branch_type);
    if ((type & REGS_USER) && (type & STACK_USER))
        read_stack(rest, own, event);
}

static void read_mapping(jm_reader rest, uint64_t type, uint64_t misc, perf_event *event)
{
    enum { FILE_AND_RIGHTS = 4 * WIDE };
    read_ids(&rest, event);
    event->address = jm_read_fixed(&rest, WIDE);
    event->size = jm_read_fixed(&rest, WIDE);
    jm_take(&rest, WIDE + (type == MMAP2 ? FILE_AND_RIGHTS : 0));
    event->path = jm_read_text(&rest);
    event->is_code = !(misc & IS_DATA);
    event->kind = (misc & MODE) == USER_MODE ? MAPPING_EVENT : OTHER_EVENT;
}

/* For an event of the kernel's that is no sample. Its ids and its time come last. */
static void read_side_event(jm_reader body, uint64_t type, uint64_t misc, const sampler *own,
                            perf_event *event)
{
    jm_reader ending = body;
    body = jm_take(&ending, jm_bytes_left(&ending) -
                                size_of(own, TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER));
    read_ids(&ending, event);
    event->time = jm_read_fixed(&ending, WIDE);
    if (type == MMAP || type == MMAP2) {
        read_mapping(body, type, misc, event);
    } else if (type == COMM && (misc & IS_EXEC)) {
        event->kind = EXEC_EVENT;
    } else if (type == FORK && event->time) {
        event->process = (uint32_t)jm_read_fixed(&body, NARROW);
        event->parent = (uint32_t)jm_read_fixed(&body, NARROW);
        event->kind = event->process != event->parent ? FORK_EVENT : OTHER_EVENT;
    } else if (type == DEFERRED_CHAIN) {
        jm_take(&body, WIDE);
        event->chain = take_array(&body, WIDE);
        event->kind = SAMPLE_EVENT;
    }
}

bool perf_data_read(const perf_data *self, size_t offset, perf_event *event)
{
    const size_t left = self->events.offset + self->events.size - offset;
    jm_reader rest = jm_reader_of(self->file.next + offset, left);
    const uint64_t type = jm_read_fixed(&rest, NARROW), misc = jm_read_fixed(&rest, 2);
    const size_t size = (size_t)jm_read_fixed(&rest, 2);
    if (size < WIDE || size > left)
        return false;
    *event = (perf_event){.span = {offset, size}};
    const jm_reader body = jm_take(&rest, size - WIDE);
    if (type == FINISHED_ROUND)
        event->kind = ROUND_EVENT;
    else if (type == SAMPLE)
        read_sample(body, sampler_of(self, body, true), (misc & MODE) == USER_MODE, event);
    else if (type < FIRST_OWN_TYPE)
        read_side_event(body, type, misc, sampler_of(self, body, false), event);
    return true;
}

void perf_data_write_start(const perf_data *self, FILE *out)
{
    (void)fwrite(self->file.next, 1, self->events.offset, out);
}

static void put_event_head(jm_writer *writer, unsigned type, unsigned misc, size_t size)
{
    jm_put_fixed(writer, type, NARROW);
    jm_put_fixed(writer, misc, 2);
    jm_put_fixed(writer, size, 2);
}

/* An id of 0 stands for the first sampler. */
static void put_mapping(jm_writer *writer, const perf_data *self, const perf_mapping *mapping,
                        size_t size)
{
    const uint32_t ids[] = {mapping->process, mapping->thread};
    const uint64_t place[] = {mapping->address, mapping->size, mapping->offset};
    const unsigned char id_size[NARROW] = {mapping->build_id ? sizeof(jm_build_id) : 0};
    const uint32_t kind[] = {PROT_READ | PROT_EXEC, MAP_PRIVATE};
    put_event_head(writer, MMAP2, USER_MODE | (mapping->build_id ? HAS_BUILD_ID : 0), size);
    jm_put(writer, ids, sizeof ids);
    jm_put(writer, place, sizeof place);
    jm_put(writer, id_size, sizeof id_size);
    jm_put(writer, mapping->build_id, sizeof(jm_build_id));
    jm_put(writer, kind, sizeof kind);
    jm_put_text(writer, mapping->path);
    jm_put_padding(writer, 0, WIDE);
    jm_put(writer, ids, sizeof ids);
    jm_put_fixed(writer, mapping->time, WIDE);
    jm_put(writer, NULL, size_of(self->samplers, ID | STREAM_ID | CPU | IDENTIFIER));
}

void perf_data_write_mapping(const perf_data *self, FILE *out, const perf_mapping *mapping)
{
    static unsigned char bytes[UINT16_MAX];
    jm_writer measured = {0};
    put_mapping(&measured, self, mapping, 0);
    put_mapping(&(jm_writer){bytes, 0}, self, mapping, measured.size);
    (void)fwrite(bytes, 1, measured.size, out);
}

void perf_data_write_round(FILE *out)
{
    unsigned char bytes[WIDE];
    put_event_head(&(jm_writer){bytes, 0}, FINISHED_ROUND, 0, sizeof bytes);
    (void)fwrite(bytes, 1, sizeof bytes, out);
}

void perf_data_write_end(const perf_data *self, FILE *out)
{
    size_t offset = self->events.offset + self->events.size;
    const uint64_t added = (uint64_t)ftello(out) - offset, size = self->events.size + added;
    for (size_t index = 0; index < self->feature_count; index++, offset += sizeof(section)) {
        section moved;
        memcpy(&moved, self->file.next + offset, sizeof moved);
        moved.offset += added;
        (void)fwrite(&moved, sizeof moved, 1, out);
    }
    (void)fwrite(self->file.next + offset, 1, jm_bytes_left(&self->file) - offset, out);
    (void)fseeko(out, offsetof(file_header, events.size), SEEK_SET);
    (void)fwrite(&size, sizeof size, 1, out);
}
