/* Finds the files that a command line and its linker scripts name, as ld does. */
#include "cli/files.h"

#include "cli/script.h"

#include <dlfcn.h>
#include <errno.h>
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
    const bool is_short = *name != ':' && !strchr(name, '/') && !strstr(name, ".so");
    name += *name == ':';
    for (int version = -1; is_short && version <= LAST_VERSION; version++) {
        snprintf(path, sizeof path, version < 0 ? "lib%s.so" : "lib%s.so.%d", name, version);
        if (dlopen(path, MODE))
            return NULL;
        const char *error = dlerror();
        if (!strstr(error, path) || !strstr(error, strerror(ENOENT))) /* so the file is there */
            snprintf(why, sizeof why, "%s", error);
    }
    if (why[0])
        return why;
    return dlopen(name, MODE) ? NULL : dlerror();
}

void files_add_folder(file_list *self, const char *path)
{
    words_add(&self->folders, path + (*path == '=')); /* ld's sign for the root */
}

/* The path of the first of the names that the folder has, on the heap; or NULL. */
static char *find_in_folder(const char *folder, size_t length, const char *const *names)
{
    for (; *names; names++) {
        char *path = format_text("%.*s/%s", (int)length, folder, *names);
        if (length > 0 && access(path, F_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

/* As find_in_folder, for all the folders of a link. */
static char *find_for_link(const file_list *self, const char *const *names)
{
    char *found = NULL;
    for (size_t index = 0; index < self->folders.count && !found; index++) {
        const char *folder = self->folders.words[index];
        found = find_in_folder(folder, strlen(folder), names);
    }
    Dl_info libc = {0};
    dladdr(dlsym(RTLD_NEXT, "getenv"), &libc);
    char *beside_libc = path_beside(libc.dli_fname ? libc.dli_fname : "", "", 0);
    const char *users = getenv("LIBRARY_PATH");
    char *usual = format_text("%s:%s:/usr/local/lib:/usr/lib", users ? users : "", beside_libc);
    for (const char *next = usual; *next && !found; next += *next == ':') {
        const size_t length = strcspn(next, ":");
        found = find_in_folder(next, length, names);
        next += length;
    }
    free(usual);
    free(beside_libc);
    return found;
}

static bool is_named_as_shared(const char *path)
{
    const char *slash = strrchr(path, '/'), *suffix = strstr(slash ? slash : path, ".so");
    return suffix && (!suffix[3] || suffix[3] == '.');
}

/* Takes over path. */
// NOLINTNEXTLINE(misc-no-recursion): scripts name scripts, up to MOST_NAMED_FILES
static int add_found(file_list *self, char *path)
{
    jitmem_input file = {.name = path};
    int status;
    if (++self->files_read > MOST_NAMED_FILES)
        status = fail("cannot read ", path, "linker scripts name each other, or over 1,000 files");
    else
        status = read_input(&file, self->convert);
    if (status == EXIT_SUCCESS && is_shared_library(&file))
        words_add(&self->libraries, path);
    else if (status == EXIT_SUCCESS)
        status = files_add(self, &file);
    free(jm_pointer((uintptr_t)file.data));
    free(path);
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
int files_add_short(file_list *self, const char *name)
{
    char *shared = format_text("lib%s.so", name), *archive = format_text("lib%s.a", name);
    char *path = find_for_link(self, *name == ':' ? (const char *[]){name + 1, NULL}
                                                  : (const char *[]){shared, archive, NULL});
    free(shared);
    free(archive);
    if (path)
        return add_found(self, path);
    words_add(&self->libraries, name); /* the dynamic linker may know it */
    return EXIT_SUCCESS;
}

/* A name counts from the script, from here, or from a folder of the link. */
// NOLINTNEXTLINE(misc-no-recursion): as above
static int add_named(file_list *self, const char *from, const char *name)
{
    if (strncmp(name, "-l", 2) == 0)
        return files_add_short(self, name + 2);
    char *path = path_beside(from, name, strlen(name));
    if (access(path, F_OK) != 0) {
        free(path);
        path = access(name, F_OK) == 0 ? NULL : find_for_link(self, (const char *[]){name, NULL});
    }
    if (path && strchr(path, '/'))
        return add_found(self, path);
    free(path);
    if (access(name, F_OK) == 0 || !is_named_as_shared(name))
        return add_found(self, format_text("%s%s", strchr(name, '/') ? "" : "./", name));
    words_add(&self->libraries, name);
    return EXIT_SUCCESS;
}

typedef enum command {
    GROUP,
    INPUT,
    SEARCH_DIR,
    ENTRY,
    OUTPUT_FORMAT,
    OUTPUT_ARCH,
    NO_COMMAND
} command;

static command command_of(const script *text)
{
    static const char *const names[NO_COMMAND] = {"GROUP", "INPUT",         "SEARCH_DIR",
                                                  "ENTRY", "OUTPUT_FORMAT", "OUTPUT_ARCH"};
    command found = GROUP;
    while (found < NO_COMMAND && !script_word_is(text, names[found]))
        found++;
    return found;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static int take_operand(file_list *self, const char *name, command latest, const script *text)
{
    int status = EXIT_SUCCESS;
    char *word = needed(strndup(text->word, text->length));
    if (latest <= INPUT && strcmp(word, "AS_NEEDED") != 0)
        status = add_named(self, name, word);
    if (latest == SEARCH_DIR)
        files_add_folder(self, word);
    if (latest == ENTRY) {
        free(self->entry);
        self->entry = needed(strdup(strcmp(word, "_start") == 0 ? "main" : word));
    }
    free(word);
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static int add_script(file_list *self, const char *name, script text)
{
    int status = EXIT_SUCCESS, depth = 0;
    command latest = INPUT;
    while (latest != NO_COMMAND && depth >= 0 && status == EXIT_SUCCESS &&
           script_next_word(&text)) {
        if (script_word_is(&text, "(") || script_word_is(&text, ")"))
            depth += *text.word == '(' ? 1 : -1;
        else if (depth == 0)
            latest = command_of(&text);
        else
            status = take_operand(self, name, latest, &text);
    }
    if (status != EXIT_SUCCESS || (latest != NO_COMMAND && depth == 0))
        return status;
    return fail("cannot follow the linker script ", name,
                "it is damaged, or does more than name files with GROUP and INPUT");
}

// NOLINTNEXTLINE(misc-no-recursion): as above
int files_add(file_list *self, const jitmem_input *file)
{
    const script text = {file->data, (const char *)file->data + file->size, NULL, 0};
    script start = text;
    if (script_next_word(&start) && command_of(&start) != NO_COMMAND)
        return add_script(self, file->name, text);
    self->inputs = grow(self->inputs, self->count, sizeof *file);
    jitmem_input *added = &self->inputs[self->count++];
    void *copy = needed(malloc(file->size + 1));
    if (file->data)
        memcpy(copy, file->data, file->size);
    *added = (jitmem_input){needed(strdup(file->name)), copy, file->size};
    int status = fill_thin_archive(added);
    if (status == EXIT_SUCCESS && self->convert)
        status = self->convert(added);
    return status;
}

void files_free(file_list *self)
{
    for (size_t index = 0; index < self->count; index++) {
        free(jm_pointer((uintptr_t)self->inputs[index].name));
        free(jm_pointer((uintptr_t)self->inputs[index].data));
    }
    free(self->inputs);
    words_free(&self->libraries);
    words_free(&self->folders);
    free(self->entry);
    *self = (file_list){0};
}
