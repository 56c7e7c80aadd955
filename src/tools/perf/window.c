/* Moves a window to where the writes fall. */
#include "tools/perf/window.h"

/* Mapping costs about as much as this many writes, so scattered ones go without. */
enum { WINDOW_SIZE = 256 * JM_KIB, MISSES_BEFORE_MAPPING = 16 };

void jm_window_close(jm_window *window)
{
    jm_drop(window->address, window->span.size);
    *window = (jm_window){0};
}

static bool holds(const jm_window *window, jm_file_range range)
{
    return jm_bounds_hold((jm_bounds){window->span.offset, window->span.offset + window->span.size},
                          range.offset, range.size);
}

/*
 * The room is reserved first, or a full disk would raise SIGBUS. valgrind would take a view that
 * can be read too for the data of a library, and ends at an assertion when that moves.
 */
static void move(jm_window *window, jm_output *output, jm_file_range within)
{
    size_t start = jm_max(window->missed_offset, within.offset);
    size_t end = jm_min(window->missed_offset + WINDOW_SIZE, within.offset + within.size);
    jm_window_close(window);
    int error = jm_output_prepare(output);
    if (!error)
        error = jm_file_grow(output->file, start, end, true);
    if (!error)
        error = jm_map_shared(&window->address, end - start, JITMEM_WRITE, JM_ANYWHERE,
                              output->file, start);
    if (!error)
        window->span = (jm_file_range){start, end - start};
}

int jm_window_write(jm_window *window, jm_output *output, jm_file_range within, jm_file_range range,
                    const void *bytes)
{
    if (!holds(window, range)) {
        size_t wanted = jm_round_down(range.offset, WINDOW_SIZE);
        window->misses = wanted == window->missed_offset ? window->misses + 1 : 0;
        window->missed_offset = wanted;
        if (window->misses >= MISSES_BEFORE_MAPPING)
            move(window, output, within);
        if (!holds(window, range))
            return jm_output_write(output, bytes, range.size, range.offset);
    }
    window->misses = 0;
    memcpy(jm_pointer(window->address + (range.offset - window->span.offset)), bytes, range.size);
    return 0;
}
