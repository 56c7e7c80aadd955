/* The experiments behind jitmem probe. Each has a process to itself, so none cleans up. */
#include "cli/trials.h"

#include "mapper/dual.h"
#include "mapper/internal.h"

#include <inttypes.h>
#include <jitmem/pool.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME "jitmem-probe"

enum { ANSWER = 42 };

const char *trial_strategy;

static int write_sample(uintptr_t address)
{
    if (!jm_sample_write(jm_pointer(address), ANSWER))
        return jm_fail(-ENOTSUP, "the probe has no machine code for this processor; add a sample "
                                 "to src/arch");
    return 0;
}

static int run_sample(uintptr_t address)
{
    jm_sync_code(address, JM_SAMPLE_SIZE);
    if (jm_sample_call(address) != ANSWER)
        return jm_fail(-EIO,
                       "the code gave a wrong result; report this, with the processor's name");
    return 0;
}

static int refused(int error)
{
    return jm_fail(error, "%s", error == -ENOMEM ? jm_why_no_memory() : jm_why_no_exec());
}

static int run_in_block(unsigned flags, jitmem_block *block)
{
    jitmem_mapper_options options = {.struct_size = sizeof options, .flags = flags};
    jitmem_mapper *mapper;
    int error = jitmem_mapper_new(NAME, &options, &mapper);
    if (!error)
        error = jitmem_allocate(mapper, JITMEM_CODE, JM_SAMPLE_SIZE, NULL, JM_READ_WRITE, block);
    if (!error)
        error = write_sample((uintptr_t)block->base);
    if (!error)
        error = jitmem_protect(mapper, *block, JM_READ_EXEC);
    return error ? error : run_sample((uintptr_t)block->base);
}

static int try_library(void)
{
    jitmem_block block;
    return run_in_block(0, &block);
}

static int try_names(void)
{
    jitmem_block block;
    int error = run_in_block(JITMEM_REQUIRE_NAME, &block);
    if (error)
        return error;
    while (jm_descriptor_close_oldest()) /* the last descriptor is needed for the list */
        continue;
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        return jm_fail(-ENOENT, "/proc/self/maps cannot be read (%s); mount /proc",
                       strerror(errno));
    bool shown = false;
    for (char line[512]; !shown && fgets(line, sizeof line, maps);) {
        char *rest;
        uintmax_t start = strtoumax(line, &rest, 16);
        uintmax_t end = strtoumax(rest + 1, NULL, 16);
        shown = start <= (uintptr_t)block.base && (uintptr_t)block.base < end && strstr(line, NAME);
    }
    fclose(maps);
    return shown ? 0
                 : jm_fail(-ENOENT, "/proc/self/maps does not show the name; run on the kernel "
                                    "itself, without an emulator or sandbox in between");
}

static int write_anonymous(unsigned prot, uintptr_t *address)
{
    int error = jm_map(address, jitmem_page_size(), prot, JM_ANYWHERE, JM_NO_FILE, 0);
    return error ? refused(error) : write_sample(*address);
}

static int try_flip(void)
{
    uintptr_t address;
    int error = write_anonymous(JM_READ_WRITE, &address);
    if (error)
        return error;
    error = jm_set_protection(address, jitmem_page_size(), JM_READ_EXEC);
    return error ? refused(error) : run_sample(address);
}

/* With anonymous copies ruled out, only a file will do. */
static int try_remap(void)
{
    jitmem_mapper *mapper;
    jitmem_block block;
    int error = jitmem_mapper_new(NAME, NULL, &mapper);
    if (!error)
        error = jitmem_allocate(mapper, JITMEM_CODE, JM_SAMPLE_SIZE, NULL, JM_READ_WRITE, &block);
    if (!error)
        error = write_sample((uintptr_t)block.base);
    if (error)
        return error;
    jm_exec_refusals.anonymous = -EPERM;
    uintptr_t address = (uintptr_t)block.base;
    error =
        jm_replace(mapper, jm_record_find(mapper, address, 1),
                   (jm_replacement){.address = address, .size = block.size, .prot = JM_READ_EXEC});
    if (error)
        return jm_fail(error, "%s", jm_why_no_name(mapper, error));
    return run_sample(address);
}

static int try_dual(void)
{
    jitmem_mapper *mapper;
    int error = jitmem_mapper_new(NAME, NULL, &mapper);
    if (error)
        return error;
    error = jm_dual_check(mapper, 0);
    return error ? jm_fail(error, "%s", jm_why_no_dual(mapper, error)) : 0;
}

static int try_write_exec(void)
{
    uintptr_t address;
    int error = write_anonymous(JM_READ_WRITE | JITMEM_EXEC, &address);
    return error ? error : run_sample(address);
}

static int try_pool(void)
{
    jitmem_mapper *mapper;
    jitmem_pool *pool;
    unsigned char code[JM_SAMPLE_SIZE];
    void *exec;
    int error = jitmem_mapper_new(NAME, NULL, &mapper);
    if (!error)
        error = jitmem_pool_new(mapper, NULL, &pool);
    if (!error)
        error = write_sample((uintptr_t)code);
    if (!error)
        error = jitmem_pool_add(pool, code, sizeof code, NULL, &exec);
    if (error)
        return error;
    trial_strategy = jitmem_pool_strategy(pool) == JITMEM_STRATEGY_DUAL ? "dual" : "flip";
    return run_sample((uintptr_t)exec);
}

const trial trials[] = {
    {"code", "the library runs generated code", try_library},
    {"pool", "a pool runs generated code", try_pool},
    {"names", "its memory shows the mapper's name", try_names},
    {"flip", "written pages can be made executable", try_flip},
    {"seal", "code can be written to a file and mapped", try_remap},
    {"dual", "code can be written through a second view", try_dual},
    {"wx", "pages can be writable and executable at once", try_write_exec},
};
const size_t trial_count = sizeof trials / sizeof trials[0];
