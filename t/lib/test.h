/* The one header that a test includes: every helper, and shorthands for calls that must succeed. */
#ifndef TEST_TEST_H
#define TEST_TEST_H

#include "backends.h"
#include "check.h"
#include "code.h"
#include "harness.h"
#include "process.h"
#include "sandbox.h"
#include "system.h"

#include <errno.h>
#include <jitmem.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define PAGE (jitmem_page_size())

enum { READ_WRITE = JITMEM_READ | JITMEM_WRITE, READ_EXEC = JITMEM_READ | JITMEM_EXEC };

/* The name of the mappers that these helpers make. */
#define TEST_NAME "under-test"

/* Takes fields of the options: NEW_MAPPER(.limit = PAGE). */
#define NEW_MAPPER(...) new_mapper_with((jitmem_mapper_options){__VA_ARGS__})
jitmem_mapper *new_mapper_with(jitmem_mapper_options options);
jitmem_mapper *new_mapper(void);
jitmem_mapper *new_named_mapper(const char *name);
/* Has it cache released blocks from now on, and returns it. */
jitmem_mapper *warmed(jitmem_mapper *mapper);

jitmem_mapper_stats stats_of(const jitmem_mapper *mapper);

/* A writable code block. */
jitmem_block new_block(jitmem_mapper *mapper, size_t size);

/* An executable page that starts with a function that returns value. */
jitmem_block new_function(jitmem_mapper *mapper, int value);

/* Puts such a function at the start of range, makes the range executable, and runs it. */
void set_function(jitmem_mapper *mapper, jitmem_block range, int value);

jitmem_block part_of(jitmem_block block, size_t offset, size_t size);
jitmem_block page_of(jitmem_block block, size_t index);

/* The distance from address to the farthest byte of block. */
size_t distance_to(jitmem_block block, const void *address);

/* Readable and writable memory that is not the library's. Untouched pages cost nothing. */
jitmem_block map_foreign(size_t size);

/* Skips the case where something beneath the test could not bear the limit on mappings. */
void need_to_survive_without_mappings(void);

/* Splits such memory, page by page from its start, until the kernel refuses another mapping. */
jitmem_block use_up_mappings(void);

/* A number below bound. The same seed gives the same numbers on every system. */
size_t random_below(uint64_t *seed, size_t bound);

#endif
