/* The model behind main.c. Each step makes one call, and compares its outcome with the model's. */
#ifndef FUZZ_CALLS_H
#define FUZZ_CALLS_H

#include "lib/engines.h"

#define MAPPER_NAME "fuzzed"

typedef struct model_mapper {
    jitmem_mapper *handle; /* NULL in a free slot, which makes every call on it a misuse */
    jitmem_mapper_options options;
    size_t tenants;    /* live pools and engines, whose memory the model cannot predict */
    size_t generation; /* how many mappers have had this slot */
} model_mapper;

/* What a pool or an engine knows of its mapper, which may be freed first. */
typedef struct tenancy {
    model_mapper *mapper;
    size_t generation;
    jitmem_mapper_options options;
} tenancy;

/* main.c: choices come from the fuzzer's input, and are 0 after its end. */

size_t choose(size_t bound); /* up to 256 */
bool rarely(void);
unsigned choose_flags(unsigned flags); /* any subset of up to eight flags */
#define PICK(array) (&(array)[choose(COUNT(array))])

/* An index below count: nearly always that of a used slot, or of a free one, if there is any. */
size_t choose_slot(size_t count, bool (*is_used)(size_t index), bool wants_used);
#define PICK_USED(array) (&(array)[choose_slot(COUNT(array), is_used_in_##array, true)])
#define PICK_FREE(array) (&(array)[choose_slot(COUNT(array), is_used_in_##array, false)])

/* Defines what those need: a slot is in use while this field is not NULL. */
#define USED_WHILE(array, field)                                                                   \
    static bool is_used_in_##array(size_t index)                                                   \
    {                                                                                              \
        return (array)[index].field != NULL;                                                       \
    }

/* Mostly small, often at the edge of a page, and rarely more than any process can have. */
size_t choose_size(void);
#define HOPELESS_SIZE (SIZE_MAX / 2)

/* A number for code to return that no other code does. */
int fresh_value(void);

/* Checks the result, and that there is a new error text exactly if it is a failure. */
#define EXPECT(call, expected) check_outcome(__FILE__, __LINE__, #call, call, expected, false)
/* The same, but a limit or a reach in the mapper's options excuses -ENOMEM in place of success. */
#define EXPECT_WITHIN(options, call, expected)                                                     \
    check_outcome(__FILE__, __LINE__, #call, call, expected, (options).limit || (options).reach)
bool check_outcome(CHECK_SITE, int seen, int expected, bool may_lack_room);

/* mappers.c */

model_mapper *pick_mapper(void);
tenancy move_in(model_mapper *mapper);
void move_out(const tenancy *home);
void check_reach(const jitmem_mapper_options *options, void *base, size_t size);
void step_new_mapper(void);
void step_trim_mapper(void);
void step_allocate(void);
void step_protect(void);
void step_discard(void);
void step_name(void);
void step_write(void);
void step_release(void);
void check_mappers(void);
void free_mappers(void);

/* pools.c */

void step_new_pool(void);
void step_trim_pool(void);
void step_reserve(void);
void step_commit(void);
void step_add(void);
void step_find(void);
void step_patch(void);
void step_release_function(void);
void check_pools(void);
void free_pools(void);

/* engines.c */

void step_load(void);
void step_use_engine(void);
void check_engines(void);
void free_engines(void);

/* others.c */

void step_image(void);
void step_callbacks(void);
void step_views(void);

/* buffers.c */

void step_buffers(void);

#endif
