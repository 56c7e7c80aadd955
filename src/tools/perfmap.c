/* /tmp/perf-PID.map: a line of address, size and name for each function. Others write it too. */
#include "tools/output.h"
#include "tools/tool.h"

#include <inttypes.h>
#include <stdio.h>

static jm_output map;
static size_t room;

static int hear(jm_code_symbol *symbol, const jm_code_event *event, jm_perf_image *image)
{
    static char line[JM_LONGEST_SYMBOL + 64];
    (void)image;
    if (!(event->what & (JM_CODE_NEW | JM_CODE_INHERITED)))
        return 0;
    if (!jm_output_is_ours(&map)) {
        snprintf(line, sizeof line, "/tmp/perf-%u.map", jm_process_id());
        room = 0;
        int error = jm_output_open(&map, line, JM_OUTPUT_SHARED);
        if (error)
            return error;
    }
    /* perf skips a line whose name has fewer than three bytes. */
    int length = snprintf(line, sizeof line, "%" PRIxPTR " %zx %-3s\n", symbol->node.key,
                          symbol->size, symbol->name);
    int error = jm_output_prepare(&map);
    return error ? error : jm_file_append(map.file, line, (size_t)length, &room);
}

static void end(void)
{
    jm_output_close(&map, false);
}

const jm_tool jm_tool_perfmap = {.word = "perfmap",
                                 .flag = JITMEM_TOOL_PERFMAP,
                                 .needs = JM_NEEDS_ANONYMOUS | JM_NEEDS_NEW_ADDRESSES,
                                 .hear = hear,
                                 .end = end};
