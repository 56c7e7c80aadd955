/* A mapper for each executable, and blocks that are little used, against XLA's system calls. */
#include "xla.h"

enum { EXECUTABLES = 1000, SECTIONS = 3, OTHERS = 1000 };
enum { THREE_BLOCKS = 1, HINTED = 2, AMONG_OTHERS = 4, ONE_MAPPER = 8, HUNDRED_ALIVE = 16 };

typedef struct job {
    bool is_ours;
    size_t size;
    unsigned variant;
    jitmem_mapper *shared; /* or NULL */
} job;

typedef struct executable {
    jitmem_mapper *mapper; /* NULL for XLA's */
    jitmem_block blocks[SECTIONS];
    size_t count;
} executable;

#ifdef CAN_BUILD_MEMFD

static jitmem_block add_section(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size,
                                void *hint)
{
    jitmem_block block = {NULL, size};
    if (mapper)
        CHECK_OK(jitmem_allocate(mapper, purpose, size, hint, JITMEM_WRITE, &block));
    else
        block.base = xla_allocate(purpose, size, hint);
    code_write(block.base, 1);
    const bool is_code = purpose == JITMEM_CODE;
    if (purpose == JITMEM_RWDATA)
        return block;
    if (mapper)
        CHECK_OK(jitmem_protect(mapper, block, is_code ? READ_EXEC : JITMEM_READ));
    else
        CHECK_SYSTEM(mprotect(block.base, size, PROT_READ | (is_code ? PROT_EXEC : 0)));
    return block;
}

static executable compile(const job *self)
{
    executable made = {.count = self->variant & THREE_BLOCKS ? SECTIONS : 1};
    if (self->is_ours)
        made.mapper = self->shared;
    if (self->is_ours && !self->shared)
        CHECK_OK(jitmem_mapper_new(TEST_NAME, NULL, &made.mapper));
    char *hint = NULL;
    for (size_t index = 0; index < made.count; index++) {
        made.blocks[index] = add_section(made.mapper, (jitmem_purpose)index, self->size, hint);
        if (self->variant & HINTED)
            hint = (char *)made.blocks[index].base + self->size;
    }
    CHECK_INT(code_run(made.blocks[0].base), 1);
    return made;
}

static void destroy(const job *self, executable *old)
{
    for (size_t index = 0; index < old->count; index++) {
        if (old->mapper)
            CHECK_OK(jitmem_release(old->mapper, &old->blocks[index]));
        else
            CHECK_SYSTEM(munmap(old->blocks[index].base, self->size));
    }
    if (!self->shared)
        jitmem_mapper_free(old->mapper);
}

static double lives(void *state)
{
    const job *self = state;
    const size_t alive = self->variant & HUNDRED_ALIVE ? 100 : 1;
    executable live[100] = {0};
    const double start = seconds_now();
    for (size_t turn = 0; turn < EXECUTABLES + alive; turn++) {
        destroy(self, &live[turn % alive]);
        if (turn < EXECUTABLES)
            live[turn % alive] = compile(self);
    }
    return seconds_now() - start;
}

static double over_xla(size_t size, unsigned variant)
{
    job ours = {true, size, variant, variant & ONE_MAPPER ? new_mapper() : NULL};
    job peer = {false, size, variant, NULL};
    for (size_t index = 0; index < OTHERS && (variant & AMONG_OTHERS); index++)
        compile(&ours);
    return times_faster((side){lives, &peer}, (side){lives, &ours});
}

#else

static double over_xla(size_t size, unsigned variant)
{
    (void)size;
    (void)variant;
    return NO_FIGURE;
}

#endif

static const row rows[] = {
    {"A mapper for one block: time over XLA's", "<= 1.15", over_xla, 4 * KIB, 0},
    {"A mapper for three blocks", "<= 1", over_xla, 4 * KIB, THREE_BLOCKS},
    {"A mapper for three hinted blocks, 100 alive", "<= 1.2", over_xla, 4 * KIB,
     THREE_BLOCKS | HINTED | HUNDRED_ALIVE},
    {"A mapper for three hinted blocks, among 1,000 others", "<= 1.2", over_xla, 4 * KIB,
     THREE_BLOCKS | HINTED | HUNDRED_ALIVE | AMONG_OTHERS},
    {"One page used of 2 MiB: time over XLA's", "<= 1", over_xla, 2 * MIB, ONE_MAPPER},
    {"One page used of 1 GiB", "<= 3", over_xla, 1024 * MIB, ONE_MAPPER},
};

BENCH_MAIN(rows)
