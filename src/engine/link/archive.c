/*
 * Reads an ar archive, in the GNU or the BSD form. Symbols do not come from the index: the members'
 * own symbol tables say the same, cannot be stale, and are there even if ranlib was not run. The
 * index serves only to show that members have been cut off or spoilt.
 */
#include "engine/link/link.h"

#include <stdio.h>

#define ARCHIVE_MAGIC "!<arch>\n"
#define THIN_MAGIC "!<thin>\n"

enum { ARCHIVE_MAGIC_SIZE = 8, LONGEST_NAME = 255, SHOWN_NAME = 100 };

typedef struct member_header {
    char name[16], date[12], owner[6], group[6], mode[8], size[10], end[2];
} member_header;

typedef struct archive_reader {
    const jitmem_input *input;
    size_t position;
    const char *long_names;
    size_t long_names_size;
    /* The latest member: */
    const char *name;
    size_t name_size;
    const unsigned char *data;
    size_t size;
} archive_reader;

/*
 * GNU's index is a count and then the members' offsets, in big-endian words. BSD's is a size and
 * then pairs, of which the second is the offset, in little-endian words.
 */
typedef struct index_form {
    const char *name;
    size_t width;
    bool is_bsd;
} index_form;

bool jm_is_archive(const jitmem_input *input)
{
    return jm_starts_with(input->data, input->size, ARCHIVE_MAGIC) ||
           jm_starts_with(input->data, input->size, THIN_MAGIC);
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
static bool read_name(archive_reader *self, const member_header *member)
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

/* Reads the member at self->position, and moves past it. */
static bool read_member(archive_reader *self)
{
    const unsigned char *start = (const unsigned char *)self->input->data + self->position;
    const member_header *member = (const member_header *)start;
    size_t left = self->input->size - self->position;
    if (left < sizeof *member || memcmp(member->end, "`\n", 2) != 0 ||
        !read_number(member->size, sizeof member->size, left - sizeof *member, &self->size))
        return false;
    self->data = start + sizeof *member;
    self->position += sizeof *member + jm_round_up(self->size, 2);
    return read_name(self, member);
}

static size_t name_length(const archive_reader *self)
{
    size_t length = 0;
    while (length < jm_min(self->name_size, LONGEST_NAME) && !strchr("/\n", self->name[length]))
        length++;
    while (length > 0 && self->name[length - 1] == ' ')
        length--;
    return length;
}

/* One with an object's name counts too, so that it is refused if it is none. */
static bool is_object(const archive_reader *self)
{
    if (jm_looks_like_object(self->data, self->size))
        return true;
    size_t length = name_length(self);
    return length >= 2 && memcmp(self->name + length - 2, ".o", 2) == 0;
}

static uint64_t read_index_word(const archive_reader *index, const index_form *form, size_t number)
{
    const unsigned char *bytes = index->data + number * form->width;
    uint64_t value = 0;
    for (size_t byte = 0; byte < form->width; byte++)
        value = value << 8 | bytes[form->is_bsd ? form->width - 1 - byte : byte];
    return value;
}

static bool lists_only_objects(const archive_reader *index, const index_form *form,
                               archive_reader member)
{
    size_t words = index->size / form->width, step = form->is_bsd ? 2 : 1;
    uint64_t last = words ? read_index_word(index, form, 0) / (form->is_bsd ? form->width : 1) : 0;
    if (last > 0 && last >= words)
        return false;
    uint64_t checked = UINT64_MAX; /* a member's symbols come together */
    for (size_t number = step; number <= last; number += step) {
        uint64_t offset = read_index_word(index, form, number);
        member.position = (size_t)offset;
        if (offset >= member.input->size ||
            (offset != checked && !(read_member(&member) && is_object(&member))))
            return false;
        checked = offset;
    }
    return true;
}

/* walked has been through the archive, and so knows its long names. */
static int check_index(const archive_reader *walked)
{
    static const index_form forms[] = {
        {"/ ", 4, false}, {"/SYM64/", 8, false}, {"__.SYMDEF_64", 8, true}, {"__.SYMDEF", 4, true}};
    archive_reader first = {.input = walked->input, .position = ARCHIVE_MAGIC_SIZE};
    if (!read_member(&first))
        return 0; /* it is empty */
    for (const index_form *form = forms; form < forms + sizeof forms / sizeof *forms; form++)
        if (jm_starts_with(first.name, first.name_size, form->name))
            return lists_only_objects(&first, form, *walked)
                       ? 0
                       : jm_fail_damaged(first.input,
                                         "its index lists an object that is not in its %zu bytes",
                                         first.input->size);
    return 0;
}

static int open_member(jm_link *link, const archive_reader *self, jm_object *member)
{
    size_t length = name_length(self);
    size_t size = strnlen(self->input->name, SHOWN_NAME) + length + sizeof "()";
    char *name = jm_scratch(link, size, 1);
    if (!name)
        return -ENOMEM;
    snprintf(name, size, "%.*s(%.*s)", SHOWN_NAME, self->input->name, (int)length, self->name);
    *member = (jm_object){.name = name, .data = self->data, .size = self->size};
    return jm_object_open(link->arch, member);
}

/* Counts the objects, and opens them if there is room for them. */
static int read_members(jm_link *link, const jitmem_input *input, jm_archive *archive)
{
    archive_reader self = {.input = input, .position = ARCHIVE_MAGIC_SIZE};
    archive->member_count = 0;
    int error = 0;
    while (self.position < input->size && !error) {
        size_t offset = self.position;
        if (!read_member(&self))
            return jm_fail_damaged(input, "the archive's member at offset %zu is not whole",
                                   offset);
        if (!is_object(&self))
            continue;
        if (archive->members)
            error = open_member(link, &self, &archive->members[archive->member_count]);
        archive->member_count++;
    }
    return error || archive->members ? error : check_index(&self);
}

int jm_archive_open(jm_link *link, const jitmem_input *input, jm_archive *archive)
{
    if (jm_starts_with(input->data, input->size, THIN_MAGIC))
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

#undef ARCHIVE_MAGIC
#undef THIN_MAGIC
