/* The experiments behind jitmem probe. Each has a process to itself, so none cleans up. */
#include "cli/trials.h"

#include "mapper/internal.h"
#include "os/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME "jitmem-probe"

enum { FIRST_ANSWER = 42, SECOND_ANSWER = 43 };

static int write_sample(uintptr_t address, unsigned answer)
{
    if (!jm_sample_write(jm_pointer(address), answer))
        return jm_fail(-ENOTSUP, "the probe has no machine code for this processor; add a sample "
                                 "to src/os/cpu.c");
    return 0;
}

static int run_sample(uintptr_t address, unsigned answer)
{
    jm_sync_code(address, JM_SAMPLE_SIZE);
    if (jm_sample_call(address) != answer)
        return jm_fail(-ESTALE, "old code went on running after a change, as it does in valgrind "
                                "and qemu-user; change protections instead");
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
        error = write_sample((uintptr_t)block->base, FIRST_ANSWER);
    if (!error)
        error = jitmem_protect(mapper, *block, JM_READ_EXEC);
    return error ? error : run_sample((uintptr_t)block->base, FIRST_ANSWER);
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
    while (jm_held_close_oldest()) /* the last descriptor is needed for the list */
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
    return error ? refused(error) : write_sample(*address, FIRST_ANSWER);
}

static int try_flip(void)
{
    uintptr_t address;
    int error = write_anonymous(JM_READ_WRITE, &address);
    if (error)
        return error;
    error = jm_set_protection(address, jitmem_page_size(), JM_READ_EXEC);
    return error ? refused(error) : run_sample(address, FIRST_ANSWER);
}

static int try_seal(void)
{
    jitmem_mapper *mapper;
    uintptr_t address;
    int error = jitmem_mapper_new(NAME, NULL, &mapper);
    if (!error)
        error = write_anonymous(JM_READ_WRITE, &address);
    if (error)
        return error;
    error = jm_seal(mapper, address, jitmem_page_size());
    if (error)
        return jm_fail(error, "%s", jm_why_no_name(mapper, error));
    return run_sample(address, FIRST_ANSWER);
}

static int try_write_exec(void)
{
    uintptr_t address;
    int error = write_anonymous(JM_READ_WRITE | JITMEM_EXEC, &address);
    return error ? error : run_sample(address, FIRST_ANSWER);
}

const trial trials[] = {
    {"code", "the library runs generated code", try_library},
    {"names", "its memory shows the mapper's name", try_names},
    {"flip", "written pages can be made executable", try_flip},
    {"seal", "code can be written to a file and mapped", try_seal},
    {"wx", "pages can be writable and executable at once", try_write_exec},
};
const size_t trial_count = sizeof trials / sizeof trials[0];
