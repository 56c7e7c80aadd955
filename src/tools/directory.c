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

int jm_own_directory(const char **path)
{
    static char own[JM_PATH_SIZE];
    static unsigned generation;
    static bool is_made;
    *path = own;
    if (is_made && generation == jm_process_generation())
        return 0;
    int error = make_own_directory(own);
    generation = jm_process_generation();
    is_made = !error;
    return error;
}
