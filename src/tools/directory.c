/* Where the tools' files go. */
#include "tools/output.h"

#include <stdio.h>

const char *jm_chosen_directory(void)
{
    static char chosen[JM_PATH_SIZE];
    const char *path = jm_environment("JITDUMPDIR");
    if (!path || !*path)
        return NULL;
    int error = jm_directory_check(path, chosen);
    if (error == -ENOENT && jm_directory_make(path) == 0)
        error = jm_directory_check(path, chosen);
    return error ? NULL : chosen;
}

static int make_own_directory(char *path)
{
    const char *const parents[] = {jm_chosen_directory(), jm_environment("TMPDIR"), "/tmp",
                                   "/var/tmp"};
    int error = -ENOENT;
    for (size_t index = 0; index < sizeof parents / sizeof parents[0] && error; index++) {
        if (!parents[index] || jm_directory_check(parents[index], path) != 0)
            continue;
        size_t length = strlen(path);
        snprintf(path + length, JM_PATH_SIZE - length, "/jitmem-%u-XXXXXX", jm_process_id());
        error = jm_directory_make_unique(path);
    }
    return error;
}

static char own[JM_PATH_SIZE], path[JM_PATH_SIZE];

static int open_inside(jm_output *output, const char *name, jm_output_kind kind, bool is_apart)
{
    static unsigned made;
    size_t length = (size_t)(stpcpy(path, own) - path);
    if (is_apart)
        length += (size_t)snprintf(path + length, sizeof path - length, "/%u", ++made);
    int error = is_apart ? jm_directory_make(path) : 0;
    if (error)
        return error;
    bool is_special = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    snprintf(path + length, sizeof path - length, "/%s%s", name, is_special ? "_" : "");
    error = jm_output_open(output, path, kind);
    path[length] = '\0';
    if (error && is_apart)
        jm_directory_remove(path);
    return error;
}

/* A change of user or root may have put the directory out of reach, and then it makes another. */
static int open_own(jm_output *output, const char *name, jm_output_kind kind, bool is_apart)
{
    static unsigned generation;
    int error = *own && generation == jm_process_generation()
                    ? open_inside(output, name, kind, is_apart)
                    : -ENOENT;
    if (error != -ENOENT && error != -EACCES)
        return error;
    generation = jm_process_generation();
    if ((error = make_own_directory(own)))
        *own = '\0';
    return error ? error : open_inside(output, name, kind, is_apart);
}

int jm_own_file_open(jm_output *output, const char *name, jm_output_kind kind)
{
    return open_own(output, name, kind, false);
}

int jm_own_file_open_apart(jm_output *output, const char *name)
{
    return open_own(output, name, JM_OUTPUT_TAKES_TURNS, true);
}

void jm_own_file_remove_apart(jm_output *output)
{
    stpcpy(path, output->path);
    jm_output_close(output, true);
    *strrchr(path, '/') = '\0';
    jm_directory_remove(path);
}
