/*
 * Reads an ar archive, in the GNU or the BSD form. Symbols do not come from the index: the members'
 * own symbol tables say the same, cannot be stale, and are there even if ranlib was not run.
 */
#include "engine/link.h"

#include <stdio.h>

#define MAGIC "!<arch>\n"
#define THIN_MAGIC "!<thin>\n"

enum { MAGIC_SIZE = 8, LONGEST_NAME = 100 };

typedef struct header {
    char name[16], date[12], owner[6], group[6], mode[8], size[10], end[2];
} header;

typedef struct reader {
    const jitmem_input *input;
    size_t position;
    const char *long_names;
    size_t long_names_size;
    /* The latest member: */
    const char *name;
    size_t name_size;
    const unsigned char *data;
    size_t size;
} reader;

bool jm_is_archive(const jitmem_input *input)
{
    return input->size >= MAGIC_SIZE && (memcmp(input->data, MAGIC, MAGIC_SIZE) == 0 ||
                                         memcmp(input->data, THIN_MAGIC, MAGIC_SIZE) == 0);
}

/* Decimal digits and then spaces, of a value up to most. */
static bool read_number(const char *field, size_t width, size_t most, size_t *number)
{
    uint64_t value = 0;
    size_t digits = 0;
    for (; digits < width && field[digits] >= '0' && field[digits] <= '9'; digits++)
        value = 10 * value + (uint64_t)(field[digits] - '0');
    for (size_t index = digits; index < width; index++)
        if (field[index] != ' ')
            return false;
    *number = (size_t)value;
    return digits > 0 && value <= most;
}

/* "//" holds GNU's long names and "/N" is an offset there; after "#1/N" come N bytes of name. */
static bool read_name(reader *self, const header *member)
{
    const char *field = member->name;
    size_t number = 0;
    self->name = field;
    self->name_size = sizeof member->name;
    if (memcmp(field, "// ", 3) == 0) {
        self->long_names = (const char *)self->data;
        self->long_names_size = self->size;
    } else if (field[0] == '/' && field[1] >= '0' && field[1] <= '9') {
        if (!self->long_names ||
            !read_number(field + 1, sizeof member->name - 1, self->long_names_size, &number))
            return false;
        self->name = self->long_names + number;
        self->name_size = self->long_names_size - number;
    } else if (memcmp(field, "#1/", 3) == 0) {
        if (!read_number(field + 3, sizeof member->name - 3, self->size, &number))
            return false;
        self->name = (const char *)self->data;
        self->name_size = number;
        self->data += number;
        self->size -= number;
    }
    return true;
}

/* GNU's index is a count and then the members' offsets, all big-endian. It shows what was cut off.
 */
static bool lists_missing_member(const reader *self, const header *member)
{
    size_t width = memcmp(member->name, "/ ", 2) == 0        ? 4
                   : memcmp(member->name, "/SYM64/", 7) == 0 ? 8
                                                             : 0;
    uint64_t count = 0;
    for (size_t index = 0; width && index <= count && index < self->size / width; index++) {
        uint64_t value = 0;
        for (size_t byte = 0; byte < width; byte++)
            value = value << 8 | self->data[index * width + byte];
        if (index == 0)
            count = value;
        else if (value >= self->input->size)
            return true;
    }
    return false;
}

static int read_member(reader *self)
{
    const unsigned char *start = (const unsigned char *)self->input->data + self->position;
    const header *member = (const header *)start;
    size_t left = self->input->size - self->position;
    bool is_valid =
        left >= sizeof *member && memcmp(member->end, "`\n", 2) == 0 &&
        read_number(member->size, sizeof member->size, left - sizeof *member, &self->size);
    if (is_valid) {
        size_t padded = jm_round_up(self->size, 2);
        self->data = start + sizeof *member;
        if (lists_missing_member(self, member))
            return jm_fail_damaged(self->input, "its index lists a member beyond its %zu bytes",
                                   self->input->size);
        is_valid = read_name(self, member);
        self->position += is_valid ? sizeof *member + padded : 0;
    }
    return is_valid
               ? 0
               : jm_fail_damaged(self->input, "the archive's member at offset %zu is not whole",
                                 self->position);
}

static int open_member(jm_link *link, const reader *self, jm_object *member)
{
    int length = 0;
    while ((size_t)length < jm_min(self->name_size, LONGEST_NAME) &&
           !strchr("/\n", self->name[length]))
        length++;
    while (length > 0 && self->name[length - 1] == ' ')
        length--;
    size_t size = strnlen(self->input->name, LONGEST_NAME) + (size_t)length + sizeof "()";
    char *name = jm_scratch(link, size, 1);
    if (!name)
        return -ENOMEM;
    snprintf(name, size, "%.*s(%.*s)", LONGEST_NAME, self->input->name, length, self->name);
    *member = (jm_object){.name = name, .data = self->data, .size = self->size};
    return jm_object_open(link->arch, member);
}

/* Counts the objects, and opens them if there is room for them. */
static int read_members(jm_link *link, const jitmem_input *input, jm_archive *archive)
{
    reader self = {.input = input, .position = MAGIC_SIZE};
    archive->member_count = 0;
    int error = 0;
    while (self.position < input->size && !error) {
        error = read_member(&self);
        if (error || !jm_looks_like_object(self.data, self.size))
            continue;
        if (archive->members)
            error = open_member(link, &self, &archive->members[archive->member_count]);
        archive->member_count++;
    }
    return error;
}

int jm_archive_open(jm_link *link, const jitmem_input *input, jm_archive *archive)
{
    if (memcmp(input->data, THIN_MAGIC, MAGIC_SIZE) == 0)
        return jm_fail(-ENOEXEC,
                       "%.200s is a thin archive, which only names its members; pass "
                       "the objects, or make it without ar's T",
                       input->name);
    int error = read_members(link, input, archive);
    if (error)
        return error;
    archive->members = jm_scratch(link, archive->member_count, sizeof *archive->members);
    return archive->members ? read_members(link, input, archive) : -ENOMEM;
}
