/* Reads a file for the engine or for LLVM. */
#include "cli/cli.h"

#include "base/elf.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { FIRST_READ = 64 * JM_KIB, LARGEST_SCRIPT = 4 * JM_MIB };
static const size_t largest_input = (size_t)1 << 31;

static bool starts_with(const jitmem_input *input, const char *magic)
{
    return input->size >= strlen(magic) && memcmp(input->data, magic, strlen(magic)) == 0;
}

/* 0 for what is no ELF file. */
static unsigned elf_type_of(const jitmem_input *input)
{
    const bool is_elf = starts_with(input, JM_ELF_MAGIC) && input->size >= sizeof(jm_elf_header);
    return is_elf ? ((const jm_elf_header *)input->data)->type : 0;
}

bool is_shared_library(const jitmem_input *input)
{
    return elf_type_of(input) == JM_ET_DYN;
}

/* Judges a file by its first bytes. */
static bool may_be_loaded(const jitmem_input *input, bool may_be_ir)
{
    if (elf_type_of(input) || starts_with(input, "!<"))
        return elf_type_of(input) <= JM_ET_REL;
    if (starts_with(input, "BC\xc0\xde") || starts_with(input, "\xde\xc0\x17\x0b"))
        return may_be_ir;
    const bool is_text = !memchr(input->data, '\0', jm_min(input->size, FIRST_READ));
    return is_text && (may_be_ir || input->size < LARGEST_SCRIPT);
}

/* Grows as it reads, because a pipe has no size. Returns 0 or an errno. */
static int read_stream(FILE *file, jitmem_input *input, bool may_be_ir)
{
    struct stat status;
    const bool is_too_large = fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
                              (uint64_t)status.st_size >= largest_input;
    char *data = NULL;
    for (size_t room = FIRST_READ;; room *= 2) {
        char *larger = realloc(data, room);
        if (!larger)
            return ENOMEM;
        input->data = data = larger;
        input->size += fread(data + input->size, 1, room - input->size, file);
        if (ferror(file))
            return errno;
        if (is_too_large || input->size >= largest_input)
            return EFBIG;
        if (feof(file) || !may_be_loaded(input, may_be_ir))
            return 0;
    }
}

int read_input(jitmem_input *input, bool may_be_ir)
{
    const bool is_standard = strcmp(input->name, "-") == 0;
    FILE *file = is_standard ? stdin : fopen(input->name, "rb");
    if (!file)
        return fail("cannot open ", input->name, strerror(errno));
    const int error = read_stream(file, input, may_be_ir);
    if (!is_standard)
        fclose(file);
    if (error == EFBIG)
        return fail("cannot read ", input->name, "it passes the limit of 2 GiB");
    return error ? fail("cannot read ", input->name, strerror(error)) : EXIT_SUCCESS;
}
