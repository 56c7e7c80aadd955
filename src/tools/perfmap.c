/* /tmp/perf-PID.map: a line of address, size and name for each function. Others write it too. */
#include "tools/output.h"
#include "tools/tool.h"

#include <stdio.h>

static jm_output map;
static size_t room;

/* In hexadecimal, and then a space. printf would take a twentieth of a line's time. */
static char *put_number(char *text, uint64_t number)
{
    for (int shift = (63 - __builtin_clzll(number | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *text++ = "0123456789abcdef"[number >> shift & 15];
    *text = ' ';
    return text + 1;
}

static int prepare(void)
{
    if (jm_output_is_ours(&map))
        return jm_output_prepare(&map);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%u.map", jm_process_id());
    room = 0;
    int error = jm_output_open(&map, path, JM_OUTPUT_SHARED);
    if (!error && jm_file_predates_process(map.file)) /* it is of another that had this id */
        jm_file_cut(map.file, 0);
    return error;
}

static void begin(jm_perf_image *image, const char *name)
{
    (void)image;
    (void)name;
    prepare();
}

static int hear(jm_code_symbol *symbol, const jm_code_event *event, jm_perf_image *image)
{
    static char line[JM_LONGEST_SYMBOL + 64];
    (void)image;
    if (!(event->what & (JM_CODE_NEW | JM_CODE_INHERITED)))
        return 0;
    char *name = put_number(put_number(line, symbol->node.key), symbol->size);
    char *end = stpcpy(name, symbol->name);
    while (end < name + 3) /* perf skips a line whose name is shorter */
        *end++ = ' ';
    *end++ = '\n';
    int error = prepare();
    return error ? error : jm_file_append(map.file, line, (size_t)(end - line), &room);
}

static void close_map(void)
{
    jm_output_close(&map, false);
}

const jm_tool jm_tool_perfmap = {.word = "perfmap",
                                 .flag = JITMEM_TOOL_PERFMAP,
                                 .needs = JM_NEEDS_ANONYMOUS | JM_NEEDS_NEW_ADDRESSES,
                                 .begin = begin,
                                 .hear = hear,
                                 .end = close_map};
