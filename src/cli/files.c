/* Files that stand for others: linker scripts like Debian's libm.a, and the libraries that they
 * name. */
#include "cli/files.h"

#include "base/basics.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_NAMED_FILES = 1000 };

/* Parts of the C library have a linker script for libNAME.so, so versions are tried too. */
const char *open_library(const char *name)
{
    enum { MODE = RTLD_NOW | RTLD_GLOBAL, LAST_VERSION = 9 };
    static char why[1024];
    char path[256];
    why[0] = '\0';
    bool is_short = !strchr(name, '/') && !strstr(name, ".so");
    for (int version = -1; is_short && version <= LAST_VERSION; version++) {
        snprintf(path, sizeof path, version < 0 ? "lib%s.so" : "lib%s.so.%d", name, version);
        if (dlopen(path, MODE))
            return NULL;
        const char *error = dlerror();
        if (!strstr(error, path) || !strstr(error, strerror(ENOENT))) /* so the file is there */
            snprintf(why, sizeof why, "%s", error);
    }
    return why[0] ? why : dlopen(name, MODE) ? NULL : dlerror();
}

typedef struct script {
    const char *next, *end;
    const char *word; /* the latest: a name or a parenthesis */
    size_t length;
} script;

static bool is_at(const script *self, const char *text)
{
    return (size_t)(self->end - self->next) >= strlen(text) &&
           memcmp(self->next, text, strlen(text)) == 0;
}

static bool is_gap(char letter)
{
    return isspace((unsigned char)letter) || letter == ',' || letter == ';';
}

static bool next_word(script *self)
{
    for (bool in_comment = false; self->next < self->end; self->next++)
        if (is_at(self, in_comment ? "*/" : "/*")) {
            in_comment = !in_comment;
            self->next++;
        } else if (!in_comment && !is_gap(*self->next)) {
            break;
        }
    const bool is_quoted = is_at(self, "\"");
    self->word = self->next += is_quoted;
    while (self->next < self->end &&
           (is_quoted ? *self->next != '"' : !is_gap(*self->next) && !strchr("()", *self->next)))
        self->next++;
    self->next += !is_quoted && self->next == self->word && self->next < self->end;
    self->length = (size_t)(self->next - self->word);
    self->next += is_quoted && self->next < self->end;
    return self->length > 0;
}

static bool is_word(const script *self, const char *word)
{
    return self->length == strlen(word) && memcmp(self->word, word, self->length) == 0;
}

static bool lists_files(const script *self)
{
    return is_word(self, "GROUP") || is_word(self, "INPUT");
}

static bool is_command(const script *self)
{
    return lists_files(self) || is_word(self, "OUTPUT_FORMAT") || is_word(self, "OUTPUT_ARCH");
}

/* As for ld, a shared library comes first, and a name may count from the script or from here. */
// NOLINTNEXTLINE(misc-no-recursion): scripts name scripts, up to MOST_NAMED_FILES
static int add_named(file_list *self, const char *from, const char *name, const run_extras *extras)
{
    char archive[256];
    const bool is_short = strncmp(name, "-l", 2) == 0;
    snprintf(archive, sizeof archive, "lib%s.a", name + (is_short ? 2 : 0));
    const char *wanted = is_short ? archive : name, *slash = strrchr(name, '/');
    const char *suffix = strstr(slash ? slash : name, ".so");
    char *beside = path_beside(from, wanted, strlen(wanted));
    jitmem_input file = {.name = access(beside, F_OK) == 0 ? beside : name};
    const char *why = NULL;
    bool is_shared = is_short || (suffix && (!suffix[3] || suffix[3] == '.'));
    if (is_shared && (why = open_library(is_short ? name + 2 : file.name)))
        is_shared = file.name != beside; /* or else an archive, or one more script */
    int status = EXIT_SUCCESS;
    if (is_shared)
        status = why ? fail("cannot open the library ", name, why) : EXIT_SUCCESS;
    else if (++self->files_read > MOST_NAMED_FILES)
        status = fail("cannot read ", from, "linker scripts name each other, or over 1,000 files");
    else if ((status = read_input(&file)) == EXIT_SUCCESS)
        status = files_add(self, &file, extras);
    free(jm_pointer((uintptr_t)file.data));
    free(beside);
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static int add_script(file_list *self, const char *name, script text, const run_extras *extras)
{
    int status = EXIT_SUCCESS, depth = 0;
    bool is_list = false, is_known = true;
    while (is_known && status == EXIT_SUCCESS && next_word(&text)) {
        if (is_word(&text, "(") || is_word(&text, ")")) {
            depth += *text.word == '(' ? 1 : -1;
            is_known = depth >= 0;
        } else if (depth == 0) {
            is_list = lists_files(&text);
            is_known = is_command(&text);
        } else if (is_list && !is_word(&text, "AS_NEEDED")) {
            char *word = needed(strndup(text.word, text.length));
            status = add_named(self, name, word, extras);
            free(word);
        }
    }
    return status != EXIT_SUCCESS || (is_known && depth == 0)
               ? status
               : fail("cannot follow the linker script ", name,
                      "it is damaged, or does more than name files with GROUP and INPUT");
}

// NOLINTNEXTLINE(misc-no-recursion): as above
int files_add(file_list *self, const jitmem_input *file, const run_extras *extras)
{
    const script text = {file->data, (const char *)file->data + file->size, NULL, 0};
    script start = text;
    if (next_word(&start) && is_command(&start))
        return add_script(self, file->name, text, extras);
    self->inputs = grow(self->inputs, self->count, sizeof *file);
    jitmem_input *added = &self->inputs[self->count++];
    *added =
        (jitmem_input){needed(strdup(file->name)),
                       memcpy(needed(malloc(file->size + 1)), file->data, file->size), file->size};
    int status = fill_thin_archive(added);
    return status == EXIT_SUCCESS && extras->convert ? extras->convert(added) : status;
}

void files_free(file_list *self)
{
    for (size_t index = 0; index < self->count; index++) {
        free(jm_pointer((uintptr_t)self->inputs[index].name));
        free(jm_pointer((uintptr_t)self->inputs[index].data));
    }
    free(self->inputs);
}
