/* A thin archive only names its members, and the engine reads no files. So we put them in. */
#include "cli/files.h"

#include <stdlib.h>

enum { MAGIC_SIZE = 8, HEADER_SIZE = 60, NAME_SIZE = 16, SIZE_AT = 48, LARGEST = INT32_MAX };

typedef struct filling {
    const jitmem_input *archive;
    jm_reader long_names;
    jitmem_input file; /* the latest that was read */
    FILE *filled;
} filling;

char *path_beside(const char *file, const char *name, size_t length)
{
    const char *slash = *name == '/' ? NULL : strrchr(file, '/');
    const size_t kept = slash ? (size_t)(slash + 1 - file) : 0;
    return format_text("%.*s%.*s", (int)kept, file, (int)length, name);
}

/* Gives the size of the member. */
static size_t take_header(jm_reader *rest, char header[HEADER_SIZE + 1])
{
    const jm_reader bytes = jm_take(rest, HEADER_SIZE);
    memset(header, 0, HEADER_SIZE + 1);
    if (jm_require(rest, !bytes.has_failed && memcmp(bytes.end - 2, "`\n", 2) == 0))
        memcpy(header, bytes.next, HEADER_SIZE);
    return strtoul(header + SIZE_AT, NULL, 10);
}

static int fail_damaged(const filling *self)
{
    return fail("cannot read ", self->archive->name, "the thin archive is truncated or damaged");
}

static void forget(jitmem_input *file)
{
    free(jm_pointer((uintptr_t)file->name));
    free(jm_pointer((uintptr_t)file->data));
    *file = (jitmem_input){0};
}

static int read_named(filling *self, jm_reader name)
{
    const unsigned char *end =
        jm_bytes_left(&name) ? memchr(name.next, '\n', jm_bytes_left(&name)) : NULL;
    if (!end || end - name.next < 2)
        return fail_damaged(self);
    char *path =
        path_beside(self->archive->name, (const char *)name.next, (size_t)(end - name.next - 1));
    if (self->file.name && strcmp(path, self->file.name) == 0) {
        free(path);
        return EXIT_SUCCESS;
    }
    forget(&self->file);
    self->file.name = path;
    if (read_input(&self->file, false) != EXIT_SUCCESS)
        return fail("that file is a member of the thin archive ", self->archive->name, "");
    return EXIT_SUCCESS;
}

/* "/N" is the file whose name is at N among the long names, and "/N:M" its member at offset M. */
static int add_member(filling *self, char *header)
{
    char *rest;
    jm_reader name = self->long_names;
    jm_require(&name, header[0] == '/');
    header[NAME_SIZE] = '\0';
    jm_take(&name, strtoul(header + 1, &rest, 10));
    if (read_named(self, name) != EXIT_SUCCESS || !self->file.name)
        return EXIT_FAILURE;
    jm_reader member = jm_reader_of(self->file.data, self->file.size);
    if (*rest == ':') {
        jm_take(&member, strtoul(rest + 1, NULL, 10));
        member = jm_take(&member, take_header(&member, header));
    }
    const char *slash = strrchr(self->file.name, '/'), *shown = slash ? slash + 1 : self->file.name;
    const size_t size = strlen(shown) + jm_bytes_left(&member);
    if (member.has_failed)
        return fail_damaged(self);
    if (size > (size_t)(LARGEST - ftell(self->filled)))
        return fail("cannot read ", self->archive->name, "its members pass the limit of 2 GiB");
    fprintf(self->filled, "#1/%-45zu%-10zu`\n%s", strlen(shown), size, shown);
    fwrite(member.next, 1, jm_bytes_left(&member), self->filled);
    fputs(size % 2 ? "\n" : "", self->filled);
    return EXIT_SUCCESS;
}

int fill_thin_archive(jitmem_input *archive)
{
    if (archive->size < MAGIC_SIZE || memcmp(archive->data, "!<thin>\n", MAGIC_SIZE) != 0)
        return EXIT_SUCCESS;
    char *data, header[HEADER_SIZE + 1];
    size_t size;
    filling self = {archive, .filled = needed(open_memstream(&data, &size))};
    fputs("!<arch>\n", self.filled);
    jm_reader rest = jm_reader_of(archive->data, archive->size);
    jm_take(&rest, MAGIC_SIZE);
    int status = EXIT_SUCCESS;
    while (jm_bytes_left(&rest) && status == EXIT_SUCCESS) {
        const size_t stored = jm_round_up(take_header(&rest, header), 2);
        if (strncmp(header, "// ", 3) == 0)
            self.long_names = jm_take(&rest, stored);
        else if (strncmp(header, "/ ", 2) == 0 || strncmp(header, "/SYM64/", 7) == 0)
            jm_take(&rest, stored);
        else
            status = add_member(&self, header);
    }
    forget(&self.file);
    const int error = close_written(self.filled);
    needed(error ? NULL : data);
    free(jm_pointer((uintptr_t)archive->data));
    *archive = (jitmem_input){archive->name, data, size};
    return status == EXIT_SUCCESS && rest.has_failed ? fail_damaged(&self) : status;
}
