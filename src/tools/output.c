/* Keeps the tools' files open, and finds out when the host has closed or reused a descriptor. */
#include "tools/output.h"

static jm_output *holders[JM_TOOL_DESCRIPTORS]; /* the latest opened comes last */
static size_t holder_count;

static bool has_descriptor(const jm_output *output)
{
    return output->mark && jm_file_has_mark(output->file, output->mark);
}

void jm_output_suspend(jm_output *output)
{
    if (has_descriptor(output))
        jm_file_close(output->file);
    output->mark = 0;
    size_t kept = 0;
    for (size_t index = 0; index < holder_count; index++)
        if (holders[index] != output)
            holders[kept++] = holders[index];
    holder_count = kept;
}

/* After a change of user or root, a file that is closed cannot be opened again. */
static void free_descriptor(void)
{
    jm_output *chosen = NULL;
    for (size_t index = 0; index < holder_count; index++) {
        if (holders[index]->kind != JM_OUTPUT_TAKES_TURNS)
            continue;
        chosen = holders[index];
        if (!jm_output_is_ours(chosen) || jm_file_is_writable(chosen->path))
            break;
    }
    if (chosen)
        jm_output_suspend(chosen);
}

static int open_file(jm_output *output, unsigned opening)
{
    static const unsigned ways[] = {
        [JM_OUTPUT_APPENDED] = JM_APPEND, [JM_OUTPUT_SHARED] = JM_APPEND | JM_CREATE};
    jm_output_suspend(output);
    if (holder_count == JM_TOOL_DESCRIPTORS)
        free_descriptor();
    jm_file_id id;
    off_t mark;
    int error = jm_file_open(output->path, opening | ways[output->kind], &output->file, &mark);
    if (error)
        return error;
    error = jm_file_identify(output->file, &id);
    if (!error && !opening && output->kind != JM_OUTPUT_SHARED &&
        (id.device != output->id.device || id.inode != output->id.inode))
        error = -ESTALE;
    if (error) {
        jm_file_close(output->file);
        return error;
    }
    output->id = id;
    output->mark = mark;
    holders[holder_count++] = output;
    return 0;
}

int jm_output_open(jm_output *output, const char *path, jm_output_kind kind)
{
    jm_output_close(output, false);
    output->path = jm_heap_zeroed(strlen(path) + 1, 1);
    if (!output->path)
        return -ENOMEM;
    stpcpy(output->path, path);
    output->kind = kind;
    output->generation = jm_process_generation();
    int error = open_file(output, kind == JM_OUTPUT_SHARED ? JM_CREATE : JM_CREATE | JM_EXCLUSIVE);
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
    if (has_descriptor(output))
        return 0;
    output->mark = 0;
    return open_file(output, 0);
}

int jm_output_write(jm_output *output, const void *bytes, size_t size, size_t offset)
{
    int error = jm_output_prepare(output);
    return error ? error : jm_file_write(output->file, bytes, size, offset);
}

void jm_output_close(jm_output *output, bool removes)
{
    jm_output_suspend(output);
    if (removes && output->path)
        jm_file_remove(output->path);
    jm_heap_free(output->path);
    *output = (jm_output){0};
}
