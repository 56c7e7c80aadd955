/*
 * Checks .eh_frame sections. Once one is registered, every throw in the process may read the head
 * of each of its records, and the unwinder trusts what it finds. The rest of a record is read only
 * to unwind through its function, and is trusted as that code is.
 *
 * A record is a length and then a word: 0 in a CIE, which says how values are encoded, and in an
 * FDE, which describes one function, the distance back to its CIE.
 */
#include "engine/link.h"

enum { WORD = sizeof(uint32_t), LONGEST_NUMBER = 10 };

/* The DW_EH_PE_ encodings. The low three bits give the size. */
enum { SIZE_BITS = 7, SIGNED = 8, RELATIVE = 0x10, INDIRECT = 0x80, OMITTED = 0xff };

/* The rest of a record. After a fault it has no bytes left, and every read gives 0. */
typedef struct reader {
    unsigned char *next, *end;
    bool has_failed;
} reader;

typedef struct common_entry {
    size_t offset;
    unsigned encoding; /* of the addresses in its FDEs */
    bool has_data;     /* they have augmentation data */
} common_entry;

static bool require(reader *self, bool condition)
{
    if (!condition)
        *self = (reader){self->end, self->end, true};
    return condition;
}

/* Splits off the next size bytes. */
static reader take(reader *self, uint64_t size)
{
    if (!require(self, size <= (size_t)(self->end - self->next)))
        return *self;
    self->next += size;
    return (reader){self->next - size, self->next, self->has_failed};
}

static inline uint64_t read_fixed(reader *self, size_t size)
{
    uint64_t value = 0;
    const reader bytes = take(self, size);
    if (!bytes.has_failed)
        memcpy(&value, bytes.next, size);
    return value;
}

/* LEB128 */
static uint64_t read_number(reader *self)
{
    uint64_t value = 0, byte = 0x80;
    for (unsigned count = 0; (byte & 0x80) && require(self, count < LONGEST_NUMBER); count++) {
        byte = read_fixed(self, 1);
        value |= (byte & 0x7f) << 7 * count;
    }
    return value;
}

/* 0 for all that no compiler uses on our processors. Unwinders abort at some of those. */
static size_t size_of(unsigned encoding)
{
    static const uint8_t sizes[SIZE_BITS + 1] = {8, 0, 2, 4, 8};
    bool is_known = !(encoding & ~(unsigned)(SIZE_BITS | SIGNED | RELATIVE)) &&
                    (encoding & (SIZE_BITS | SIGNED)) != SIGNED;
    return is_known ? sizes[encoding & SIZE_BITS] : 0;
}

static uint64_t read_encoded(reader *self, unsigned encoding)
{
    size_t size = size_of(encoding);
    if (!require(self, size > 0))
        return 0;
    /* The usual size comes first, as a constant that needs no call of memcpy. */
    uint64_t value = size == WORD ? read_fixed(self, WORD) : read_fixed(self, size);
    uint64_t sign = encoding & SIGNED ? (uint64_t)1 << (8 * size - 1) : 0;
    return (value ^ sign) - sign;
}

static bool skip(reader *self, char letter)
{
    bool is_next = self->next < self->end && *self->next == (unsigned char)letter;
    self->next += is_next;
    return is_next;
}

static bool read_common(reader *record, common_entry *entry)
{
    require(record, read_fixed(record, WORD) == 0);
    uint64_t version = read_fixed(record, 1);
    /* In the assemblers' order. libgcc's search would miss an R that came after a later letter. */
    entry->has_data = skip(record, 'z');
    bool has_personality = entry->has_data && skip(record, 'P');
    bool has_handlers = entry->has_data && skip(record, 'L');
    bool has_encoding = entry->has_data && skip(record, 'R');
    for (const char *mark = "SBG"; entry->has_data && *mark; mark++)
        skip(record, *mark);
    require(record, skip(record, '\0') && (version == 1 || version == 3 || version == 4));
    if (version == 4) /* the sizes of an address and of a segment */
        require(record, skip(record, sizeof(uint64_t)) && skip(record, 0));
    read_number(record); /* the units of code and of data, and the return address's register */
    read_number(record);
    (void)(version == 1 ? read_fixed(record, 1) : read_number(record));

    reader data = take(record, entry->has_data ? read_number(record) : 0);
    if (has_personality)
        read_encoded(&data, read_fixed(&data, 1) & ~(unsigned)INDIRECT & 0xff);
    unsigned handlers = has_handlers ? (unsigned)read_fixed(&data, 1) : OMITTED;
    entry->encoding = has_encoding ? (unsigned)read_fixed(&data, 1) : 0;
    return !data.has_failed && size_of(entry->encoding) &&
           (handlers == OMITTED || size_of(handlers & ~(unsigned)INDIRECT));
}

static bool holds(const jm_part *part, uint64_t start, uint64_t size)
{
    return start - part->address <= part->size && size <= part->size - (start - part->address);
}

/* The rest of an FDE. Returns what is wrong with it, or NULL. */
static const char *check_function(const jm_link *link, reader *record, const common_entry *common)
{
    const jm_part *parts = link->parts;
    unsigned char *field = record->next;
    uint64_t value = read_encoded(record, common->encoding);
    uint64_t size = read_encoded(record, common->encoding);
    take(record, common->has_data ? read_number(record) : 0);
    if (record->has_failed)
        return "is not whole";
    uint64_t start = value;
    if (common->encoding & RELATIVE)
        start += parts[JM_CONSTANTS].address + (size_t)(field - parts[JM_CONSTANTS].bytes);
    if (value && size && holds(&parts[JM_CODE], start, size))
        return NULL;
    if (value && size && !holds(&parts[JM_CONSTANTS], start, size) &&
        !holds(&parts[JM_DATA], start, size))
        return "covers addresses outside the image";
    /* It is for code that is discarded, empty, or kept as data. Unwinders pass over zeros. */
    memset(field, 0, 2 * size_of(common->encoding));
    return NULL;
}

static reader take_record(reader *frames)
{
    return take(frames, read_fixed(frames, WORD));
}

static int check_section(const jm_link *link, const jm_section *section)
{
    unsigned char *first = link->parts[JM_CONSTANTS].bytes + section->offset;
    reader frames = {first, first + section->size, false};
    common_entry common = {.offset = SIZE_MAX};
    while (frames.next < frames.end) {
        size_t offset = (size_t)(frames.next - first);
        reader record = take_record(&frames);
        uint64_t distance = read_fixed(&record, WORD);
        const char *fault = record.has_failed ? "is not whole" : NULL;
        if (distance > offset + WORD) {
            fault = "has its CIE outside the section";
        } else if (distance && offset + WORD - distance != common.offset) {
            common.offset = offset + WORD - (size_t)distance;
            reader entry = take_record(&(reader){first + common.offset, first + offset, false});
            if (distance <= WORD || !read_common(&entry, &common))
                fault = "has no CIE of a known form";
        }
        if (distance && !fault)
            fault = check_function(link, &record, &common);
        if (fault)
            return jm_fail_damaged(section->object, "the record at .eh_frame+0x%zx %s", offset,
                                   fault);
    }
    return 0;
}

int jm_frames_check(const jm_link *link)
{
    int error = 0;
    for (const jm_section *section = link->lists[JM_FRAMES].first; section && !error;
         section = section->next)
        error = check_section(link, section);
    return error;
}

size_t jm_frames_size(const unsigned char *frames, size_t size)
{
    for (uint64_t offset = 0; offset + WORD <= size;) {
        uint32_t length = ((const jm_elf_word *)(frames + offset))->value;
        if (length == 0)
            return (size_t)offset;
        offset += WORD + (uint64_t)length;
    }
    return size;
}
