/* Starts the command again with more static TLS. */
#include "cli/files.h"

#include "base/elf.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define TUNABLE "glibc.rtld.optional_static_tls="

/* A pipe cannot be read twice, so the command that starts again gets a file in its place. */
static void keep_for_restart(char **word, const jitmem_input *file)
{
    struct stat status;
    const bool is_standard = strcmp(*word, "-") == 0;
    if (!is_standard && stat(*word, &status) == 0 && S_ISREG(status.st_mode))
        return;
    FILE *copy = tmpfile();
    if (copy)
        (void)fwrite(file->data, 1, file->size, copy);
    if (!copy || ferror(copy) || fseek(copy, 0, SEEK_SET) != 0)
        exit(fail("cannot keep a copy of ", *word, strerror(errno)));
    if (is_standard)
        dup2(fileno(copy), STDIN_FILENO);
    else
        *word = format_text("/dev/fd/%d", dup(fileno(copy)));
}

static void restart_with(const restart *self, const char *setting)
{
    const char *old = getenv("GLIBC_TUNABLES");
    if (old && strstr(old, setting))
        return;
    char *tunables = format_text("%s%s%s", old ? old : "", old && *old ? ":" : "", setting);
    for (size_t index = 0; index < self->count; index++)
        keep_for_restart(self->words[index], &self->files[index]);
    if (setenv("GLIBC_TUNABLES", tunables, 1) == 0)
        execv("/proc/self/exe", self->argv);
    free(tunables);
}

void restart_as_told(const restart *self)
{
    const char *setting = strstr(jitmem_last_error(), TUNABLE);
    if (setting)
        restart_with(self, setting);
}

/* Of an object that starts at bytes, with the most padding that it can need. */
static uint64_t tls_size_of(const char *bytes, size_t size)
{
    const jm_elf_header *header = (const jm_elf_header *)bytes;
    if (size < sizeof *header || header->sections_offset > size)
        return 0;
    const jm_elf_section *sections = (const jm_elf_section *)(bytes + header->sections_offset);
    const size_t count = (size - header->sections_offset) / sizeof *sections;
    uint64_t total = 0;
    for (size_t index = 0; index < jm_min(count, header->section_count); index++)
        if (sections[index].flags & JM_SHF_TLS)
            total += (uint64_t)sections[index].size + 2 * (uint64_t)sections[index].alignment;
    return total;
}

void restart_if_tls_is_large(const restart *self, const file_list *list)
{
    enum { SURELY_FREE = JM_KIB };
    uint64_t total = 0;
    for (const jitmem_input *input = list->inputs; input < list->inputs + list->count; input++) {
        const char *next = input->data, *end = next + input->size;
        for (; (next = memmem(next, (size_t)(end - next), JM_ELF_MAGIC, 4)); next++)
            total += tls_size_of(next, (size_t)(end - next));
    }
    if (total <= SURELY_FREE || total > INT32_MAX)
        return;
    char *setting = format_text(TUNABLE "%u", (unsigned)total + SURELY_FREE);
    restart_with(self, setting);
    free(setting);
}
