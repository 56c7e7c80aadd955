/* Keeps the tools' files open, and finds out when the host has closed or reused a descriptor. */
#include "tools/output.h"

static int open_file(jm_output *output, jm_opening opening)
{
    jm_file_id id;
    off_t mark;
    int error =
        jm_file_open(output->path, output->is_shared ? JM_APPEND : opening, &output->file, &mark);
    if (error)
        return error;
    error = jm_file_identify(output->file, &id);
    if (!error && opening == JM_REOPEN && !output->is_shared &&
        (id.device != output->id.device || id.inode != output->id.inode))
        error = -ESTALE;
    if (error) {
        jm_file_close(output->file);
        return error;
    }
    output->id = id;
    output->mark = mark;
    return 0;
}

int jm_output_open(jm_output *output, const char *path, bool is_shared)
{
    jm_output_close(output, false);
    output->path = jm_heap_zeroed(strlen(path) + 1, 1);
    if (!output->path)
        return -ENOMEM;
    stpcpy(output->path, path);
    output->is_shared = is_shared;
    output->generation = jm_process_generation();
    int error = open_file(output, JM_CREATE);
    if (error)
        jm_output_close(output, false);
    return error;
}

bool jm_output_is_ours(const jm_output *output)
{
    return output->path && output->generation == jm_process_generation();
}

int jm_output_prepare(jm_output *output)
{
    if (output->mark && jm_file_has_mark(output->file, output->mark))
        return 0;
    output->mark = 0;
    return open_file(output, JM_REOPEN);
}

void jm_output_suspend(jm_output *output)
{
    if (output->mark && jm_file_has_mark(output->file, output->mark))
        jm_file_close(output->file);
    output->mark = 0;
}

void jm_output_close(jm_output *output, bool removes)
{
    jm_output_suspend(output);
    if (removes && output->path)
        jm_file_remove(output->path);
    jm_heap_free(output->path);
    *output = (jm_output){0};
}
