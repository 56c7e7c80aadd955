/* Gives names to the samples in a recording, from the spool. */
#ifndef JM_NAMING_H
#define JM_NAMING_H

#include "cli/record/libraries.h"
#include "cli/record/perfdata.h"
#include "cli/record/timeline.h"

/* Of the samples in generated code. */
typedef struct sample_counts {
    size_t named, unnamed[CAUSES];
} sample_counts;

/* Writes a copy of the recording, which needs the libraries. The timeline has only been opened. */
sample_counts name_samples(const perf_data *data, timeline *known, libraries *files, FILE *out);

#endif
