/*
 * The files of a recording. Beside the output is a folder, OUTPUT.jitmem. Each recording has a
 * folder of its own in there for its libraries, which no later one touches.
 */
#ifndef JM_RECORD_OUTPUT_H
#define JM_RECORD_OUTPUT_H

#include "cli/record/naming.h"
#include "cli/record/request.h"

typedef struct output {
    const request *asked;
    char *parent, *folder;
    char *raw;   /* what perf writes */
    FILE *spool; /* it has no name */
} output;

/* Each returns an exit status. It is to be closed whatever they return. */
int output_open(output *self, const request *asked);
/* Makes perf's file the output, and the one before it OUTPUT.old, as perf does. */
int output_keep(const output *self);

/* Replaces the output with one that has names. Returns NULL, or why it stays as it is. */
const char *output_name(const output *self, timeline *known, sample_counts *counts);

void output_close(output *self);

#endif
