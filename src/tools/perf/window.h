/* Small writes to a file as stores, which take a tenth of the time of a system call. */
#ifndef JM_WINDOW_H
#define JM_WINDOW_H

#include "tools/output.h"

/* A mapping of the part of a file in which many small writes fall. All zeros is a closed one. */
typedef struct jm_window {
    uintptr_t address;
    jm_file_range span;
    size_t missed_offset; /* of the part that the latest writes wanted */
    unsigned misses;
} jm_window;

/* Writes bytes to a range, which lies within a part of the file that the window stays in. */
int jm_window_write(jm_window *window, jm_output *output, jm_file_range within, jm_file_range range,
                    const void *bytes);
void jm_window_close(jm_window *window);

#endif
