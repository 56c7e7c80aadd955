/* /tmp/perf-PID.map: a line of address, size and name for each function. Others write it too. */
#include "tools/output.h"
#include "tools/tool.h"

#include <stdio.h>

static jm_output perf_map;
static size_t map_room;

/* In hexadecimal, and then a space. printf would take a twentieth of a line's time. */
static char *put_number(char *text, uint64_t number)
{
    for (int shift = (63 - __builtin_clzll(number | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *text++ = "0123456789abcdef"[number >> shift & 15];
    *text = ' ';
    return text + 1;
}

static int prepare_map(void)
{
    if (jm_output_is_ours(&perf_map))
        return jm_output_prepare(&perf_map);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%u.map", jm_process_id());
    map_room = 0;
    int error = jm_output_open(&perf_map, path, JM_OUTPUT_SHARED);
    if (!error && jm_file_predates_process(perf_map.file)) /* it is of another that had this id */
        jm_file_cut(perf_map.file, 0);
    return error;
}

static void begin_map(const jm_code_owner *owner)
{
    (void)owner;
    prepare_map();
}

static int append_map_line(jm_code_symbol *symbol, const jm_code_event *event)
{
    static char line[JM_LONGEST_SYMBOL + 64];
    if (!(event->what & (JM_CODE_NEW | JM_CODE_INHERITED)))
        return 0;
    char *name = put_number(put_number(line, symbol->node.key), symbol->size);
    char *end = stpcpy(name, symbol->name);
    while (end < name + 3) /* perf skips a line whose name is shorter */
        *end++ = ' ';
    *end++ = '\n';
    int error = prepare_map();
    return error ? error : jm_file_append(perf_map.file, line, (size_t)(end - line), &map_room);
}

static void close_map(void)
{
    jm_output_close(&perf_map, false);
}

/* perf looks in the map only for anonymous memory, and its lines have no time. */
static void ask_for_map(jm_needs *needs)
{
    needs->wants_anonymous = true;
    needs->delays_reuse = true;
}

const jm_tool jm_tool_perfmap = {.word = "perfmap",
                                 .flag = JITMEM_TOOL_PERFMAP,
                                 .ask = ask_for_map,
                                 .begin = begin_map,
                                 .hear = append_map_line,
                                 .end = close_map};
