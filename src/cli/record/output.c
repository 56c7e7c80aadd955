/* Makes, names and keeps the files of a recording. At no step is the only copy of one at risk. */
#include "cli/record/output.h"

#include "cli/record/children.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only its owner may read it, as with perf's own. */
static FILE *create_private(const char *path)
{
    const int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 ? NULL : needed(fdopen(file, "w+b"));
}

/*
 * perf report finds the libraries by their build ids, in its cache. Their paths start as the
 * output's was typed, so that it also finds them on another machine to which both have been copied.
 */
static char *parent_folder(const request *asked)
{
    const char *path = asked->output;
    if (path[0] == '/') /* perf takes any file whose path starts like this for a perf map */
        return format_text("%s%s.jitmem", strncmp(path, "/tmp/perf-", 10) == 0 ? "/." : "", path);
    char *here = asked->skips_cache ? getcwd(NULL, 0) : NULL;
    char *folder = format_text("%s%s/%s.jitmem", here ? "/." : ".", here ? here : "", path);
    free(here);
    return folder;
}

int output_open(output *self, const request *asked)
{
    struct stat status;
    *self = (output){.asked = asked};
    if (stat(asked->output, &status) == 0 && !S_ISREG(status.st_mode))
        return fail("cannot write ", asked->output, "it is not a plain file");
    self->parent = parent_folder(asked);
    if (mkdir(self->parent, 0700) != 0 && errno != EEXIST)
        return fail("cannot write ", asked->output, strerror(errno));
    if (lstat(self->parent, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return fail("cannot use ", self->parent,
                    "it is not a directory of yours; choose another output with -o");
    char *folder = format_text("%s/XXXXXX", self->parent);
    if (!mkdtemp(folder)) {
        free(folder);
        return fail("cannot write in ", self->parent, strerror(errno));
    }
    self->folder = folder;
    self->raw = format_text("%s.data", folder);
    self->spool = create_private(self->raw);
    if (!self->spool || unlink(self->raw) != 0)
        return fail("cannot write in ", self->parent, strerror(errno));
    return EXIT_SUCCESS;
}

/* Returns 0 or an errno. */
static int keep_as_old(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || status.st_size == 0)
        return 0;
    char *old = format_text("%s.old", path);
    const int error = rename(path, old) == 0 ? 0 : errno;
    free(old);
    return error;
}

int output_keep(const output *self)
{
    const char *path = self->asked->output;
    int error = keep_as_old(path);
    if (!error && rename(self->raw, path) != 0)
        error = errno;
    if (!error)
        return EXIT_SUCCESS;
    char *detail = format_text("%s; it is in %s, without names", strerror(error), self->raw);
    const int failure = fail("cannot write ", path, detail);
    free(detail);
    return failure;
}

/* perf's list has commas between its files, which a path may have too. So it gets links. */
static void cache_libraries(const output *self, const libraries *files, size_t first, size_t end)
{
    const char *own = strrchr(self->folder, '/') + 1;
    char *list = needed(calloc(end - first + 1, strlen(own) + 24)), *list_end = list;
    word_list links = {0};
    for (size_t index = first; index < end; index++) {
        words_take(&links, format_text("%s.%zu", self->folder, index));
        if (symlink(files->all[index]->path + strlen(self->parent) + 1,
                    links.words[index - first]) == 0)
            list_end += sprintf(list_end, "%s%s.%zu", index > first ? "," : "", own, index);
    }
    perf_add_to_cache(self->parent, list);
    for (size_t index = 0; index < links.count; index++)
        unlink(links.words[index]);
    words_free(&links);
    free(list);
}

/* Returns 0 or an errno. */
static int write_named(const output *self, const perf_data *data, timeline *known,
                       sample_counts *counts)
{
    enum { CACHED_AT_ONCE = 4096 };
    FILE *named = create_private(self->raw);
    if (!named)
        return errno;
    libraries files = {.folder = self->folder};
    *counts = name_samples(data, known, &files, named);
    int error = close_written(named);
    if (!error)
        error = libraries_write(&files);
    if (!error && rename(self->raw, self->asked->output) != 0)
        error = errno;
    if (error) {
        unlink(self->raw);
        for (size_t index = 0; index < files.count; index++)
            unlink(files.all[index]->path);
    } else if (!self->asked->skips_cache) {
        for (size_t done = 0; done < files.count; done += CACHED_AT_ONCE)
            cache_libraries(self, &files, done, jm_min(files.count, done + CACHED_AT_ONCE));
    }
    libraries_free(&files);
    return error;
}

/* A spool that lacks a part would give wrong names. */
const char *output_name(const output *self, timeline *known, sample_counts *counts)
{
    if (fflush(self->spool) != 0 || ferror(self->spool))
        return "there was no room beside it for the names of the functions";
    const jm_reader spool = map_file(fileno(self->spool));
    if (spool.has_failed)
        return strerror(errno);
    timeline_open(known, spool);
    perf_data data;
    const char *why = perf_data_open(&data, self->asked->output);
    const int error = why ? 0 : write_named(self, &data, known, counts);
    perf_data_close(&data);
    unmap_file(spool);
    return error ? strerror(error) : why;
}

/* The folders stay only if they hold something. */
void output_close(output *self)
{
    if (self->spool)
        (void)fclose(self->spool);
    if (self->folder)
        rmdir(self->folder);
    if (self->parent)
        rmdir(self->parent);
    free(self->raw);
    free(self->folder);
    free(self->parent);
}
