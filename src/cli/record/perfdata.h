/* perf.data, as far as adding mappings to it needs. See Linux's perf.data-file-format.txt. */
#ifndef JM_PERFDATA_H
#define JM_PERFDATA_H

#include "cli/cli.h"
#include "tools/elf.h"

typedef struct perf_data {
    jm_reader file;
    jm_file_range events;
    size_t feature_count;
    struct sampler *samplers; /* what perf calls attributes */
    struct sampler_id *ids;   /* by id */
    size_t id_count;
} perf_data;

typedef enum perf_event_kind {
    OTHER_EVENT,
    SAMPLE_EVENT, /* also the part of a call chain that comes later than its sample */
    MAPPING_EVENT,
    FORK_EVENT, /* of a process, and not of a thread */
    EXEC_EVENT,
    ROUND_EVENT /* lets perf's readers go on with the events before it */
} perf_event_kind;

typedef struct perf_event {
    jm_file_range span; /* in the file */
    perf_event_kind kind;
    uint32_t process, thread;
    uint64_t time; /* 0 for what perf has found, and not seen happen */

    uint32_t parent;        /* of a fork */
    uint64_t address, size; /* of a mapping. A sample has an address if it is in user code. */
    const char *path;
    bool is_code;

    /* The addresses in a sample, with 64 bits each. Only an unwinder needs the last two. */
    jm_reader chain, branches, registers;
    jm_reader stack; /* its words are those of the process */
} perf_event;

/* Whether perf has finished writing the file. */
bool perf_data_is_whole(const char *path);

/* Returns NULL, or why mappings cannot be added to it. It is to be closed in either case. */
const char *perf_data_open(perf_data *self, const char *path);
void perf_data_close(const perf_data *self);

/* The first is at events.offset, and each is followed by the next. False after the last. */
bool perf_data_read(const perf_data *self, size_t offset, perf_event *event);

typedef struct perf_mapping {
    uint32_t process, thread;
    uint64_t time, address, size, offset;
    const char *path;
    const jm_build_id *build_id; /* or NULL */
} perf_mapping;

/* A new file is the start, any events, and the end. Errors are left in the stream. */
void perf_data_write_start(const perf_data *self, FILE *out);
void perf_data_write_mapping(const perf_data *self, FILE *out, const perf_mapping *mapping);
void perf_data_write_round(FILE *out);
void perf_data_write_end(const perf_data *self, FILE *out);

#endif
