/* perf's ELF image, for those who map code from it. Every call needs JM_LOCK_CODE. */
#ifndef JM_PERF_H
#define JM_PERF_H

#include "tools/elf.h"
#include "tools/output.h"
#include "tools/tool.h"

typedef struct jm_perf_table {
    jm_span span;
    size_t used;
} jm_perf_table;

/* All zeros is one that is not yet made. */
struct jm_perf_image {
    jm_output output;
    size_t used, size; /* what lies between them is free */
    size_t total;      /* of what has been reserved */
    jm_perf_table symbols, strings;
};

/* Call it before any fork whose children will make images. */
void jm_perf_share_offsets(void);
/* Makes image->output.file valid, in a new file if this process has none. */
int jm_perf_prepare(jm_perf_image *image, const char *name);
/* Room for whole pages, which is never given out again. */
int jm_perf_reserve(jm_perf_image *image, size_t size, size_t *offset);
void jm_perf_close(jm_perf_image *image);

#endif
