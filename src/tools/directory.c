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
    if (error == -ENOENT) {
        jm_directory_make(path); /* another process may make it first */
        error = jm_directory_check(path, chosen);
    }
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

static char own_directory[JM_PATH_SIZE];
static unsigned directories_made;

static int open_inside(jm_output *output, const char *name, const char *suffix, jm_output_kind kind)
{
    static char path[JM_PATH_SIZE];
    const bool is_special = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    snprintf(path, sizeof path, "%.*s/%s%s%s", JM_PATH_SIZE / 2 + 64, own_directory, name,
             is_special ? "_" : "", suffix);
    return jm_output_open(output, path, kind);
}

static int open_with_free_name(jm_output *output, const char *name, jm_output_kind kind)
{
    static unsigned suffixes_given;
    if (kind != JM_OUTPUT_TAKES_TURNS)
        return open_inside(output, name, "", kind);
    if (directories_made == 1 && jm_process_generation() == 0) {
        int error = open_inside(output, name, "", kind);
        if (error != -EEXIST)
            return error;
    }
    char suffix[32];
    snprintf(suffix, sizeof suffix, "~%u.%u", jm_process_id(), ++suffixes_given);
    return open_inside(output, name, suffix, kind);
}

/* A change of user or root may have put the directory out of reach, and then another is made. */
int jm_own_file_open(jm_output *output, const char *name, jm_output_kind kind)
{
    static unsigned generation;
    if (*own_directory && generation == jm_process_generation()) {
        int error = open_with_free_name(output, name, kind);
        if (error != -ENOENT && error != -EACCES)
            return error;
    }
    generation = jm_process_generation();
    int error = make_own_directory(own_directory);
    if (error) {
        *own_directory = '\0';
        return error;
    }
    directories_made++;
    return open_with_free_name(output, name, kind);
}
