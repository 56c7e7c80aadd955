/* Plain perf report: code runs from an ELF image, which gets a symbol for each function. */
#include "tools/image.h"

static int hear(jm_code_symbol *symbol, const jm_code_event *event, jm_perf_image *image)
{
    jm_bounds whole = {symbol->node.key, symbol->node.key + symbol->size};
    jm_bounds part =
        jm_bounds_common(whole, (jm_bounds){event->address, event->address + event->size});
    bool is_new_here = !symbol->is_in_image || (event->what & JM_CODE_MOVED);
    if (!event->offset || !(is_new_here || (event->what & JM_CODE_CHANGED)))
        return 0;
    symbol->is_in_image |= part.high == whole.high;
    jm_span code = {event->offset + (part.low - event->address), part.high - part.low};
    int error = is_new_here ? jm_perf_name(image, code, symbol) : 0;
    return error ? error : jm_perf_keep(image, code, jm_pointer(part.low));
}

static void begin(jm_perf_image *image, const char *name)
{
    (void)image, (void)name;
    jm_perf_share_offsets();
}

const jm_tool jm_tool_perf = {.word = "perf",
                              .flag = JITMEM_TOOL_PERF,
                              .needs = JM_NEEDS_IMAGE | JM_NEEDS_NEW_ADDRESSES,
                              .begin = begin,
                              .hear = hear,
                              .end = jm_perf_unshare_offsets};
