/* The program headers of an ELF file of either word size, which is not trusted. */
#ifndef JM_SEGMENTS_H
#define JM_SEGMENTS_H

#include "cli/target.h"

/* Reads the target's memory, or its core file. */
typedef bool target_reader(const target *self, uint64_t address, void *bytes, size_t size);

typedef struct elf_file {
    size_t word;
    unsigned type, machine;
    uint64_t segments, sections, segment_size, segment_count;
} elf_file;

typedef struct segment {
    uint64_t type, flags;
    region loaded;
} segment;

bool elf_read_header(const target *self, target_reader *read, uint64_t address, elf_file *file);
bool elf_read_segment(const target *self, target_reader *read, const elf_file *file, size_t index,
                      segment *found);

#endif
