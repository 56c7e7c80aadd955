/* /tmp/perf-PID.map: a line of address, size and name for each function. Others write it too. */
#include "symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>

static jm_output map;

void jm_perfmap_close(void)
{
    jm_output_close(&map, false);
}

int jm_perfmap_write(const jm_label *label)
{
    static char line[JM_LONGEST_SYMBOL + 64];
    if (!jm_output_is_ours(&map)) {
        snprintf(line, sizeof line, "/tmp/perf-%u.map", jm_process_id());
        int error = jm_output_open(&map, line, true);
        if (error)
            return error;
    }
    /* perf skips a line whose name has fewer than three bytes. */
    int length = snprintf(line, sizeof line, "%" PRIxPTR " %zx %-3s\n", label->node.key,
                          label->size, label->name);
    return jm_output_append(&map, line, (size_t)length);
}
