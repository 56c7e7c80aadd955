/* perf.data, as far as adding mappings to it needs. See Linux's perf.data-file-format.txt. */
#ifndef JM_PERFDATA_H
#define JM_PERFDATA_H

#include "base/bytes.h"

#include <stdio.h>

typedef struct perf_data {
    const unsigned char *bytes;
    size_t size;
    jm_file_range events;
    size_t feature_count;
    uint64_t sample_type;
} perf_data;

typedef enum perf_event_kind { OTHER_EVENT, SAMPLE_EVENT, MAPPING_EVENT } perf_event_kind;

typedef struct perf_event {
    jm_file_range span; /* in the file */
    perf_event_kind kind;
    uint32_t process;
    uint64_t time;          /* of a sample */
    uint64_t address, size; /* of a mapping that was made during the recording */
} perf_event;

/* Whether perf has finished writing the file. */
bool perf_data_is_whole(const char *path);

/* Returns NULL, or why mappings cannot be added to it. It is to be closed in either case. */
const char *perf_data_open(perf_data *self, const char *path);
void perf_data_close(const perf_data *self);

/* Starts from all zeros. False after the last. */
bool perf_data_next(const perf_data *self, perf_event *event);

typedef struct perf_mapping {
    uint32_t process;
    uint64_t time, address, size, offset;
    const char *path;
} perf_mapping;

/* A new file is the start, any events, and the end. Errors are left in the stream. */
void perf_data_write_start(const perf_data *self, FILE *out);
void perf_data_write_mapping(const perf_data *self, FILE *out, const perf_mapping *mapping);
void perf_data_write_end(const perf_data *self, FILE *out);

#endif
